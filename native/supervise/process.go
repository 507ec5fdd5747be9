package supervise

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"hearth/native/sys"
)

// mainProcess is a unit's main process: either the shim's child, or one that an earlier shim started.
type mainProcess struct {
	pid int
	// session is 0 where the id may have been reused.
	session   int
	isAdopted bool
	ticks     int64
	// pidfd is -1 for a child, and on kernels that have none.
	pidfd int
	// ending is empty while the process runs.
	ending string
}

// adopt opens the pidfd before it compares the start time, so the pidfd can't name a later owner of the pid.
func adopt(pid int, ticks int64) *mainProcess {
	adopted := &mainProcess{pid: pid, ticks: ticks, isAdopted: true, pidfd: -1}
	if fd, _, errno := syscall.RawSyscall(sys.SysPidfdOpen, uintptr(pid), 0, 0); errno == 0 {
		adopted.pidfd = int(fd)
	}
	if _, exists := adopted.stat(); exists {
		adopted.session = pid
	} else {
		adopted.release()
		adopted.ending = "vanished"
	}
	return adopted
}

func (p *mainProcess) stat() (sys.Stat, bool) {
	stat, exists := sys.StatOf(p.pid)
	return stat, exists && stat.StartTicks == p.ticks
}

func (p *mainProcess) release() {
	if p.pidfd >= 0 {
		syscall.Close(p.pidfd)
		p.pidfd = -1
	}
}

// needsPolling reports whether its end can be seen only by looking again and again.
func (p *mainProcess) needsPolling() bool {
	return p.isAdopted && p.pidfd < 0
}

func (p *mainProcess) signal(signal syscall.Signal) {
	if p.ending != "" {
		return
	}
	if p.pidfd >= 0 {
		syscall.RawSyscall6(sys.SysPidfdSendSignal, uintptr(p.pidfd), uintptr(signal), 0, 0, 0, 0)
	} else if _, exists := p.stat(); exists || !p.isAdopted {
		syscall.Kill(p.pid, signal)
	}
}

// reapAll collects every child that has ended, and reports whether any is left. main may be nil.
func reapAll(main *mainProcess) bool {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return pid == 0
		}
		if main != nil && pid == main.pid && main.ending == "" {
			main.ending = endingOf(status)
		}
	}
}

// hasEnded sets ending when it finds that an adopted process has ended.
func (p *mainProcess) hasEnded() bool {
	if p.ending != "" || !p.isAdopted {
		return p.ending != ""
	}
	if p.pidfd >= 0 && len(sys.Poll(0, p.pidfd)) == 0 {
		return false
	}
	stat, exists := p.stat()
	if exists && !stat.IsDead && p.pidfd < 0 {
		return false
	}
	// The kernel shows a zombie's status as 0 to those who may not trace it.
	if exists && (stat.ExitStatus != 0 || p.mayTrace()) {
		p.ending = endingOf(syscall.WaitStatus(stat.ExitStatus))
	} else if status, known := p.reapedStatus(); known {
		p.ending = endingOf(status)
	} else {
		p.ending = "vanished"
	}
	return true
}

func (p *mainProcess) mayTrace() bool {
	_, err := os.Readlink("/proc/" + strconv.Itoa(p.pid) + "/exe")
	return !os.IsPermission(err)
}

// reapedStatus needs Linux 6.15 or later, which keeps the status for the holders of a pidfd.
func (p *mainProcess) reapedStatus() (syscall.WaitStatus, bool) {
	const getInfo, infoExit = 0xC040FF0B, 8
	info := struct {
		mask   uint64
		_      [52]byte
		status syscall.WaitStatus
	}{mask: infoExit}
	if p.pidfd < 0 || sys.Ioctl(p.pidfd, getInfo, unsafe.Pointer(&info)) != nil {
		return 0, false
	}
	return info.status, info.mask&infoExit != 0
}
