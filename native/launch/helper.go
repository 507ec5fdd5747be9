package launch

// The network helper stays in the host's network while the program runs in its own. It keeps the programs that join the
// two running: slirp4netns as the way out, and the forwarder as the way in. They run on if the helper is killed.

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"hearth/native/sys"
)

type helperSettings struct {
	Slirp4netns string
	// Outer is the tap that slirp4netns serves, and OuterCidr its network.
	Outer, OuterCidr string
	// OuterGid is slirp4netns's group, if not 0.
	OuterGid uint32
	// Dnsmasq is kept running in the namespace while there is a dnsmasqConfig, as DnsmasqUser with CAP_NET_ADMIN.
	Dnsmasq     string
	DnsmasqUser uint32
	// CopiesToStderr is set by startHelper.
	CopiesToStderr bool
}

// The helper's own descriptors.
const (
	// lifeFd has one byte once the namespace is ready, and ends with the program.
	lifeFd = 3
	// reportFd takes "ok", or why the first start failed.
	reportFd = 4
	// copiedFd is a jailed VMM's stderr.
	copiedFd = 5
)

const (
	restartDelay = 500 * time.Millisecond
	slirpLog     = "slirp.log"
)

// helperHandle is the launcher's side of a helper.
type helperHandle struct {
	// The helper lasts as long as alive is held open.
	alive    int
	reported int
}

// startHelper must be called from the host's network. copiedToStderr may be -1.
func startHelper(settings helperSettings, copiedToStderr int) helperHandle {
	life, alive := mustPipe()
	reported, report := mustPipe()
	null := sys.Null()
	settings.CopiesToStderr = copiedToStderr >= 0
	word, _ := json.Marshal(settings)
	_, err := syscall.ForkExec(sys.Self, []string{sys.ProgramName, "network-helper", string(word)}, &syscall.ProcAttr{
		Env:   sys.SmallEnvironment,
		Files: sys.Files(null, null, syscall.Stderr, life, report, copiedToStderr),
	})
	must(err, "can't start the network helper")
	syscall.Close(life)
	syscall.Close(report)
	return helperHandle{alive, reported}
}

// begin says that the launcher is in the namespace now, and that its links are there.
func (h helperHandle) begin() {
	syscall.Write(h.alive, []byte{0})
}

func (h helperHandle) awaitReady() {
	if outcome := string(sys.ReadAll(h.reported)); outcome != "ok" {
		sys.Exit(failedStatus, "the network could not be connected: %s", outcome)
	}
}

type helper struct {
	helperSettings
	namespace int
	// mutex guards children, and is held for good once the program has ended.
	mutex    sync.Mutex
	children map[int]bool
}

// NetworkHelper is the child of startHelper.
func NetworkHelper(args []string) {
	sys.StaySmall()
	h := &helper{children: map[int]bool{}}
	parse(args, &h.helperSettings)
	for _, fd := range []int{lifeFd, reportFd, copiedFd} {
		syscall.CloseOnExec(fd)
	}
	var copying sync.WaitGroup
	if h.CopiesToStderr {
		copying.Add(1)
		go func() {
			defer copying.Done()
			copyToStderr(copiedFd)
		}()
	}
	if count, _ := syscall.Read(lifeFd, make([]byte, 1)); count == 1 {
		h.namespace = mustOpen("/proc/"+strconv.Itoa(os.Getppid())+"/ns/net", syscall.O_RDONLY)
		reload, _ := sys.OpenFifo(dnsmasqReload, syscall.O_NONBLOCK)
		dnsmasq := &dnsmasqRunner{helper: h, changed: make(chan struct{}, 1)}
		dnsmasq.reload()
		outcome := "ok"
		if err := h.startAll(); err != nil {
			outcome = err.Error()
		}
		syscall.Write(reportFd, []byte(outcome))
		syscall.Close(reportFd)
		for ready := []int{}; !slices.Contains(ready, lifeFd); ready = sys.Poll(sys.Forever, lifeFd, reload) {
			if slices.Contains(ready, reload) {
				sys.Discard(reload)
				dnsmasq.reload()
			}
		}
	}
	h.mutex.Lock()
	for pid := range h.children {
		syscall.Kill(pid, syscall.SIGKILL)
	}
	copying.Wait()
}

