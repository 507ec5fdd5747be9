package supervise

import (
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"hearth/native/sys"
)

// shim looks after one unit until it has ended. All that matters is in the record, so a shim may be killed at any
// point, and the next carries on from there.
type shim struct {
	*record
	lock int
	// wake has input when the record's flags have changed.
	wake int
	// childEnded has input after each SIGCHLD.
	childEnded int
	output     *output
	// main is nil between runs.
	main *mainProcess
}

func runShim(loaded *record, lock, wake int) error {
	const setChildSubreaper = 36
	sys.Prctl(setChildSubreaper, 1, 0)
	childEnded, err := childSignals()
	if err != nil {
		return err
	}
	attached, err := attachOutput(loaded)
	if err != nil {
		return err
	}
	s := &shim{record: loaded, lock: lock, wake: wake, childEnded: childEnded, output: attached}
	if s.phase != restarting && (s.pid != 0 || s.ending != "") {
		s.resume()
	}
	for s.phase != ended {
		for s.phase == restarting && sys.UptimeMs() < s.dueMs && !s.stopAsked() {
			s.pause(timeUntil(s.dueMs))
		}
		if s.stopAsked() {
			s.end(s.endingWhenIdle())
		} else {
			s.finish(s.run())
		}
	}
	return nil
}

func childSignals() (int, error) {
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK); err != nil {
		return -1, err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD)
	go func() {
		for range signals {
			syscall.Write(ends[1], []byte{0})
		}
	}()
	return ends[0], nil
}

// resume carries on with the run that an earlier shim left.
func (s *shim) resume() {
	if s.pid != 0 {
		s.main = adopt(s.pid, s.ticks)
	}
	if s.ending != "" {
		s.finish(s.ending)
		return
	}
	if s.phase == starting {
		s.phase = running
		s.save()
	}
	s.finish(s.supervise())
}

// pause copies output until anything else happens, or the timeout has passed.
func (s *shim) pause(timeout time.Duration) {
	if s.unsaved {
		s.save()
	}
	answer("ok")
	fds := append(s.output.fds(), s.childEnded, s.wake)
	isWatching := s.main != nil && s.main.ending == ""
	if isWatching && s.main.pidfd >= 0 {
		fds = append(fds, s.main.pidfd)
	}
	if s.unsaved || isWatching && s.main.needsPolling() {
		timeout = min(timeout, saveRetry)
	}
	ready := sys.Poll(timeout, fds...)
	s.output.pump()
	if slices.Contains(ready, s.wake) {
		sys.Discard(s.wake)
	}
	if slices.Contains(ready, s.childEnded) {
		sys.Discard(s.childEnded)
		reapAll(s.main)
	}
}

// run runs the program once, and returns its ending. Until the program runs, the child shares the shim's lock,
// so no other shim can take over while the record does not yet name the process.
func (s *shim) run() string {
	if s.unsaved {
		s.saveForCertain()
	}
	invocation := strings.ReplaceAll(strings.TrimSpace(string(sys.ReadFile("/proc/sys/kernel/random/uuid"))), "-", "")
	executed, err := s.spawn(invocation)
	if err != nil {
		s.countFailedRun(invocation)
		return "unstartable can't make a process: " + err.Error()
	}
	for len(sys.Poll(time.Second, executed)) == 0 {
		if s.stopAsked() {
			s.main.signal(syscall.SIGKILL)
		}
	}
	syscall.Close(executed)
	s.reload()
	if s.invocation != invocation {
		ending := s.supervise()
		s.countFailedRun(invocation)
		return ending
	}
	if s.ending != "" {
		return s.ending
	}
	s.phase = running
	s.save()
	return s.supervise()
}

// spawn returns a pipe that ends once the child has become the program, or has died.
func (s *shim) spawn(invocation string) (int, error) {
	executed, executing, err := sys.Pipe()
	if err != nil {
		return -1, err
	}
	defer syscall.Close(executing)
	null := sys.Null()
	defer syscall.Close(null)
	pid, err := syscall.ForkExec(sys.Self, []string{sys.ProgramName, "supervise", "become", s.folder, s.name, invocation}, &syscall.ProcAttr{
		Env:   sys.SmallEnvironment,
		Files: sys.Files(null, null, null, s.fd, s.lock, executing),
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		syscall.Close(executed)
		return -1, err
	}
	s.main = &mainProcess{pid: pid, session: pid, pidfd: -1}
	return executed, nil
}

// becomeForShim is the child of spawn.
func becomeForShim(unit unitPath, invocation string) {
	const recordFd, lockFd, executingFd = 3, 4, 5
	for _, fd := range []int{recordFd, lockFd, executingFd} {
		syscall.CloseOnExec(fd)
	}
	loaded, err := readRecord(unit, recordFd)
	if err != nil {
		os.Exit(unstartableStatus)
	}
	loaded.become(runOptions{phase: starting, invocation: invocation, confine: func() []string { return enterUnitCgroups(loaded.spec) }})
}

// supervise waits for the main process to end, stopping it when asked, and returns its ending.
func (s *shim) supervise() string {
	wasKilled := false
	for !s.main.hasEnded() {
		if s.phase == running && s.stopAsked() {
			s.main.signal(syscall.Signal(s.spec.number("stopSignal")))
			s.main.signal(syscall.SIGCONT)
			s.phase = stopping
			s.dueMs = sys.UptimeMs() + s.spec.number("graceMs")
			s.save()
		}
		graceLeft := sys.Forever
		if s.phase == stopping && !wasKilled {
			graceLeft = timeUntil(s.dueMs)
		}
		if graceLeft > 0 {
			s.pause(graceLeft)
		} else {
			s.main.signal(syscall.SIGKILL)
			wasKilled = true
		}
	}
	if s.main.ending == "signalled 9" && !wasKilled && oomKillsIn(cgroupFolders(s.spec)...) > 0 {
		return "oom"
	}
	return s.main.ending
}

func (s *shim) survivors() []int {
	hasChildren := reapAll(s.main)
	pids := cgroupMembers(s.spec)
	if len(pids) > 0 || s.main == nil || !(hasChildren || s.main.isAdopted) {
		return pids
	}
	return membersByAncestry(s.record, s.main.session)
}

// finish kills what is left of a run, and then records its ending.
func (s *shim) finish(ending string) {
	for wait := time.Millisecond; ; wait = min(2*wait, time.Second) {
		pids := s.survivors()
		if len(pids) == 0 && removeCgroups(s.spec) {
			break
		}
		if s.pid != 0 && s.ending == "" {
			s.phase = stopping
			s.ending = ending
			s.save()
		}
		for _, pid := range pids {
			if pid > 0 && pid != os.Getpid() {
				syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		s.pause(wait)
	}
	if s.main != nil {
		s.main.release()
		s.main = nil
	}
	s.output.drain()
	s.conclude(ending)
}
