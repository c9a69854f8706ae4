package goarray

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pollInterval = 20 * time.Millisecond
	maxSpin      = 200 * time.Microsecond
)

type pollKey struct{}

// WithPoll returns a context under which waits and long copies call poll every
// few hundredths of a second, on the calling goroutine, and give up with its
// error. It is for hosts that notice an interrupt only when asked on their own
// thread, as an interpreter does.
func WithPoll(parent context.Context, poll func() error) context.Context {
	return context.WithValue(parent, pollKey{}, poll)
}

// poll returns what WithPoll gave ctx, or nil.
func poll(ctx context.Context) func() error {
	ask, _ := ctx.Value(pollKey{}).(func() error)
	return ask
}

// interrupted returns the reason why ctx's caller no longer wants to wait.
func interrupted(ctx context.Context) error {
	if ask := poll(ctx); ask != nil {
		if err := ask(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// receive is the one place where a caller blocks.
func receive(ctx context.Context, from <-chan struct{}) error {
	select {
	case <-from:
		return nil
	default:
	}
	var tick <-chan time.Time
	if poll(ctx) != nil {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		tick = ticker.C
	}
	for {
		select {
		case <-from:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if err := interrupted(ctx); err != nil {
				return err
			}
		}
	}
}

// future is the outcome of work that may not have ended. Nil has ended well.
type future struct {
	ended atomic.Bool
	done  chan struct{}
	err   error // set before ended
	held  bool  // it ends only after the user has supplied some values

	awaits atomic.Pointer[holds] // what a held one waits for, until it has ended
}

// unfinished counts the futures that have not ended, which cover all asynchronous work.
var unfinished atomic.Int64

// Idle reports whether no client has work in the background. C's exit destroys
// what a plugin's running threads use, so a host that ends that way, unlike a Go
// program, must check first, and call [TrimHostPool], whose timer calls GPU plugins.
func Idle() bool { return unfinished.Load() == 0 }

func newFuture() *future {
	unfinished.Add(1)
	return &future{done: make(chan struct{})}
}

func (f *future) complete(err error) {
	if f.err = err; f.held {
		f.awaits.Store(nil)
	}
	f.ended.Store(true)
	close(f.done)
	unfinished.Add(-1)
}

func (f *future) isDone() bool { return f == nil || f.ended.Load() }

func (f *future) wait(ctx context.Context) error {
	if f == nil {
		return nil
	}
	if !f.ended.Load() && !f.spin() {
		if err := receive(ctx, f.done); err != nil {
			return err
		}
	}
	return f.err
}

// spinning admits one goroutine at a time to spin, which keeps its processor from
// the callback that it waits for.
var spinning atomic.Bool

// spin waits briefly without parking, and reports whether f has ended. Waking a
// goroutine that C called takes two thread switches, longer than a small run does.
func (f *future) spin() bool {
	if !canSpin || spinning.Swap(true) {
		return false
	}
	defer spinning.Store(false)
	for begin := time.Now(); !f.ended.Load() && time.Since(begin) < maxSpin; {
		unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	return f.ended.Load()
}

var canSpin = runtime.GOMAXPROCS(0) > 1

// tickets bounds the work in flight, with a wait that can be abandoned. It holds
// the free ones.
type tickets chan struct{}

func newTickets(places int) tickets {
	s := make(tickets, places)
	for range places {
		s.release()
	}
	return s
}

func (s tickets) acquire(ctx context.Context) error { return receive(ctx, s) }
func (s tickets) release()                          { s <- struct{}{} }

// run completes f with work's outcome.
func (f *future) run(work func() error) { f.complete(protect(work)) }

// protect turns a panic into the work's error: on a goroutine of our own it would
// end the host process.
func protect(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("goarray: internal error: %v", cause)
		}
	}()
	return work()
}

func background(work func() error) *future {
	f := newFuture()
	go f.run(work)
	return f
}

// abandonable makes something with a plugin call that cannot be interrupted. If
// ctx ends first the call goes on, and discard receives what it makes.
func abandonable[T any](ctx context.Context, create func() (T, error), discard func(T)) (T, error) {
	var made, none T
	f := background(func() (err error) {
		made, err = create()
		return err
	})
	if err := receive(ctx, f.done); err != nil {
		go func() {
			if <-f.done; f.err == nil {
				discard(made)
			}
		}()
		return none, err
	}
	return made, f.err
}

// Completion is the end of some work: one run on all of its devices, or all that
// makes an array. It keeps no device memory alive.
type Completion struct {
	ran    *future
	shards shardList // only for their futures, so without references
}

// IsReady reports whether the work has ended, well or not.
func (c Completion) IsReady() bool { return c.ran.isDone() && c.shards.isReady() }

// Wait blocks until the work has ended, and returns its failure, if any.
func (c Completion) Wait(ctx context.Context) error {
	if err := c.ran.wait(ctx); err != nil {
		return err
	}
	return c.shards.wait(ctx)
}
