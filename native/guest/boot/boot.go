// Package boot is a guest's first process on the boot kit. docs/setup.md lists what a boot does.
package boot

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

// Main moves into the root filesystem and applies the settings. Then it hands over to the root's own init, or stays
// as init when there is none.
func Main() {
	system.ReapChildren()
	syscall.Umask(0o022)
	mountKernelFilesystems("")
	emulated := isEmulated()
	if emulated {
		rebootUnlessTimerWorks()
	}
	must(loadModules(), "the kernel modules can't be loaded")
	settings := unpackSettings()
	// An emulated guest boots on one CPU. ApplyDevices starts the others if the settings have a count.
	if emulated && !settings.Has("cpus") {
		report(system.SetOnlineCPUs(math.MaxInt64))
	}
	rootDisk := findDisk("root", "vda")
	mountRoot(rootDisk)
	growRoot(rootDisk)
	enterRoot()

	must(system.ApplyNetwork(settings), "the network settings can't be applied")
	if settings.Has("dhcp") {
		hostname := "hostname:" + settings.Line("hostname")
		system.SpawnQuietly(system.Busybox, "udhcpc", "-f", "-i", "eth0", "-A", "3", "-O", "mtu", "-x", hostname, "-s", system.Kit+"/lib/lease.sh")
	}
	report(system.ApplyNames(settings))
	root := system.EnsureRootAccount()
	report(system.MountKitDisk(settings))
	// The user comes first, since a mount may lie in its home.
	userFailure := system.ApplyUser(settings)
	report(system.ApplyKeys(settings, root))
	if err := errors.Join(userFailure, errors.Join(system.ApplyDevices(settings))); err != nil {
		report(err)
		refuseWorkload()
	}

	work := newWorkload(settings, root)
	if init := work.ownInit(); init != nil {
		handOver(init, work)
	}
	serveAsInit(work)
}

// must powers off after a failure, since another boot would only fail the same way.
func must(err error, problem string) {
	if err != nil {
		fail(fmt.Sprintf("%s (%v)", problem, err))
	}
}

func fail(cause string) {
	os.Stderr.WriteString("hearth: boot failed: " + cause + "\n")
	syscall.Reboot(syscall.LINUX_REBOOT_CMD_POWER_OFF)
}

// report is for failures that a boot goes on after.
func report(err error) {
	if err != nil {
		system.Say(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// loadModules loads those that the machine's devices need.
func loadModules() error {
	transport := "virtio_mmio"
	if len(sys.Entries("/sys/bus/pci/devices")) > 0 {
		transport = "virtio_pci"
	}
	modules := newModuleLoader()
	if err := modules.load(transport, "virtio_blk", "virtio_net", "virtio_rng", "virtio_balloon", "button", "evdev"); err != nil {
		return err
	}
	if system.HasVsock() {
		return modules.load("vmw_vsock_virtio_transport")
	}
	return nil
}
