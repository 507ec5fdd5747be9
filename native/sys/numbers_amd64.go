package sys

import "syscall"

// System calls that package syscall does not name.
const (
	SysSetns           = 308
	SysFinitModule     = 313
	SysPidfdSendSignal = 424
	SysPidfdOpen       = 434
	SysOpenat2         = 437
	sysFchmodat2       = 452
)

// ModeArguments has the number of each system call that gives a file its mode, and the place of that among its arguments.
var ModeArguments = [][2]uint32{
	{syscall.SYS_OPEN, 2}, {syscall.SYS_OPENAT, 3}, {syscall.SYS_CREAT, 1}, {syscall.SYS_MKNOD, 1}, {syscall.SYS_MKNODAT, 2},
	{syscall.SYS_CHMOD, 1}, {syscall.SYS_FCHMOD, 1}, {syscall.SYS_FCHMODAT, 2}, {sysFchmodat2, 2},
}
