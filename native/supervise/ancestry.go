package supervise

// This file finds those of a unit's processes that are in no cgroup of its own.

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"hearth/native/sys"
)

type owner int

const (
	unknownUnit owner = iota
	thisUnit
	otherUnit
)

type inode struct {
	device, number uint64
}

// clues tell which unit a process belongs to.
type clues struct {
	folder    string
	processes map[int]sys.Stat
	byPid     map[int]owner
	bySession map[int]owner
	byFifo    map[inode]owner
}

// A unit may start other units, as the agent does. Their shims, and the processes that a dead shim leaves, then become
// this shim's children. So membersByAncestry gives each process to the unit of its nearest ancestor that is known to
// belong to one. session is the unit's session id, or 0.
func membersByAncestry(r *record, session int) []int {
	found := gatherClues(r, session)
	var members []int
	for pid, stat := range found.processes {
		if pid != os.Getpid() && !stat.IsDead && found.ownerByAncestry(pid) == thisUnit {
			members = append(members, pid)
		}
	}
	return members
}

func gatherClues(r *record, session int) clues {
	found := clues{r.folder, sys.AllProcesses(), map[int]owner{os.Getpid(): thisUnit}, map[int]owner{}, map[inode]owner{}}
	for _, unit := range unitsIn(r.folder) {
		if unit.name == r.name {
			continue
		}
		other, _ := peekActive(unit)
		if other == nil {
			continue
		}
		if leader, exists := found.processes[other.pid]; other.pid != 0 && (!exists || leader.StartTicks == other.ticks) {
			found.bySession[other.pid] = otherUnit
		}
		found.addFifos(other, otherUnit)
		for _, pid := range cgroupMembers(other.spec) {
			if pid != os.Getpid() {
				found.byPid[pid] = otherUnit
			}
		}
	}
	if session != 0 {
		found.bySession[session] = thisUnit
	}
	found.addFifos(r, thisUnit)
	return found
}

func (c clues) addFifos(r *record, to owner) {
	for _, path := range fifosOf(r.unitPath, r.spec) {
		if fifo, exists := inodeOf(path); exists {
			c.byFifo[fifo] = to
		}
	}
}

func (c clues) ownerByAncestry(pid int) owner {
	// Pids that were reused while /proc was read could form a loop.
	for range len(c.processes) {
		stat, exists := c.processes[pid]
		if !exists {
			break
		}
		if _, known := c.byPid[pid]; !known {
			c.byPid[pid] = c.ownerOf(pid)
		}
		if c.byPid[pid] != unknownUnit {
			return c.byPid[pid]
		}
		pid = stat.Parent
	}
	return unknownUnit
}

func (c clues) ownerOf(pid int) owner {
	proc := "/proc/" + strconv.Itoa(pid)
	commandLine := string(sys.ReadFile(proc + "/cmdline"))
	for _, shimRole := range []string{"start", "revive"} {
		if strings.Contains(commandLine, "\x00"+shimRole+"\x00"+c.folder+"\x00") {
			return otherUnit
		}
	}
	if bySession := c.bySession[c.processes[pid].Session]; bySession != unknownUnit {
		return bySession
	}
	for _, stream := range []string{proc + "/fd/1", proc + "/fd/2"} {
		// Only a link that looks like a unit's FIFO is followed, since another's file may be on a hung mount.
		if target, _ := os.Readlink(stream); strings.HasSuffix(target, ".out") || strings.HasSuffix(target, ".err") {
			if fifo, exists := inodeOf(stream); exists && c.byFifo[fifo] != unknownUnit {
				return c.byFifo[fifo]
			}
		}
	}
	return unknownUnit
}

func inodeOf(path string) (inode, bool) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return inode{stat.Dev, stat.Ino}, err == nil
}
