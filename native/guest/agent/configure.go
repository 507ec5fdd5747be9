package agent

import (
	"bytes"
	"errors"
	"syscall"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

// seedSettings is where a cloud image's start-agent script puts the settings archive of its seed.
const seedSettings = "/run/hearth/private/settings"

// configure takes a settings archive, and applies what can change while a guest runs. The host has updated the settings
// disk too.
func (a *agent) configure(stream *wire.Stream) error {
	packet, err := stream.Receive()
	if err != nil {
		return err
	}
	settings, err := system.ReadSettings(bytes.NewBuffer(packet.Payload))
	if err != nil {
		return err
	}
	a.configuring.Lock()
	defer a.configuring.Unlock()
	if a.mode == InCloudImage {
		err = errors.Join(
			syscall.Sethostname([]byte(settings.Line("hostname"))),
			system.ApplyUser(settings),
			system.Run("sh", "/etc/ssh/hearth/prepare-sshd"),
		)
	} else {
		root := system.EnsureRootAccount()
		err = errors.Join(settings.Store(), system.ApplyNames(settings), system.ApplyUser(settings), system.ApplyKeys(settings, root))
	}
	disksFailure, otherFailure := system.ApplyDevices(settings)
	if disksFailure != nil {
		return disksFailure
	}
	if err = errors.Join(err, otherFailure, system.GrowRoot(settings)); err != nil {
		return stream.SendJSON(map[string]string{"incomplete": err.Error()})
	}
	return sendDone(stream)
}

func readSeedSettings() (system.Settings, error) {
	return system.ReadSettings(bytes.NewBuffer(sys.ReadFile(seedSettings)))
}

// SetUpCloudImage does at the start of a cloud image's boot what the boot kit does for other guests.
func SetUpCloudImage() {
	system.ReapChildren()
	system.NoteRootSize()
	settings, err := readSeedSettings()
	if err == nil {
		err = errors.Join(system.ApplyUser(settings), errors.Join(system.ApplyDevices(settings)))
	}
	if err != nil {
		system.Say(err.Error())
	}
}
