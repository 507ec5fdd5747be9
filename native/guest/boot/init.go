package boot

import (
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hearth/native/guest/agent"
	"hearth/native/guest/system"
	"hearth/native/sys"
)

// serveAsInit never returns.
func serveAsInit(work *workload) {
	signals := make(chan os.Signal, 8)
	// The first four are what busybox's halt, poweroff and reboot send, and Ctrl-Alt-Del. Go would exit on the
	// others, and the kernel panics when its first process does.
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGABRT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSTKFLT, syscall.SIGSYS)
	syscall.Reboot(syscall.LINUX_REBOOT_CMD_CAD_OFF)
	keepAgentRunning(agent.UnderKitInit)
	go work.run()
	serveConsoles(work.root)
	for received := range signals {
		switch received {
		case syscall.SIGUSR1, syscall.SIGUSR2:
			shutDown(work, "poweroff", syscall.LINUX_REBOOT_CMD_POWER_OFF)
		case syscall.SIGTERM, syscall.SIGINT:
			shutDown(work, "reboot", syscall.LINUX_REBOOT_CMD_RESTART)
		}
	}
}

func shutDown(work *workload, name string, command int) {
	work.stopEntrypoint()
	work.awaitUserData()
	isShuttingDown.Store(true)
	system.Say(name)
	// Interactive shells ignore SIGTERM, and a stopped process acts on neither signal.
	for _, each := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGCONT} {
		syscall.Kill(-1, each)
	}
	awaitOthers(5 * time.Second)
	syscall.Kill(-1, syscall.SIGKILL)
	awaitOthers(time.Second)
	if hasSwap := strings.Count(system.ReadLine("/proc/swaps"), "\n") > 0; hasSwap {
		if child, err := system.SpawnQuietly(system.Busybox, "swapoff", "-a"); err == nil {
			<-child.Done
		}
	}
	unmountDisks()
	syscall.Sync()
	syscall.Reboot(command)
}

func awaitOthers(limit time.Duration) {
	isOtherRunning := func(pid int) bool {
		// Kernel threads and zombies have no program.
		return pid != 1 && sys.Exists("/proc/"+strconv.Itoa(pid)+"/exe")
	}
	deadline := time.Now().Add(limit)
	for slices.ContainsFunc(sys.Numbers(sys.Entries("/proc")), isOtherRunning) && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
}

// unmountDisks makes what is still in use read-only, which leaves it clean too.
func unmountDisks() {
	for _, mounted := range slices.Backward(system.MountTable()) {
		if slices.Contains([]string{"proc", "sysfs", "devtmpfs", "devpts", "tmpfs", "rootfs"}, mounted.Kind) {
			continue
		}
		if syscall.Unmount(mounted.Path, 0) != nil {
			syscall.Mount("", mounted.Path, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
		}
	}
}

// ownInit is the root's own init, as process 1 is to run it.
type ownInit struct {
	argv        []string
	environment []string
}

// handOver becomes the root's init. A second process takes over the agent and the user data.
func handOver(init *ownInit, work *workload) {
	mode := agent.UnderOwnInit
	if system.IsSystemd(init.argv[0]) {
		mode = agent.UnderSystemd
		keepKitMounted()
	}
	if system.StartsOwnSshd() {
		report(system.LendHostKey(work.settings))
	}
	goOn, says, err := sys.Pipe()
	must(err, "the agent can't be started")
	null := sys.Null()
	_, err = system.Spawn(system.Program, []string{sys.ProgramName, "guest", "beside-init", mode}, &syscall.ProcAttr{
		Files: sys.Files(null, null, null, says),
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	must(err, "the agent can't be started")
	syscall.Close(says)
	sys.ReadAll(goOn)
	must(syscall.Exec(init.argv[0], init.argv, init.environment), init.argv[0]+" can't be run")
}

// Otherwise systemd tries to unmount the kit at shutdown, while the agent still runs from it.
func keepKitMounted() {
	const folder = `/run/systemd/system/\x2ehearth.mount.d`
	os.MkdirAll(folder, 0o755)
	os.WriteFile(folder+"/keep.conf", []byte("[Unit]\nDefaultDependencies=no\n"), 0o644)
}

// BesideInit is the child of handOver. It takes the agent's mode.
func BesideInit(args []string) {
	const goOnFd = 3
	syscall.CloseOnExec(goOnFd)
	system.ReapChildren()
	keepAgentRunning(args[0])
	syscall.Close(goOnFd)
	root, _ := system.FindAccount("root")
	if work := newWorkload(system.StoredSettings(), root); work.settings.Has("user-data") {
		if args[0] == agent.UnderSystemd {
			// Scripts call systemctl.
			system.AwaitSystemd()
		}
		work.runUserData()
	}
	select {}
}
