package agent

import (
	"bytes"
	"sync"

	"hearth/native/guest/wire"
)

const (
	// backlogBytes is more than can be on its way to a client, so one that rejoins at once has missed nothing.
	backlogBytes = 1 << 20
	// A process waits while a reader is this far behind.
	maxUnreadBytes = 128 << 10
)

// backlog holds the end of a process's output. Offsets count stdout's and stderr's bytes together.
type backlog struct {
	mutex   sync.Mutex
	changed sync.Cond
	chunks  []wire.Packet
	// start is the offset of the first chunk, and end the one after the last.
	start, end int64
	readers    map[*backlogReader]bool
	isComplete bool
	// slackBytes is allowed beyond maxUnreadBytes.
	slackBytes int64
}

type backlogReader struct {
	backlog *backlog
	offset  int64
}

func newBacklog() *backlog {
	b := &backlog{readers: map[*backlogReader]bool{}}
	b.changed.L = &b.mutex
	return b
}

func (b *backlog) hasSlowReader() bool {
	for reader := range b.readers {
		if b.end-reader.offset > maxUnreadBytes+b.slackBytes {
			return true
		}
	}
	return false
}

// add waits for slow readers. With no reader it never waits, and the oldest output is dropped.
func (b *backlog) add(kind wire.Kind, data []byte) {
	const smallChunkBytes = 4096
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for b.hasSlowReader() {
		b.changed.Wait()
	}
	if last := len(b.chunks) - 1; last >= 0 && b.chunks[last].Kind == kind && len(b.chunks[last].Payload) < smallChunkBytes {
		b.chunks[last].Payload = append(b.chunks[last].Payload, data...)
	} else {
		b.chunks = append(b.chunks, wire.Packet{Kind: kind, Payload: bytes.Clone(data)})
	}
	b.end += int64(len(data))
	for b.isOverfull() {
		b.start += int64(len(b.chunks[0].Payload))
		b.chunks[0] = wire.Packet{}
		b.chunks = b.chunks[1:]
	}
	b.changed.Broadcast()
}

// isOverfull reports whether the first chunk should go, and may. Chunks that alternate byte by byte count for more.
func (b *backlog) isOverfull() bool {
	const maxChunks = 16384
	if b.end-b.start <= backlogBytes && len(b.chunks) <= maxChunks {
		return false
	}
	for reader := range b.readers {
		if reader.offset < b.start+int64(len(b.chunks[0].Payload)) {
			return false
		}
	}
	return true
}

// makeRoomForEnd takes what a process that has exited left in its pipes, so that it finishes even if nobody reads.
func (b *backlog) makeRoomForEnd() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.slackBytes = 512 << 10
	b.changed.Broadcast()
}

// complete says that no more will be added.
func (b *backlog) complete() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.isComplete = true
	b.changed.Broadcast()
}

func (b *backlog) heldBytes() int64 {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.end - b.start
}

// newReader begins at the offset, or at the nearest that is held.
func (b *backlog) newReader(offset int64) *backlogReader {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	reader := &backlogReader{b, min(max(offset, b.start), b.end)}
	b.readers[reader] = true
	return reader
}

// next reports false after the last chunk, or once the reader is closed.
func (r *backlogReader) next() (wire.Packet, bool) {
	b := r.backlog
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for r.offset == b.end && !b.isComplete && b.readers[r] {
		b.changed.Wait()
	}
	if r.offset == b.end || !b.readers[r] {
		return wire.Packet{}, false
	}
	// A reader is nearly always close to the end.
	index := len(b.chunks)
	chunkStart := b.end
	for chunkStart > r.offset {
		index--
		chunkStart -= int64(len(b.chunks[index].Payload))
	}
	unread := b.chunks[index].Payload[r.offset-chunkStart:]
	r.offset += int64(len(unread))
	b.changed.Broadcast()
	return wire.Packet{Kind: b.chunks[index].Kind, Payload: unread}, true
}

func (r *backlogReader) close() {
	r.backlog.mutex.Lock()
	defer r.backlog.mutex.Unlock()
	delete(r.backlog.readers, r)
	r.backlog.changed.Broadcast()
}
