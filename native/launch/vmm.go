package launch

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"hearth/native/sys"
)

// vmmSettings are written by src/vmm/launch.ts. Paths are relative to the run's folder, in which the process starts,
// so the VMM needs no rights on the folders above.
type vmmSettings struct {
	// Locks are files to hold an exclusive lock on for as long as the VMM lives.
	Locks []string
	// SelfLocked are files that the VMM locks as QEMU does, so that it can also let go of them. They must be free now.
	SelfLocked []string
	// BarsQemu is for a VMM that locks nothing. Its Locks but the first are also locked as QEMU would.
	BarsQemu bool
	Folders  []folderSettings
	// User is the VMM's uid and gid, and Groups are its other groups.
	User   uint32
	Groups []uint32
	// Jailer says that the program gets root, and is left to become that user. It needs a Network.
	Jailer bool
	// Unshare is the path of that program, if a network or a folder needs the rights of a user namespace.
	Unshare string
	// Trial kills the VMM if the process that started it ends.
	Trial bool
	// Log is another name to give stderr, for a VMM that logs only to a file.
	Log     string
	Network *networkSettings
}

const (
	pidFile      = "booted"
	consoleInput = "console.in"
)

// VMM makes the private network, locks the disks, drops privileges, and becomes the VMM.
func VMM(args []string) {
	var settings vmmSettings
	argv := parse(args, &settings)
	if settings.Unshare != "" && os.Geteuid() != 0 {
		// Only a process with a single thread can enter a user namespace.
		execute(append([]string{settings.Unshare, "--user", "--map-root-user", "--"}, os.Args...))
	}
	syscall.Umask(0o077)
	claimRun()

	for _, folder := range settings.Folders {
		shareFolder(folder)
	}
	// The VMM must hold these open.
	var held []int
	jailersEnd := -1
	helpersEnd := -1
	if settings.Jailer {
		ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		must(err, "can't make a socket pair")
		jailersEnd = ends[0]
		helpersEnd = ends[1]
	}
	if settings.Network != nil {
		held = append(held, makeNetwork(settings.Network, settings.User, helpersEnd))
	}
	for index, disk := range settings.Locks {
		held = append(held, lockDisk(disk))
		if settings.BarsQemu && index > 0 {
			held = append(held, barQemu(disk))
		}
	}
	for _, disk := range settings.SelfLocked {
		syscall.Close(lockDisk(disk))
	}
	for _, fd := range held {
		sys.KeepOnExec(fd)
	}
	readConsoleFromFifo()
	if settings.Log != "" {
		nameStderr(settings.Log, settings.User)
	}

	argv[0] = reachable(argv[0], settings.User)
	if settings.Jailer {
		keepThroughJailer(held, settings.User, helpersEnd, jailersEnd)
		must(sys.SetGroups(nil), "can't leave root's groups")
		must(sys.ForbidNewPrivileges(), "can't forbid new privileges")
	} else {
		must(sys.DropPrivileges(settings.User, settings.Groups), "can't drop privileges")
	}
	if settings.Trial {
		sys.Prctl(syscall.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0)
	}
	execute(argv)
}

func claimRun() {
	fd, err := sys.Open(pidFile, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL, 0o600)
	if err == syscall.EEXIST {
		sys.Exit(failedStatus, "this run has booted before")
	}
	if err == nil {
		_, err = syscall.Write(fd, []byte(strconv.Itoa(os.Getpid())))
	}
	must(err, "can't write %s", pidFile)
}

func lockDisk(disk string) int {
	fd := mustOpen(disk, syscall.O_RDONLY)
	if syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		sys.Exit(failedStatus, "%s is in use by another VMM", disk)
	}
	return fd
}

// barQemu takes the byte by which a QEMU says that nobody else may write the file.
func barQemu(disk string) int {
	const setOpenFileLock, writeIsUnshared = 37, 201
	fd := mustOpen(disk, syscall.O_RDWR)
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Start: writeIsUnshared, Len: 1}
	if syscall.FcntlFlock(uintptr(fd), setOpenFileLock, &lock) != nil {
		sys.Exit(failedStatus, "%s is in use by another VMM", disk)
	}
	return fd
}

func readConsoleFromFifo() {
	fifo, err := sys.OpenFifo(consoleInput, 0)
	must(err, "can't connect the console")
	must(syscall.Dup3(fifo, syscall.Stdin, 0), "can't connect the console")
}

// The supervisor caps what passes through stderr, and so it caps this log too.
func nameStderr(name string, user uint32) {
	const followLink = 0x400
	currentFolder := -100
	from, _ := syscall.BytePtrFromString("/proc/self/fd/2")
	to, _ := syscall.BytePtrFromString(name)
	_, _, errno := syscall.Syscall6(syscall.SYS_LINKAT, uintptr(currentFolder), uintptr(unsafe.Pointer(from)),
		uintptr(currentFolder), uintptr(unsafe.Pointer(to)), followLink, 0)
	must(sys.AsError(errno), "can't make %s", name)
	if user != 0 {
		must(syscall.Chown(name, int(user), int(user)), "can't hand over %s", name)
	}
}

// A jailer closes every descriptor but the standard three. So stderr becomes a socket, and the held descriptors wait
// in its queue, unread: they stay open exactly as long as the VMM lives, whatever else is killed.
// The network helper copies what is written to that socket to the real stderr.
func keepThroughJailer(held []int, user uint32, helpersEnd, jailersEnd int) {
	// Descriptors in a queue count against their sender's limit, which root shares with the whole host.
	setRealUser := func(uid uint32) {
		const unchanged = ^uintptr(0)
		syscall.RawSyscall(syscall.SYS_SETRESUID, uintptr(uid), unchanged, unchanged)
	}
	setRealUser(user)
	err := syscall.Sendmsg(helpersEnd, []byte{0}, syscall.UnixRights(held...), nil, 0)
	setRealUser(0)
	must(err, "can't pass the locks on")
	must(syscall.Dup3(jailersEnd, syscall.Stderr, 0), "can't replace stderr")
}
