package goarray

// A program's sends to the host and receives from it. They come from the plugin, or as
// custom calls where the plugin has none, and look the same to the user's functions.

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// Chunk is a part of a value that a program sends. The parts come in order.
type Chunk struct {
	// Device is the id of the device that sends it.
	Device int
	// Data is the next of the value's row-major bytes. It is valid only during the call.
	Data []byte
	// TotalBytes is the size of the whole value, and Done is true for its last part.
	TotalBytes int64
	Done       bool
}

// SendFunc takes what a program sends on one channel.
type SendFunc func(ctx context.Context, chunk Chunk) error

// ReceiveFunc gives a program a value on one channel. It fills the stream before it returns.
type ReceiveFunc func(ctx context.Context, stream *Stream) error

// Stream takes the row-major bytes of a value that a program receives.
type Stream struct {
	device         int
	total, granule int64
	write          func(offset int64, data []byte) error

	mu      sync.Mutex // guards the rest, and is held while writing
	current int64
	failure error
	closed  bool
}

// Device returns the id of the device that receives the value.
func (s *Stream) Device() int { return s.device }

// TotalBytes returns the size of the value.
func (s *Stream) TotalBytes() int64 { return s.total }

// GranuleSize returns the number of which each chunk's size is a multiple.
func (s *Stream) GranuleSize() int64 { return s.granule }

// CurrentBytes returns how much has been added.
func (s *Stream) CurrentBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// AddChunk copies data in as the value's next bytes. A chunk that does not fit fails
// the run, even if the error is ignored.
func (s *Stream) AddChunk(data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch size := int64(len(data)); {
	case s.closed:
		return fault.Invalid("add chunk: the stream's receive function has returned; add every chunk before that")
	case s.failure != nil:
	case size > s.total-s.current:
		s.failure = fault.Invalid("add chunk: %d bytes would overflow a value of %d, of which %d have been added", size, s.total, s.current)
	case size%s.granule != 0:
		s.failure = fault.Invalid("add chunk: it has %d bytes; want a multiple of %d", size, s.granule)
	case size > 0:
		if s.failure = s.write(s.current, data); s.failure == nil {
			s.current += size
		}
	}
	return s.failure
}

// close returns the reason why the stream does not hold a value, if there is one.
func (s *Stream) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.failure == nil && s.current < s.total {
		return fault.Invalid("the function returned after adding %d bytes; want all %d", s.current, s.total)
	}
	return s.failure
}

func (s *supervisor) send(channel int64, chunk Chunk) error {
	f := s.table.Send[channel]
	if f == nil {
		return fault.Status(pjrt.NotFound, "the program sends on channel %d, which has no host callback", channel)
	}
	if err := contain(func() error { return f(s.transferContext(), chunk) }); err != nil {
		return fmt.Errorf("send on channel %d: %w", channel, err)
	}
	return nil
}

func (s *supervisor) receive(channel int64, stream *Stream) error {
	f := s.table.Receive[channel]
	if f == nil {
		return fault.Status(pjrt.NotFound, "the program receives on channel %d, which has no host callback", channel)
	}
	err := contain(func() error { return f(s.transferContext(), stream) })
	if err = cmp.Or(err, stream.close()); err != nil {
		return fmt.Errorf("receive on channel %d: %w", channel, err)
	}
	return nil
}

// transferOf reads a custom call that stands for a transfer of the first of buffers.
func (s *supervisor) transferOf(call *ffi.Call, buffers []ffi.Buffer) (channel int64, device int, data []byte, err error) {
	if len(buffers) != 2 || buffers[0].DType == dtype.Token || buffers[1].DType != dtype.Token {
		return 0, 0, nil, fault.Status(pjrt.InvalidArgument, "it transfers %v; want one array and a token", buffers)
	}
	if channel, err = ffi.Attr[int64](call, "channel"); err == nil {
		device, err = call.Device()
	}
	return channel, device, buffers[0].Data, err
}

func (s *supervisor) callSend(call *ffi.Call) error {
	channel, device, data, err := s.transferOf(call, call.Args)
	if err != nil {
		return err
	}
	return s.send(channel, Chunk{device, data, int64(len(data)), true})
}

func (s *supervisor) callReceive(call *ffi.Call) error {
	channel, device, data, err := s.transferOf(call, call.Results)
	if err != nil {
		return err
	}
	err = s.receive(channel, &Stream{device: device, total: int64(len(data)), granule: 1, write: func(offset int64, chunk []byte) error {
		copy(data[offset:], chunk)
		return nil
	}})
	if err != nil {
		return err
	}
	return normalizeResults(s.ctx, call.Results)
}

// deviceOf returns the id of the device behind one of the plugin's own transfers. The plugin tells
// only the replica, so the partition must be the only one that can be meant.
func (s *supervisor) deviceOf(channel int64, replica int) (int, error) {
	partitions := s.e.signature.Partitions
	partition, sole := s.e.code.Summary.SolePartitions[channel]
	if partitions == 1 {
		partition = 0
	} else if !sole || partition >= partitions {
		return 0, fault.Status(pjrt.Unimplemented, "the program's %d partitions all use channel %d, and the plugin does not tell them apart; "+
			"give the transfer a maximal sharding, or write it as the custom call %s or %s, as goarray.stablehlo does by default",
			partitions, channel, SendTarget, ReceiveTarget)
	}
	return s.e.everywhere[replica*partitions+partition].ID(), nil
}

// hostTransfers returns the table's channels as a plugin takes them.
func (s *supervisor) hostTransfers() (t pjrt.HostTransfers) {
	if s.table == nil {
		return t
	}
	t.Send, t.Receive = map[int64]func(int, []byte, int64, bool) error{}, map[int64]func(int, pjrt.Stream){}
	for channel := range s.table.Send {
		t.Send[channel] = func(replica int, data []byte, total int64, done bool) error {
			return s.attempt(func() error {
				device, err := s.deviceOf(channel, replica)
				if err != nil {
					return err
				}
				return s.send(channel, Chunk{device, data, total, done})
			})
		}
	}
	for channel := range s.table.Receive {
		t.Receive[channel] = func(replica int, to pjrt.Stream) {
			total, granule, unsized := to.Sizes()
			device, unknown := s.deviceOf(channel, replica)
			stream := &Stream{
				device: device, total: total, granule: max(granule, 1),
				write: func(_ int64, chunk []byte) error { return to.AddChunk(chunk) },
			}
			failed := s.attempt(func() error {
				if err := cmp.Or(unsized, unknown); err != nil {
					return err
				}
				return s.receive(channel, stream)
			})
			if missing := total - stream.CurrentBytes(); failed != nil && missing > 0 {
				_ = to.AddChunk(make([]byte, missing)) // or the program waits for ever; the caller gets the first failure
			}
		}
	}
	return t
}
