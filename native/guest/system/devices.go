package system

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hearth/native/sys"
)

// ApplyDevices brings the guest's Volumes, mounts and CPUs into line with its settings. It is safe to repeat.
// A Volume that can't be attached or detached is told apart from other failures, since the host acts on that.
func ApplyDevices(settings Settings) (disksFailure, otherFailure error) {
	volumes := volumesOf(settings)
	mounts := parseMounts(settings["mounts"])
	otherFailure = errors.Join(applyCPUs(settings), unmountUnwanted(mounts))
	var failures []error
	for _, name := range sys.Entries(byVolume) {
		if slices.ContainsFunc(volumes, func(v volume) bool { return v.name == name }) {
			continue
		}
		if err := releaseVolume(name); err != nil {
			failures = append(failures, fmt.Errorf("Volume %q can't be detached: %w", name, err))
		}
	}
	if slices.ContainsFunc(volumes, func(v volume) bool { return strings.HasPrefix(v.place, "scsi:") }) {
		removeEmptyDisks()
	}
	for _, each := range volumes {
		if err := linkVolume(each); err != nil {
			failures = append(failures, fmt.Errorf("Volume %q can't be used: %w", each.name, err))
		}
	}
	return errors.Join(failures...), errors.Join(otherFailure, mountWanted(mounts))
}

// applyCPUs leaves as many of the machine's CPUs online as the setting "cpus" says.
func applyCPUs(settings Settings) error {
	if !settings.Has("cpus") {
		return nil
	}
	return SetOnlineCPUs(settings.Number("cpus"))
}

// SetOnlineCPUs leaves that many CPUs online, or all if the machine has fewer.
func SetOnlineCPUs(count int64) error {
	for number := int64(1); ; number++ {
		file := "/sys/devices/system/cpu/cpu" + strconv.FormatInt(number, 10) + "/online"
		if !sys.Exists(file) {
			return nil
		}
		wanted := "0"
		if number < count {
			wanted = "1"
		}
		if ReadLine(file) != wanted {
			if err := sys.Put(file, wanted); err != nil {
				return err
			}
		}
	}
}
