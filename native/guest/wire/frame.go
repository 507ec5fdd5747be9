// Package wire is the guest's end of the protocol that docs/guest-protocol.md describes.
package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
)

// Version is sent in the answer to each hello.
const Version = 1

// Kind says what a frame holds.
type Kind byte

// The frames from Data on are packets: they use up credit, and are read in order.
const (
	Open Kind = 1 + iota
	Close
	Credit
	Data
	Stderr
	End
	MessagePart
	Message
)

// The protocol's limits.
const (
	MaxPayloadBytes = 64 << 10
	WindowBytes     = 256 << 10
	// PacketCostBytes is charged for each packet beside its payload, so that tiny packets can't fill the memory.
	PacketCostBytes = 128
	MaxStreams      = 256
	MaxMessageBytes = 8 << 20
)

const (
	headerBytes   = 9
	tokenBytes    = 4
	maxFrameBytes = headerBytes + MaxPayloadBytes + tokenBytes
	hostHello     = "\xffhearth host\n"
	guestHello    = "\xffhearth guest\n"
	helloBytes    = len(hostHello) + tokenBytes
)

// token names a session, and ends each of its frames.
type token [tokenBytes]byte

type frame struct {
	kind    Kind
	stream  uint32
	payload []byte
}

func (f frame) appendTo(buffer []byte, session token) []byte {
	buffer = append(buffer, byte(f.kind))
	buffer = binary.BigEndian.AppendUint32(buffer, f.stream)
	buffer = binary.BigEndian.AppendUint32(buffer, uint32(len(f.payload)))
	return append(append(buffer, f.payload...), session[:]...)
}

// frameReader finds hellos and the current session's frames, and skips all else. A serial port has no connections,
// so a new host's hello may follow half a frame of the last one's.
type frameReader struct {
	input   *bufio.Reader
	session token
}

func newFrameReader(input io.Reader) *frameReader {
	return &frameReader{input: bufio.NewReaderSize(input, 2*maxFrameBytes)}
}

// next returns isHello when a new session has begun, and otherwise a frame.
func (r *frameReader) next() (next frame, isHello bool, err error) {
	for {
		first, err := r.input.Peek(1)
		if err != nil {
			return frame{}, false, err
		}
		found := false
		if kind := Kind(first[0]); kind >= Open && kind <= Message && r.session != (token{}) {
			next, found, err = r.takeFrame()
		} else if first[0] == hostHello[0] {
			isHello, err = r.takeHello()
		} else {
			r.skipZerosOrOneByte()
		}
		if found || isHello || err != nil {
			return next, isHello, err
		}
	}
}

func (r *frameReader) takeFrame() (frame, bool, error) {
	header, err := r.input.Peek(headerBytes)
	if err != nil {
		return frame{}, false, err
	}
	if length := binary.BigEndian.Uint32(header[5:]); length <= MaxPayloadBytes {
		end := headerBytes + int(length)
		whole, err := r.input.Peek(end + tokenBytes)
		if err != nil {
			return frame{}, false, err
		}
		if token(whole[end:]) == r.session {
			taken := frame{Kind(whole[0]), binary.BigEndian.Uint32(whole[1:]), bytes.Clone(whole[headerBytes:end])}
			r.input.Discard(len(whole))
			return taken, true, nil
		}
	}
	r.input.Discard(1)
	return frame{}, false, nil
}

// takeHello reports false for a hello that repeats the current session's.
func (r *frameReader) takeHello() (bool, error) {
	hello, err := r.input.Peek(helloBytes)
	if err != nil {
		return false, err
	}
	if string(hello[:len(hostHello)]) != hostHello {
		r.input.Discard(1)
		return false, nil
	}
	previous := r.session
	r.session = token(hello[len(hostHello):])
	r.input.Discard(helloBytes)
	return r.session != previous, nil
}

func (r *frameReader) skipZerosOrOneByte() {
	buffered, _ := r.input.Peek(r.input.Buffered())
	r.input.Discard(max(len(buffered)-len(bytes.TrimLeft(buffered, "\x00")), 1))
}
