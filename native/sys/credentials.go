package sys

import (
	"fmt"
	"slices"
	"syscall"
	"unsafe"
)

// All that this file changes belongs to the calling thread, which must be locked. A program that it starts inherits it.

// CapNetAdmin is the number of CAP_NET_ADMIN.
const CapNetAdmin = 12

// JoinNetwork enters the network namespace that fd leads to.
func JoinNetwork(fd int) error {
	_, _, errno := syscall.RawSyscall(SysSetns, uintptr(fd), syscall.CLONE_NEWNET, 0)
	return AsError(errno)
}

// SetGroups sets the supplementary groups.
func SetGroups(groups []uint32) error {
	first := unsafe.Pointer(unsafe.SliceData(groups))
	_, _, errno := syscall.RawSyscall(syscall.SYS_SETGROUPS, uintptr(len(groups)), uintptr(first), 0)
	return AsError(errno)
}

// Become sets all of the user and group ids.
func Become(uid, gid uint32, groups []uint32) error {
	err := SetGroups(groups)
	if err == nil {
		_, _, errno := syscall.RawSyscall(syscall.SYS_SETRESGID, uintptr(gid), uintptr(gid), uintptr(gid))
		err = AsError(errno)
	}
	if err == nil {
		_, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, uintptr(uid), uintptr(uid), uintptr(uid))
		err = AsError(errno)
	}
	if err != nil {
		return fmt.Errorf("can't become user %d, group %d: %w", uid, gid, err)
	}
	return nil
}

// ForbidNewPrivileges makes setuid bits and file capabilities have no effect.
func ForbidNewPrivileges() error {
	const noNewPrivs = 38
	return Prctl(noNewPrivs, 1, 0)
}

// DropPrivileges gives up, for good, every capability but those kept. A user other than 0 becomes the uid and gid.
func DropPrivileges(user uint32, groups []uint32, kept ...uintptr) error {
	if err := ForbidNewPrivileges(); err != nil || syscall.Geteuid() != 0 {
		return err
	}
	// In a user namespace the uid stays 0, so the capabilities themselves have to go. EINVAL marks the end of them.
	for capability := uintptr(0); ; capability++ {
		if slices.Contains(kept, capability) {
			continue
		}
		if err := Prctl(syscall.PR_CAPBSET_DROP, capability, 0); err == syscall.EINVAL {
			break
		} else if err != nil {
			return fmt.Errorf("can't drop capabilities: %w", err)
		}
	}
	if user != 0 {
		if err := Prctl(syscall.PR_SET_KEEPCAPS, 1, 0); err != nil {
			return err
		}
		if err := Become(user, user, groups); err != nil {
			return err
		}
	}
	if err := setCapabilities(kept); err != nil {
		return fmt.Errorf("can't set capabilities: %w", err)
	}
	return nil
}

// setCapabilities takes capabilities below 32.
func setCapabilities(capabilities []uintptr) error {
	const version3, ambient, raise = 0x20080522, 47, 2
	var mask uint32
	for _, capability := range capabilities {
		mask |= 1 << capability
	}
	header := struct{ version, pid uint32 }{version: version3}
	sets := [2]struct{ effective, permitted, inheritable uint32 }{{mask, mask, mask}}
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
	if errno != 0 {
		return errno
	}
	for _, capability := range capabilities {
		if err := Prctl(ambient, raise, capability); err != nil {
			return err
		}
	}
	return nil
}
