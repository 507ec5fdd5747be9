package sys

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const signalNames = `0 HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP
	TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`

// firstRealtimeSignal is SIGRTMIN as the C library and systemd count it.
const firstRealtimeSignal = 34

// SignalNumber takes a form such as TERM, SIGTERM, 15 or RTMIN+3.
func SignalNumber(name string) (syscall.Signal, bool) {
	name = strings.TrimPrefix(strings.ToUpper(name), "SIG")
	if number := slices.Index(strings.Fields(signalNames), name); number >= 0 {
		return syscall.Signal(number), true
	}
	offset, isRealtime := strings.CutPrefix(name, "RTMIN+")
	number, err := strconv.Atoi(offset)
	if isRealtime {
		number += firstRealtimeSignal
	}
	return syscall.Signal(number), err == nil
}
