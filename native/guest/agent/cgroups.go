package agent

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"hearth/native/sys"
)

// cgroupTree is the guest's cgroup v2 hierarchy, through a mount that no other process sees.
type cgroupTree struct {
	once sync.Once
	// root is empty if there is no such hierarchy.
	root string
	// own is the path, within the hierarchy, of the agent's cgroup. It is empty on the boot kit, unless systemd runs there.
	own string
}

func (t *cgroupTree) mount() {
	const mountPoint = "/dev/.hearth-cgroup"
	syscall.Mkdir(mountPoint, 0o700)
	defer syscall.Rmdir(mountPoint)
	// A mount with options of its own would change those of the guest's, such as nsdelegate.
	folder := "/sys/fs/cgroup"
	if !sys.Exists(folder + "/cgroup.controllers") {
		if syscall.Mount("cgroup2", mountPoint, "cgroup2", 0, "") != nil {
			return
		}
		defer syscall.Unmount(mountPoint, syscall.MNT_DETACH)
		folder = mountPoint
	}
	if fd, err := sys.Open(folder, syscall.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
		t.root = "/proc/self/fd/" + strconv.Itoa(fd)
	}
	for line := range strings.Lines(string(sys.ReadFile("/proc/self/cgroup"))) {
		if path, isV2 := strings.CutPrefix(line, "0::"); isV2 {
			t.own = strings.TrimRight(path, "/\n")
		}
	}
}

// create makes one of the agent's cgroups, and returns its folder.
func (t *cgroupTree) create(name string) (string, error) {
	if t.once.Do(t.mount); t.root == "" {
		return "", syscall.ENOTSUP
	}
	folder := t.root + t.own + "/hearth/" + name
	if syscall.Mkdir(folder, 0o755) == nil {
		return folder, nil
	}
	return folder, os.MkdirAll(folder, 0o755)
}

// membersOf lists the processes in a cgroup and below it.
func membersOf(folder string) []int {
	pids := sys.Numbers(strings.Fields(string(sys.ReadFile(folder + "/cgroup.procs"))))
	for _, below := range subfolders(folder) {
		pids = append(pids, membersOf(below)...)
	}
	return pids
}

func subfolders(folder string) []string {
	entries, _ := os.ReadDir(folder)
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, folder+"/"+entry.Name())
		}
	}
	return folders
}
