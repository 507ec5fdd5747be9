package system

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"hearth/native/sys"
)

// This file formats, mounts and grows the filesystems of Volumes and of the root.

const mebibyte = 1 << 20

// isBlank looks at both ends of a disk, where every filesystem, partition table and RAID keeps its label.
func isBlank(disk string) (bool, error) {
	device, err := os.Open("/dev/" + disk)
	if err != nil {
		return false, err
	}
	defer device.Close()
	found := make([]byte, mebibyte)
	zeros := make([]byte, mebibyte)
	for _, offset := range []int64{0, diskBytes(disk) - mebibyte} {
		if _, err := device.ReadAt(found, offset); err != nil && err != io.EOF {
			return false, err
		}
		if !bytes.Equal(found, zeros) {
			return false, nil
		}
	}
	return true, nil
}

// mountVolume formats a blank disk first, for the user with that uid. It never formats one that holds anything.
func mountVolume(disk, target string, flags uintptr, uid string) error {
	blank, err := isBlank(disk)
	if err != nil {
		return err
	}
	if blank && flags&syscall.MS_RDONLY != 0 {
		return errors.New("it is blank, and may not be written")
	}
	if blank {
		// The default for a small disk is a kind that grows badly.
		options := "lazy_itable_init=1,lazy_journal_init=1,root_owner=" + uid + ":" + uid
		if err := Run(tool("mke2fs"), "-q", "-t", "ext4", "-T", "default", "-m", "0", "-E", options, "/dev/"+disk); err != nil {
			return err
		}
	}
	// Zeroing the inode tables in the background would fill a sparse disk.
	for _, each := range [][2]string{{"ext4", "noinit_itable"}, {"xfs", ""}, {"btrfs", ""}} {
		err := syscall.Mount("/dev/"+disk, target, each[0], flags|syscall.MS_SILENT, each[1])
		if err == nil && blank {
			// Databases refuse a folder that is not empty.
			syscall.Rmdir(target + "/lost+found")
		}
		if err != syscall.EINVAL && err != syscall.ENODEV {
			return err
		}
	}
	return errors.New("it holds data that is no ext4, XFS or Btrfs filesystem, and was left as it is")
}

// ext4Bytes reads the size of a filesystem from its superblock.
func ext4Bytes(disk string) int64 {
	const superblock, blocksLow, blockSizeLog, blocksHigh = 1024, 0x4, 0x18, 0x150
	device, err := os.Open("/dev/" + disk)
	if err != nil {
		return 0
	}
	defer device.Close()
	fields := make([]byte, 1024)
	device.ReadAt(fields, superblock)
	field := func(offset int) int64 { return int64(binary.LittleEndian.Uint32(fields[offset:])) }
	return (field(blocksHigh)<<32 | field(blocksLow)) << (10 + field(blockSizeLog))
}

// growFilesystem has a mounted filesystem fill its disk.
func growFilesystem(disk string) error {
	for _, mounted := range MountTable() {
		if mounted.Source != "/dev/"+disk || mounted.IsReadOnly {
			continue
		}
		switch {
		case mounted.Kind == "xfs":
			return Run("xfs_growfs", mounted.Path)
		case mounted.Kind == "btrfs":
			return Run("btrfs", "filesystem", "resize", "max", mounted.Path)
		case mounted.Kind != "ext4" || ext4Bytes(disk)+mebibyte > diskBytes(disk):
			return nil
		case isOnKit():
			return Run(OnKitLibraries("resize2fs", mounted.Source)...)
		default:
			return Run("resize2fs", mounted.Source)
		}
	}
	return nil
}

// GrowRoot follows a root disk that has grown while the guest runs.
func GrowRoot(settings Settings) error {
	disk, found := DiskWithSerial("root", "vda")
	if !found {
		return nil
	}
	err := awaitSize(disk, settings.Number("root-bytes"))
	if err == nil && isOnKit() {
		err = growFilesystem(disk)
	} else if err == nil {
		err = growCloudRoot(disk)
	}
	if err != nil {
		return fmt.Errorf("the root can't be grown: %w", err)
	}
	return nil
}

// grownRootFile holds the size of a cloud image's root disk when cloud-init last grew its partition.
const grownRootFile = StateFolder + "/root-bytes"

// NoteRootSize is for the start of a cloud image's boot, in which cloud-init grows the root by itself.
func NoteRootSize() {
	if disk, found := DiskWithSerial("root", "vda"); found {
		writeState(grownRootFile, fmt.Append(nil, diskBytes(disk)))
	}
}

func growCloudRoot(disk string) error {
	if string(sys.ReadFile(grownRootFile)) == fmt.Sprint(diskBytes(disk)) {
		return nil
	}
	for _, module := range []string{"growpart", "resizefs"} {
		if err := Run("cloud-init", "single", "--name", module, "--frequency", "always"); err != nil {
			return err
		}
	}
	NoteRootSize()
	return nil
}
