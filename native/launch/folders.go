package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"hearth/native/sys"
)

// Each shared folder has a virtiofsd. It runs as the folder's owner, in a user namespace in which that owner is root and
// nobody else exists, and makes the folder the root of all that it can see. It ends when the VMM does.

type folderSettings struct {
	// Path is the folder on the host.
	Path string
	// Hidden are folders within it that appear empty.
	Hidden []string
	// Argv starts virtiofsd, which finds the folder at stagedFolder, and its listening socket as descriptor 3.
	Argv []string
	// Fd is the descriptor as which the VMM gets its end of the socket.
	Fd int
}

// The owner may have no right to pass through the folders above the shared one, so virtiofsd starts from these.
const (
	stagedFolder = "/tmp/folder"
	stagedTree   = "/tmp/tree"
)

func shareFolder(folder folderSettings) {
	listener, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err, "can't make a socket")
	defer syscall.Close(listener)
	connection, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err, "can't make a socket")
	defer syscall.Close(connection)
	// virtiofsd accepts one connection, and the socket has no name by the time that it starts.
	address := &syscall.SockaddrUnix{Name: "folder.sock"}
	must(syscall.Bind(listener, address), "can't make %s", address.Name)
	must(syscall.Listen(listener, 1), "can't listen on %s", address.Name)
	must(syscall.Connect(connection, address), "can't connect to %s", address.Name)
	syscall.Unlink(address.Name)

	must(sys.OnOwnThread(func() error { return startVirtiofsd(folder, listener) }), "can't share %s", folder.Path)
	must(syscall.Dup3(connection, folder.Fd, 0), "can't hand a shared folder over")
}

// startVirtiofsd changes the calling thread for good.
func startVirtiofsd(folder folderSettings, listener int) error {
	must(syscall.Unshare(syscall.CLONE_NEWNS), "can't make a mount namespace")
	mount("", "/", "", syscall.MS_REC|syscall.MS_SLAVE, "")
	shared := mustOpen(folder.Path, syscall.O_RDONLY|syscall.O_DIRECTORY)
	defer syscall.Close(shared)
	// A guest that shares a folder further up could otherwise lead this one anywhere.
	if real, _ := os.Readlink(pathOfFd(shared)); real != folder.Path {
		return fmt.Errorf("a symbolic link leads from there to %s", real)
	}
	var stat syscall.Stat_t
	if err := syscall.Fstat(shared, &stat); err != nil {
		return err
	}
	if setgroupsIsDenied() {
		stat.Uid = 0
		stat.Gid = 0
	}

	argv := append([]string{}, folder.Argv...)
	tree, inTree := openTree(argv[0], 1)
	defer syscall.Close(tree)
	mount("tmpfs", "/tmp", "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "size=4k,mode=755")
	bind(pathOfFd(shared), stagedFolder, syscall.MS_REC)
	if tree >= 0 {
		bind(pathOfFd(tree), stagedTree, 0)
		argv[0] = stagedTree + inTree
	}
	for _, hidden := range folder.Hidden {
		mount("tmpfs", stagedFolder+strings.TrimPrefix(hidden, folder.Path), "tmpfs", syscall.MS_RDONLY, "size=4k,mode=755")
	}
	if err := forbidSetIDFiles(); err != nil {
		return err
	}

	null := sys.Null()
	defer syscall.Close(null)
	mayLeaveGroups := !setgroupsIsDenied()
	_, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{
		Dir:   "/",
		Files: sys.Files(null, null, syscall.Stderr, listener),
		Sys: &syscall.SysProcAttr{
			Cloneflags:                 syscall.CLONE_NEWUSER,
			UidMappings:                []syscall.SysProcIDMap{{HostID: int(stat.Uid), Size: 1}},
			GidMappings:                []syscall.SysProcIDMap{{HostID: int(stat.Gid), Size: 1}},
			GidMappingsEnableSetgroups: mayLeaveGroups,
			Credential:                 &syscall.Credential{NoSetGroups: !mayLeaveGroups},
		},
	})
	return err
}

func pathOfFd(fd int) string {
	return "/proc/self/fd/" + strconv.Itoa(fd)
}

// setgroupsIsDenied holds in the user namespace of an agent that is not root, which has one user and one group.
func setgroupsIsDenied() bool {
	return string(sys.ReadFile("/proc/self/setgroups")) == "deny\n"
}

// forbidSetIDFiles keeps a guest from leaving a program on the host that runs as the folder's owner for whoever starts it.
func forbidSetIDFiles() error {
	const (
		load, jumpIfEqual, jumpIfAny, answer = 0x20, 0x15, 0x45, 0x06
		numberAt, argumentsAt                = 0, 16
		allow, fail                          = 0x7fff0000, 0x00050000
		filterMode                           = 2
	)
	program := []syscall.SockFilter{
		{Code: load, K: numberAt},
		// Its mode is out of a filter's sight. virtiofsd does without it.
		{Code: jumpIfEqual, K: sys.SysOpenat2, Jf: 1},
		{Code: answer, K: fail | uint32(syscall.ENOSYS)},
	}
	for _, call := range sys.ModeArguments {
		program = append(program,
			syscall.SockFilter{Code: jumpIfEqual, K: call[0], Jf: 4},
			syscall.SockFilter{Code: load, K: argumentsAt + 8*call[1]},
			syscall.SockFilter{Code: jumpIfAny, K: syscall.S_ISUID | syscall.S_ISGID, Jf: 1},
			syscall.SockFilter{Code: answer, K: fail | uint32(syscall.EPERM)},
			syscall.SockFilter{Code: answer, K: allow},
		)
	}
	program = append(program, syscall.SockFilter{Code: answer, K: allow})
	filter := syscall.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	_, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, filterMode, uintptr(unsafe.Pointer(&filter)))
	return sys.AsError(errno)
}
