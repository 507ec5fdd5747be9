package wire

import (
	"bytes"
	"io"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/iotest"
)

var first, second = token{1, 2, 3, 4}, token{5, 6, 7, 8}

func hello(session token) []byte {
	return append([]byte(hostHello), session[:]...)
}

func randomFrames(random *rand.Rand, session token) ([]frame, []byte) {
	var frames []frame
	var encoded []byte
	for range 1 + random.IntN(5) {
		payload := make([]byte, random.IntN(300))
		for index := range payload {
			// Small values look like the start of a frame.
			payload[index] = byte(random.IntN(10))
		}
		next := frame{Kind(1 + random.IntN(8)), random.Uint32(), payload}
		frames = append(frames, next)
		encoded = next.appendTo(encoded, session)
	}
	return frames, encoded
}

// lastSession returns the frames that follow the last hello.
func lastSession(input io.Reader) (token, []frame) {
	reader := newFrameReader(input)
	var frames []frame
	for {
		next, isHello, err := reader.next()
		if err != nil {
			return reader.session, frames
		}
		if frames = append(frames, next); isHello {
			frames = nil
		}
	}
}

func TestANewSessionIsFoundWhereverTheLastWasCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		_, old := randomFrames(random, first)
		want, fresh := randomFrames(random, second)
		cut := old[:random.IntN(len(old)+1)]
		input := bytes.Join([][]byte{hello(first), cut, hello(second), make([]byte, maxFrameBytes), hello(second), fresh}, nil)
		if session, got := lastSession(iotest.HalfReader(bytes.NewReader(input))); session != second || !reflect.DeepEqual(got, want) {
			t.Fatalf("after %x, got session %v with %v, and wanted %v", cut, session, got, want)
		}
	}
}

func TestAFrameThatPaddingCompletedIsDropped(t *testing.T) {
	whole := frame{Data, 1, []byte("a file's contents")}.appendTo(hello(first), first)
	for cut := helloBytes; cut < len(whole); cut++ {
		if _, frames := lastSession(io.MultiReader(bytes.NewReader(whole[:cut]), bytes.NewReader(make([]byte, maxFrameBytes)))); frames != nil {
			t.Fatalf("cut at %d, it gave %v", cut, frames)
		}
	}
}

type connection struct {
	io.Reader
	io.Writer
}

func TestAStreamThatOverrunsItsWindowIsClosed(t *testing.T) {
	input := frame{Open, 1, nil}.appendTo(hello(first), first)
	for range WindowBytes/MaxPayloadBytes + 1 {
		input = frame{Data, 1, make([]byte, MaxPayloadBytes)}.appendTo(input, first)
	}
	cause := make(chan error)
	Serve(connection{bytes.NewReader(input), io.Discard}, func(_ string, stream *Stream) {
		<-stream.Done()
		cause <- stream.Err()
	})
	if err := <-cause; err != ErrClosed {
		t.Fatalf("it ended with: %v", err)
	}
}

func FuzzServe(f *testing.F) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 20 {
		_, frames := randomFrames(random, first)
		f.Add(append(frame{Open, 0, nil}.appendTo(hello(first), first), frames...))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		err := Serve(connection{bytes.NewReader(input), io.Discard}, func(_ string, stream *Stream) {
			for {
				if packet, err := stream.Receive(); err != nil || stream.Send(packet.Kind, packet.Payload) != nil {
					return
				}
			}
		})
		if err != io.EOF {
			t.Fatalf("it ended with: %v", err)
		}
	})
}
