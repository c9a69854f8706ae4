package mailbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// Anyone as an expected envelope's From accepts every sender.
const Anyone = -1

// Envelope describes a message.
type Envelope struct {
	From      int
	Tag, Kind string
	Size      int64
	Expected  bool // the sender will not wait for room
}

type address struct {
	from int
	tag  string
}

// Box is one process's mailbox. Its zero value is ready for use.
type Box struct {
	mu      sync.Mutex
	slots   map[address]*Slot
	waiting map[string]map[chan struct{}]bool // senders, by tag
}

// Slot is the room for one message.
type Slot struct {
	box  *Box
	want Envelope
	done chan struct{}

	mu    sync.Mutex // guards the fields below, and the memory of rest
	rest  []byte
	ended bool
	err   error
}

// Expect makes data the room for a message. The caller must call Wait.
func (b *Box) Expect(want Envelope, data []byte) *Slot {
	want.Size = int64(len(data))
	s := &Slot{box: b, want: want, rest: data, done: make(chan struct{})}
	at := address{want.From, want.Tag}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.slots[at] != nil {
		s.End(fault.Status(pjrt.AlreadyExists, "another receive with the tag %q is pending", want.Tag))
		return s
	}
	if b.slots == nil {
		b.slots = map[address]*Slot{}
	}
	b.slots[at] = s
	for sender := range b.waiting[want.Tag] {
		close(sender)
	}
	delete(b.waiting, want.Tag)
	return s
}

// Claim waits for the room for a message. The caller fills it, and must End it.
func (b *Box) Claim(ctx context.Context, e Envelope) (*Slot, error) {
	for {
		s, posted := b.take(e)
		switch {
		case s != nil && (s.want.Kind != e.Kind || s.want.Size != e.Size):
			return nil, s.End(mismatch(e, s.want))
		case s != nil:
			return s, nil
		case posted == nil:
			return nil, fault.Status(pjrt.NotFound, "nothing waits for it: it was sent already, or its receiver gave up")
		}
		select {
		case <-posted:
		case <-ctx.Done():
			b.mu.Lock()
			if delete(b.waiting[e.Tag], posted); len(b.waiting[e.Tag]) == 0 {
				delete(b.waiting, e.Tag)
			}
			b.mu.Unlock()
			return nil, context.Cause(ctx)
		}
	}
}

func mismatch(sent, want Envelope) error {
	if sent.Kind == want.Kind {
		return fault.Status(pjrt.InvalidArgument, "process %d sends %d bytes, and its receiver expects %d", sent.From, sent.Size, want.Size)
	}
	return fault.Status(pjrt.InvalidArgument, "process %d has %s, and its peer has %s; want the same in both", sent.From, sent.Kind, want.Kind)
}

// take returns the slot, or else a channel that is closed when there may be one.
func (b *Box) take(e Envelope) (*Slot, chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, at := range []address{{e.From, e.Tag}, {Anyone, e.Tag}} {
		if s := b.slots[at]; s != nil {
			delete(b.slots, at)
			return s, nil
		}
	}
	if e.Expected {
		return nil, nil
	}
	if b.waiting == nil {
		b.waiting = map[string]map[chan struct{}]bool{}
	}
	if b.waiting[e.Tag] == nil {
		b.waiting[e.Tag] = map[chan struct{}]bool{}
	}
	posted := make(chan struct{})
	b.waiting[e.Tag][posted] = true
	return nil, posted
}

// Fill has write put the next n bytes in place, unless the receiver has given up.
func (s *Slot) Fill(n int, write func(to []byte)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return fault.Status(pjrt.Aborted, "its receiver gave up")
	}
	if n > len(s.rest) {
		return fault.Status(pjrt.InvalidArgument, "the message is longer than the %d bytes that it announced", s.want.Size)
	}
	write(s.rest[:n])
	s.rest = s.rest[n:]
	return nil
}

// End settles the outcome, unless that has been done, and returns it.
func (s *Slot) End(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		s.ended, s.err, s.rest = true, err, nil
		close(s.done)
	}
	return s.err
}

// Wait returns the outcome. Afterwards nothing writes to the room.
func (s *Slot) Wait(ctx context.Context) error {
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	at := address{s.want.From, s.want.Tag}
	s.box.mu.Lock()
	if s.box.slots[at] == s {
		delete(s.box.slots, at)
	}
	s.box.mu.Unlock()
	return s.End(context.Cause(ctx))
}

// WithTimeout gives ctx a timeout unless it has a deadline. Either ends it with
// a cause that has the code DeadlineExceeded and says how long the wait was.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelCauseFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	late := fault.Status(pjrt.DeadlineExceeded, "timed out after %v", max(timeout, 0).Round(10*time.Millisecond))
	bounded, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	timer := time.AfterFunc(timeout, func() { cancel(late) })
	follow := func() {
		if cause := context.Cause(ctx); errors.Is(cause, context.DeadlineExceeded) {
			cancel(late)
		} else {
			cancel(cause)
		}
	}
	if ctx.Err() != nil {
		follow()
	}
	stop := context.AfterFunc(ctx, follow)
	return bounded, func(cause error) {
		timer.Stop()
		stop()
		cancel(cause)
	}
}
