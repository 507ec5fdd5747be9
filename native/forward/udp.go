package forward

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"hearth/native/sys"
)

const (
	// A client that neither sends nor receives for this long is forgotten.
	udpIdleTime = 2 * time.Minute
	// Beyond this many, the client that has been quiet longest is forgotten.
	maxUDPClients = 1024
)

type udpClient struct {
	address [4]byte
	port    int
	// sentTo is the host's address that the client used. Replies must come from it.
	sentTo [4]byte
}

// udpFlow gives a client a socket of its own towards the target, so that each reply finds its client.
type udpFlow struct {
	socket   *os.File
	to       target
	lastSent time.Time
}

type udpServer struct {
	listener *os.File
	targets  func() []target
	// turn counts the flows, which go to each target in turn.
	turn      int
	newSocket socketMaker
	mutex     sync.Mutex
	flows     map[udpClient]*udpFlow
}

func listenUDP(from *syscall.SockaddrInet4) (*os.File, error) {
	listener, err := sys.Socket(syscall.AF_INET, syscall.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	err = sys.Control(listener, func(fd int) error {
		syscall.SetsockoptInt(fd, syscall.IPPROTO_IP, syscall.IP_PKTINFO, 1)
		return syscall.Bind(fd, from)
	})
	if err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// packetInfo is an IP_PKTINFO control message.
type packetInfo struct {
	header syscall.Cmsghdr
	info   syscall.Inet4Pktinfo
}

func (p *packetInfo) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

func serveUDP(listener *os.File, targets func() []target, newSocket socketMaker, usage *usage) {
	server := &udpServer{listener: listener, targets: targets, newSocket: newSocket, flows: map[udpClient]*udpFlow{}}
	buffer := make([]byte, bufferBytes)
	for usage.begin(listener) == nil {
		var count int
		var peer syscall.Sockaddr
		var control packetInfo
		err := sys.Control(listener, func(fd int) (err error) {
			count, _, _, peer, err = syscall.Recvmsg(fd, buffer, control.bytes(), 0)
			return err
		})
		if sender, ok := peer.(*syscall.SockaddrInet4); ok && err == nil {
			server.pass(udpClient{sender.Addr, sender.Port, control.info.Spec_dst}, buffer[:count])
		}
		usage.end()
	}
}

// pass drops a datagram that can't be sent, as any router would.
func (s *udpServer) pass(client udpClient, datagram []byte) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	targets := s.targets()
	if len(targets) == 0 {
		return
	}
	flow := s.flows[client]
	if flow != nil && !slices.Contains(targets, flow.to) {
		flow.socket.Close()
		delete(s.flows, client)
		flow = nil
	}
	if flow == nil {
		s.turn++
		to := targets[s.turn%len(targets)]
		socket, err := s.newSocket(syscall.SOCK_DGRAM)
		if err != nil {
			return
		}
		if sys.Control(socket, func(fd int) error { return syscall.Connect(fd, to.address()) }) != nil {
			socket.Close()
			return
		}
		if len(s.flows) >= maxUDPClients {
			s.forgetQuietest()
		}
		flow = &udpFlow{socket: socket, to: to}
		s.flows[client] = flow
		go s.passReplies(client, flow)
	}
	flow.lastSent = time.Now()
	flow.socket.SetReadDeadline(flow.lastSent.Add(udpIdleTime))
	sys.Control(flow.socket, func(fd int) error { return syscall.Sendto(fd, datagram, 0, nil) })
}

func (s *udpServer) forgetQuietest() {
	var quietest udpClient
	since := time.Now()
	for client, flow := range s.flows {
		if !flow.lastSent.After(since) {
			quietest = client
			since = flow.lastSent
		}
	}
	s.flows[quietest].socket.Close()
	delete(s.flows, quietest)
}

func (s *udpServer) passReplies(client udpClient, flow *udpFlow) {
	peer := &syscall.SockaddrInet4{Addr: client.address, Port: client.port}
	control := packetInfo{header: syscall.Cmsghdr{Level: syscall.IPPROTO_IP, Type: syscall.IP_PKTINFO}}
	control.header.SetLen(syscall.CmsgLen(syscall.SizeofInet4Pktinfo))
	control.info.Spec_dst = client.sentTo
	for {
		err := sys.WhenReadable(flow.socket, func(fd int) error {
			buffer := buffers.Get().(*[bufferBytes]byte)
			defer buffers.Put(buffer)
			count, err := syscall.Read(fd, buffer[:])
			if err == nil {
				sys.Control(s.listener, func(fd int) error { return syscall.Sendmsg(fd, buffer[:count], control.bytes(), peer, 0) })
			}
			return err
		})
		// An errno, such as for a closed port, concerns one datagram. Any other error is the idle time's end.
		if _, mayPass := err.(syscall.Errno); err != nil && !mayPass {
			break
		}
		flow.socket.SetReadDeadline(time.Now().Add(udpIdleTime))
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	flow.socket.Close()
	if s.flows[client] == flow {
		delete(s.flows, client)
	}
}
