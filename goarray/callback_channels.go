package goarray

import (
	"context"
	"slices"
	"sync"

	"goarray/goarray/ffi"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// Channel is a channel and the type of the values on it.
type Channel struct {
	ID    int64
	DType DType
	Shape []int64
}

func (c Channel) buffer(data []byte) ffi.Buffer {
	return ffi.Buffer{DType: c.DType, Shape: slices.Clone(c.Shape), Data: data}
}

func (c Channel) size() int64 { return deviceBytes(c.DType, c.Shape) }

// ChannelCallback is a function that a program calls by transfers alone: it sends each
// operand on its channel, and then receives each result on its own. Each device of each
// run has its own calls.
type ChannelCallback struct {
	Operands, Results []Channel
	// Func fills the results. It is called when every operand has come, or if there is
	// none, when a result is first asked for.
	Func func(ctx context.Context, device int, operands, results []ffi.Buffer) error
}

type rendezvousKey struct {
	callback *ChannelCallback
	device   int
}

// rendezvous has the values that are under way, as a queue for each channel.
type rendezvous struct {
	mu                sync.Mutex // guards the rest, and is held during Func so that calls keep their order
	partial           [][]byte
	operands, results [][][]byte
	called            async.Signal // after each call
}

func (c ChannelCallback) addTo(table *HostCallbacks) error {
	if c.Func == nil || len(c.Operands)+len(c.Results) == 0 {
		return fault.Invalid("a callback over channels needs a function and at least one channel")
	}
	c.Operands, c.Results = slices.Clone(c.Operands), slices.Clone(c.Results)
	for _, channel := range slices.Concat(c.Operands, c.Results) {
		if channel.DType.Bits() == 0 || slices.ContainsFunc(channel.Shape, func(n int64) bool { return n < 0 }) {
			return fault.Mistyped("channel %d is for %s; want an array", channel.ID, typeString(channel.DType, channel.Shape))
		}
	}
	for i, channel := range c.Operands {
		if table.Send[channel.ID] != nil {
			return fault.Invalid("channel %d has two callbacks for its sends; want one", channel.ID)
		}
		table.Send[channel.ID] = func(ctx context.Context, chunk Chunk) error { return c.takeOperand(ctx, i, chunk) }
	}
	for i, channel := range c.Results {
		if table.Receive[channel.ID] != nil {
			return fault.Invalid("channel %d has two callbacks for its receives; want one", channel.ID)
		}
		table.Receive[channel.ID] = func(ctx context.Context, stream *Stream) error { return c.giveResult(ctx, i, stream) }
	}
	return nil
}

func (c *ChannelCallback) rendezvous(ctx context.Context, device int) (*supervisor, *rendezvous) {
	s, key := ctx.Value(supervisorKey{}).(*supervisor), rendezvousKey{c, device}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		s.pending = map[rendezvousKey]*rendezvous{}
	}
	if s.pending[key] == nil {
		s.pending[key] = &rendezvous{
			partial: make([][]byte, len(c.Operands)), operands: make([][][]byte, len(c.Operands)),
			results: make([][][]byte, len(c.Results)),
		}
	}
	return s, s.pending[key]
}

func (c Channel) check(total int64) error {
	if total != c.size() {
		return fault.Mistyped("the program's value has %d bytes, and the callback declares %s, which has %d",
			total, typeString(c.DType, c.Shape), c.size())
	}
	return nil
}

func (c *ChannelCallback) takeOperand(ctx context.Context, i int, chunk Chunk) error {
	if err := c.Operands[i].check(chunk.TotalBytes); err != nil {
		return err
	}
	_, x := c.rendezvous(ctx, chunk.Device)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.partial[i] = append(x.partial[i], chunk.Data...); !chunk.Done {
		return nil
	}
	x.operands[i], x.partial[i] = append(x.operands[i], x.partial[i]), nil
	if slices.ContainsFunc(x.operands, func(queue [][]byte) bool { return len(queue) == 0 }) {
		return nil
	}
	return c.callLocked(ctx, chunk.Device, x)
}

func (c *ChannelCallback) callLocked(ctx context.Context, device int, x *rendezvous) error {
	var operands, results []ffi.Buffer
	for i, channel := range c.Operands {
		operands, x.operands[i] = append(operands, channel.buffer(x.operands[i][0])), x.operands[i][1:]
	}
	for _, channel := range c.Results {
		results = append(results, channel.buffer(make([]byte, channel.size())))
	}
	if err := c.Func(ctx, device, operands, slices.Clone(results)); err != nil {
		return err
	}
	if err := normalizeResults(ctx, results); err != nil {
		return err
	}
	for i, b := range results {
		x.results[i] = append(x.results[i], b.Data)
	}
	x.called.Notify()
	return nil
}

func (c *ChannelCallback) giveResult(ctx context.Context, i int, stream *Stream) error {
	if err := c.Results[i].check(stream.TotalBytes()); err != nil {
		return err
	}
	s, x := c.rendezvous(ctx, stream.Device())
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(x.results[i]) == 0 {
		var err error
		switch called := x.called.Next(); {
		case len(c.Operands) == 0:
			err = c.callLocked(ctx, stream.Device(), x)
		case s.lane != nil: // there a send ends before the program goes on
			err = fault.Status(pjrt.FailedPrecondition, "the program asks for a result before it has sent every operand; order the transfers with tokens")
		default:
			x.mu.Unlock()
			err = async.Receive(ctx, called)
			x.mu.Lock()
		}
		if err != nil {
			return err
		}
	}
	value := x.results[i][0]
	x.results[i] = x.results[i][1:]
	return stream.AddChunk(value)
}