func copyToStderr(fd int) {
	buffer := make([]byte, 4096)
	for {
		count, _ := syscall.Read(fd, buffer)
		if count <= 0 {
			return
		}
		syscall.Write(syscall.Stderr, buffer[:count])
	}
}

// startAll returns once slirp4netns and the forwarder are ready, or one has failed.
func (h *helper) startAll() error {
	outcomes := make(chan error, 2)
	go h.keepRunning(h.startSlirp, outcomes)
	go h.keepRunning(h.startForwarder, outcomes)
	return errors.Join(<-outcomes, <-outcomes)
}

// keepRunning sends the outcome of the first start. start returns a pid of 0 if it made no process.
func (h *helper) keepRunning(start func() (int, error), first chan<- error) {
	pid, err := start()
	first <- err
	for ; ; pid, _ = start() {
		if pid != 0 {
			h.await(pid)
		}
		time.Sleep(restartDelay)
	}
}

func (h *helper) await(pid int) {
	sys.Wait(pid)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.children, pid)
}

func (h *helper) kill(pid int) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.children[pid] {
		syscall.Kill(pid, syscall.SIGKILL)
	}
}

func (h *helper) spawn(program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	pid, err := syscall.ForkExec(program, argv, attributes)
	if err != nil {
		return 0, fmt.Errorf("can't run %s: %w", argv[0], err)
	}
	h.children[pid] = true
	return pid, nil
}

// spawnConnector gives the program lifeFd, then the namespace, then a pipe on which it says how its start went.
// It returns what the program says first.
func (h *helper) spawnConnector(program string, argv []string, stderr int, process *syscall.SysProcAttr) (int, string, error) {
	heard, says, err := sys.Pipe()
	if err != nil {
		return 0, "", err
	}
	defer syscall.Close(heard)
	files := sys.Files(syscall.Stdin, syscall.Stdout, stderr, lifeFd, h.namespace, says)
	pid, err := h.spawn(program, argv, &syscall.ProcAttr{Env: sys.SmallEnvironment, Files: files, Sys: process})
	syscall.Close(says)
	if err != nil {
		return 0, "", err
	}
	words := make([]byte, 1024)
	count, _ := syscall.Read(heard, words)
	return pid, string(words[:max(count, 0)]), nil
}

func (h *helper) startSlirp() (int, error) {
	log, err := sys.Open(slirpLog, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_TRUNC, 0o600)
	if err != nil {
		return 0, fmt.Errorf("can't write %s: %w", slirpLog, err)
	}
	defer syscall.Close(log)
	// Its sandbox unmounts everything, which must not spread to the host's shared mounts.
	process := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if h.OuterGid != 0 {
		process.Credential = &syscall.Credential{Gid: h.OuterGid}
	}
	argv := []string{
		h.Slirp4netns, "--disable-host-loopback", "--enable-sandbox", "--enable-seccomp", "--cidr", h.OuterCidr,
		"--exit-fd", "3", "--ready-fd", "5", "--netns-type=path", "/proc/self/fd/4", h.Outer,
	}
	pid, said, err := h.spawnConnector(argv[0], argv, log, process)
	if err == nil && said == "" {
		err = errors.New("slirp4netns did not start: " + strings.TrimSpace(string(sys.ReadFile(slirpLog))))
	}
	return pid, err
}

func (h *helper) startForwarder() (int, error) {
	pid, said, err := h.spawnConnector(sys.Self, []string{sys.ProgramName, "forward"}, syscall.Stderr, nil)
	if err == nil && said != "ok" {
		err = errors.New("a port could not be published: " + said)
	}
	return pid, err
}
