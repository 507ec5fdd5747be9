package agent

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// partialPrefix begins the name of a file that is still being written.
const partialPrefix = ".hearth-partial-"

// wholeFile appears under its name only once it is complete.
type wholeFile struct {
	file *os.File
	path string
	// partial is its name until then. It is empty for what can only be written in place, such as a device.
	partial string
	// keepsInode says that the complete contents are copied into the old file, which could not be replaced faithfully.
	keepsInode bool
}

// createWhole treats what is at the path as cp does: it writes through a link, and keeps a file's owner and mode.
func createWhole(path string, mode uint32) (*wholeFile, error) {
	path, existing, err := followLinks(path)
	if err != nil {
		return nil, err
	}
	if existing != nil {
		if !existing.Mode().IsRegular() || isKernelFile(path) {
			return openInPlace(path)
		}
		if err := checkWritable(path); err != nil {
			return nil, naming(path, err)
		}
	}
	partial := filepath.Join(filepath.Dir(path), partialPrefix+strconv.FormatUint(rand.Uint64(), 36))
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(mode).Perm())
	if os.IsPermission(err) && existing != nil {
		return openInPlace(path)
	}
	if err != nil {
		return nil, naming(path, errors.Unwrap(err))
	}
	whole := &wholeFile{file: file, path: path, partial: partial}
	if existing != nil {
		stat := existing.Sys().(*syscall.Stat_t)
		whole.keepsInode = stat.Nlink > 1 || file.Chown(int(stat.Uid), int(stat.Gid)) != nil
		if whole.keepsInode {
			file.Chmod(0o600)
		} else {
			file.Chmod(existing.Mode())
		}
	}
	return whole, nil
}

// followLinks returns nil for a file that does not exist.
func followLinks(path string) (string, fs.FileInfo, error) {
	const mostLinks = 40
	for range mostLinks {
		info, err := os.Lstat(path)
		if os.IsNotExist(err) {
			return path, nil, nil
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, info, err
		}
		target, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(target) {
			folder, _ := filepath.EvalSymlinks(filepath.Dir(path))
			target = filepath.Join(folder, target)
		}
		path = target
	}
	return "", nil, naming(path, syscall.ELOOP)
}

// checkWritable asks as the thread's filesystem user. A program that is running can be replaced, though not written.
func checkWritable(path string) error {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err == nil {
		syscall.Close(fd)
	}
	if err == syscall.ETXTBSY {
		return nil
	}
	return err
}

// isKernelFile reports whether a file is on a filesystem such as /proc, which has no blocks and takes no new files.
func isKernelFile(path string) bool {
	const ramfs, tmpfs = 0x858458f6, 0x01021994
	var filesystem syscall.Statfs_t
	return syscall.Statfs(path, &filesystem) == nil && filesystem.Blocks == 0 && filesystem.Type != ramfs && filesystem.Type != tmpfs
}

func openInPlace(path string) (*wholeFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	return &wholeFile{file: file, path: path}, err
}

func openToAppend(path string, mode uint32) (*wholeFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, fs.FileMode(mode).Perm())
	return &wholeFile{file: file, path: path}, err
}

func (w *wholeFile) Write(data []byte) (int, error) {
	count, err := w.file.Write(data)
	return count, naming(w.path, errors.Unwrap(err))
}

// addHole adds zeros that take no space.
func (w *wholeFile) addHole(sizeBytes int64) error {
	if w.partial == "" {
		_, err := io.CopyN(w, zeroReader{}, sizeBytes)
		return err
	}
	end, err := w.file.Seek(sizeBytes, io.SeekCurrent)
	if err == nil {
		err = w.file.Truncate(end)
	}
	return naming(w.path, errors.Unwrap(err))
}

type zeroReader struct{}

func (zeroReader) Read(buffer []byte) (int, error) {
	clear(buffer)
	return len(buffer), nil
}

func (w *wholeFile) commit() error {
	if err := w.file.Close(); err != nil || w.partial == "" {
		return err
	}
	if !w.keepsInode {
		err := syscall.Rename(w.partial, w.path)
		if err == nil {
			w.partial = ""
		}
		// A file that is a mount point can't be replaced.
		if err != syscall.EBUSY {
			return naming(w.path, err)
		}
	}
	return copyInPlace(w.partial, w.path)
}

// commitIfAbsent fails if the name is taken. Call discard afterwards.
func (w *wholeFile) commitIfAbsent() error {
	if err := w.file.Close(); err != nil {
		return err
	}
	return naming(w.path, syscall.Link(w.partial, w.path))
}

func copyInPlace(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := openInPlace(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target.file, source)
	return errors.Join(err, target.file.Close())
}

// discard leaves alone what was committed.
func (w *wholeFile) discard() {
	w.file.Close()
	if w.partial != "" {
		syscall.Unlink(w.partial)
	}
}
