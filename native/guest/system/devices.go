package system

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hearth/native/sys"
)

// ApplyDevices brings the guest's CPUs, Volumes and mounts into line with its settings. It is safe to repeat.
func ApplyDevices(settings Settings) error {
	volumes := volumesOf(settings)
	mounts := parseMounts(settings["mounts"])
	failures := []error{applyCPUs(settings), unmountUnwanted(mounts)}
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
	return errors.Join(append(failures, mountWanted(mounts))...)
}

// applyCPUs leaves as many of the machine's CPUs online as the setting "cpus" says.
func applyCPUs(settings Settings) error {
	if !settings.Has("cpus") {
		return nil
	}
	for number := int64(1); ; number++ {
		file := "/sys/devices/system/cpu/cpu" + strconv.FormatInt(number, 10) + "/online"
		if !sys.Exists(file) {
			return nil
		}
		wanted := "0"
		if number < settings.Number("cpus") {
			wanted = "1"
		}
		if ReadLine(file) != wanted {
			if err := sys.Put(file, wanted); err != nil {
				return err
			}
		}
	}
}
