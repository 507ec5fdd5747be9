package sys

// System calls that package syscall does not name.
const (
	SysSetns           = 308
	SysFinitModule     = 313
	SysPidfdSendSignal = 424
	SysPidfdOpen       = 434
)
