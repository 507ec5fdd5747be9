package agent

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"hearth/native/sys"
)

const (
	freezeFilesystemIoctl = 0xC0045877
	thawFilesystemIoctl   = 0xC0045878
	freezeWait            = 15 * time.Second
	mountsFile            = "/proc/self/mounts"
)

// freezer holds the guest still for a snapshot.
type freezer struct {
	cgroups *cgroupTree
	// changing is held by each freeze and thaw.
	changing sync.Mutex
	// gate is locked while processes are frozen. A child that started then would run, or hang half started.
	gate         sync.RWMutex
	isGateLocked bool
	// frozen are the folders of the cgroups that freezeProcesses froze.
	frozen []string
}

func (f *freezer) whileThawed(start func()) {
	f.gate.RLock()
	defer f.gate.RUnlock()
	start()
}

// freezeFilesystems flushes the filesystems on the guest's disks, and holds back all writes to them.
func (f *freezer) freezeFilesystems() error {
	f.changing.Lock()
	defer f.changing.Unlock()
	// A filesystem in a file has to be frozen before the one that holds the file.
	for _, folder := range slices.Backward(diskMounts(string(sys.ReadFile(mountsFile)))) {
		err := ioctlOn(folder, freezeFilesystemIoctl)
		// EBUSY means that it is frozen already.
		if err == nil || err == syscall.EBUSY {
			continue
		}
		if folder == "/" && err != syscall.EOPNOTSUPP {
			return fmt.Errorf("the root filesystem can't be frozen: %w", err)
		}
		syscall.Sync()
	}
	return nil
}

// diskMounts returns the root, and then the folders where other block devices are mounted for writing, oldest first.
func diskMounts(mounts string) []string {
	unescaper := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	folders := []string{"/"}
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) > 3 && strings.HasPrefix(fields[0], "/dev/") && fields[1] != "/" && strings.HasPrefix(fields[3], "rw") {
			folders = append(folders, unescaper.Replace(fields[1]))
		}
	}
	return folders
}

func ioctlOn(folder string, request uintptr) error {
	fd, err := sys.Open(folder, syscall.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return sys.Ioctl(fd, request, nil)
}

// freezeProcesses stops every process but the agent, in a way that none of them can notice.
func (f *freezer) freezeProcesses() error {
	f.changing.Lock()
	defer f.changing.Unlock()
	if f.isGateLocked {
		return nil
	}
	f.gate.Lock()
	f.isGateLocked = true
	if err := f.emptyRootCgroup(); err != nil {
		return fmt.Errorf("its processes can't be frozen: %w", err)
	}
	for _, folder := range subfolders(f.cgroups.root) {
		// One that the guest has frozen itself stays so afterwards.
		if string(sys.ReadFile(folder+"/cgroup.freeze")) == "0\n" && sys.Put(folder+"/cgroup.freeze", "1") == nil {
			f.frozen = append(f.frozen, folder)
		}
	}
	deadline := time.Now().Add(freezeWait)
	for _, folder := range f.frozen {
		for strings.Contains(string(sys.ReadFile(folder+"/cgroup.events")), "frozen 0") {
			if time.Now().After(deadline) {
				return errors.New("a process in cgroup " + path.Base(folder) + " is stuck in the kernel")
			}
			time.Sleep(2 * time.Millisecond)
		}
	}
	return nil
}

// The root cgroup can't be frozen, so emptyRootCgroup leaves only the agent and the kernel's threads there.
func (f *freezer) emptyRootCgroup() error {
	folder, err := f.cgroups.create("other")
	if err != nil {
		return err
	}
	// An image's systemd moves every process that it finds at boot into init.scope.
	if err := sys.Put(f.cgroups.root+"/cgroup.procs", strconv.Itoa(os.Getpid())); err != nil {
		return fmt.Errorf("the agent can't move to the root cgroup: %w", err)
	}
	staying := map[int]bool{os.Getpid(): true}
	// A process may start another before it is moved.
	for moved := true; moved; {
		moved = false
		for _, pid := range sys.Numbers(strings.Fields(string(sys.ReadFile(f.cgroups.root + "/cgroup.procs")))) {
			if staying[pid] {
				continue
			}
			staying[pid] = true
			if stat, exists := sys.StatOf(pid); !exists || !stat.IsKernelThread {
				sys.Put(folder+"/cgroup.procs", strconv.Itoa(pid))
				moved = true
			}
		}
	}
	return nil
}

// thawAll undoes any part of either freeze.
func (f *freezer) thawAll() {
	f.changing.Lock()
	defer f.changing.Unlock()
	if !f.isGateLocked {
		for _, folder := range diskMounts(string(sys.ReadFile(mountsFile))) {
			ioctlOn(folder, thawFilesystemIoctl)
		}
		return
	}
	for _, folder := range f.frozen {
		sys.Put(folder+"/cgroup.freeze", "0")
	}
	f.frozen = nil
	f.isGateLocked = false
	f.gate.Unlock()
}
