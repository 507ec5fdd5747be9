package system

import (
	"bytes"
	"fmt"
	"strings"
	"syscall"

	"hearth/native/sys"
)

const managedMark = " # managed by hearth"

// overwrite needs no free space while the file stays within its blocks.
func overwrite(path string, data []byte, mode uint32) error {
	fd, err := sys.Open(path, syscall.O_WRONLY|syscall.O_CREAT, mode)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	for written := 0; written < len(data); {
		count, err := syscall.Write(fd, data[written:])
		if err != nil {
			return err
		}
		written += count
	}
	if size, _ := syscall.Seek(fd, 0, 2); size > int64(len(data)) {
		return syscall.Ftruncate(fd, int64(len(data)))
	}
	return nil
}

func replaceAtomically(path string, data []byte, mode uint32) error {
	partial := path + ".hearth"
	err := overwrite(partial, data, mode)
	if err == nil {
		err = sys.Flush(partial)
	}
	if err == nil {
		err = syscall.Rename(partial, path)
	}
	if err != nil {
		syscall.Unlink(partial)
	}
	return err
}

func coverOf(path string) string {
	return Kit + "/cover" + strings.ReplaceAll(path, "/", "-")
}

// Cover hides a file, until the next boot, behind a read-only one in memory.
func Cover(path string, data []byte, mode uint32) error {
	source := coverOf(path)
	if err := overwrite(source, data, mode); err != nil {
		return err
	}
	if IsSameFile(source, path) {
		return nil
	}
	if err := syscall.Mount(source, path, "", syscall.MS_BIND, ""); err != nil {
		return err
	}
	return syscall.Mount("", path, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
}

// setContents works on a root that is full or read-only too. Otherwise a removed key, say, would stay in force.
func setContents(path string, data []byte, mode uint32) error {
	const blockBytes = 4096
	var err error
	// On a full disk, a write of several blocks could stop half way.
	if len(data) <= blockBytes {
		err = overwrite(path, data, mode)
	} else {
		err = replaceAtomically(path, data, mode)
	}
	if err == nil {
		return nil
	}
	if Cover(path, data, mode) != nil {
		return fmt.Errorf("%s can't be written: %w", path, err)
	}
	Say(fmt.Sprintf("%s can't be written (%v), so a copy in memory replaces it until the next boot", path, err))
	return nil
}

// setLine makes line the only line of a file, unless it is the first already.
func setLine(path, line string) error {
	var stat syscall.Stat_t
	// A link usually leads into /run, which is still empty.
	if syscall.Lstat(path, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFLNK {
		syscall.Unlink(path)
	}
	if first, _, _ := strings.Cut(string(sys.ReadFile(path)), "\n"); first == line {
		return nil
	}
	return setContents(path, []byte(line+"\n"), 0o644)
}

// withManagedLines replaces the lines that hearth manages, and keeps all others after them.
func withManagedLines(before []byte, managed []string) (after []byte, keepsOthers bool) {
	for _, line := range managed {
		if line != "" {
			after = append(after, line+managedMark+"\n"...)
		}
	}
	for line := range strings.Lines(string(before)) {
		if line = strings.TrimSuffix(line, "\n"); !strings.HasSuffix(line, managedMark) {
			after = append(after, line+"\n"...)
			keepsOthers = true
		}
	}
	return after, keepsOthers
}

func manageLines(path string, managed []string, mode uint32) error {
	before := sys.ReadFile(path)
	after, keepsOthers := withManagedLines(before, managed)
	// A power cut must not cost the user's own lines.
	if bytes.Equal(before, after) || keepsOthers && replaceAtomically(path, after, mode) == nil {
		return nil
	}
	return setContents(path, after, mode)
}
