package agent

// The operations here take bytes and not JSON. A fork's VMM starts with no translated code under emulation, so each
// function that a fork runs before its first command adds to its time.

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

const (
	timeBytes   = 8
	seedBytes   = 32
	bootIDBytes = 16
	bootIDFile  = "/proc/sys/kernel/random/boot_id"

	kitDiskCheckDelay = 2 * time.Second
)

// freeze takes "filesystem", "processes" or "pause".
func (a *agent) freeze(stream *wire.Stream) error {
	request, err := stream.Receive()
	if err != nil {
		return err
	}
	switch string(request.Payload) {
	case "filesystem":
		err = a.freezer.freezeFilesystems()
	case "pause":
		// A paused VM may be stopped without running again, so its disks must hold all that was written.
		syscall.Sync()
		if a.mode != InCloudImage {
			err = a.freezer.freezeProcesses()
		}
	default:
		if err = prepareBootID(); err == nil {
			err = a.freezer.freezeProcesses()
		}
	}
	// A host that has given up may have sent its thaw already.
	if err != nil || stream.Err() != nil {
		a.freezer.thawAll()
		return err
	}
	return sendDone(stream)
}

// thaw takes the time in milliseconds and a random seed. A fork also gets a boot id and its settings archive, and its
// processes stay frozen unless it has taken all of that.
func (a *agent) thaw(stream *wire.Stream) error {
	packet, err := stream.Receive()
	if err != nil {
		return err
	}
	request := bytes.NewBuffer(packet.Payload)
	if request.Len() < timeBytes+seedBytes {
		return syscall.EINVAL
	}
	now := syscall.NsecToTimeval(int64(binary.BigEndian.Uint64(request.Next(timeBytes))) * 1e6)
	err = errors.Join(syscall.Settimeofday(&now), reseed(request.Next(seedBytes)))
	isFork := request.Len() > bootIDBytes
	if isFork {
		if err := errors.Join(err, takeIdentity(request)); err != nil {
			return err
		}
	}
	a.freezer.thawAll()
	if a.mode != InCloudImage {
		// A fork's first command must not wait for this.
		time.AfterFunc(kitDiskCheckDelay, system.RefreshKitDisk)
	}
	if isFork && a.mode == UnderSystemd {
		// journald would go on writing under its source's machine id and boot id, where journalctl does not look.
		system.SpawnQuietly("systemctl", "--no-block", "try-restart", "systemd-journald.service")
	}
	if err != nil {
		return err
	}
	return sendDone(stream)
}

func reseed(seed []byte) error {
	const reseedIoctl = 0x5207
	random, err := sys.Open("/dev/urandom", syscall.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(random)
	if _, err := syscall.Write(random, seed); err != nil {
		return err
	}
	return sys.Ioctl(random, reseedIoctl, nil)
}

// The kernel's boot id can't be changed, so prepareBootID covers it with a file that a fork can rewrite.
func prepareBootID() error {
	// The kernel lets a user namespace mount a /proc only while there is one in which nothing is covered.
	const uncovered = system.Kit + "/private/proc"
	if !sys.Exists(uncovered) {
		os.MkdirAll(uncovered, 0o700)
		syscall.Mount("proc", uncovered, "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, "")
	}
	return system.Cover(bootIDFile, sys.ReadFile(bootIDFile), 0o444)
}

// takeIdentity is safe to repeat.
func takeIdentity(request *bytes.Buffer) error {
	id := hex.EncodeToString(request.Next(bootIDBytes))
	settings, err := system.ReadSettings(request)
	if err != nil {
		return fmt.Errorf("its settings can't be read: %w", err)
	}
	if err := system.ChangeNetwork(system.StoredSettings(), settings); err != nil {
		return fmt.Errorf("its network can't be set up: %w", err)
	}
	err = errors.Join(
		settings.Store(),
		system.Cover(bootIDFile, []byte(id[:8]+"-"+id[8:12]+"-"+id[12:16]+"-"+id[16:20]+"-"+id[20:]+"\n"), 0o444),
		system.ApplyNames(settings),
		system.ApplyKeys(settings, system.EnsureRootAccount()),
	)
	if err == nil && system.HasLentHostKey() {
		err = system.LendHostKey(settings)
		reloadOwnSshd()
	}
	return err
}
