package sys

import (
	"syscall"
	"unsafe"
)

// UptimeMs counts from the host's boot, and includes time in suspend.
func UptimeMs() int64 {
	const clockBoottime = 7
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockBoottime, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano() / 1e6
}
