package launch

import (
	"os"
	"syscall"

	"hearth/native/forward"
	"hearth/native/sys"
)

// sandboxSettings are written by src/agent/controllers/host-process/sandbox.ts.
type sandboxSettings struct {
	// Namespace is the file of the network namespace.
	Namespace string
	// User is the program's uid and gid.
	User uint32
	// Show has each folder appear as /tmp/NAME. The program starts in /tmp/data.
	Show map[string]string
	// Dns is the address of its name server.
	Dns    string
	Helper *helperSettings
	// Balance lists ports of the host. The program gets their listeners, as its last argument.
	Balance []forward.BalancedPort
}

// Sandbox becomes one process of a tenant control plane: unprivileged, in its cluster's network namespace, and with a
// /tmp of its own that holds the only folders of the home that it can reach.
func Sandbox(args []string) {
	var settings sandboxSettings
	argv := parse(args, &settings)
	if len(settings.Balance) > 0 {
		listeners, err := forward.OpenPorts(settings.Balance)
		must(err, "can't listen")
		argv = append(argv, listeners)
	}
	var helper helperHandle
	if settings.Helper != nil {
		helper = startHelper(*settings.Helper, -1)
	}
	must(sys.JoinNetwork(mustOpen(settings.Namespace, syscall.O_RDONLY)), "its network is not set up on this host")
	if settings.Helper != nil {
		helper.begin()
		helper.awaitReady()
		sys.KeepOnExec(helper.alive)
	}
	argv[0] = reachable(argv[0], settings.User)
	must(syscall.Unshare(syscall.CLONE_NEWNS), "can't make a mount namespace")
	mount("", "/", "", syscall.MS_REC|syscall.MS_SLAVE, "")
	syscall.Umask(0o022)
	makeTmp(settings.Show)
	useNameServer(settings.Dns)
	offerTun()
	syscall.Umask(0o077)
	must(syscall.Chdir("/tmp/data"), "can't enter its data folder")
	must(sys.DropPrivileges(settings.User, nil), "can't drop privileges")
	execute(argv)
}

func mount(source, target, kind string, flags uintptr, options string) {
	must(syscall.Mount(source, target, kind, flags, options), "can't mount %s", target)
}

func bind(source, target string, flags uintptr) {
	must(syscall.Mkdir(target, 0o755), "can't make %s", target)
	mount(source, target, "", syscall.MS_BIND|flags, "")
}

// makeTmp opens the folders first, since they may lie under what is about to be covered.
func makeTmp(show map[string]string) {
	opened := map[string]int{}
	for name, folder := range show {
		opened[name] = mustOpen(folder, syscall.O_RDONLY)
	}
	mount("tmpfs", "/tmp", "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "size=16m,mode=1777")
	for name, fd := range opened {
		bind(pathOfFd(fd), "/tmp/"+name, 0)
	}
}

// The host's own name server may be on its loopback. A mount on resolv.conf alone would vanish when the host replaced
// that file, so the program gets an /etc of its own, with links to all else that the host's has.
func useNameServer(address string) {
	links := map[string]string{}
	for _, name := range sys.Entries("/etc") {
		target, err := os.Readlink("/etc/" + name)
		if err != nil {
			target = "/tmp/host-etc/" + name
		}
		links[name] = target
	}
	delete(links, "resolv.conf")
	bind("/etc", "/tmp/host-etc", syscall.MS_REC)
	mount("tmpfs", "/etc", "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "size=4m,mode=755")
	for name, target := range links {
		must(syscall.Symlink(target, "/etc/"+name), "can't make /etc/%s", name)
	}
	must(os.WriteFile("/etc/resolv.conf", []byte("nameserver "+address+"\n"), 0o644), "can't set its name server")
}

// The host's device may be root's alone. Without a capability it opens only the tap that this user was given.
func offerTun() {
	const device, tunNumber = "/dev/net/tun", 10<<8 | 200
	mount("tmpfs", "/dev/net", "tmpfs", 0, "size=4k,mode=755")
	must(syscall.Mknod(device, syscall.S_IFCHR, tunNumber), "can't make %s", device)
	must(syscall.Chmod(device, 0o666), "can't open %s up", device)
}
