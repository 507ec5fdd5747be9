package system

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hearth/native/sys"
)

// This file finds the guest's disks, and gives them names.

const (
	virtioBlock = "0x0002"
	virtioVsock = "0x0013"
	byVolume    = "/dev/disk/by-volume/"
	byID        = "/dev/disk/by-id/"
	// deviceWait is how long the kernel gets to notice a disk, or its new size.
	deviceWait = 30 * time.Second
)

// volume is one line of the setting "volumes".
type volume struct {
	name, serial string
	// place is "scsi:TARGET", or else the name that a virtio disk gets by its order.
	place     string
	sizeBytes int64
}

func volumesOf(settings Settings) []volume {
	var volumes []volume
	for line := range strings.Lines(string(settings["volumes"])) {
		if words := strings.Fields(line); len(words) == 4 {
			sizeBytes, _ := strconv.ParseInt(words[3], 10, 64)
			volumes = append(volumes, volume{words[0], words[1], words[2], sizeBytes})
		}
	}
	return volumes
}

// ReadLine returns a small file's text, without the space around it.
func ReadLine(path string) string {
	return strings.TrimSpace(string(sys.ReadFile(path)))
}

func virtioDevices(kind string) []string {
	const folder = "/sys/bus/virtio/devices/"
	return slices.DeleteFunc(sys.Entries(folder), func(device string) bool { return ReadLine(folder+device+"/device") != kind })
}

// HasVsock reports whether the VMM is one that offers vsock. /dev/vsock says only that some program asked for it.
func HasVsock() bool {
	return len(virtioDevices(virtioVsock)) > 0
}

// DiskWithSerial returns byOrder under a VMM that picks the serials itself.
func DiskWithSerial(serial, byOrder string) (string, bool) {
	for _, disk := range sys.Entries("/sys/block") {
		if strings.HasPrefix(disk, "vd") && ReadLine("/sys/block/"+disk+"/serial") == serial {
			return disk, true
		}
	}
	return byOrder, sys.Exists("/dev/" + byOrder)
}

func diskBytes(disk string) int64 {
	sectors, _ := strconv.ParseInt(ReadLine("/sys/block/"+disk+"/size"), 10, 64)
	return sectors * 512
}

func await(holds func() bool) bool {
	for deadline := time.Now().Add(deviceWait); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// awaitSize returns once the kernel has noticed that the disk has grown.
func awaitSize(disk string, sizeBytes int64) error {
	if diskBytes(disk) >= sizeBytes {
		return nil
	}
	// Only a SCSI disk has this file.
	sys.Put("/sys/block/"+disk+"/device/rescan", "1")
	if !await(func() bool { return diskBytes(disk) >= sizeBytes }) {
		return errors.New("the kernel has not noticed its new size")
	}
	return nil
}

func (v volume) findDisk() (string, error) {
	if target, isSCSI := strings.CutPrefix(v.place, "scsi:"); isSCSI {
		return findSCSIDisk(target)
	}
	disk, found := DiskWithSerial(v.serial, v.place)
	if ReadLine("/sys/block/"+disk+"/serial") != v.serial {
		// A detachment that was called off may have taken it from its driver.
		for _, device := range virtioDevices(virtioBlock) {
			sys.Put("/sys/bus/virtio/drivers_probe", device)
		}
		disk, found = DiskWithSerial(v.serial, v.place)
	}
	if !found {
		return "", errors.New("it has no disk")
	}
	return disk, nil
}

func findSCSIDisk(target string) (string, error) {
	for _, module := range []string{"virtio_scsi", "sd_mod"} {
		if !sys.Exists("/sys/module/" + module) {
			if err := Run(ReadLine(modprobeSetting), module); err != nil {
				return "", err
			}
		}
	}
	for _, host := range sys.Entries("/sys/class/scsi_host") {
		if ReadLine("/sys/class/scsi_host/"+host+"/proc_name") != "virtio_scsi" {
			continue
		}
		folder := "/sys/class/scsi_device/" + strings.TrimPrefix(host, "host") + ":0:" + target + ":0/device/block"
		var disks []string
		found := await(func() bool {
			if disks = sys.Entries(folder); len(disks) == 0 {
				sys.Put("/sys/class/scsi_host/"+host+"/scan", "0 "+target+" 0")
			}
			return len(disks) > 0 && sys.Exists("/dev/"+disks[0])
		})
		if found {
			return disks[0], nil
		}
	}
	return "", errors.New("it has no disk")
}

// linkVolume gives a data disk the name that udev would give a virtio disk, and its Volume's name.
func linkVolume(v volume) error {
	disk, err := v.findDisk()
	if err != nil {
		return err
	}
	for _, link := range []string{byID + "virtio-" + v.serial, byVolume + v.name} {
		if linkedDisk(link) != disk {
			os.MkdirAll(path.Dir(link), 0o755)
			syscall.Unlink(link)
			syscall.Symlink("../../"+disk, link)
		}
	}
	return awaitSize(disk, v.sizeBytes)
}

func linkedDisk(link string) string {
	target, _ := os.Readlink(link)
	return path.Base(target)
}

// releaseVolume has the kernel let go of a disk, unless something still uses it.
func releaseVolume(name string) error {
	disk := linkedDisk(byVolume + name)
	for _, mounted := range slices.Backward(MountTable()) {
		// A kubelet unmounts its own. It would not notice that one had gone, and give a pod the empty folder beneath.
		if mounted.Source == "/dev/"+disk && !strings.HasPrefix(mounted.Path, "/var/lib/kubelet/") {
			if err := unmount(mounted.Path); err != nil {
				return err
			}
		}
	}
	// This fails while a partition is mounted, or the disk is part of swap, LVM or the like.
	fd, err := sys.Open("/dev/"+disk, syscall.O_RDONLY|syscall.O_EXCL, 0)
	if err == syscall.EBUSY {
		return fmt.Errorf("/dev/%s is still in use", disk)
	}
	if err == nil {
		syscall.Fsync(fd)
		syscall.Close(fd)
		if err := removeDisk(disk); err != nil {
			return err
		}
	}
	for _, link := range sys.Entries(byID) {
		if linkedDisk(byID+link) == disk {
			syscall.Unlink(byID + link)
		}
	}
	return syscall.Unlink(byVolume + name)
}

func removeDisk(disk string) error {
	if strings.HasPrefix(disk, "sd") {
		return sys.Put("/sys/block/"+disk+"/device/delete", "1")
	}
	return sys.Put("/sys/bus/virtio/drivers/virtio_blk/unbind", linkedDisk("/sys/block/"+disk+"/device"))
}

// removeEmptyDisks hides what is left of detached virtio disks after a reboot, since they still have their serials.
func removeEmptyDisks() {
	for _, disk := range sys.Entries("/sys/block") {
		if strings.HasPrefix(disk, "vd") && diskBytes(disk) == 0 {
			removeDisk(disk)
		}
	}
}
