package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

// fileRequest has the fields of all operations on files.
type fileRequest struct {
	// Call names what the operation "file" is to do.
	Call string
	// Path and To start from the User's home, if they are relative.
	Path, To, User string
	// Target is a link's text.
	Target string
	// Name is the source's own, in the operation "put".
	Name                                string
	Mode                                *uint32
	Recursive, Force, Append, Exclusive bool
	Size, AtimeMs, MtimeMs              int64
	Uid, Gid                            int
	// Attributes are all the extended attributes that a file is to have in the namespace "user.", each as NAME=value.
	Attributes []string
}

func (r fileRequest) modeOr(otherwise uint32) uint32 {
	if r.Mode == nil {
		return otherwise
	}
	return *r.Mode & 0o7777
}

// asFileUser has the kernel check and record the operation's accesses as the request's user's.
func asFileUser(serve func(stream *wire.Stream, request fileRequest) error) operation {
	return func(_ *agent, stream *wire.Stream) error {
		var request fileRequest
		if err := stream.ReceiveJSON(&request); err != nil {
			return err
		}
		account, err := system.FindAccount(request.User)
		if err != nil {
			return withErrno(syscall.EINVAL, "%v", err)
		}
		request.Path = inHome(account, request.Path)
		request.To = inHome(account, request.To)
		if request.User == "" {
			return serve(stream, request)
		}
		return sys.OnOwnThread(func() error {
			if err := sys.SetGroups(account.Groups); err != nil {
				return err
			}
			syscall.RawSyscall(syscall.SYS_SETFSGID, uintptr(account.GID), 0, 0)
			syscall.RawSyscall(syscall.SYS_SETFSUID, uintptr(account.UID), 0, 0)
			return serve(stream, request)
		})
	}
}

// fileCall does what node:fs's function of that name does.
func fileCall(stream *wire.Stream, request fileRequest) error {
	path := request.Path
	var answer any = struct{}{}
	var err error
	switch request.Call {
	case "stat":
		answer, err = describe(path, os.Stat)
	case "lstat":
		answer, err = describe(path, os.Lstat)
	case "access":
		const currentFolder, asFileUser = -100, 0x200
		err = syscall.Faccessat(currentFolder, path, request.modeOr(0), asFileUser)
	case "readdir":
		return listFolder(stream, path)
	case "readlink":
		answer, err = asPath(os.Readlink(path))
	case "realpath":
		answer, err = asPath(filepath.EvalSymlinks(path))
	case "mkdir":
		err = makeFolder(request)
	case "rename":
		err = naming(path+" to "+request.To, syscall.Rename(path, request.To))
	case "symlink":
		err = syscall.Symlink(request.Target, path)
	case "rm":
		err = removePath(request)
	case "rmdir":
		err = syscall.Rmdir(path)
	case "chmod":
		err = syscall.Chmod(path, request.modeOr(0))
	case "chown":
		err = syscall.Chown(path, request.Uid, request.Gid)
	case "truncate":
		err = syscall.Truncate(path, request.Size)
	case "utimes":
		err = os.Chtimes(path, time.UnixMilli(request.AtimeMs), time.UnixMilli(request.MtimeMs))
	case "setAttributes":
		err = setAttributes(path, request.Attributes)
	case "copyFile":
		err = copyFile(request)
	default:
		return withErrno(syscall.ENOSYS, "this guest's agent does not know %q; restart the VM", request.Call)
	}
	if err != nil {
		return naming(path, err)
	}
	return stream.SendJSON(answer)
}

// naming adds the path to an error that is a bare errno.
func naming(path string, err error) error {
	if errno, isBare := err.(syscall.Errno); isBare {
		return &fs.PathError{Path: path, Err: errno}
	}
	return err
}

func asPath(path string, err error) (any, error) {
	return map[string]string{"path": path}, err
}

func describe(path string, stat func(string) (fs.FileInfo, error)) (any, error) {
	info, err := stat(path)
	if err != nil {
		return nil, err
	}
	return describeEntry(path, info), nil
}

