package forward

// A published port's socket outlives a pause: the holder borrows it from one forwarder, and lends it to the next.
// A client that connects meanwhile waits in the socket's queue.

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"

	"hearth/native/sys"
)

// The Unix sockets on which each lends its listeners.
const (
	forwarderSocket = "ports.sock"
	holderSocket    = "held/ports.sock"
)

// endpoint is where a port listens on the host.
type endpoint struct {
	Protocol string
	Address  string
	Host     int
}

type listeners map[endpoint]*os.File

// take removes the endpoint's listener from the set, or else makes one.
func (set listeners) take(at endpoint) (*os.File, error) {
	if listener := set[at]; listener != nil {
		delete(set, at)
		return listener, nil
	}
	listener, err := listen(at)
	if err != nil {
		return nil, fmt.Errorf("%s port %d on %s: %w", at.Protocol, at.Host, at.Address, err)
	}
	return listener, nil
}

func (set listeners) close() {
	for _, listener := range set {
		listener.Close()
	}
}

func listen(at endpoint) (*os.File, error) {
	address, err := sys.ParseIPv4(at.Address)
	if err != nil {
		return nil, err
	}
	from := &syscall.SockaddrInet4{Addr: address, Port: at.Host}
	if at.Protocol == "UDP" {
		return listenUDP(from)
	}
	return sys.Listen(syscall.AF_INET, from)
}

// lend gives each caller a copy of the listeners that current returns: one message for each, with its endpoint as JSON.
func lend(path string, current func() listeners) error {
	server, err := sys.Socket(syscall.AF_UNIX, syscall.SOCK_SEQPACKET)
	if err != nil {
		return err
	}
	syscall.Unlink(path)
	err = sys.Control(server, func(fd int) error {
		if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: path}); err != nil {
			return err
		}
		return syscall.Listen(fd, sys.Backlog)
	})
	if err != nil {
		return fmt.Errorf("can't listen on %s: %w", path, err)
	}
	go sys.AcceptAll(server, 0, func(caller int, _ *syscall.RawSockaddrAny) {
		defer syscall.Close(caller)
		for at, listener := range current() {
			message, _ := json.Marshal(at)
			sys.Control(listener, func(fd int) error {
				return syscall.Sendmsg(caller, message, syscall.UnixRights(fd), nil, syscall.MSG_NOSIGNAL)
			})
		}
	})
	return nil
}

// borrow returns an empty set if nothing lends at the path.
func borrow(path string) listeners {
	borrowed := listeners{}
	lender, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return borrowed
	}
	defer syscall.Close(lender)
	if syscall.Connect(lender, &syscall.SockaddrUnix{Name: path}) != nil {
		return borrowed
	}
	message := make([]byte, 256)
	control := make([]byte, syscall.CmsgSpace(4))
	for {
		count, controlBytes, _, _, err := syscall.Recvmsg(lender, message, control, syscall.MSG_CMSG_CLOEXEC)
		if err == syscall.EINTR {
			continue
		}
		headers, _ := syscall.ParseSocketControlMessage(control[:controlBytes])
		if count <= 0 || len(headers) == 0 {
			return borrowed
		}
		var at endpoint
		if fds, _ := syscall.ParseUnixRights(&headers[0]); len(fds) == 1 && json.Unmarshal(message[:count], &at) == nil {
			borrowed[at] = os.NewFile(uintptr(fds[0]), "listener")
		}
	}
}
