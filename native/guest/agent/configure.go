package agent

import (
	"bytes"
	"errors"
	"syscall"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
)

// configure takes a settings archive, and applies its hostname and keys. The host has updated the settings disk too.
func (a *agent) configure(stream *wire.Stream) error {
	packet, err := stream.Receive()
	if err != nil {
		return err
	}
	settings, err := system.ReadSettings(bytes.NewBuffer(packet.Payload))
	if err != nil {
		return err
	}
	if a.mode == InCloudImage {
		err = errors.Join(syscall.Sethostname([]byte(settings.Line("hostname"))), copyKeysFromSeed())
	} else {
		err = errors.Join(settings.Store(), system.ApplyNames(settings), system.ApplyKeys(settings, system.EnsureRootAccount()))
	}
	if err != nil {
		return err
	}
	return sendDone(stream)
}

func copyKeysFromSeed() error {
	child, err := system.SpawnQuietly("sh", "/etc/ssh/hearth/prepare-sshd")
	if err == nil && child.ExitCode() != 0 {
		return errors.New("prepare-sshd failed")
	}
	return err
}
