package forward

import (
	"encoding/json"
	"os"
	"syscall"

	"hearth/native/sys"
)

const (
	// savedFolder holds the paused guest.
	savedFolder = "saved"
	// wantedMarker tells the agent that a client waits for it.
	wantedMarker = "wanted"
	// holdingMarker tells the agent that the forwarder may end.
	holdingMarker = "held/ready"
)

// Hold keeps a run's published ports open while it has no VMM. It takes their endpoints as JSON, and never accepts.
func Hold(args []string) {
	sys.StaySmall()
	var wanted []endpoint
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &wanted) != nil {
		sys.Exit(2, "usage: hearth-native hold-ports ENDPOINTS")
	}
	syscall.Umask(0o077)
	syscall.Unlink(holdingMarker)
	arrivals, err := hold(wanted)
	if err != nil {
		sys.Exit(1, "a port could not be kept open: %v", err)
	}
	os.WriteFile(holdingMarker, nil, 0o600)
	events := make([]syscall.EpollEvent, 1)
	for {
		if count, _ := syscall.EpollWait(arrivals, events, -1); count > 0 && (sys.Exists(savingMarker) || sys.Exists(savedFolder)) {
			os.WriteFile(wantedMarker, nil, 0o600)
		}
	}
}

// hold returns an epoll descriptor that has one event for each client that arrives.
func hold(wanted []endpoint) (int, error) {
	const edgeTriggered = 1 << 31
	arrivals, err := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err != nil {
		return -1, err
	}
	borrowed := borrow(forwarderSocket)
	defer borrowed.close()
	held := listeners{}
	for _, at := range wanted {
		if held[at], err = borrowed.take(at); err != nil {
			return -1, err
		}
		err = sys.Control(held[at], func(fd int) error {
			return syscall.EpollCtl(arrivals, syscall.EPOLL_CTL_ADD, fd, &syscall.EpollEvent{Events: syscall.EPOLLIN | edgeTriggered})
		})
		if err != nil {
			return -1, err
		}
	}
	return arrivals, lend(holderSocket, func() listeners { return held })
}
