package forward

// The agent pauses a guest only if its ports are unused, and no connection may slip in meanwhile. So the forwarder
// records a use before it looks for savingMarker, and the agent makes that marker before it reads the record.

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"hearth/native/sys"
)

const (
	// usageFile has the number of open connections, and the boot clock's milliseconds at the last use.
	usageFile    = "ports.used"
	savingMarker = "saving"
)

// While one of these is in the run's folder, the guest may not be reached.
var holdingMarkers = []string{savingMarker, "resuming", "pooled"}

// usage is nil for the port by which the agent reaches SSH, since the agent counts its own streams.
type usage struct {
	mutex sync.Mutex
	open  int
	fd    int
}

func newUsage() *usage {
	fd, _ := sys.Open(usageFile, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_TRUNC, 0o600)
	return &usage{fd: fd}
}

func (u *usage) add(count int) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.open += count
	syscall.Pwrite(u.fd, fmt.Appendf(nil, "%8d %16d\n", u.open, sys.UptimeMs()), 0)
}

// begin returns once the listener has a client that the guest can serve. Until then the client stays in the kernel's
// queue, where the next forwarder finds it after a pause. Call end afterwards, unless the listener was closed.
func (u *usage) begin(listener *os.File) error {
	if err := sys.AwaitInput(listener); err != nil {
		return err
	}
	if u == nil {
		return nil
	}
	u.add(1)
	for slices.ContainsFunc(holdingMarkers, sys.Exists) {
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func (u *usage) end() {
	if u != nil {
		u.add(-1)
	}
}