func describeEntry(path string, info fs.FileInfo) map[string]any {
	stat := info.Sys().(*syscall.Stat_t)
	attributes := []string{}
	if info.Mode()&fs.ModeSymlink == 0 {
		attributes = readAttributes(path)
	}
	return map[string]any{
		"attributes": attributes,
		"name":       info.Name(),
		"mode":       stat.Mode,
		"size":       stat.Size,
		"uid":        stat.Uid,
		"gid":        stat.Gid,
		"atimeMs":    stat.Atim.Sec*1000 + stat.Atim.Nsec/1e6,
		"mtimeMs":    info.ModTime().UnixMilli(),
	}
}

// listFolder sends a message for each entry, and then End.
func listFolder(stream *wire.Stream, path string) error {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	for {
		entries, err := folder.Readdir(256)
		if err == io.EOF {
			return stream.Send(wire.End, nil)
		}
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := stream.SendJSON(describeEntry(path+"/"+entry.Name(), entry)); err != nil {
				return err
			}
		}
	}
}

func makeFolder(request fileRequest) error {
	if request.Recursive {
		return os.MkdirAll(request.Path, fs.FileMode(request.modeOr(0o777)).Perm())
	}
	return syscall.Mkdir(request.Path, request.modeOr(0o777))
}

func removePath(request fileRequest) error {
	err := syscall.Unlink(request.Path)
	if request.Recursive && err == syscall.EISDIR {
		if strings.Trim(request.Path, "/") == "" {
			return syscall.EBUSY
		}
		return os.RemoveAll(request.Path)
	}
	if request.Force && err == syscall.ENOENT {
		return nil
	}
	return err
}

func copyFile(request fileRequest) error {
	if request.Exclusive && sys.Exists(request.To) {
		return naming(request.To, syscall.EEXIST)
	}
	source, err := os.Open(request.Path)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	file, err := createWhole(request.To, 0o600)
	if err != nil {
		return err
	}
	defer file.discard()
	if _, err := io.Copy(file, source); err != nil {
		return err
	}
	if file.partial != "" {
		file.file.Chmod(info.Mode().Perm())
	}
	if request.Exclusive {
		return file.commitIfAbsent()
	}
	return file.commit()
}

// readFile sends Data, and then End.
func readFile(stream *wire.Stream, request fileRequest) error {
	file, err := openToSend(stream, request.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := sendData(stream, file); err != nil {
		return err
	}
	return stream.Send(wire.End, nil)
}

// openToSend closes a FIFO when the stream ends. Left open, it would take what is meant for the next reader.
func openToSend(stream *wire.Stream, path string) (*os.File, error) {
	if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return os.Open(path)
	}
	fifo, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	go func() {
		<-stream.Done()
		fifo.Close()
	}()
	// Until a writer has come, a read would report the end.
	return fifo, sys.AwaitInput(fifo)
}

// writeFile takes Data, and then End. It makes the folders above the file.
func writeFile(stream *wire.Stream, request fileRequest) error {
	if err := os.MkdirAll(filepath.Dir(request.Path), 0o777); err != nil {
		return err
	}
	open := createWhole
	if request.Append {
		open = openToAppend
	}
	file, err := open(request.Path, request.modeOr(0o666))
	if err != nil {
		return err
	}
	defer file.discard()
	if err := receiveData(stream, file); err != nil {
		return err
	}
	if err := file.commit(); err != nil {
		return err
	}
	return sendDone(stream)
}

// sendData returns nil at the end of the source.
func sendData(stream *wire.Stream, source io.Reader) error {
	buffer := readBuffers.Get().(*[wire.MaxPayloadBytes]byte)
	defer readBuffers.Put(buffer)
	_, err := io.CopyBuffer(stream, struct{ io.Reader }{source}, buffer[:])
	return err
}

// receiveData returns nil at End.
func receiveData(stream *wire.Stream, sink io.Writer) error {
	for {
		packet, err := stream.Receive()
		if err != nil || packet.Kind == wire.End {
			return err
		}
		if packet.Kind != wire.Data {
			return errors.New("data was expected")
		}
		if _, err := sink.Write(packet.Payload); err != nil {
			return err
		}
	}
}
