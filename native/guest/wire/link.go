package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// Why a stream has ended.
var (
	// ErrClosed means that one of its two ends closed it.
	ErrClosed = errors.New("the stream was closed")
	// ErrLost means that the host's agent has gone, or another has taken its place.
	ErrLost = errors.New("the connection to the host was lost")
)

// Handler serves one stream, which is closed when it returns.
type Handler func(operation string, stream *Stream)

// link is one serial port or socket, over which sessions follow one another.
type link struct {
	output  io.Writer
	handler Handler

	// writing guards session and buffer, and is held while a frame is written.
	writing sync.Mutex
	session token
	buffer  []byte

	// streams holds those that the host has not closed. Only the reading goroutine uses it.
	streams map[uint32]*Stream
}

// Serve serves the host until reading fails. Every open stream is lost then.
func Serve(connection io.ReadWriter, handler Handler) error {
	l := &link{output: connection, handler: handler, streams: map[uint32]*Stream{}}
	defer l.loseStreams()
	reader := newFrameReader(connection)
	for {
		next, isHello, err := reader.next()
		if err != nil {
			return err
		}
		if isHello {
			l.begin(reader.session)
		} else {
			l.dispatch(next)
		}
	}
}

// AnnounceRestart breaks the session of a host that was talking to an earlier agent, even in the middle of a frame.
func AnnounceRestart(output io.Writer) {
	output.Write(make([]byte, maxFrameBytes))
}

func (l *link) begin(session token) {
	l.loseStreams()
	l.writing.Lock()
	defer l.writing.Unlock()
	l.session = session
	l.output.Write(append(append([]byte(guestHello), session[:]...), Version))
}

func (l *link) loseStreams() {
	for _, stream := range l.streams {
		stream.end(ErrLost)
	}
	clear(l.streams)
}

// dispatch ends a stream whose rules the host breaks, and ignores frames for unknown streams.
func (l *link) dispatch(received frame) {
	stream := l.streams[received.stream]
	switch {
	case stream == nil && received.kind == Open:
		l.open(received)
	case stream == nil:
	case received.kind == Close:
		delete(l.streams, received.stream)
		stream.Close()
	case received.kind == Credit && len(received.payload) == 4:
		stream.addCredit(int(binary.BigEndian.Uint32(received.payload)))
	case received.kind < Data || !stream.deliver(Packet{received.kind, received.payload}):
		stream.Close()
	}
}

func (l *link) open(request frame) {
	stream := newStream(l, request.stream)
	if len(l.streams) >= MaxStreams {
		stream.Close()
		return
	}
	l.streams[request.stream] = stream
	go func() {
		defer stream.Close()
		l.handler(string(request.payload), stream)
	}()
}

// write sends nothing for a stream of an earlier session, or after its Close frame.
func (l *link) write(stream *Stream, kind Kind, payload []byte) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if stream.session != l.session || stream.sentClose {
		return
	}
	stream.sentClose = kind == Close
	l.buffer = frame{kind, stream.id, payload}.appendTo(l.buffer[:0], l.session)
	// A broken connection also fails the next read, which ends every stream.
	l.output.Write(l.buffer)
}
