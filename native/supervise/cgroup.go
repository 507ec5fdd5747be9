package supervise

// This file makes, joins, empties and removes a unit's cgroups, as src/supervisor/builtin/cgroup-plan.ts lays them out.

import (
	"path"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"hearth/native/sys"
)

// shimsCgroup holds every shim of an installation.
const shimsCgroup = "keepers"

// optionalSetting stands for the option of a setting that the host need not have.
const optionalSetting = "-"

type hierarchy struct {
	isV2        bool
	controllers []string
	// top is this installation's own folder.
	top string
}

type cgroupSetting struct {
	option, file, value string
}

// hierarchiesOf parses fields of the form "VERSION CONTROLLERS FOLDER".
func hierarchiesOf(spec fields) []hierarchy {
	var hierarchies []hierarchy
	for _, text := range spec["hierarchy"] {
		parts := strings.SplitN(text, " ", 3)
		hierarchies = append(hierarchies, hierarchy{parts[0] == "2", strings.Split(parts[1], ","), parts[2]})
	}
	return hierarchies
}

// settingsOf parses fields of the form "HIERARCHY-INDEX OPTION FILE VALUE".
func settingsOf(spec fields, index int) []cgroupSetting {
	var settings []cgroupSetting
	for _, text := range spec["setting"] {
		if parts := strings.SplitN(text, " ", 4); parts[0] == strconv.Itoa(index) {
			settings = append(settings, cgroupSetting{parts[1], parts[2], parts[3]})
		}
	}
	return settings
}

func cgroupFolders(spec fields) []string {
	var folders []string
	for _, each := range hierarchiesOf(spec) {
		folders = append(folders, each.top+"/"+spec.text("cgroup"))
	}
	return folders
}

func (h hierarchy) create(name string) string {
	// Runtimes read their own limits, whatever user they run as.
	defer syscall.Umask(syscall.Umask(0o022))
	folder := h.top
	syscall.Mkdir(folder, 0o777)
	for _, part := range strings.Split(name, "/") {
		if h.isV2 {
			for _, controller := range h.controllers {
				sys.Put(folder+"/cgroup.subtree_control", "+"+controller)
			}
		}
		folder += "/" + part
		syscall.Mkdir(folder, 0o777)
	}
	return folder
}

// joinFile is where a writer moves itself. On v1 that moves only its thread, which spares it a kernel-wide lock
// that takes milliseconds to get.
func (h hierarchy) joinFile(folder string) string {
	if h.isV2 {
		return folder + "/cgroup.procs"
	}
	return folder + "/tasks"
}

// enter makes a cgroup, applies the settings and joins it. It returns the options that failed.
// Limits come first, since v1 refuses one that is below what a cgroup already uses.
func (h hierarchy) enter(name string, settings []cgroupSetting) []string {
	// Another unit's end may remove a shared slice between the steps.
	for range 5 {
		folder := h.create(name)
		var failed []string
		for _, setting := range settings {
			if sys.Put(folder+"/"+setting.file, setting.value) != nil {
				failed = append(failed, setting.option)
			}
		}
		if sys.Put(h.joinFile(folder), "0") == nil {
			return failed
		}
	}
	var all []string
	for _, setting := range settings {
		all = append(all, setting.option)
	}
	return all
}

// enterShimsCgroup takes all of a shim's threads out of its caller's cgroups, which may be another unit's.
func enterShimsCgroup(spec fields) {
	self := []byte("0")
	for _, each := range hierarchiesOf(spec) {
		fd, err := sys.Open(each.joinFile(each.create(shimsCgroup)), syscall.O_WRONLY, 0)
		if err != nil {
			continue
		}
		if _, err := syscall.Write(fd, self); err == nil && !each.isV2 {
			syscall.AllThreadsSyscall(syscall.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&self[0])), 1)
		}
		syscall.Close(fd)
	}
}

// enterUnitCgroups puts the calling thread under the unit's limits, and returns the options that could not be set.
func enterUnitCgroups(spec fields) []string {
	var unenforced []string
	for index, each := range hierarchiesOf(spec) {
		for _, option := range each.enter(spec.text("cgroup"), settingsOf(spec, index)) {
			if option != optionalSetting {
				unenforced = append(unenforced, option)
			}
		}
	}
	return unenforced
}

// subtrees lists the cgroups and all below them, deepest first.
func subtrees(folders []string) []string {
	var all []string
	for _, folder := range folders {
		var stat syscall.Stat_t
		if syscall.Stat(folder, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFDIR {
			continue
		}
		if hasSubfolders := stat.Nlink != 2; hasSubfolders {
			for _, name := range sys.Entries(folder) {
				all = append(all, subtrees([]string{folder + "/" + name})...)
			}
		}
		all = append(all, folder)
	}
	return all
}

func cgroupMembers(spec fields) []int {
	var pids []int
	for _, folder := range subtrees(cgroupFolders(spec)) {
		pids = append(pids, sys.Numbers(strings.Fields(string(sys.ReadFile(folder+"/cgroup.procs"))))...)
	}
	return pids
}

// removeCgroups reports false while the kernel still counts a process in one of them.
func removeCgroups(spec fields) bool {
	removed := true
	for _, folder := range subtrees(cgroupFolders(spec)) {
		if syscall.Rmdir(folder) == syscall.EBUSY {
			removed = false
		}
	}
	if isInSlice := strings.Contains(spec.text("cgroup"), "/"); isInSlice {
		for _, folder := range cgroupFolders(spec) {
			syscall.Rmdir(path.Dir(folder))
		}
	}
	return removed
}

func oomKillsIn(folders ...string) int64 {
	for _, folder := range folders {
		for _, file := range []string{"/memory.events", "/memory.oom_control"} {
			for line := range strings.Lines(string(sys.ReadFile(folder + file))) {
				if count, found := strings.CutPrefix(line, "oom_kill "); found {
					number, _ := strconv.ParseInt(strings.TrimSpace(count), 10, 64)
					return number
				}
			}
		}
	}
	return 0
}
