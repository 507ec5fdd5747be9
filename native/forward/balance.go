package forward

// The balancer serves one LoadBalancer Service of a tenant cluster. It runs in the control plane's sandbox, with
// listeners that were opened in the host's network.

import (
	"encoding/json"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"hearth/native/sys"
)

const (
	// targetsFile is written by src/agent/controllers/host-process/sandbox.ts, whenever the Service's pods change.
	targetsFile   = "/tmp/data/targets.json"
	targetsMaxAge = 250 * time.Millisecond
	// A pod whose worker has died stays listed for most of a minute, so others are tried.
	connectPatience = 3 * time.Second
	mostAttempts    = 4
)

// BalancedPort is a port of the host that the balancer serves.
type BalancedPort struct {
	endpoint
	Fd int
}

// OpenPorts listens on the ports, and returns the argument by which Balance finds them after an exec.
func OpenPorts(ports []BalancedPort) (string, error) {
	for index := range ports {
		listener, err := listeners{}.take(ports[index].endpoint)
		if err != nil {
			return "", err
		}
		err = sys.Control(listener, func(fd int) (err error) {
			ports[index].Fd, err = syscall.Dup(fd)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	word, err := json.Marshal(ports)
	return string(word), err
}

// Balance passes each connection to the next of its port's targets.
func Balance(args []string) {
	var ports []BalancedPort
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &ports) != nil {
		sys.Exit(2, "the balancer was given no ports")
	}
	table := &targetTable{}
	newSocket := func(kind int) (*os.File, error) { return sys.Socket(syscall.AF_INET, kind) }
	for _, each := range ports {
		listener := os.NewFile(uintptr(each.Fd), "listener")
		targets := func() []target { return table.of(each.endpoint) }
		if each.Protocol == "UDP" {
			go serveUDP(listener, targets, newSocket, nil)
		} else {
			go balanceTCP(listener, targets)
		}
	}
	select {}
}

func balanceTCP(listener *os.File, targets func() []target) {
	turn := 0
	sys.AcceptAll(listener, syscall.SOCK_NONBLOCK, func(fd int, _ *syscall.RawSockaddrAny) {
		turn++
		go connectToAny(os.NewFile(uintptr(fd), "client"), targets(), turn)
	})
}

func connectToAny(client *os.File, targets []target, turn int) {
	for attempt := range min(len(targets), mostAttempts) {
		server, err := sys.Socket(syscall.AF_INET, syscall.SOCK_STREAM)
		if err != nil {
			break
		}
		if sys.Connect(server, targets[(turn+attempt)%len(targets)].address(), connectPatience) == nil {
			relay(client, server)
			return
		}
		server.Close()
	}
	reset(client)
}

// targetTable is targetsFile, as it was a moment ago.
type targetTable struct {
	mutex   sync.Mutex
	readAt  time.Time
	targets map[endpoint][]target
}

func (t *targetTable) of(at endpoint) []target {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if time.Since(t.readAt) > targetsMaxAge {
		t.targets = readTargets()
		t.readAt = time.Now()
	}
	return slices.Clip(t.targets[at])
}

func readTargets() map[endpoint][]target {
	var ports []struct {
		endpoint
		Targets []struct {
			Address string
			Port    int
		}
	}
	json.Unmarshal(sys.ReadFile(targetsFile), &ports)
	table := map[endpoint][]target{}
	for _, port := range ports {
		for _, each := range port.Targets {
			if ip, err := sys.ParseIPv4(each.Address); err == nil {
				table[port.endpoint] = append(table[port.endpoint], target{ip, each.Port})
			}
		}
	}
	return table
}
