package system

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"hearth/native/sys"
)

// Mounted is a line of the kernel's table of mounts.
type Mounted struct {
	Source, Path, Kind string
	IsReadOnly         bool
}

// MountTable lists what is mounted, oldest first.
func MountTable() []Mounted {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var table []Mounted
	for line := range strings.Lines(string(sys.ReadFile("/proc/mounts"))) {
		if words := strings.Split(line, " "); len(words) > 3 {
			table = append(table, Mounted{words[0], unescape.Replace(words[1]), words[2], strings.HasPrefix(words[3], "ro")})
		}
	}
	return table
}

// mount is a line of the setting "mounts". Its words are "folder" or "volume", the virtiofs tag or the Volume's name,
// "ro" or "rw", the owner's uid, and last the path, which may hold spaces.
type mount struct {
	kind, source, access, uid, path string
}

func parseMounts(text []byte) []mount {
	var mounts []mount
	for line := range strings.Lines(string(text)) {
		if words := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 5); len(words) == 5 {
			mounts = append(mounts, mount{words[0], words[1], words[2], words[3], words[4]})
		}
	}
	return mounts
}

// madeMountsFile lists those of hearth's mounts that have been made, so that the guest's own are left alone.
const madeMountsFile = StateFolder + "/mounts"

func recordMounts(mounts []mount) {
	var text []byte
	for _, m := range mounts {
		text = fmt.Appendln(text, m.kind, m.source, m.access, m.uid, m.path)
	}
	writeState(madeMountsFile, text)
}

// isAmong leaves the owner out, since that counts only when a Volume is formatted.
func (m mount) isAmong(mounts []mount) bool {
	return slices.ContainsFunc(mounts, func(other mount) bool {
		other.uid = m.uid
		return other == m
	})
}

func unmount(target string) error {
	err := syscall.Unmount(target, 0)
	if err == syscall.EBUSY {
		return fmt.Errorf("%s is in use; end what uses it", target)
	}
	// These say that nothing is mounted there.
	if err == nil || err == syscall.EINVAL || err == syscall.ENOENT {
		return nil
	}
	return fmt.Errorf("%s can't be unmounted: %w", target, err)
}

// unmountUnwanted also takes off what lies under a mount that comes or goes, so that it can be put back on top.
func unmountUnwanted(wanted []mount) error {
	made := parseMounts(sys.ReadFile(madeMountsFile))
	var changing []mount
	for _, each := range slices.Concat(made, wanted) {
		if !each.isAmong(made) || !each.isAmong(wanted) {
			changing = append(changing, each)
		}
	}
	for index, each := range slices.Backward(slices.Clone(made)) {
		isAbove := func(other mount) bool { return strings.HasPrefix(each.path, other.path+"/") }
		if each.isAmong(wanted) && !slices.ContainsFunc(changing, isAbove) {
			continue
		}
		if err := unmount(each.path); err != nil {
			return err
		}
		made = slices.Delete(made, index, index+1)
		recordMounts(made)
	}
	return nil
}

// isInSharedFolder reports whether a path, or the nearest folder above it that exists, is the host's.
func isInSharedFolder(file string) bool {
	const fuseMagic = 0x65735546
	var stat syscall.Statfs_t
	for syscall.Statfs(file, &stat) != nil && path.Dir(file) != file {
		file = path.Dir(file)
	}
	return stat.Type == fuseMagic
}

// mountWanted takes them with each parent before its children.
func mountWanted(wanted []mount) error {
	if len(wanted) == 0 {
		return nil
	}
	made := parseMounts(sys.ReadFile(madeMountsFile))
	var failures []error
	for _, each := range wanted {
		if !each.isAmong(made) {
			if err := each.make(made); err != nil {
				failures = append(failures, fmt.Errorf("%s can't be mounted at %s: %w", each.title(), each.path, err))
				continue
			}
			made = append(made, each)
			recordMounts(made)
		}
		if each.kind == "volume" {
			if err := growFilesystem(linkedDisk(byVolume + each.source)); err != nil {
				failures = append(failures, fmt.Errorf("the filesystem at %s can't be grown: %w", each.path, err))
			}
		}
	}
	return errors.Join(failures...)
}

func (m mount) title() string {
	if m.kind == "volume" {
		return fmt.Sprintf("Volume %q", m.source)
	}
	return "the shared folder"
}

func (m mount) make(made []mount) error {
	if slices.ContainsFunc(made, func(other mount) bool { return strings.HasPrefix(other.path+"/", m.path+"/") }) {
		return errors.New("it would hide a mount that is still in use")
	}
	if err := os.MkdirAll(m.path, 0o755); err != nil {
		return err
	}
	var flags uintptr
	if m.access == "ro" {
		flags = syscall.MS_RDONLY
	}
	if m.kind == "folder" {
		return syscall.Mount(m.source, m.path, "virtiofs", flags|syscall.MS_NOSUID|syscall.MS_NODEV, "")
	}
	if !sys.Exists(byVolume + m.source) {
		return errors.New("it has no disk")
	}
	return mountVolume(linkedDisk(byVolume+m.source), m.path, flags, m.uid)
}
