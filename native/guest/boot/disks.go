package boot

import (
	"bufio"
	"os"
	"syscall"

	"hearth/native/guest/system"
	"hearth/native/sys"
)

// newRoot is where the initramfs has the root filesystem mounted.
const newRoot = "/root"

const unprivileged = syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC

func mount(kind, target string, flags uintptr, options string) {
	must(syscall.Mount(kind, target, kind, flags, options), target+" can't be mounted")
}

func mountKernelFilesystems(root string) {
	mount("proc", root+"/proc", unprivileged, "")
	mount("sysfs", root+"/sys", unprivileged, "")
	mount("devtmpfs", root+"/dev", syscall.MS_NOSUID, "mode=0755")
}

func findDisk(serial, byOrder string) string {
	disk, found := system.DiskWithSerial(serial, byOrder)
	if !found {
		fail("there is no " + serial + " disk")
	}
	return disk
}

func unpackSettings() system.Settings {
	disk, err := os.Open("/dev/" + findDisk("settings", "vdb"))
	must(err, "the settings disk can't be opened")
	defer disk.Close()
	settings, err := system.ReadSettings(bufio.NewReader(disk))
	must(err, "the settings disk can't be read")
	must(settings.Store(), "the settings can't be kept")
	return settings
}

func mountRoot(disk string) {
	// Zeroing the inode tables in the background would fill a sparse disk.
	err := syscall.Mount("/dev/"+disk, newRoot, "ext4", 0, "noinit_itable")
	must(err, "the root disk holds no ext4 filesystem that can be mounted")
	for _, folder := range []string{system.Kit, "/dev", "/proc", "/sys", "/run"} {
		must(os.MkdirAll(newRoot+folder, 0o755), folder+" can't be made in the root filesystem")
	}
}

// The record of the size last grown to lies under the kit's mount, where nobody sees it.
func growRoot(disk string) {
	const record, log = newRoot + system.Kit + "/grown-to", system.Kit + "/resize.log"
	sectors := system.ReadLine("/sys/block/" + disk + "/size")
	if system.ReadLine(record) == sectors {
		return
	}
	null := sys.Null()
	defer syscall.Close(null)
	errors, _ := sys.Open(log, syscall.O_WRONLY|syscall.O_CREAT, 0o600)
	defer syscall.Close(errors)
	argv := system.OnKitLibraries("resize2fs", "/dev/"+disk)
	if child, err := system.Spawn(argv[0], argv, &syscall.ProcAttr{Files: sys.Files(null, null, errors)}); err == nil && child.ExitCode() == 0 {
		os.WriteFile(record, []byte(sectors+"\n"), 0o644)
	} else {
		system.Say("the root filesystem could not be grown: " + system.ReadLine(log))
	}
}

// enterRoot is switch_root without its deletions: the kit stays in memory, mounted at /.hearth.
func enterRoot() {
	for _, folder := range []string{"/dev/pts", "/dev/shm"} {
		syscall.Mkdir(folder, 0o755)
	}
	must(syscall.Mount(system.Kit, newRoot+system.Kit, "", syscall.MS_BIND, ""), "the kit can't be mounted")
	mountKernelFilesystems(newRoot)
	mountRun()
	mount("devpts", newRoot+"/dev/pts", syscall.MS_NOSUID|syscall.MS_NOEXEC, "gid=5,mode=0620,ptmxmode=0666")
	mount("tmpfs", newRoot+"/dev/shm", syscall.MS_NOSUID|syscall.MS_NODEV, "mode=1777")
	const problem = "the root filesystem can't be entered"
	must(syscall.Chdir(newRoot), problem)
	must(syscall.Mount(newRoot, "/", "", syscall.MS_MOVE, ""), problem)
	must(syscall.Chroot("."), problem)
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		syscall.Symlink("/proc/self/fd"+target, "/dev/"+name)
	}
}

// A container image may bring folders in /run, so its tmpfs starts as a copy of them.
func mountRun() {
	const run, staged = newRoot + "/run", "/run"
	syscall.Mkdir(staged, 0o755)
	mount("tmpfs", staged, syscall.MS_NOSUID|syscall.MS_NODEV, "mode=0755")
	if sys.Exists(newRoot+system.ImageFolder) && len(sys.Entries(run)) > 0 {
		if child, err := system.SpawnQuietly(system.Busybox, "cp", "-a", run+"/.", staged); err == nil {
			<-child.Done
		}
	}
	must(syscall.Mount(staged, run, "", syscall.MS_MOVE, ""), "/run can't be mounted")
}
