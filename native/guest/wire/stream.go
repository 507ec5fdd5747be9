package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"sync"
)

// Packet is what Receive returns. A Message is always whole.
type Packet struct {
	Kind    Kind
	Payload []byte
}

// Stream is one operation's exchange of packets. One goroutine may send while another receives.
type Stream struct {
	link    *link
	id      uint32
	session token
	// sentClose is guarded by the link's writing lock.
	sentClose bool

	mutex   sync.Mutex
	changed sync.Cond
	queue   []Packet
	// sendCredit is what may still be sent, receiveCredit what the host may, and owedCredit what it is yet to get back.
	sendCredit, receiveCredit, owedCredit int
	cause                                 error
	done                                  chan struct{}
}

func newStream(l *link, id uint32) *Stream {
	stream := &Stream{link: l, id: id, session: l.session, sendCredit: WindowBytes, receiveCredit: WindowBytes, done: make(chan struct{})}
	stream.changed.L = &stream.mutex
	return stream
}

// Done is closed once the stream has ended. Err then says why.
func (s *Stream) Done() <-chan struct{} {
	return s.done
}

// Err is ErrClosed or ErrLost, or nil while the stream is open.
func (s *Stream) Err() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.cause
}

// Close follows all that was sent. It may be called more than once.
func (s *Stream) Close() {
	s.end(ErrClosed)
	s.link.write(s, Close, nil)
}

func (s *Stream) end(cause error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.cause == nil {
		s.cause = cause
		close(s.done)
		s.changed.Broadcast()
	}
}

func (s *Stream) addCredit(credit int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.sendCredit = min(s.sendCredit+credit, WindowBytes)
	s.changed.Broadcast()
}

// deliver reports false if the host had no credit for the packet.
func (s *Stream) deliver(packet Packet) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.receiveCredit -= len(packet.Payload) + PacketCostBytes; s.receiveCredit < 0 {
		return false
	}
	s.queue = append(s.queue, packet)
	s.changed.Broadcast()
	return true
}

// Send waits for credit, and splits a large payload.
func (s *Stream) Send(kind Kind, payload []byte) error {
	for len(payload) > MaxPayloadBytes {
		partKind := kind
		if kind == Message {
			partKind = MessagePart
		}
		if err := s.sendPacket(partKind, payload[:MaxPayloadBytes]); err != nil {
			return err
		}
		payload = payload[MaxPayloadBytes:]
	}
	return s.sendPacket(kind, payload)
}

func (s *Stream) sendPacket(kind Kind, payload []byte) error {
	cost := len(payload) + PacketCostBytes
	s.mutex.Lock()
	for s.sendCredit < cost && s.cause == nil {
		s.changed.Wait()
	}
	s.sendCredit -= cost
	cause := s.cause
	s.mutex.Unlock()
	if cause == nil {
		s.link.write(s, kind, payload)
	}
	return cause
}

// Write sends Data.
func (s *Stream) Write(data []byte) (int, error) {
	if err := s.Send(Data, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// SendJSON sends a Message.
func (s *Stream) SendJSON(value any) error {
	message, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.Send(Message, message)
}

// Receive returns what arrived before the stream ended, and then the cause of that.
func (s *Stream) Receive() (Packet, error) {
	var parts []byte
	for {
		packet, err := s.receivePacket()
		if err != nil || parts == nil && packet.Kind != MessagePart {
			return packet, err
		}
		if parts = append(parts, packet.Payload...); len(parts) > MaxMessageBytes {
			return Packet{}, errors.New("a message is too large")
		}
		if packet.Kind != MessagePart {
			return Packet{packet.Kind, parts}, nil
		}
	}
}

func (s *Stream) receivePacket() (Packet, error) {
	s.mutex.Lock()
	for len(s.queue) == 0 && s.cause == nil {
		s.changed.Wait()
	}
	if len(s.queue) == 0 {
		defer s.mutex.Unlock()
		return Packet{}, s.cause
	}
	packet := s.queue[0]
	s.queue[0] = Packet{}
	s.queue = s.queue[1:]
	granted := 0
	if s.owedCredit += len(packet.Payload) + PacketCostBytes; s.owedCredit >= WindowBytes/4 {
		granted = s.owedCredit
		s.receiveCredit += granted
		s.owedCredit = 0
	}
	s.mutex.Unlock()
	if granted > 0 {
		s.link.write(s, Credit, binary.BigEndian.AppendUint32(nil, uint32(granted)))
	}
	return packet, nil
}

// ReceiveJSON expects a Message.
func (s *Stream) ReceiveJSON(value any) error {
	packet, err := s.Receive()
	if err != nil {
		return err
	}
	if packet.Kind != Message {
		return errors.New("a message was expected")
	}
	return json.Unmarshal(packet.Payload, value)
}
