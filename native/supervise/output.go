package supervise

import (
	"syscall"

	"hearth/native/sys"
)

const (
	chunkBytes = 16384
	// The most that an unprivileged process can make a FIFO hold.
	maxPipeBytes = 1 << 20
)

// output carries a unit's output from its FIFOs to its capped files.
type output struct {
	record  *record
	streams []outputStream
	// A file is rotated at this size, so that it and its predecessor stay within the cap.
	halfCapBytes int64
	chunk        []byte
}

type outputStream struct {
	fifo int
	path string
}

// FIFOs have a folder of their own, or each write would wake whoever watches the records.
func (unit unitPath) pipe(stream string) string {
	return unit.folder + "/.pipes/" + unit.name + "." + stream
}

// fifosOf names the FIFOs for stdout and stderr. Streams that share a file share a FIFO, which keeps their order.
func fifosOf(unit unitPath, spec fields) [2]string {
	syscall.Mkdir(unit.folder+"/.pipes", 0o700)
	if spec.text("stdout") == spec.text("stderr") {
		return [2]string{unit.pipe("out"), unit.pipe("out")}
	}
	return [2]string{unit.pipe("out"), unit.pipe("err")}
}

func attachOutput(r *record) (*output, error) {
	half := max(r.spec.number("capBytes")/2, 1)
	attached := &output{record: r, halfCapBytes: half, chunk: make([]byte, min(half, chunkBytes))}
	fifos := fifosOf(r.unitPath, r.spec)
	for index, field := range []string{"stdout", "stderr"} {
		if index > 0 && fifos[index] == fifos[0] {
			break
		}
		fifo, err := sys.OpenFifo(fifos[index], syscall.O_NONBLOCK)
		if err != nil {
			return nil, err
		}
		attached.streams = append(attached.streams, outputStream{fifo, r.spec.text(field)})
	}
	return attached, nil
}

func (o *output) fds() []int {
	var fds []int
	for _, stream := range o.streams {
		fds = append(fds, stream.fifo)
	}
	return fds
}

// pump copies at most one chunk of each stream, so that a flood can't starve the caller. It returns the bytes taken.
func (o *output) pump() int {
	o.setLock(syscall.F_WRLCK)
	defer o.setLock(syscall.F_UNLCK)
	taken := 0
	for _, stream := range o.streams {
		if count, _ := syscall.Read(stream.fifo, o.chunk); count > 0 {
			taken += count
			o.appendTo(stream.path, o.chunk[:count])
		}
	}
	return taken
}

// Under systemd, the copier and ExecStopPost both read, and take turns. The lock is on the record, since the unit may
// lock its own output.
func (o *output) setLock(kind int16) {
	for syscall.FcntlFlock(uintptr(o.record.fd), syscall.F_SETLKW, &syscall.Flock_t{Type: kind}) == syscall.EINTR {
	}
}

func (o *output) drain() {
	for left := 2 * maxPipeBytes; left > 0; {
		taken := o.pump()
		if taken == 0 {
			return
		}
		left -= taken
	}
}

// openOutputFile does not follow a link, since the folder may belong to the unit's user.
func openOutputFile(path string) (int, error) {
	return sys.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0o600)
}

// appendTo drops what can't be written, since a full disk must not stall the unit.
func (o *output) appendTo(path string, chunk []byte) {
	file, err := openOutputFile(path)
	if err != nil {
		return
	}
	var stat syscall.Stat_t
	syscall.Fstat(file, &stat)
	if stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Size+int64(len(chunk)) > o.halfCapBytes {
		if syscall.Rename(path, path+".1") != nil {
			syscall.Ftruncate(file, 0)
		}
		syscall.Close(file)
		if file, err = openOutputFile(path); err != nil {
			return
		}
	}
	syscall.Write(file, chunk)
	syscall.Close(file)
}
