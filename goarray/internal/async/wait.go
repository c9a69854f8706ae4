// Package async has the runtime's futures, and every way to wait.
//
// A wait takes a context, whose end abandons the wait and leaves the work running.
// [Receive] is the one place where a caller blocks, so every wait also runs the
// context's poll, by which Python's signal handlers interrupt it.
package async

import (
	"context"
	"sync/atomic"
	"time"
)

const pollInterval = 20 * time.Millisecond

type pollKey struct{}

// WithPoll returns a context under which waits call poll, and give up with its error.
func WithPoll(parent context.Context, poll func() error) context.Context {
	return context.WithValue(parent, pollKey{}, poll)
}

// Detached is ctx for another goroutine, which must not poll.
func Detached(ctx context.Context) context.Context { return WithPoll(ctx, nil) }

// Polls reports whether a wait under ctx runs the caller's code. That code may call the
// runtime, so such a wait must hold nothing that another call needs.
func Polls(ctx context.Context) bool {
	poll, _ := ctx.Value(pollKey{}).(func() error)
	return poll != nil
}

// Interrupted returns the reason why ctx's caller no longer wants to wait.
func Interrupted(ctx context.Context) error {
	if poll, _ := ctx.Value(pollKey{}).(func() error); poll != nil {
		if err := poll(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Receive waits for a value from a channel, or for its closing.
func Receive(ctx context.Context, from <-chan struct{}) error {
	select {
	case <-from:
		return nil
	default:
	}
	var tick <-chan time.Time
	if Polls(ctx) {
		tick = time.Tick(pollInterval)
	}
	for {
		select {
		case <-from:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if err := Interrupted(ctx); err != nil {
				return err
			}
		}
	}
}

// Tickets bounds the work in flight. The channel holds the free ones.
type Tickets chan struct{}

// NewTickets returns that many free tickets.
func NewTickets(count int) Tickets {
	t := make(Tickets, count)
	for range count {
		t.Release()
	}
	return t
}

// Acquire waits for a ticket, and Release gives it back.
func (t Tickets) Acquire(ctx context.Context) error { return Receive(ctx, t) }
func (t Tickets) Release()                          { t <- struct{}{} }

// Signal tells those who wait that something has changed. The zero value is ready.
type Signal struct{ next atomic.Pointer[chan struct{}] }

// Next returns a channel that the next Notify closes. Take it before looking at what may change.
func (s *Signal) Next() <-chan struct{} {
	for {
		if next := s.next.Load(); next != nil {
			return *next
		}
		s.next.CompareAndSwap(nil, new(make(chan struct{}))) // a new one each time, since Notify may have closed the last
	}
}

// Notify wakes all who wait. When nobody does, it costs one load.
func (s *Signal) Notify() {
	if s.next.Load() != nil {
		if next := s.next.Swap(nil); next != nil {
			close(*next)
		}
	}
}

// Until calls try, and again after each Notify, until it succeeds.
func (s *Signal) Until(ctx context.Context, try func() bool) error {
	for next := s.Next(); !try(); next = s.Next() {
		if err := Interrupted(ctx); err != nil { // frequent signals end each Receive before it polls
			return err
		}
		if err := Receive(ctx, next); err != nil {
			return err
		}
	}
	return nil
}
