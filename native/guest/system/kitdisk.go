package system

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"syscall"

	"hearth/native/sys"
)

// The kit's disk has the kernel's modules, and programs that few boots need. src/programs/tree/kit-disk.ts makes it.

const (
	kitDiskFolder   = Kit + "/modules"
	kitTools        = kitDiskFolder + "/tools/bin/"
	modprobeSetting = "/proc/sys/kernel/modprobe"
)

func isOnKit() bool {
	return sys.Exists(Program)
}

// tool is the kit's program of that name, or in a cloud image the image's own.
func tool(name string) string {
	if isOnKit() {
		return kitTools + name
	}
	return name
}

func findKitDisk(settings Settings) (string, bool) {
	if !settings.Has("kit-disk") {
		return "", false
	}
	disk, found := DiskWithSerial("hearth_kit", settings.Line("kit-disk"))
	return "/dev/" + disk, found
}

// MountKitDisk lets the kernel, and the root's own modprobe, load modules.
func MountKitDisk(settings Settings) error {
	device, found := findKitDisk(settings)
	if !found {
		return nil
	}
	if err := syscall.Mount(device, kitDiskFolder, "ext4", syscall.MS_RDONLY|syscall.MS_NOSUID|syscall.MS_NODEV, ""); err != nil {
		return fmt.Errorf("the kit's disk can't be mounted: %w", err)
	}
	// Modules that the root has for this kernel stay in use.
	release := ReadLine("/proc/sys/kernel/osrelease")
	linkIfAbsent(kitDiskFolder+"/"+release, "/lib/modules/"+release)
	return sys.Put(modprobeSetting, Kit+"/bin/modprobe")
}

func linkIfAbsent(target, link string) {
	if syscall.Symlink(target, link) == syscall.ENOENT {
		os.MkdirAll(path.Dir(link), 0o755)
		syscall.Symlink(target, link)
	}
}

// RefreshKitDisk mounts the disk again if the guest has moved to a host that has another.
func RefreshKitDisk() {
	const pageBytes, flushBuffersIoctl = 4096, 0x1261
	settings := StoredSettings()
	device, found := findKitDisk(settings)
	if !found {
		return
	}
	firstPage := func(flags int) []byte {
		// A direct read needs memory that is aligned, as a mapping is.
		page, _ := syscall.Mmap(-1, 0, pageBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		defer syscall.Munmap(page)
		fd, _ := sys.Open(device, syscall.O_RDONLY|flags, 0)
		defer syscall.Close(fd)
		syscall.Read(fd, page)
		return bytes.Clone(page)
	}
	// The cache still has the superblock that was mounted.
	if bytes.Equal(firstPage(0), firstPage(syscall.O_DIRECT)) {
		return
	}
	syscall.Unmount(kitDiskFolder, syscall.MNT_DETACH)
	if fd, err := sys.Open(device, syscall.O_RDONLY, 0); err == nil {
		sys.Ioctl(fd, flushBuffersIoctl, nil)
		syscall.Close(fd)
	}
	MountKitDisk(settings)
}

// LendCopyTools gives a root the programs that scp, sftp and rsync start over SSH, where it lacks them.
// A package that is installed later replaces the link.
func LendCopyTools() {
	if !sys.Exists(kitTools) || isInSharedFolder("/usr/lib") || isInSharedFolder("/usr/bin") {
		return
	}
	linkIfAbsent(kitTools+"sftp-server", "/usr/lib/sftp-server")
	if _, found := (Environment{"PATH=" + DefaultPath}).FindProgram("rsync", "/"); !found {
		linkIfAbsent(kitTools+"rsync", "/usr/bin/rsync")
	}
}
