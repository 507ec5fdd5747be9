package supervise

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hearth/native/sys"
)

// src/supervisor/unit-record.ts gives the layout of a record.
const (
	recordMagic    = "hearth-unit 1\n"
	stopFlagOffset = 16
	slotsOffset    = 512
	slotBytes      = 1536
	slotHeadBytes  = 6
	specOffset     = 3584
	maxValueBytes  = 800
)

const saveRetry = 200 * time.Millisecond

// A unit's phases.
const (
	starting   = "starting"
	running    = "running"
	stopping   = "stopping"
	restarting = "restarting"
	ended      = "ended"
)

// fields holds each name's values, in order.
type fields map[string][]string

func (f fields) has(name string) bool {
	return len(f[name]) > 0
}

func (f fields) text(name string) string {
	if !f.has(name) {
		return ""
	}
	return f[name][len(f[name])-1]
}

func (f fields) number(name string) int64 {
	number, _ := strconv.ParseInt(f.text(name), 10, 64)
	return number
}

// parseFields reads names and values that each end in NUL.
func parseFields(data []byte) fields {
	parsed := fields{}
	words := strings.Split(string(data), "\x00")
	for ; len(words) > 2; words = words[2:] {
		parsed[words[0]] = append(parsed[words[0]], words[1])
	}
	return parsed
}

// state is the part of a record that changes.
type state struct {
	serial     int64
	phase      string
	invocation string
	pid        int
	ticks      int64
	// ending is a cause and its detail, such as "exited 3". It is empty while a run lasts.
	ending     string
	unenforced string
	restarts   int64
	failures   int64
	sinceMs    int64
	// dueMs is the end of a backoff or of a grace period.
	dueMs    int64
	oomKills int64
}

// record is one start of a unit: its spec, its state and two flags.
type record struct {
	unitPath
	state
	spec fields
	fd   int
	// unsaved is set while the state has changes that could not be written.
	unsaved bool
}

// loadRecord returns nil for a unit that has no record, and an error for one that can't be read.
func loadRecord(unit unitPath) (*record, error) {
	fd, err := sys.Open(unit.file("unit"), syscall.O_RDWR, 0)
	if err == syscall.ENOENT {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("can't open %s: %w", unit.file("unit"), err)
	}
	return readRecord(unit, fd)
}

func readRecord(unit unitPath, fd int) (*record, error) {
	syscall.Seek(fd, 0, 0)
	loaded := &record{unitPath: unit, fd: fd, spec: parseSpec(sys.ReadAll(fd))}
	if loaded.spec == nil || !loaded.reload() {
		loaded.close()
		return nil, fmt.Errorf("%s is damaged, or from another version of hearth", unit.file("unit"))
	}
	return loaded, nil
}

// parseSpec returns nil unless data is a whole record.
func parseSpec(data []byte) fields {
	if !bytes.HasPrefix(data, []byte(recordMagic)) || len(data) < specOffset {
		return nil
	}
	if spec := parseFields(data[specOffset:]); spec.has("end") {
		return spec
	}
	return nil
}

func (r *record) close() {
	syscall.Close(r.fd)
}

func checksum(body []byte) uint32 {
	sum := uint32(1)
	for _, each := range body {
		sum = sum*31 + uint32(each)
	}
	return sum
}

// reload takes in what another process has saved. It reports whether a slot was whole.
func (r *record) reload() bool {
	var slots [2 * slotBytes]byte
	syscall.Pread(r.fd, slots[:], slotsOffset)
	var latest fields
	for _, slot := range [][]byte{slots[:slotBytes], slots[slotBytes:]} {
		body := slot[slotHeadBytes:min(slotHeadBytes+int(binary.BigEndian.Uint16(slot[4:])), slotBytes)]
		if binary.BigEndian.Uint32(slot) != checksum(body) {
			continue
		}
		if saved := parseFields(body); latest == nil || saved.number("serial") > latest.number("serial") {
			latest = saved
		}
	}
	if latest == nil {
		return false
	}
	r.state = state{
		serial:     latest.number("serial"),
		phase:      latest.text("phase"),
		invocation: latest.text("invocation"),
		pid:        int(latest.number("pid")),
		ticks:      latest.number("ticks"),
		ending:     latest.text("ending"),
		unenforced: latest.text("unenforced"),
		restarts:   latest.number("restarts"),
		failures:   latest.number("failures"),
		sinceMs:    latest.number("since"),
		dueMs:      latest.number("due"),
		oomKills:   latest.number("oomKills"),
	}
	return true
}

func (s state) encode() []byte {
	slot := make([]byte, slotHeadBytes, 256)
	text := func(name, value string) {
		slot = append(slot, name+"\x00"+value[:min(len(value), maxValueBytes)]+"\x00"...)
	}
	number := func(name string, value int64) {
		text(name, strconv.FormatInt(value, 10))
	}
	number("serial", s.serial)
	text("phase", s.phase)
	text("invocation", s.invocation)
	number("pid", int64(s.pid))
	number("ticks", s.ticks)
	text("ending", s.ending)
	text("unenforced", s.unenforced)
	number("restarts", s.restarts)
	number("failures", s.failures)
	number("since", s.sinceMs)
	number("due", s.dueMs)
	number("oomKills", s.oomKills)
	binary.BigEndian.PutUint32(slot, checksum(slot[slotHeadBytes:]))
	binary.BigEndian.PutUint16(slot[4:], uint16(len(slot)-slotHeadBytes))
	return slot
}

// save overwrites the older slot, which needs no free space on most filesystems. It reports whether that worked.
func (r *record) save() bool {
	if !r.unsaved {
		r.serial++
	}
	slot := r.encode()
	written, _ := syscall.Pwrite(r.fd, slot, slotsOffset+r.serial%2*slotBytes)
	r.unsaved = written != len(slot)
	return !r.unsaved
}

func (r *record) saveForCertain() {
	for !r.save() {
		time.Sleep(saveRetry)
	}
}

// end returns once the ending would survive a power cut.
func (r *record) end(ending string) {
	r.phase = ended
	r.ending = ending
	r.saveForCertain()
	syscall.Fdatasync(r.fd)
}

func (r *record) stopAsked() bool {
	var flag [1]byte
	syscall.Pread(r.fd, flag[:], stopFlagOffset)
	return flag[0] == '1'
}

func (r *record) isDeleted() bool {
	var stat syscall.Stat_t
	return syscall.Fstat(r.fd, &stat) == nil && stat.Nlink == 0
}

func (r *record) isActive() bool {
	return r.phase != ended && r.spec.text("boot") == strings.TrimSpace(string(sys.ReadFile("/proc/sys/kernel/random/boot_id")))
}

// peekActive returns the unit's record, already closed, if the unit is active.
func peekActive(unit unitPath) (*record, error) {
	loaded, err := loadRecord(unit)
	if loaded == nil {
		return nil, err
	}
	loaded.close()
	if !loaded.isActive() {
		return nil, nil
	}
	return loaded, nil
}

func unitsIn(folder string) []unitPath {
	var units []unitPath
	for _, file := range sys.Entries(folder) {
		if name, isRecord := strings.CutSuffix(file, ".unit"); isRecord {
			units = append(units, unitPath{folder, name})
		}
	}
	return units
}
