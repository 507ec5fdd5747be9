package sys

import (
	"fmt"
	"syscall"
	"time"
	"unsafe"
)

// These helpers use plain descriptors. Package os would start Go's poller, which costs a small process time and memory.

// Open opens a file that no child inherits.
func Open(path string, flags int, mode uint32) (int, error) {
	for {
		fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, mode)
		if err != syscall.EINTR {
			return fd, err
		}
	}
}

// ReadFile returns nil for a file that can't be read.
func ReadFile(path string) []byte {
	fd, err := Open(path, syscall.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	return ReadAll(fd)
}

// ReadAll reads until the end or an error.
func ReadAll(fd int) []byte {
	text := make([]byte, 0, 512)
	for {
		if len(text) == cap(text) {
			text = append(text, 0)[:len(text)]
		}
		count, err := syscall.Read(fd, text[len(text):cap(text)])
		if err == syscall.EINTR {
			continue
		}
		if count <= 0 {
			return text
		}
		text = text[:len(text)+count]
	}
}

// Put writes to a file that exists, such as one in /proc or of a cgroup.
func Put(path, text string) error {
	fd, err := Open(path, syscall.O_WRONLY, 0)
	if err == nil {
		_, err = syscall.Write(fd, []byte(text))
		syscall.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("can't write %s: %w", path, err)
	}
	return nil
}

// Entries lists a folder, and returns nothing for one that can't be read.
func Entries(folder string) []string {
	fd, err := Open(folder, syscall.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	var names []string
	var buffer [4096]byte
	for {
		count, _ := syscall.ReadDirent(fd, buffer[:])
		if count <= 0 {
			return names
		}
		_, _, names = syscall.ParseDirent(buffer[:count], -1, names)
	}
}

// Exists follows links.
func Exists(path string) bool {
	return syscall.Access(path, syscall.F_OK) == nil
}

// Flush makes a file, or a folder's entries, survive a power cut.
func Flush(path string) error {
	fd, err := Open(path, syscall.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return syscall.Fsync(fd)
}

// Null opens /dev/null.
func Null() int {
	fd, _ := Open("/dev/null", syscall.O_RDWR, 0)
	return fd
}

// Pipe returns the reading end and the writing end.
func Pipe() (int, int, error) {
	var ends [2]int
	err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC)
	return ends[0], ends[1], err
}

// OpenFifo makes the FIFO if need be. Open for reading and writing, it never blocks in open, ends or raises SIGPIPE.
func OpenFifo(path string, flags int) (int, error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil && err != syscall.EEXIST {
		return -1, fmt.Errorf("can't make %s: %w", path, err)
	}
	fd, err := Open(path, syscall.O_RDWR|flags, 0)
	if err != nil {
		return -1, fmt.Errorf("can't open %s: %w", path, err)
	}
	return fd, nil
}

// KeepOnExec lets the next program inherit a descriptor.
func KeepOnExec(fd int) {
	syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_SETFD, 0)
}

// Files lists descriptors as syscall.ProcAttr wants them.
func Files(fds ...int) []uintptr {
	files := make([]uintptr, len(fds))
	for index, fd := range fds {
		files[index] = uintptr(fd)
	}
	return files
}

// Ioctl is ioctl(2) with a pointer.
func Ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
	return AsError(errno)
}

// Forever is the timeout of a Poll that has none.
const Forever = time.Duration(1<<63 - 1)

// Poll waits for input or an error on any of fds, and returns those that have it. A signal may end the wait early.
func Poll(timeout time.Duration, fds ...int) []int {
	type pollFd struct {
		fd               int32
		events, returned int16
	}
	const input = 1
	set := make([]pollFd, len(fds))
	for index, fd := range fds {
		set[index] = pollFd{fd: int32(fd), events: input}
	}
	var limit *syscall.Timespec
	if timeout != Forever {
		timespec := syscall.NsecToTimespec(int64(max(timeout, 0)))
		limit = &timespec
	}
	first := unsafe.Pointer(unsafe.SliceData(set))
	syscall.Syscall6(syscall.SYS_PPOLL, uintptr(first), uintptr(len(set)), uintptr(unsafe.Pointer(limit)), 0, 0, 0)
	var ready []int
	for _, each := range set {
		if each.returned != 0 {
			ready = append(ready, int(each.fd))
		}
	}
	return ready
}

// Discard empties a non-blocking descriptor whose input serves only to end a Poll.
func Discard(fd int) {
	var buffer [1024]byte
	for {
		if count, _ := syscall.Read(fd, buffer[:]); count <= 0 {
			return
		}
	}
}
