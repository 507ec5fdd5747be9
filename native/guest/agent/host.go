package agent

// This file has the ways by which the host reaches the agent.

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

const (
	serialPortName = "hearth.agent"
	// Only root may bind vsock ports so low.
	powerPort = 52
	agentPort = 53
	afVsock   = 40
	hostCid   = 2
)

func (a *agent) serveHost() {
	if a.mode != InCloudImage && system.HasVsock() {
		listenOnVsock(agentPort, func(connection *os.File) { wire.Serve(connection, a.handle) })
		listenOnVsock(powerPort, a.servePowerRequest)
		return
	}
	// The port is usually there already. It is then open before the agent says that the guest is ready.
	port := openSerialPort()
	go func() {
		for wait := 10 * time.Millisecond; port == nil; wait = min(2*wait, time.Minute) {
			time.Sleep(wait)
			port = openSerialPort()
		}
		wire.AnnounceRestart(port)
		for {
			wire.Serve(serialPort{port}, a.handle)
			time.Sleep(time.Second)
		}
	}()
}

func openSerialPort() *os.File {
	const ports = "/sys/class/virtio-ports/"
	for _, port := range sys.Entries(ports) {
		if strings.TrimSpace(string(sys.ReadFile(ports+port+"/name"))) == serialPortName {
			if fd, err := sys.Open("/dev/"+port, syscall.O_RDWR|syscall.O_NONBLOCK, 0); err == nil {
				return os.NewFile(uintptr(fd), port)
			}
		}
	}
	return nil
}

// serialPort waits for the next host where the device would report the end of its input.
type serialPort struct{ *os.File }

func (p serialPort) Read(buffer []byte) (count int, err error) {
	err = sys.WhenReadable(p.File, func(fd int) (err error) {
		if count, err = syscall.Read(fd, buffer); count == 0 {
			return syscall.EAGAIN
		}
		return err
	})
	return max(count, 0), err
}

// vsockAddress is a struct sockaddr_vm.
type vsockAddress struct {
	family, _ uint16
	port, cid uint32
	_         uint32
}

// listenOnVsock serves the host alone. A process in the guest could connect too, through the loopback transport.
func listenOnVsock(port uint32, serve func(connection *os.File)) {
	listener, err := sys.Socket(afVsock, syscall.SOCK_STREAM)
	if err == nil {
		err = sys.Control(listener, func(fd int) error {
			address := vsockAddress{family: afVsock, port: port, cid: ^uint32(0)}
			if _, _, errno := syscall.Syscall(syscall.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(&address)), unsafe.Sizeof(address)); errno != 0 {
				return errno
			}
			return syscall.Listen(fd, sys.Backlog)
		})
	}
	if err != nil {
		system.Say("the agent can't listen on vsock: " + err.Error())
		return
	}
	go sys.AcceptAll(listener, syscall.SOCK_NONBLOCK, func(fd int, peer *syscall.RawSockaddrAny) {
		if (*vsockAddress)(unsafe.Pointer(peer)).cid != hostCid {
			syscall.Close(fd)
			return
		}
		go func() {
			connection := os.NewFile(uintptr(fd), "vsock")
			defer connection.Close()
			serve(connection)
		}()
	})
}

// Firecracker has no power button, so its host sends a line in place of one: "poweroff", or "ping".
func (a *agent) servePowerRequest(connection *os.File) {
	connection.SetDeadline(time.Now().Add(30 * time.Second))
	line, _ := bufio.NewReader(connection).ReadSlice('\n')
	if request := string(line); request == "poweroff\n" || request == "ping\n" {
		connection.WriteString("ok\n")
		if request == "poweroff\n" {
			a.powerOff()
		}
	}
}

// watchPowerButton misses no press after it returns. An init may not watch the button: systemd leaves that to logind.
func (a *agent) watchPowerButton() {
	const inputs = "/sys/class/input/"
	for _, device := range sys.Entries(inputs) {
		if !strings.HasPrefix(device, "event") || string(sys.ReadFile(inputs+device+"/device/name")) != "Power Button\n" {
			continue
		}
		button, err := os.Open("/dev/input/" + device)
		if err != nil {
			continue
		}
		go func() {
			for events := make([]byte, 4096); ; a.powerOff() {
				if _, err := button.Read(events); err != nil {
					return
				}
			}
		}()
	}
}

func (a *agent) powerOff() {
	a.freezer.thawAll()
	if a.mode == UnderKitInit {
		syscall.Kill(1, syscall.SIGUSR2)
	} else if child, err := system.SpawnQuietly("/sbin/poweroff"); err == nil {
		<-child.Done
	}
}
