// Package agent is the guest agent. docs/guest-protocol.md describes its operations.
package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"sync"
	"syscall"

	"hearth/native/guest/system"
	"hearth/native/guest/wire"
	"hearth/native/sys"
)

// The agent's modes. In all but the last it is on the boot kit, and also serves SSH and the power button.
const (
	UnderKitInit = "kit-init"
	UnderOwnInit = "own-init"
	UnderSystemd = "systemd"
	InCloudImage = "cloud-image"
)

// goOnFd is closed once the boot kit's first process may go on.
const goOnFd = 3

type agent struct {
	mode      string
	processes *processTable
	freezer   *freezer
	// sshListens is closed once port 22 has a listener.
	sshListens chan struct{}
	// holdsSSHPort is set before that, if the listener is the agent's own.
	holdsSSHPort bool
	// dialing has a channel for each port, which holds a value while a tunnel connects to it.
	dialing sync.Map
	// configuring is held while settings are applied.
	configuring      sync.Mutex
	followsCloudInit sync.Once
}

// operation serves a stream. An error that it returns is sent as the stream's last message.
type operation func(a *agent, stream *wire.Stream) error

var operations = map[string]operation{
	"start":     (*agent).start,
	"join":      (*agent).join,
	"list":      (*agent).list,
	"signal":    (*agent).signal,
	"resize":    (*agent).resize,
	"file":      asFileUser(fileCall),
	"read":      asFileUser(readFile),
	"write":     asFileUser(writeFile),
	"put":       asFileUser(putTree),
	"get":       asFileUser(getTree),
	"watch":     asFileUser(watch),
	"tunnel":    (*agent).tunnel,
	"configure": (*agent).configure,
	"statuses":  (*agent).statuses,
	"ready":     (*agent).ready,
	"freeze":    (*agent).freeze,
	"thaw":      (*agent).thaw,
}

func newAgent(mode string) *agent {
	cgroups := &cgroupTree{}
	freezer := &freezer{cgroups: cgroups}
	return &agent{mode: mode, processes: newProcessTable(cgroups, freezer), freezer: freezer, sshListens: make(chan struct{})}
}

// Main takes the mode.
func Main(args []string) {
	if len(args) != 1 {
		sys.Exit(2, "usage: hearth-native guest agent MODE")
	}
	// With one, all would stand still while a child is between fork and exec.
	runtime.GOMAXPROCS(2)
	syscall.Umask(0o022)
	system.ReapChildren()
	system.AvoidOomKiller()
	a := newAgent(args[0])
	a.serveHost()
	if a.mode != InCloudImage {
		syscall.CloseOnExec(goOnFd)
		a.watchPowerButton()
		a.serveSSH(func() { syscall.Close(goOnFd) })
	}
	select {}
}

func (a *agent) handle(name string, stream *wire.Stream) {
	// A fault in one operation must not end the commands of all others.
	defer func() {
		if cause := recover(); cause != nil {
			sendError(stream, fmt.Errorf("the guest agent failed: %v", cause))
		}
	}()
	serve := operations[name]
	if serve == nil {
		sendError(stream, withErrno(syscall.ENOSYS, "this guest's agent does not know %q; restart the VM", name))
	} else if err := serve(a, stream); err != nil {
		sendError(stream, err)
	}
}

// describedError has words of its own, and an errno for programs to tell it by.
type describedError struct {
	text  string
	errno syscall.Errno
}

func (e describedError) Error() string { return e.text }
func (e describedError) Unwrap() error { return e.errno }

func withErrno(errno syscall.Errno, format string, args ...any) error {
	return describedError{fmt.Sprintf(format, args...), errno}
}

func sendError(stream *wire.Stream, err error) {
	text := err.Error()
	if pathErr, is := err.(*fs.PathError); is {
		text = pathErr.Path + ": " + pathErr.Err.Error()
	}
	errno := syscall.EIO
	errors.As(err, &errno)
	stream.SendJSON(map[string]any{"error": text, "errno": int(errno)})
}

// sendDone is the answer of an operation that has nothing to tell.
func sendDone(stream *wire.Stream) error {
	return stream.Send(wire.Message, []byte("{}"))
}
