package forward

import (
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"hearth/native/sys"
)

func newForwarder(t *testing.T) *forwarder {
	f := &forwarder{newSocket: func(kind int) (*os.File, error) { return sys.Socket(syscall.AF_INET, kind) }, listeners: map[port]*os.File{}}
	t.Cleanup(func() { f.serveOnly(nil) })
	return f
}

// publish adds a port that the kernel picks, and returns that.
func publish(t *testing.T, f *forwarder, wanted ...port) string {
	if err := f.serveOnly(wanted); err != nil {
		t.Fatal(err)
	}
	var address syscall.Sockaddr
	sys.Control(f.listeners[wanted[len(wanted)-1]], func(fd int) (err error) {
		address, err = syscall.Getsockname(fd)
		return err
	})
	return strconv.Itoa(address.(*syscall.SockaddrInet4).Port)
}

func dial(t *testing.T, network, address string) net.Conn {
	connection, err := net.Dial(network, address)
	if err != nil {
		t.Fatal(err)
	}
	connection.SetDeadline(time.Now().Add(time.Minute))
	t.Cleanup(func() { connection.Close() })
	return connection
}

func TestPortsChangeWhileConnectionsGoOn(t *testing.T) {
	server, _ := net.Listen("tcp4", "127.0.0.1:0")
	defer server.Close()
	accepted := make(chan bool)
	go func() {
		connection, _ := server.Accept()
		close(accepted)
		// It answers only after the client has ended its side.
		request, _ := io.ReadAll(connection)
		connection.Write(request)
		connection.Close()
	}()
	f := newForwarder(t)
	address := "127.0.0.1:" + publish(t, f, port{endpoint: endpoint{"TCP", "127.0.0.1", 0}, Target: "127.0.0.1", Guest: server.Addr().(*net.TCPAddr).Port})
	client := dial(t, "tcp4", address)
	<-accepted
	f.serveOnly(nil)
	if _, err := net.Dial("tcp4", address); err == nil {
		t.Fatal("a port that was taken away still listens")
	}
	client.Write([]byte("still here"))
	client.(*net.TCPConn).CloseWrite()
	if answer, err := io.ReadAll(client); string(answer) != "still here" {
		t.Fatal(string(answer), err)
	}
}

func TestEachUDPClientGetsItsOwnReplies(t *testing.T) {
	server, _ := net.ListenPacket("udp4", "127.0.0.1:0")
	defer server.Close()
	go func() {
		buffer := make([]byte, 100)
		for count, peer, err := server.ReadFrom(buffer); err == nil; count, peer, err = server.ReadFrom(buffer) {
			server.WriteTo(buffer[:count], peer)
		}
	}()
	published := publish(t, newForwarder(t), port{endpoint: endpoint{"UDP", "127.0.0.2", 0}, Target: "127.0.0.1", Guest: server.LocalAddr().(*net.UDPAddr).Port})
	var clients []net.Conn
	for index := range 20 {
		clients = append(clients, dial(t, "udp4", "127.0.0.2:"+published))
		clients[index].Write([]byte(strconv.Itoa(index)))
	}
	for index, client := range clients {
		buffer := make([]byte, 100)
		if count, err := client.Read(buffer); string(buffer[:count]) != strconv.Itoa(index) {
			t.Fatalf("client %d got %q, %v", index, buffer[:count], err)
		}
	}
}
