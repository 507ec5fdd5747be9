package forward

import (
	"os"
	"sync"
	"syscall"

	"hearth/native/sys"
)

const bufferBytes = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// serveTCP connects to the target for one client at a time, while the others wait in the host's long queue.
// Handshakes in parallel would overflow a small server's queue, and the guest's kernel then loses or resets some.
func serveTCP(from *syscall.SockaddrInet4, to syscall.SockaddrInet4, newSocket socketMaker) (*os.File, error) {
	listener, err := sys.Listen(syscall.AF_INET, from)
	if err != nil {
		return nil, err
	}
	newStream := func() (*os.File, error) { return newSocket(syscall.SOCK_STREAM) }
	go sys.AcceptAll(listener, syscall.SOCK_NONBLOCK, func(fd int, _ *syscall.RawSockaddrAny) {
		client := os.NewFile(uintptr(fd), "client")
		if server, err := sys.Dial(newStream, &to); err == nil {
			go relay(client, server)
		} else {
			reset(client)
		}
	})
	return listener, nil
}

func relay(client, server *os.File) {
	results := make(chan error, 2)
	for _, socket := range []*os.File{client, server} {
		sys.SendAtOnce(socket)
		sys.Control(socket, func(fd int) error {
			return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_KEEPALIVE, 1)
		})
	}
	go func() { results <- pump(client, server) }()
	go func() { results <- pump(server, client) }()
	for range 2 {
		if err := <-results; err != nil {
			reset(client)
			reset(server)
			return
		}
	}
	client.Close()
	server.Close()
}

// pump returns an error if from was reset. If to was, the opposite pump finds that out, once it has passed on what
// to sent before. It holds a buffer only while there is data, so an idle connection costs almost nothing.
func pump(from, to *os.File) error {
	for {
		var buffer *[bufferBytes]byte
		var count int
		err := sys.WhenReadable(from, func(fd int) (err error) {
			buffer = buffers.Get().(*[bufferBytes]byte)
			if count, err = syscall.Read(fd, buffer[:]); count <= 0 {
				buffers.Put(buffer)
			}
			return err
		})
		if err != nil {
			return err
		}
		if count == 0 {
			sys.CloseWrite(to)
			return nil
		}
		_, err = to.Write(buffer[:count])
		buffers.Put(buffer)
		if err != nil {
			return nil
		}
	}
}

// reset closes a socket in such a way that its peer sees a failure, and not an orderly end.
func reset(socket *os.File) {
	sys.Control(socket, func(fd int) error {
		return syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1})
	})
	socket.Close()
}
