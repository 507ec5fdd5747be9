package boot

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

// A shell's statuses for a program that could not be started.
const (
	cantExecuteStatus = 126
	notFoundStatus    = 127
)

// lastOutputWait bounds the wait for output that the entrypoint's surviving children could go on writing for ever.
const lastOutputWait = time.Second

// notFoundError is a failure to start that gets notFoundStatus.
type notFoundError struct{ error }

// As in Kubernetes, a command drops the image's Cmd.
func (w *workload) entrypointWords() []string {
	command := w.settings.Words("command")
	args := w.settings.Words("args")
	if len(command) == 0 {
		command = w.image.Words("entrypoint")
		if len(args) == 0 {
			args = w.image.Words("cmd")
		}
	}
	return slices.Concat(command, args)
}

func (w *workload) entrypointEnvironment(account system.Account) system.Environment {
	defaults := []string{"PATH=" + system.DefaultPath, "HOME=" + account.Home, "HOSTNAME=" + w.settings.Line("hostname")}
	return system.MergeEnvironments(defaults, w.image.Words("env"), w.settings.Words("env"))
}

func (w *workload) runEntrypoint() {
	// Images count on these from a container runtime.
	syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 65536, Max: 524288})
	sys.Put("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
	// A pipe, as in a container: images log to /dev/stdout, which must be their user's to open.
	logged, log, err := sys.Pipe()
	if err != nil {
		report(err)
		return
	}
	copied := copyToConsole(logged)
	output := os.NewFile(uintptr(log), "log")

	w.mutex.Lock()
	if w.isStopping {
		w.mutex.Unlock()
		return
	}
	w.entrypoint, err = w.startEntrypoint(log)
	w.mutex.Unlock()
	status := cantExecuteStatus
	if err == nil {
		status = w.entrypoint.ExitCode()
	} else {
		fmt.Fprintln(output, "hearth: the entrypoint can't start:", err)
		if errors.As(err, new(notFoundError)) {
			status = notFoundStatus
		}
	}
	// This line goes the same way as the output, to come after it.
	fmt.Fprintln(output, "hearth: the entrypoint exited with status", status)
	output.Close()
	waitFor(copied, lastOutputWait)
	system.WriteStatus(system.EntrypointStatusFile, status)
	close(w.entrypointReported)
	if w.settings.Has("power-off-on-exit") {
		syscall.Kill(1, syscall.SIGUSR2)
	}
}

func copyToConsole(fd int) <-chan struct{} {
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		if console, err := system.OpenConsole(); err == nil {
			io.Copy(os.NewFile(uintptr(console), "console"), struct{ io.Reader }{os.NewFile(uintptr(fd), "log")})
		}
	}()
	return copied
}

func waitFor(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// startEntrypoint runs it as the image's User, in its WorkingDir, with its Env.
func (w *workload) startEntrypoint(log int) (*system.Child, error) {
	if sys.Exists(refusalFile) {
		return nil, errors.New("its user or a mount is missing")
	}
	argv := w.entrypointWords()
	if len(argv) == 0 {
		return nil, notFoundError{errors.New("the image has no Entrypoint or Cmd; give it a command")}
	}
	user := w.image.Word("user", "0")
	account, err := system.FindAccount(user)
	if err != nil {
		return nil, fmt.Errorf("its %w", err)
	}
	folder := w.image.Word("working-dir", "/")
	if !sys.Exists(folder) {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return nil, fmt.Errorf("its working directory can't be made: %w", err)
		}
		os.Chown(folder, int(account.UID), int(account.GID))
	}
	environment := w.entrypointEnvironment(account)
	program, found := environment.FindProgram(argv[0], folder)
	if !found && strings.Contains(argv[0], "/") {
		return nil, notFoundError{errors.New("the image has no program " + argv[0])}
	}
	if !found {
		return nil, notFoundError{fmt.Errorf("there is no %s on its PATH, %s", argv[0], environment.Get("PATH"))}
	}
	syscall.Fchown(log, int(account.UID), -1)

	null := sys.Null()
	defer syscall.Close(null)
	process := &syscall.SysProcAttr{Setsid: true, Credential: account.Credential()}
	if mustBeFirstProcess(program) {
		process = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
		argv = append([]string{sys.ProgramName, "guest", "entrypoint", user, program}, argv...)
		program = system.Program
	}
	child, err := system.Spawn(program, argv, &syscall.ProcAttr{Dir: folder, Env: environment, Files: sys.Files(null, log, log), Sys: process})
	if err != nil {
		return nil, fmt.Errorf("%s can't be run in %s: %w", program, folder, err)
	}
	return child, nil
}

// mustBeFirstProcess reports whether the entrypoint is, or may go on to run, a container's own init. Other programs do
// better outside a PID namespace: their pid files then mean the same to all, and SIGTERM ends them without a handler.
func mustBeFirstProcess(program string) bool {
	inits := []string{"/init", "/sbin/runit-init", "/sbin/openrc-init"}
	return slices.Contains(inits, program) || sys.Exists("/package/admin/s6-overlay") || sys.Exists("/etc/s6/init")
}

// EnterEntrypoint takes USER PROGRAM ARGV..., and is process 1 of a new PID namespace.
func EnterEntrypoint(args []string) {
	account, err := system.FindAccount(args[0])
	if err == nil {
		err = syscall.Mount("proc", "/proc", "proc", unprivileged, "")
	}
	if err == nil {
		err = sys.Become(account.UID, account.GID, account.Groups)
	}
	if err == nil {
		err = syscall.Exec(args[1], args[2:], os.Environ())
	}
	sys.Exit(cantExecuteStatus, "hearth: the entrypoint can't start: %v", err)
}

// stopEntrypoint gives it its stop signal and its share of the grace, while everything else still runs.
func (w *workload) stopEntrypoint() {
	w.mutex.Lock()
	w.isStopping = true
	child := w.entrypoint
	w.mutex.Unlock()
	if child == nil {
		return
	}
	select {
	case <-child.Done:
	default:
		syscall.Kill(child.Pid, stopSignal(w.image.Word("stop-signal", "TERM")))
	}
	seconds, _ := strconv.Atoi(w.settings.Line("stop-seconds"))
	if !waitFor(child.Done, time.Duration(seconds)*time.Second+time.Millisecond) {
		system.Say("the entrypoint did not stop in time, so it is killed")
		syscall.Kill(-child.Pid, syscall.SIGKILL)
	}
	waitFor(w.entrypointReported, 2*lastOutputWait)
	// Other processes may yet use up the grace.
	syscall.Sync()
}

func stopSignal(name string) syscall.Signal {
	if number, known := sys.SignalNumber(name); known {
		return number
	}
	return syscall.SIGTERM
}
