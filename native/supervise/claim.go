package supervise

// This file has the roles that need a unit's lock. Each answers its caller on stdout, with "ok" or the cause of failure.
// A shim holds the lock, and NAME.wake open for reading, for as long as it lives.

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"hearth/native/sys"
)

const lockWait = 10 * time.Second

// noLock is returned in place of a lock that is not to be had.
const noLock = -1

var hasAnswered bool

// answer lets the caller go. A caller that has died is no failure.
func answer(text string) {
	if hasAnswered {
		return
	}
	hasAnswered = true
	syscall.Write(syscall.Stdout, []byte(text))
	null := sys.Null()
	for fd := range 3 {
		syscall.Dup3(null, fd, 0)
	}
	syscall.Close(null)
}

func answerWith(work func() error) {
	sys.StaySmall()
	closeInherited()
	if err := work(); err != nil {
		answer(err.Error())
	}
	answer("ok")
}

// closeInherited closes the caller's files. Those that this process opened itself are all close-on-exec.
func closeInherited() {
	for _, fd := range sys.Numbers(sys.Entries("/proc/self/fd")) {
		if flags, _, _ := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0); fd > 2 && flags == 0 {
			syscall.Close(fd)
		}
	}
}

func tryLock(unit unitPath) (int, error) {
	path := unit.file("lock")
	lock, err := sys.Open(path, syscall.O_RDWR|syscall.O_CREAT, 0o600)
	if err != nil {
		return noLock, fmt.Errorf("can't open %s: %w", path, err)
	}
	// A lock on a file that has since been removed excludes nobody.
	var locked, current syscall.Stat_t
	isHeld := syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) == nil
	if isHeld && syscall.Fstat(lock, &locked) == nil && syscall.Stat(path, &current) == nil && locked.Ino == current.Ino {
		return lock, nil
	}
	syscall.Close(lock)
	return noLock, nil
}

// lockIdle returns the lock of an absent or ended unit, or noLock once the unit is seen to be active.
func lockIdle(unit unitPath) (int, error) {
	deadline := time.Now().Add(lockWait)
	lock := noLock
	for {
		active, err := peekActive(unit)
		if active != nil || err != nil {
			syscall.Close(lock)
			return noLock, err
		}
		if lock != noLock {
			return lock, nil
		}
		if lock, err = tryLock(unit); err != nil {
			return noLock, err
		}
		if lock == noLock {
			if time.Now().After(deadline) {
				return noLock, fmt.Errorf("another process holds %s", unit.file("lock"))
			}
			time.Sleep(2 * time.Millisecond)
		}
	}
}

func publish(unit unitPath, data []byte) error {
	partial := unit.file("new")
	err := os.WriteFile(partial, data, 0o600)
	if err == nil {
		err = sys.Flush(partial)
	}
	if err == nil {
		err = syscall.Rename(partial, unit.file("unit"))
	}
	if err == nil {
		err = sys.Flush(unit.folder)
	}
	if err != nil {
		syscall.Unlink(partial)
		return fmt.Errorf("can't save its record: %w", err)
	}
	return nil
}

// removeFiles removes the lock last, since it guards the others.
func removeFiles(unit unitPath) {
	syscall.Unlink(unit.pipe("out"))
	syscall.Unlink(unit.pipe("err"))
	for _, suffix := range []string{"new", "wake", "unit", "lock"} {
		syscall.Unlink(unit.file(suffix))
	}
}

// start starts the unit whose record is on stdin, unless it is active, and stays as its shim.
func start(unit unitPath) error {
	data := sys.ReadAll(syscall.Stdin)
	spec := parseSpec(data)
	if spec == nil {
		return errors.New("the record was cut short")
	}
	enterShimsCgroup(spec)
	lock, err := lockIdle(unit)
	if lock == noLock {
		return err
	}
	wake, err := createFiles(unit, spec, data)
	if err != nil {
		if !sys.Exists(unit.file("unit")) {
			removeFiles(unit)
		}
		return err
	}
	loaded, err := loadRecord(unit)
	if loaded == nil {
		return err
	}
	return runShim(loaded, lock, wake)
}

// createFiles returns the open wake FIFO. The record comes last, so a unit that has one has the rest.
func createFiles(unit unitPath, spec fields, data []byte) (int, error) {
	for _, path := range fifosOf(unit, spec) {
		fifo, err := sys.OpenFifo(path, 0)
		if err != nil {
			return -1, err
		}
		syscall.Close(fifo)
	}
	wake, err := sys.OpenFifo(unit.file("wake"), syscall.O_NONBLOCK)
	if err != nil {
		return -1, err
	}
	return wake, publish(unit, data)
}

// revive becomes the shim of an active unit that has none.
func revive(unit unitPath) error {
	active, err := peekActive(unit)
	if active == nil {
		return err
	}
	enterShimsCgroup(active.spec)
	lock, err := tryLock(unit)
	if lock == noLock {
		return err
	}
	loaded, err := loadRecord(unit)
	if err != nil {
		return err
	}
	if loaded == nil {
		removeFiles(unit)
		return nil
	}
	if !loaded.isActive() {
		return nil
	}
	wake, err := sys.OpenFifo(unit.file("wake"), syscall.O_NONBLOCK)
	if err != nil {
		return err
	}
	return runShim(loaded, lock, wake)
}

func remove(unit unitPath) error {
	lock, err := lockIdle(unit)
	if err != nil {
		return err
	}
	if lock == noLock {
		return errors.New("it is still active; stop it first")
	}
	removeFiles(unit)
	sys.Flush(unit.folder)
	return nil
}
