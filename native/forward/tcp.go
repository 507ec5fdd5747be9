package forward

import (
	"os"
	"sync"
	"syscall"
	"time"

	"hearth/native/sys"
)

const bufferBytes = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// serveTCP connects to the target for one client at a time, while the others wait in the host's long queue.
// Handshakes in parallel would overflow a small server's queue, and the guest's kernel then loses or resets some.
func serveTCP(listener *os.File, to syscall.SockaddrInet4, newSocket socketMaker, usage *usage) {
	newStream := func() (*os.File, error) { return newSocket(syscall.SOCK_STREAM) }
	for usage.begin(listener) == nil {
		client := accept(listener)
		if client == nil {
			usage.end()
		} else if server, err := sys.Dial(newStream, &to); err == nil {
			go func() {
				defer usage.end()
				relay(client, server)
			}()
		} else {
			reset(client)
			usage.end()
		}
	}
}

// accept returns nil if that fails.
func accept(listener *os.File) (client *os.File) {
	err := sys.Control(listener, func(fd int) error {
		accepted, _, err := syscall.Accept4(fd, syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC)
		if err == nil {
			client = os.NewFile(uintptr(accepted), "client")
		}
		return err
	})
	if err != nil && err != syscall.EAGAIN {
		// Such as too many open files.
		time.Sleep(50 * time.Millisecond)
	}
	return client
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
