package supervise

// This file has what both supervisors do to begin one run of a unit, and to judge its end.

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"hearth/native/sys"
)

const (
	firstBackoffMs   = 50
	longestBackoffMs = 30_000
	// A run that lasts this long resets the backoff.
	longRunMs         = 10_000
	unstartableStatus = 127
)

type runOptions struct {
	// phase and invocation are recorded.
	phase, invocation string
	// env is added to the spec's.
	env []string
	// confine is called first, and returns the options that are not enforced.
	confine func() []string
}

// become turns this process into the unit's program, and never returns.
// The process is on record before the program runs, so nothing can run it twice.
func (r *record) become(options runOptions) {
	if r.invocation != "" {
		r.restarts++
	}
	r.invocation = options.invocation
	r.sinceMs = sys.UptimeMs()
	err := r.execute(options)
	r.phase = starting
	r.pid = 0
	r.ending = "unstartable " + err.Error()
	r.save()
	os.Exit(unstartableStatus)
}

// execute returns only if it fails.
func (r *record) execute(options runOptions) error {
	unenforced := options.confine()
	if err := r.connectStreams(); err != nil {
		return err
	}
	if hostname := r.spec.text("hostname"); hostname != "" {
		if syscall.Unshare(syscall.CLONE_NEWUTS) != nil {
			unenforced = append(unenforced, "privateHostname")
		} else if err := syscall.Sethostname([]byte(hostname)); err != nil {
			return fmt.Errorf("can't set the hostname to %s: %w", hostname, err)
		}
	}
	r.unenforced = strings.Join(unenforced, " ")
	if err := syscall.Chdir(r.spec.text("workDir")); err != nil {
		return fmt.Errorf("can't enter %s: %w", r.spec.text("workDir"), err)
	}
	if r.spec.has("uid") {
		if err := becomeUser(r.spec); err != nil {
			return err
		}
	}
	argv := r.spec["arg"]
	var program syscall.Stat_t
	if err := syscall.Stat(argv[0], &program); err != nil {
		return fmt.Errorf("can't run %s: %w", argv[0], err)
	}
	if program.Mode&syscall.S_IFMT != syscall.S_IFREG || program.Mode&0o111 == 0 {
		return fmt.Errorf("can't run %s: it is not an executable file", argv[0])
	}

	self, _ := sys.StatOf(os.Getpid())
	r.pid = os.Getpid()
	r.ticks = self.StartTicks
	r.phase = options.phase
	r.ending = ""
	r.saveForCertain()
	sys.ResetSignals()
	syscall.Umask(0o022)
	return fmt.Errorf("can't run %s: %w", argv[0], syscall.Exec(argv[0], argv, append(r.spec["env"], options.env...)))
}

// connectStreams has the unit hold its FIFOs open for reading too, so the death of their copier never breaks its pipes.
func (r *record) connectStreams() error {
	for _, path := range []string{r.spec.text("stdout"), r.spec.text("stderr")} {
		file, err := openOutputFile(path)
		if err != nil {
			return fmt.Errorf("can't write to %s: %w", path, err)
		}
		syscall.Close(file)
	}
	syscall.Dup3(sys.Null(), syscall.Stdin, 0)
	owner := os.Geteuid()
	if r.spec.has("uid") {
		owner = int(r.spec.number("uid"))
	}
	for index, path := range fifosOf(r.unitPath, r.spec) {
		fifo, err := sys.OpenFifo(path, 0)
		if err != nil {
			return err
		}
		// Opening /dev/stdout checks the FIFO's own owner, and not the folders above it.
		syscall.Fchown(fifo, owner, -1)
		syscall.Dup3(fifo, syscall.Stdout+index, 0)
	}
	return nil
}

func becomeUser(spec fields) error {
	uid := int(spec.number("uid"))
	gid := int(spec.number("gid"))
	held, _ := os.Getgroups()
	isAlready := os.Geteuid() != 0 && uid == os.Geteuid() && gid == os.Getegid()
	var groups []uint32
	for _, group := range sys.Numbers(spec["group"]) {
		groups = append(groups, uint32(group))
		isAlready = isAlready && (group == gid || slices.Contains(held, group))
	}
	if isAlready {
		return nil
	}
	return sys.Become(uint32(uid), uint32(gid), groups)
}

// countFailedRun counts a run that ended before it could put itself on record.
func (r *record) countFailedRun(invocation string) {
	if r.invocation != "" {
		r.restarts++
	}
	r.invocation = invocation
	r.sinceMs = sys.UptimeMs()
	r.pid = 0
}

func endingOf(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "signalled " + strconv.Itoa(int(status.Signal()))
	}
	return "exited " + strconv.Itoa(status.ExitStatus())
}

// endingWhenIdle is the ending of a unit that is stopped between runs, or before its first.
func (r *record) endingWhenIdle() string {
	if r.ending != "" {
		return r.ending
	}
	return "signalled " + r.spec.text("stopSignal")
}

// conclude records a run's ending, and whether and when the restart policy starts another.
func (r *record) conclude(ending string) {
	policy := r.spec.text("policy")
	runsAgain := policy == "Always" || policy == "OnFailure" && ending != "exited 0"
	if !runsAgain || r.stopAsked() || r.isDeleted() {
		r.end(ending)
		return
	}
	if sys.UptimeMs()-r.sinceMs >= longRunMs {
		r.failures = 0
	}
	r.phase = restarting
	r.ending = ending
	r.dueMs = sys.UptimeMs() + min(int64(firstBackoffMs)<<min(r.failures, 20), longestBackoffMs)
	r.failures++
	r.save()
}
