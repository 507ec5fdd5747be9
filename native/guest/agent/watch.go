package agent

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"hearth/native/guest/wire"
	"hearth/native/sys"
)

var eventKinds = []struct {
	mask uint32
	name string
}{
	{syscall.IN_CREATE | syscall.IN_MOVED_TO, "create"},
	{syscall.IN_MODIFY, "write"},
	{syscall.IN_ATTRIB, "chmod"},
	{syscall.IN_MOVED_FROM, "rename"},
	{syscall.IN_DELETE, "remove"},
}

type watcher struct {
	stream  *wire.Stream
	inotify *os.File
	// top is the folder that is watched. Events' names are relative to it.
	top         string
	isRecursive bool
	// only is the name of the one file that matters, or empty.
	only string
	// folders has each watched folder's name, by its watch descriptor.
	folders map[int32]string
	// isCommitting is true between the two events of the rename that gives a whole file its name.
	isCommitting bool
}

// watch sends an empty message once it has begun, and then one for each change.
func watch(stream *wire.Stream, request fileRequest) error {
	info, err := os.Stat(request.Path)
	if err != nil {
		return err
	}
	fd, err := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	if err != nil {
		return err
	}
	w := &watcher{stream: stream, inotify: os.NewFile(uintptr(fd), "inotify"), folders: map[int32]string{}}
	go func() {
		<-stream.Done()
		w.inotify.Close()
	}()
	if w.top, err = filepath.EvalSymlinks(request.Path); err != nil {
		return err
	}
	if info.IsDir() {
		w.isRecursive = request.Recursive
	} else {
		// A file is watched through its folder, so that the watch outlasts the file being replaced.
		w.top, w.only = path.Split(w.top)
	}
	if err := w.add(".", nil); err != nil {
		return err
	}
	sendDone(stream)
	buffer := make([]byte, 16<<10)
	for {
		count, err := w.inotify.Read(buffer)
		if err != nil {
			return err
		}
		for events := buffer[:count]; len(events) > 0; {
			end := syscall.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := strings.TrimRight(string(events[syscall.SizeofInotifyEvent:end]), "\x00")
			if err := w.report(int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:]), name); err != nil {
				return err
			}
			events = events[end:]
		}
	}
}

// add watches a folder, and if the watch is recursive those below it. onEntry, if not nil, hears of all that they hold.
func (w *watcher) add(name string, onEntry func(name string)) error {
	var mask uint32 = syscall.IN_ONLYDIR
	for _, kind := range eventKinds {
		mask |= kind.mask
	}
	folder := path.Join(w.top, name)
	err := sys.Control(w.inotify, func(fd int) error {
		descriptor, err := syscall.InotifyAddWatch(fd, folder, mask)
		w.folders[int32(descriptor)] = name
		return err
	})
	if err == syscall.ENOSPC {
		return withErrno(syscall.ENOSPC, "there are too many folders to watch; raise fs.inotify.max_user_watches in the guest")
	}
	if err != nil && name == "." {
		return naming(folder, err)
	}
	var entries []fs.DirEntry
	if w.isRecursive {
		entries, _ = os.ReadDir(folder)
	}
	for _, entry := range entries {
		below := path.Join(name, entry.Name())
		if onEntry != nil {
			onEntry(below)
		}
		if entry.IsDir() {
			if err := w.add(below, onEntry); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) report(descriptor int32, mask uint32, name string) error {
	if mask&syscall.IN_Q_OVERFLOW != 0 {
		return withErrno(syscall.EOVERFLOW, "changes came faster than they were read, and some were lost")
	}
	folder, isKnown := w.folders[descriptor]
	if mask&syscall.IN_IGNORED != 0 {
		delete(w.folders, descriptor)
		if folder == "." {
			return withErrno(syscall.ENOENT, "%s was removed", w.top)
		}
	}
	if w.isCommitting && mask&syscall.IN_MOVED_TO != 0 {
		mask |= syscall.IN_MODIFY
	}
	if mask&syscall.IN_MOVE != 0 {
		w.isCommitting = mask&syscall.IN_MOVED_FROM != 0 && strings.HasPrefix(name, partialPrefix)
	}
	if !isKnown || name == "" || strings.HasPrefix(name, partialPrefix) || w.only != "" && name != w.only {
		return nil
	}
	name = path.Join(folder, name)
	for _, kind := range eventKinds {
		if mask&kind.mask != 0 {
			w.send(kind.name, name)
		}
	}
	if !w.isRecursive || mask&syscall.IN_ISDIR == 0 {
		return nil
	}
	if mask&syscall.IN_MOVED_FROM != 0 {
		w.forgetUnder(name)
	}
	if mask&(syscall.IN_CREATE|syscall.IN_MOVED_TO) == 0 {
		return nil
	}
	// A new folder may have been filled before it is watched.
	return w.add(name, func(found string) { w.send("create", found) })
}

func (w *watcher) forgetUnder(name string) {
	for descriptor, folder := range w.folders {
		if folder == name || strings.HasPrefix(folder, name+"/") {
			delete(w.folders, descriptor)
		}
	}
}

// send ignores failures, since the end of the stream also ends the watch.
func (w *watcher) send(kind, name string) {
	w.stream.SendJSON(map[string]string{"kind": kind, "filename": name})
}
