package agent

// This file has the operations on processes.

import (
	"errors"
	"strconv"
	"syscall"

	"hearth/native/guest/wire"
	"hearth/native/sys"
)

type processRequest struct {
	ID  string
	Pid int
	// From is the offset at which join's output is to begin. With -1 it sends none.
	From int64
	// Owns says that closing join's stream is to end the process, as closing start's does.
	Owns bool
	// Signal is empty to end the process and its descendants.
	Signal string
	Tty    terminalSize
}

func (a *agent) receiveProcess(stream *wire.Stream) (*process, processRequest, error) {
	var request processRequest
	if err := stream.ReceiveJSON(&request); err != nil {
		return nil, request, err
	}
	p, err := a.processes.find(request.ID, request.Pid)
	return p, request, err
}

func (a *agent) start(stream *wire.Stream) error {
	var request startRequest
	if err := stream.ReceiveJSON(&request); err != nil {
		return err
	}
	p, reader, err := a.processes.start(request, stream)
	if err != nil {
		return err
	}
	switch {
	case !request.Detach:
		a.attachOwner(stream, p, reader)
	case request.Follow:
		attach(stream, p, reader)
	default:
		return sendJoined(stream, p, 0)
	}
	return nil
}

func (a *agent) join(stream *wire.Stream) error {
	p, request, err := a.receiveProcess(stream)
	if err != nil {
		return err
	}
	var reader *backlogReader
	if request.From >= 0 {
		reader = p.output.newReader(request.From)
	}
	if request.Owns {
		a.attachOwner(stream, p, reader)
	} else {
		attach(stream, p, reader)
	}
	return nil
}

// attachOwner ends the process if the client leaves first. A terminal is only hung up, as sshd does, so that what
// nohup or tmux started lives on. If the host's agent is what has gone, the process runs on to be rejoined.
func (a *agent) attachOwner(stream *wire.Stream, p *process, reader *backlogReader) {
	attach(stream, p, reader)
	<-stream.Done()
	if errors.Is(stream.Err(), wire.ErrLost) {
		a.processes.retire(p)
		return
	}
	if p.streams.isTerminal() {
		p.streams.close()
	} else if !isClosed(p.finished) {
		p.terminate()
	}
	a.processes.forget(p)
}

// The messages of every command are written by hand, since package json is slow the first time that it runs.
func sendJoined(stream *wire.Stream, p *process, offset int64) error {
	message := `{"id":"` + p.id + `","pid":` + strconv.Itoa(p.child.Pid) + `,"offset":` + strconv.FormatInt(offset, 10) +
		`,"inputBytes":` + strconv.FormatInt(p.countInput(), 10) + `}`
	return stream.Send(wire.Message, []byte(message))
}

func sendExit(stream *wire.Stream, p *process) error {
	message := `{"exitCode":` + strconv.Itoa(p.child.ExitCode()) + `,"timedOut":` + strconv.FormatBool(p.timedOut.Load()) + `}`
	return stream.Send(wire.Message, []byte(message))
}

// attach passes input in and output out, until the process has finished or the stream has ended. reader may be nil.
func attach(stream *wire.Stream, p *process, reader *backlogReader) {
	var offset int64
	if reader != nil {
		offset = reader.offset
		go func() {
			<-stream.Done()
			reader.close()
		}()
	}
	sendJoined(stream, p, offset)
	go passInput(stream, p)
	for reader != nil {
		chunk, more := reader.next()
		if !more || stream.Send(chunk.Kind, chunk.Payload) != nil {
			break
		}
	}
	select {
	case <-p.finished:
		sendExit(stream, p)
	case <-stream.Done():
	}
}

func passInput(stream *wire.Stream, p *process) {
	for {
		packet, err := stream.Receive()
		if err != nil {
			return
		}
		p.feed(stream, packet)
	}
}

// list sends a message for each process that has not finished, and then End.
func (a *agent) list(stream *wire.Stream) error {
	const maxArgvBytes = 32 << 10
	for _, p := range a.processes.all() {
		if isClosed(p.finished) {
			continue
		}
		argv := []string{}
		left := maxArgvBytes
		for _, word := range p.request.Argv {
			if left > 0 {
				argv = append(argv, word[:min(len(word), left)])
			}
			left -= len(word) + 1
		}
		err := stream.SendJSON(map[string]any{
			"pid":         p.child.Pid,
			"argv":        argv,
			"user":        p.request.User,
			"tty":         p.streams.isTerminal(),
			"startedAtMs": p.startedAt.UnixMilli(),
		})
		if err != nil {
			return err
		}
	}
	return stream.Send(wire.End, nil)
}

func (a *agent) signal(stream *wire.Stream) error {
	p, request, err := a.receiveProcess(stream)
	if err != nil {
		return err
	}
	if request.Signal == "" {
		p.terminate()
		return sendDone(stream)
	}
	number, known := sys.SignalNumber(request.Signal)
	if !known {
		return withErrno(syscall.EINVAL, "%s is not a signal", request.Signal)
	}
	if number == syscall.SIGKILL {
		// The process gets no chance to end its children, so they go with it.
		signalAll(p.family(nil), number)
		p.terminate()
	} else if !p.hasExited() {
		syscall.Kill(p.child.Pid, number)
	}
	return sendDone(stream)
}

func (a *agent) resize(stream *wire.Stream) error {
	p, request, err := a.receiveProcess(stream)
	if err != nil {
		return err
	}
	if !p.streams.isTerminal() {
		return withErrno(syscall.ENOTTY, "process %d has no terminal", p.child.Pid)
	}
	// It fails only for a process that has finished.
	setSize(p.streams.input, request.Tty)
	return sendDone(stream)
}
