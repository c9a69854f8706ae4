package async

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"goarray/goarray/internal/cores"

	"golang.org/x/sys/unix"
)

// Future is the outcome of work that may not have ended. Nil has ended well.
type Future struct {
	ended    atomic.Bool
	done     chan struct{}
	err      error // set before ended
	external bool
	awaits   atomic.Pointer[Externals] // what an external one waits for, until it has ended
}

var unfinished atomic.Int64

// Idle reports whether every future has ended. Futures cover all asynchronous work.
func Idle() bool { return unfinished.Load() == 0 }

// New returns a future, which its maker must end with Complete or Run.
func New() *Future {
	unfinished.Add(1)
	return &Future{done: make(chan struct{})}
}

// Complete ends f with an outcome.
func (f *Future) Complete(err error) {
	if f.err = err; f.external {
		f.awaits.Store(nil)
	}
	f.ended.Store(true)
	close(f.done)
	unfinished.Add(-1)
}

// Run ends f with work's outcome.
func (f *Future) Run(work func() error) { f.Complete(Protect(work)) }

// IsDone reports whether the work has ended, well or not.
func (f *Future) IsDone() bool { return f == nil || f.ended.Load() }

// Err returns the work's failure, or nil while it has not ended.
func (f *Future) Err() error {
	if f == nil || !f.ended.Load() {
		return nil
	}
	return f.err
}

// Wait returns the work's outcome, or the reason why the caller gave up.
func (f *Future) Wait(ctx context.Context) error {
	if !f.IsDone() && !f.Spin() {
		if err := f.Park(ctx); err != nil {
			return err
		}
	}
	return f.Err()
}

// Park waits for the end without spinning. It fails only if the caller gives up.
func (f *Future) Park(ctx context.Context) error { return Receive(ctx, f.done) }

const maxSpin = 200 * time.Microsecond

var (
	canSpin = cores.Count() > 1
	// One goroutine spins at a time, since each keeps a processor from the callback that it waits for.
	spinning atomic.Bool
)

// Spin waits briefly without parking, and reports whether f has ended. Waking a
// goroutine that C called takes two thread switches, longer than a small run does.
func (f *Future) Spin() bool {
	if !canSpin || spinning.Swap(true) {
		return false
	}
	defer spinning.Store(false)
	for begin := time.Now(); !f.ended.Load() && time.Since(begin) < maxSpin; {
		unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	return f.ended.Load()
}

// Finish waits for all, and returns the first failure. It cannot be abandoned, so it is
// for brief work that uses the caller's memory.
func Finish(all ...*Future) (err error) {
	for _, f := range all {
		err = cmp.Or(err, f.Wait(context.Background()))
	}
	return err
}

// Protect turns a panic into the work's error: on a goroutine of our own it would
// end the host process.
func Protect(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("goarray: internal error: %v", cause)
		}
	}()
	return work()
}

// Go does work on another goroutine.
func Go(work func() error) *Future {
	f := New()
	go f.Run(work)
	return f
}

// Abandonable makes something with a call that cannot be interrupted. If the caller
// gives up first the call goes on, and discard receives what it makes.
func Abandonable[T any](ctx context.Context, create func() (T, error), discard func(T)) (T, error) {
	var made, none T
	f := Go(func() (err error) {
		made, err = create()
		return err
	})
	if err := f.Park(ctx); err != nil {
		go func() {
			if Finish(f) == nil {
				discard(made)
			}
		}()
		return none, err
	}
	return made, f.err
}

// Interruptible runs work that heeds its context but does not poll, and returns
// only when it has ended.
func Interruptible(ctx context.Context, work func(context.Context) error) error {
	inner, cancel := context.WithCancel(Detached(ctx))
	defer cancel()
	f := Go(func() error { return work(inner) })
	if err := f.Park(ctx); err != nil && ctx.Err() == nil {
		cancel()
		return cmp.Or(err, Finish(f))
	}
	return Finish(f)
}
