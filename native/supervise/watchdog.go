package supervise

import (
	"maps"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"hearth/native/sys"
)

const (
	firstRevivalDelay   = 50 * time.Millisecond
	longestRevivalDelay = 800 * time.Millisecond
	// How often the folder is read when the user has no inotify watches left.
	scanInterval = 2 * time.Second
)

// runWatchdog replaces shims that die. It is a unit itself, so its own shim replaces it.
// It ends when its own record has gone, as when the whole folder is deleted.
func runWatchdog(own unitPath) {
	sys.StaySmall()
	// The kernel then reaps the shims that it started.
	signal.Ignore(syscall.SIGCHLD)
	recordsChanged := watchRecords(own.folder)
	// The writing end of each live shim's wake FIFO. It polls as an error once the shim has gone.
	shims := map[unitPath]int{}
	delay := firstRevivalDelay
	var nextRevival time.Time
	for sys.Exists(own.file("unit")) {
		orphans := findOrphans(own.folder, shims)
		if len(orphans) > 0 && !time.Now().Before(nextRevival) {
			// Shims that die as fast as they come are tried ever more slowly.
			delay = min(2*delay, longestRevivalDelay)
			if time.Since(nextRevival) > longestRevivalDelay {
				delay = firstRevivalDelay
			}
			nextRevival = time.Now().Add(delay)
			for _, orphan := range orphans {
				startShim(orphan)
			}
		}
		timeout := sys.Forever
		if len(orphans) > 0 {
			timeout = time.Until(nextRevival)
		} else if recordsChanged < 0 {
			timeout = scanInterval
		}
		// Poll skips a negative descriptor.
		ready := sys.Poll(timeout, append(slices.Collect(maps.Values(shims)), recordsChanged)...)
		sys.Discard(recordsChanged)
		for unit, wake := range shims {
			if slices.Contains(ready, wake) {
				syscall.Close(wake)
				delete(shims, unit)
			}
		}
	}
}

// watchRecords returns a descriptor that has input when a record is published or removed, or else -1.
func watchRecords(folder string) int {
	fd, err := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	if err != nil {
		return -1
	}
	if _, err := syscall.InotifyAddWatch(fd, folder, syscall.IN_MOVED_TO|syscall.IN_DELETE); err != nil {
		syscall.Close(fd)
		return -1
	}
	return fd
}

// findOrphans adds the shims that it finds, and returns the active units that have none.
func findOrphans(folder string, shims map[unitPath]int) []unitPath {
	var orphans []unitPath
	for _, unit := range unitsIn(folder) {
		if _, known := shims[unit]; known {
			continue
		}
		// A FIFO's writing end can be opened only while it has a reader.
		if wake, err := sys.Open(unit.file("wake"), syscall.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
			shims[unit] = wake
		} else if active, _ := peekActive(unit); active != nil {
			orphans = append(orphans, unit)
		}
	}
	return orphans
}

func startShim(unit unitPath) {
	null := sys.Null()
	defer syscall.Close(null)
	syscall.ForkExec(sys.Self, []string{sys.ProgramName, "supervise", "revive", unit.folder, unit.name}, &syscall.ProcAttr{
		Env:   sys.SmallEnvironment,
		Files: sys.Files(null, null, null),
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}
