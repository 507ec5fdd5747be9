// Package forward serves published ports. It listens in the host's network, and connects from inside a namespace.
package forward

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"hearth/native/sys"
)

// The descriptors that the network helper passes.
const (
	// lifeFd ends with the VMM.
	lifeFd      = 3
	namespaceFd = 4
	// reportFd takes "ok", or why a port could not be published.
	reportFd = 5
)

const (
	// portsFile is written by src/network/launcher.ts.
	portsFile = "ports.json"
	// A byte written to this FIFO has portsFile read again.
	reloadFifo = "ports.reload"
	// reloadedFile then gets "ok", or why a port could not be published.
	reloadedFile = "ports.reloaded"
)

// port is one entry of portsFile.
type port struct {
	endpoint
	// Target and Guest are where it connects to.
	Target string
	Guest  int
	// Internal is set on the port by which the agent reaches SSH.
	Internal bool
}

// target is where a connection is passed on to.
type target struct {
	ip   [4]byte
	port int
}

func (t target) address() *syscall.SockaddrInet4 {
	return &syscall.SockaddrInet4{Addr: t.ip, Port: t.port}
}

// socketMaker makes a socket of the given kind, such as SOCK_STREAM, in the target's network.
type socketMaker func(kind int) (*os.File, error)

type forwarder struct {
	newSocket socketMaker
	usage     *usage
	// mutex guards listeners.
	mutex     sync.Mutex
	listeners map[port]*os.File
}

// Main serves the ports that the current folder's portsFile lists, until the VMM has ended.
func Main() {
	sys.StaySmall()
	f := &forwarder{newSocket: socketsIn(namespaceFd), usage: newUsage(), listeners: map[port]*os.File{}}
	reload, err := sys.OpenFifo(reloadFifo, syscall.O_NONBLOCK)
	if err == nil {
		err = errors.Join(f.load(), lend(forwarderSocket, f.byEndpoint))
	}
	if err != nil {
		syscall.Write(reportFd, []byte(err.Error()))
		os.Exit(1)
	}
	syscall.Write(reportFd, []byte("ok"))
	syscall.Close(reportFd)
	for {
		ready := sys.Poll(sys.Forever, lifeFd, reload)
		if slices.Contains(ready, lifeFd) {
			return
		}
		if slices.Contains(ready, reload) {
			sys.Discard(reload)
			outcome := "ok"
			if err := f.load(); err != nil {
				outcome = err.Error()
			}
			os.WriteFile(reloadedFile, []byte(outcome+"\n"), 0o600)
		}
	}
}

// socketsIn keeps one thread in the namespace. A socket stays in the network in which it was made.
func socketsIn(namespace int) socketMaker {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		if err := sys.JoinNetwork(namespace); err != nil {
			sys.Exit(1, "the forwarder can't enter the namespace: %v", err)
		}
		for job := range jobs {
			job()
		}
	}()
	return func(kind int) (socket *os.File, err error) {
		done := make(chan struct{})
		jobs <- func() {
			socket, err = sys.Socket(syscall.AF_INET, kind)
			close(done)
		}
		<-done
		return socket, err
	}
}

func (f *forwarder) load() error {
	var wanted []port
	if err := json.Unmarshal(sys.ReadFile(portsFile), &wanted); err != nil {
		return fmt.Errorf("can't read %s: %w", portsFile, err)
	}
	return f.serveOnly(wanted)
}

// serveOnly leaves alone the ports that stay, and the open TCP connections of those that go.
func (f *forwarder) serveOnly(wanted []port) error {
	borrowed := borrow(holderSocket)
	defer borrowed.close()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for each, listener := range f.listeners {
		if !slices.Contains(wanted, each) {
			listener.Close()
			delete(f.listeners, each)
		}
	}
	var failures []error
	for _, each := range wanted {
		if f.listeners[each] != nil {
			continue
		}
		if listener, err := f.serve(each, borrowed); err == nil {
			f.listeners[each] = listener
		} else {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (f *forwarder) serve(p port, borrowed listeners) (*os.File, error) {
	ip, err := sys.ParseIPv4(p.Target)
	if err != nil {
		return nil, err
	}
	listener, err := borrowed.take(p.endpoint)
	if err != nil {
		return nil, err
	}
	to := []target{{ip, p.Guest}}
	usage := f.usage
	if p.Internal {
		usage = nil
	}
	if p.Protocol == "UDP" {
		go serveUDP(listener, func() []target { return to }, f.newSocket, usage)
	} else {
		go serveTCP(listener, *to[0].address(), f.newSocket, usage)
	}
	return listener, nil
}

func (f *forwarder) byEndpoint() listeners {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	current := listeners{}
	for each, listener := range f.listeners {
		current[each.endpoint] = listener
	}
	return current
}
