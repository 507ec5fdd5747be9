// Package sys holds the system calls that more than one subcommand needs.
package sys

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"unsafe"
)

// ProgramName is this program's name in process lists.
const ProgramName = "hearth-native"

// Self leads to this program even after its file was replaced or removed.
const Self = "/proc/self/exe"

// SmallEnvironment is the environment for a long-lived copy of this program on the host.
var SmallEnvironment = []string{"GOMAXPROCS=1"}

// Exit prints a line on stderr and ends the process.
func Exit(status int, format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(status)
}

// StaySmall has garbage collected at a few hundred KiB. Go's default is 4 MiB, and a host has three of these for each VM.
func StaySmall() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(15)
}

// Prctl is prctl(2) for the calling thread.
func Prctl(option, first, second uintptr) error {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, option, first, second, 0, 0, 0)
	return AsError(errno)
}

// AsError turns an errno of 0 into nil.
func AsError(errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

// SetProcessName sets the name that ps shows, which would be "exe" for a process that was started through Self.
func SetProcessName(name string) {
	text := append([]byte(name), 0)
	syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_NAME, uintptr(unsafe.Pointer(&text[0])), 0)
}

// ResetSignals gives every signal its default action and unblocks it, as a newly started program expects.
func ResetSignals() {
	const setMask, maskBytes, lastSignal = 2, 8, 64
	var zeros [4]uint64
	for signal := uintptr(1); signal <= lastSignal; signal++ {
		syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&zeros)), 0, maskBytes, 0, 0)
	}
	syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&zeros)), 0, maskBytes, 0, 0)
}

// OnOwnThread runs work on a thread that ends with it, so work may change that thread's namespaces or credentials.
func OnOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

// Wait reaps a child.
func Wait(pid int) syscall.WaitStatus {
	var status syscall.WaitStatus
	for {
		if _, err := syscall.Wait4(pid, &status, 0, nil); err != syscall.EINTR {
			return status
		}
	}
}

// Stat is what /proc/PID/stat says of a process.
type Stat struct {
	Parent  int
	Session int
	// StartTicks tells the process from a later one with its pid.
	StartTicks int64
	// ExitStatus is a zombie's wait status.
	ExitStatus     int
	IsDead         bool
	IsKernelThread bool
}

// StatOf reports false when there is no such process.
func StatOf(pid int) (Stat, bool) {
	const kernelThreadFlag = 0x200000
	text := ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The second field is a name, which may hold anything. proc(5) numbers the fields from 1.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 50 {
		return Stat{}, false
	}
	field := func(number int) int {
		value, _ := strconv.Atoi(fields[number-3])
		return value
	}
	threads := field(20)
	return Stat{
		Parent:         field(4),
		Session:        field(6),
		StartTicks:     int64(field(22)),
		ExitStatus:     field(52),
		IsDead:         (fields[0] == "Z" || fields[0] == "X") && threads <= 1,
		IsKernelThread: field(9)&kernelThreadFlag != 0,
	}, true
}

// AllProcesses reads every process's Stat, by pid.
func AllProcesses() map[int]Stat {
	processes := map[int]Stat{}
	for _, pid := range Numbers(Entries("/proc")) {
		if stat, ok := StatOf(pid); ok {
			processes[pid] = stat
		}
	}
	return processes
}

// Numbers parses the words that are whole numbers, and leaves out the others.
func Numbers(words []string) []int {
	var numbers []int
	for _, word := range words {
		if number, err := strconv.Atoi(word); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
