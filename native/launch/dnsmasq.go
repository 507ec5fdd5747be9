package launch

// A guest has a dnsmasq for its Network's DHCP and names, or for the names on its allow-list. Other guests have none.

import (
	"runtime"
	"strconv"
	"syscall"
	"time"

	"hearth/native/sys"
)

// These are in the run's folder. src/network/resolver.ts writes the first two, and reads the log.
const (
	dnsmasqConfig = "dnsmasq.conf"
	// A byte written to this FIFO has dnsmasq started afresh, or stopped if it has no configuration.
	dnsmasqReload = "dnsmasq.reload"
	dnsmasqLog    = "dnsmasq.log"
	// At this size the log moves to a second file. A guest decides how much is logged.
	mostLogBytes = 64 << 10
)

type dnsmasqRunner struct {
	*helper
	hasBegun bool
	changed  chan struct{}
}

// reload begins on first need, so that a guest without dnsmasq pays for no thread.
func (d *dnsmasqRunner) reload() {
	if !d.hasBegun {
		if d.hasBegun = sys.Exists(dnsmasqConfig); d.hasBegun {
			go d.keepRunning()
		}
		return
	}
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

func (d *dnsmasqRunner) keepRunning() {
	starts := make(chan int)
	pids := make(chan int)
	go d.startEach(starts, pids)
	for {
		if !sys.Exists(dnsmasqConfig) {
			<-d.changed
			continue
		}
		reading, writing := mustPipe()
		starts <- writing
		pid := <-pids
		syscall.Close(writing)
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			copyToLog(reading)
			if pid != 0 {
				d.await(pid)
			}
		}()
		select {
		case <-ended:
			time.Sleep(restartDelay)
		case <-d.changed:
			d.kill(pid)
			<-ended
		}
	}
}

// startEach starts one dnsmasq for each descriptor that it is to log to, and sends its pid, or 0. Its thread has
// dnsmasq's namespace and credentials, which each start inherits.
func (d *dnsmasqRunner) startEach(logs <-chan int, pids chan<- int) {
	runtime.LockOSThread()
	must(sys.JoinNetwork(d.namespace), "can't enter the namespace")
	must(sys.Put("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"), "can't open low ports")
	const treeFd = 3
	tree, program := openTree(d.Dnsmasq, d.DnsmasqUser)
	if tree >= 0 {
		program = "/proc/self/fd/" + strconv.Itoa(treeFd) + program
	}
	must(sys.DropPrivileges(d.DnsmasqUser, nil, sys.CapNetAdmin), "can't drop privileges")
	// Without --no-daemon it would leave its folder.
	argv := []string{program, "--no-daemon", "--conf-file=" + dnsmasqConfig}
	for log := range logs {
		pid, _ := d.spawn(program, argv, &syscall.ProcAttr{Files: sys.Files(syscall.Stdin, syscall.Stdout, log, tree)})
		pids <- pid
	}
}

func copyToLog(from int) {
	defer syscall.Close(from)
	buffer := make([]byte, 4096)
	log, writtenBytes := -1, mostLogBytes
	defer func() { syscall.Close(log) }()
	for {
		count, err := syscall.Read(from, buffer)
		if err == syscall.EINTR {
			continue
		}
		if count <= 0 {
			return
		}
		if writtenBytes >= mostLogBytes {
			syscall.Close(log)
			syscall.Rename(dnsmasqLog, dnsmasqLog+".1")
			log, _ = sys.Open(dnsmasqLog, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_TRUNC, 0o600)
			writtenBytes = 0
		}
		syscall.Write(log, buffer[:count])
		writtenBytes += count
	}
}
