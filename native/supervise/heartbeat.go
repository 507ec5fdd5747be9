package supervise

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"hearth/native/sys"
)

// watchHeartbeat takes PID SECONDS, and kills that process, its parent, once stdin has been silent for that long.
// It counts its own one-second timeouts and does not read the clock, so a host that stalls as a whole kills nothing.
func watchHeartbeat(args []string) {
	numbers := sys.Numbers(args)
	if len(numbers) != 2 {
		usage()
	}
	sys.StaySmall()
	pid := numbers[0]
	limit := numbers[1]
	var beats [4096]byte
	for missed := 0; missed < limit; missed++ {
		if len(sys.Poll(time.Second, syscall.Stdin)) == 0 {
			continue
		}
		if count, _ := syscall.Read(syscall.Stdin, beats[:]); count == 0 {
			return
		}
		missed = -1
	}
	fmt.Fprintf(os.Stderr, "no sign of life for %d s; ending the process\n", limit)
	if os.Getppid() == pid {
		syscall.Kill(pid, syscall.SIGKILL)
	}
}
