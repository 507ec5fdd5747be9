package agent

import (
	"os"
	"syscall"

	"hearth/native/guest/wire"
	"hearth/native/sys"
)

// tunnel connects to a TCP port of the guest's loopback.
func (a *agent) tunnel(stream *wire.Stream) error {
	var request struct{ Port uint16 }
	if err := stream.ReceiveJSON(&request); err != nil {
		return err
	}
	socket, err := a.dialLoopback(stream, int(request.Port))
	if err != nil {
		return err
	}
	defer socket.Close()
	sys.SendAtOnce(socket)
	sendDone(stream)
	go func() {
		<-stream.Done()
		socket.Close()
	}()
	inputEnded := make(chan struct{})
	go func() {
		defer close(inputEnded)
		// After a failed write the server's answer may still be waiting to be read.
		receiveData(stream, socket)
		sys.CloseWrite(socket)
	}()
	if err := sendData(stream, socket); err != nil {
		return err
	}
	stream.Send(wire.End, nil)
	<-inputEnded
	return nil
}

// dialLoopback connects to a port for one client at a time, so that a crowd does not overflow a small server's queue.
func (a *agent) dialLoopback(stream *wire.Stream, port int) (*os.File, error) {
	stored, _ := a.dialing.LoadOrStore(port, make(chan struct{}, 1))
	turn := stored.(chan struct{})
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-stream.Done():
		return nil, stream.Err()
	}
	socket, err := dial(stream, syscall.AF_INET, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	if err == syscall.ECONNREFUSED {
		// A server that listens on "localhost" may have only this address.
		if socket, err := dial(stream, syscall.AF_INET6, &syscall.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}); err == nil {
			return socket, nil
		}
		return nil, withErrno(syscall.ECONNREFUSED, "nothing listens on the guest's port %d", port)
	}
	return socket, err
}

// dial gives up when the stream has ended.
func dial(stream *wire.Stream, family int, address syscall.Sockaddr) (*os.File, error) {
	return sys.Dial(func() (*os.File, error) {
		if err := stream.Err(); err != nil {
			return nil, err
		}
		return sys.Socket(family, syscall.SOCK_STREAM)
	}, address)
}
