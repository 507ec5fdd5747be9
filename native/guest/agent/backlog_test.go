package agent

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"hearth/native/guest/wire"
)

func readAll(reader *backlogReader) []byte {
	var all []byte
	for chunk, more := reader.next(); more; chunk, more = reader.next() {
		all = append(all, chunk.Payload...)
	}
	return all
}

func TestAReaderMissesNothingAndALateOneGetsTheEnd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	whole := make([]byte, 3*backlogBytes)
	for index := range whole {
		whole[index] = byte(random.Uint32())
	}
	output := newBacklog()
	early := output.newReader(0)
	go func() {
		for rest := whole; len(rest) > 0; {
			count := min(1+random.IntN(9000), len(rest))
			output.add(wire.Data+wire.Kind(random.IntN(2)), rest[:count])
			rest = rest[count:]
		}
		output.complete()
	}()
	if !bytes.Equal(readAll(early), whole) {
		t.Fatal("the first reader's output differs")
	}
	if late := readAll(output.newReader(0)); !bytes.HasSuffix(whole, late) || len(late) > backlogBytes || len(late) < backlogBytes/2 {
		t.Fatalf("a late reader got %d bytes, or not the last ones", len(late))
	}
	if rejoined := readAll(output.newReader(int64(len(whole) - 12345))); !bytes.Equal(rejoined, whole[len(whole)-12345:]) {
		t.Fatal("a reader that rejoined did not begin at its offset")
	}
}
