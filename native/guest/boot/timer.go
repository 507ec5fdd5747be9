package boot

// Under emulation, Linux measures its APIC timer against the host's clock for 100 ms, and no argument can tell it the
// rate. If a busy host stalls the guest meanwhile, the timer is left off, or runs at a wrong rate for good.

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

const (
	// The kernel's mult for QEMU's timer, which counts at a sixteenth of 1 GHz: ticks for each 2^32 ns.
	trueMult = 1 << 32 / 16
	// With too low a value a timer fires early and is set again, which only wastes time. With too high a one it is late.
	leastMult = trueMult / 10
	mostMult  = trueMult * 2
)

func isEmulated() bool {
	return slices.Contains(strings.Fields(system.ReadLine("/proc/cmdline")), "hearth.emulated")
}

// rebootUnlessTimerWorks must come before anything that sleeps, or that touches a disk.
func rebootUnlessTimerWorks() {
	if !timerWorks(string(sys.ReadFile("/proc/timer_list"))) {
		os.Stderr.WriteString("hearth: the host was too busy for Linux to measure its timer; booting again\n")
		syscall.Reboot(syscall.LINUX_REBOOT_CMD_RESTART)
	}
}

// timerWorks judges the first CPU's entry in /proc/timer_list. A PC has other timers to fall back on.
func timerWorks(timerList string) bool {
	_, entry, _ := strings.Cut(timerList, "Per CPU device: 0")
	switch wordAfter(entry, "Clock Event Device:") {
	case "<NULL>":
		return false
	case "lapic":
		mult, _ := strconv.ParseInt(wordAfter(entry, "mult:"), 10, 64)
		return mult >= leastMult && mult <= mostMult
	}
	return true
}

func wordAfter(text, label string) string {
	_, rest, _ := strings.Cut(text, label)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(line)
}
