package supervise

// This file has the ExecStart and ExecStopPost of a unit under systemd, and the service that copies its output.

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hearth/native/sys"
)

const (
	copierWait      = 5 * time.Second
	stopCheckPeriod = 250 * time.Millisecond
)

// mustLoadStart loads the record of one start. Whoever first learns that systemd took the start puts that in place.
func mustLoadStart(unit unitPath, id string) *record {
	if syscall.Rename(unit.file("pending-"+id), unit.file("unit")) == nil {
		sys.Flush(unit.folder)
	}
	loaded, err := loadRecord(unit)
	if err != nil {
		sys.Exit(1, "%v", err)
	}
	if loaded == nil || loaded.spec.text("id") != id {
		sys.Exit(1, "the record of this start of %s is gone", unit.name)
	}
	return loaded
}

func launchService(r *record) {
	// Go would swallow a stop signal such as SIGUSR1.
	sys.ResetSignals()
	for r.phase == restarting && sys.UptimeMs() < r.dueMs && !r.stopAsked() {
		time.Sleep(min(timeUntil(r.dueMs), stopCheckPeriod))
	}
	// An ended unit stays so, whoever asks systemd to start it. systemd restarts nothing that dies of this signal.
	if r.stopAsked() || r.phase == ended {
		syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGSTKFLT)
	}
	awaitCopier(r)
	r.oomKills = serviceOomKills(r)
	var passed []string
	for _, variable := range os.Environ() {
		if r.spec.number("fdStore") > 0 && (strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "LISTEN_")) {
			passed = append(passed, variable)
		}
	}
	confine := func() []string { return unenforcedLimits(r) }
	r.become(runOptions{phase: running, invocation: os.Getenv("INVOCATION_ID"), env: passed, confine: confine})
}

// A FIFO forgets its contents when nobody has it open, so a short run needs the copier there first.
func awaitCopier(r *record) {
	deadline := time.Now().Add(copierWait)
	for time.Now().Before(deadline) && syscall.Flock(r.fd, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		syscall.Flock(r.fd, syscall.LOCK_UN)
		time.Sleep(time.Millisecond)
	}
}

// copyServiceOutput is a service of its own, so that it is outside the unit's limits and is restarted without the unit.
func copyServiceOutput(r *record) {
	sys.StaySmall()
	attached, err := attachOutput(r)
	if err != nil {
		sys.Exit(1, "%v", err)
	}
	// This tells the launcher that the FIFOs are open.
	syscall.Flock(r.fd, syscall.LOCK_SH)
	for {
		sys.Poll(sys.Forever, attached.fds()...)
		// Once the record has been replaced, what comes is a later start's output.
		if r.isDeleted() {
			return
		}
		attached.pump()
	}
}

// serviceCgroup finds the unit's own cgroup for a controller, and reports false when systemd could not give it one.
func serviceCgroup(r *record, controller string) (string, bool) {
	var unified string
	for line := range strings.Lines(string(sys.ReadFile("/proc/self/cgroup"))) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		isOwn := strings.HasSuffix(parts[2], r.name+".service")
		if slices.Contains(strings.Split(parts[1], ","), controller) {
			return "/sys/fs/cgroup/" + controller + parts[2], isOwn
		}
		if parts[0] == "0" && isOwn {
			unified = "/sys/fs/cgroup" + parts[2]
		}
	}
	return unified, unified != "" && slices.Contains(strings.Fields(string(sys.ReadFile(unified+"/cgroup.controllers"))), controller)
}

func serviceOomKills(r *record) int64 {
	if folder, exists := serviceCgroup(r, "memory"); exists {
		return oomKillsIn(folder)
	}
	return 0
}

// systemd accepts limits that it can't set. The record's have the form "OPTION CONTROLLER".
func unenforcedLimits(r *record) []string {
	var options []string
	for _, limit := range r.spec["limit"] {
		option, controller, _ := strings.Cut(limit, " ")
		if _, exists := serviceCgroup(r, controller); !exists {
			options = append(options, option)
		}
	}
	return options
}

func finishService(r *record) {
	if r.phase == ended {
		return
	}
	ending := serviceEnding(r)
	if invocation := os.Getenv("INVOCATION_ID"); r.invocation == invocation {
		if r.ending != "" {
			ending = r.ending
		}
	} else if r.stopAsked() {
		ending = r.endingWhenIdle()
	} else {
		r.countFailedRun(invocation)
	}
	if !r.stopAsked() && isManagerStopping(r.spec.text("systemctl")) {
		r.end("rebooted")
	} else {
		r.conclude(ending)
	}
	if attached, err := attachOutput(r); err == nil {
		attached.drain()
	}
}

func serviceEnding(r *record) string {
	code := os.Getenv("EXIT_CODE")
	status := os.Getenv("EXIT_STATUS")
	result := os.Getenv("SERVICE_RESULT")
	if code == "" {
		return "unstartable systemd could not start it: " + result
	}
	if code == "exited" {
		return "exited " + status
	}
	// On cgroup v1 systemd can't tell an OOM kill from any other SIGKILL, but the cgroup's own count can.
	if status == "KILL" && result != "timeout" && serviceOomKills(r) > r.oomKills {
		return "oom"
	}
	if number, known := sys.SignalNumber(status); known {
		return "signalled " + strconv.Itoa(int(number))
	}
	return "signalled " + status
}

// At shutdown systemd stops every unit, and that is not the unit's own doing.
func isManagerStopping(systemctl string) bool {
	const answerWait = 2 * time.Second
	scope := "--user"
	if os.Geteuid() == 0 {
		scope = "--system"
	}
	reading, writing, err := sys.Pipe()
	if err != nil {
		return false
	}
	attributes := &syscall.ProcAttr{Env: os.Environ(), Files: sys.Files(syscall.Stdin, writing, syscall.Stderr)}
	pid, err := syscall.ForkExec(systemctl, []string{"systemctl", scope, "is-system-running"}, attributes)
	if err != nil {
		return false
	}
	syscall.Close(writing)
	var text [64]byte
	for deadline := time.Now().Add(answerWait); time.Now().Before(deadline); {
		if len(sys.Poll(time.Until(deadline), reading)) > 0 {
			syscall.Read(reading, text[:])
			break
		}
	}
	syscall.Kill(pid, syscall.SIGKILL)
	sys.Wait(pid)
	return strings.HasPrefix(string(text[:]), "stopping")
}
