package agent

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"hearth/native/sys"
)

// standardStreams connects the agent to a new process, by pipes or by a terminal.
type standardStreams struct {
	// With a terminal, input and stdout are both its master, and stderr is nil.
	input, stdout, stderr *os.File
	// childEnds are the process's descriptors 0 to 2.
	childEnds []int
}

func openPipes(owner uint32) (*standardStreams, error) {
	streams := &standardStreams{}
	for index, ours := range []**os.File{&streams.input, &streams.stdout, &streams.stderr} {
		agentEnd, childEnd, err := sys.Pipe()
		if err != nil {
			streams.closeChildEnds()
			streams.close()
			return nil, err
		}
		if index == syscall.Stdin {
			agentEnd, childEnd = childEnd, agentEnd
		}
		// Or else its user could not open /dev/stdout.
		if owner != 0 {
			syscall.Fchown(childEnd, int(owner), -1)
		}
		syscall.SetNonblock(agentEnd, true)
		*ours = os.NewFile(uintptr(agentEnd), "pipe")
		streams.childEnds = append(streams.childEnds, childEnd)
	}
	return streams, nil
}

func openTerminal(owner uint32, size terminalSize) (*standardStreams, error) {
	fd, err := sys.Open("/dev/ptmx", syscall.O_RDWR|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	master := os.NewFile(uintptr(fd), "terminal")
	var unlocked, number uint32
	err = errors.Join(
		sys.Ioctl(fd, syscall.TIOCSPTLCK, unsafe.Pointer(&unlocked)),
		sys.Ioctl(fd, syscall.TIOCGPTN, unsafe.Pointer(&number)),
		setSize(master, size),
	)
	terminal := -1
	if err == nil {
		terminal, err = sys.Open("/dev/pts/"+strconv.Itoa(int(number)), syscall.O_RDWR|syscall.O_NOCTTY, 0)
	}
	if err != nil {
		master.Close()
		return nil, err
	}
	syscall.Fchown(terminal, int(owner), -1)
	// With this, erasing a character erases all of its bytes.
	var modes syscall.Termios
	if sys.Ioctl(terminal, syscall.TCGETS, unsafe.Pointer(&modes)) == nil {
		modes.Iflag |= syscall.IUTF8
		sys.Ioctl(terminal, syscall.TCSETS, unsafe.Pointer(&modes))
	}
	return &standardStreams{input: master, stdout: master, childEnds: []int{terminal, terminal, terminal}}, nil
}

func setSize(master *os.File, size terminalSize) error {
	window := [4]uint16{size.Rows, size.Cols}
	return sys.Control(master, func(fd int) error { return sys.Ioctl(fd, syscall.TIOCSWINSZ, unsafe.Pointer(&window)) })
}

func (s *standardStreams) isTerminal() bool {
	return s.input == s.stdout
}

func (s *standardStreams) closeChildEnds() {
	for index, fd := range s.childEnds {
		if index == 0 || fd != s.childEnds[0] {
			syscall.Close(fd)
		}
	}
}

// close hangs a terminal up.
func (s *standardStreams) close() {
	for _, file := range []*os.File{s.input, s.stdout, s.stderr} {
		file.Close()
	}
}
