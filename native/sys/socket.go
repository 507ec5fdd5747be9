package sys

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// Package net would add a megabyte to every guest's memory, and it has no vsock. So sockets here are os.Files.

// Backlog is how many connections may wait at a listener.
const Backlog = 4096

// Socket makes a socket that Go's poller can wait on.
func Socket(family, kind int) (*os.File, error) {
	fd, err := syscall.Socket(family, kind|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// Control calls use with the file's descriptor. File.Fd would make the file a blocking one.
func Control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// WhenReadable calls read until it returns something other than EAGAIN, and waits for input in between.
func WhenReadable(file *os.File, read func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Read(func(fd uintptr) bool {
		for err = syscall.EINTR; err == syscall.EINTR; {
			err = read(int(fd))
		}
		return err != syscall.EAGAIN
	})
	if closed != nil {
		return closed
	}
	return err
}

// AwaitInput returns once a read would not block, and takes nothing.
func AwaitInput(file *os.File) error {
	return WhenReadable(file, func(fd int) error {
		if len(Poll(0, fd)) == 0 {
			return syscall.EAGAIN
		}
		return nil
	})
}

// Listen makes a TCP listener.
func Listen(family int, address syscall.Sockaddr) (*os.File, error) {
	listener, err := Socket(family, syscall.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	err = Control(listener, func(fd int) error {
		syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
		if err := syscall.Bind(fd, address); err != nil {
			return err
		}
		return syscall.Listen(fd, Backlog)
	})
	if err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// AcceptAll calls serve with each connection and its peer's address, until the listener is closed.
// The connections have the given flags, such as SOCK_NONBLOCK.
func AcceptAll(listener *os.File, flags int, serve func(fd int, peer *syscall.RawSockaddrAny)) {
	for {
		var peer syscall.RawSockaddrAny
		var accepted uintptr
		err := WhenReadable(listener, func(fd int) error {
			length := uint32(unsafe.Sizeof(peer))
			var errno syscall.Errno
			accepted, _, errno = syscall.Syscall6(syscall.SYS_ACCEPT4, uintptr(fd), uintptr(unsafe.Pointer(&peer)),
				uintptr(unsafe.Pointer(&length)), uintptr(flags|syscall.SOCK_CLOEXEC), 0, 0)
			return AsError(errno)
		})
		if err == nil {
			serve(int(accepted), &peer)
		} else if _, mayPass := err.(syscall.Errno); mayPass {
			// Such as too many open files.
			time.Sleep(50 * time.Millisecond)
		} else {
			return
		}
	}
}

// Dial connects by TCP. A server whose queue is full ignores a connection, and the kernel would try again only after a
// second. So Dial starts afresh sooner, with a new socket, and gives up after a minute.
func Dial(newSocket func() (*os.File, error), address syscall.Sockaddr) (*os.File, error) {
	const firstPatience, longestPatience = 50 * time.Millisecond, 2 * time.Second
	deadline := time.Now().Add(time.Minute)
	for patience := firstPatience; ; patience = min(2*patience, longestPatience) {
		socket, err := newSocket()
		if err != nil {
			return nil, err
		}
		err = Connect(socket, address, patience)
		// A handshake that has finished after all must be kept, since the server counts on it.
		if err == nil || os.IsTimeout(err) && isConnected(socket) {
			return socket, nil
		}
		socket.Close()
		// A guest that is being resumed has yet to answer ARP.
		if !(os.IsTimeout(err) || errors.Is(err, syscall.EHOSTUNREACH)) || time.Now().After(deadline) {
			return nil, err
		}
	}
}

func isConnected(socket *os.File) bool {
	return Control(socket, func(fd int) error {
		_, err := syscall.Getpeername(fd)
		return err
	}) == nil
}

// Connect makes one attempt.
func Connect(socket *os.File, address syscall.Sockaddr, timeout time.Duration) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	socket.SetWriteDeadline(time.Now().Add(timeout))
	defer socket.SetWriteDeadline(time.Time{})
	// A repeated connect gives the outcome of the first.
	waitErr := raw.Write(func(fd uintptr) bool {
		err = syscall.Connect(int(fd), address)
		return err != syscall.EINPROGRESS && err != syscall.EALREADY && err != syscall.EINTR
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

// SendAtOnce turns off Nagle's algorithm, which would delay what a relay passes on.
func SendAtOnce(socket *os.File) {
	Control(socket, func(fd int) error { return syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY, 1) })
}

// CloseWrite tells the peer that nothing more will be sent.
func CloseWrite(socket *os.File) {
	Control(socket, func(fd int) error { return syscall.Shutdown(fd, syscall.SHUT_WR) })
}

// ParseIPv4 parses a dotted address.
func ParseIPv4(text string) ([4]byte, error) {
	var address [4]byte
	parts := Numbers(strings.Split(text, "."))
	if len(parts) != len(address) {
		return address, fmt.Errorf("%q is not an IPv4 address", text)
	}
	for index, part := range parts {
		address[index] = byte(part)
	}
	return address, nil
}

// InterfaceRequest is a struct ifreq.
type InterfaceRequest struct {
	Name [16]byte
	Data [24]byte
}

// InterfaceIoctl makes a request about a network link, and returns the answer's data.
func InterfaceIoctl(fd int, request uintptr, name string, data []byte) ([]byte, error) {
	var argument InterfaceRequest
	copy(argument.Name[:], name)
	copy(argument.Data[:], data)
	err := Ioctl(fd, request, unsafe.Pointer(&argument))
	return argument.Data[:], err
}
