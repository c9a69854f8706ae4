package goarray

// The public face of package async, in which every wait happens.

import (
	"context"

	"goarray/goarray/internal/async"
)

// WithPoll returns a context under which waits and long copies call poll every
// few hundredths of a second, on the calling goroutine, and give up with its
// error. It is for hosts that notice an interrupt only when asked on their own
// thread, as an interpreter does.
func WithPoll(parent context.Context, poll func() error) context.Context {
	return async.WithPoll(parent, poll)
}

// Idle reports whether no client has work in the background. C's exit destroys
// what a plugin's running threads use, so a host that ends that way, unlike a Go
// program, must check first, and call [TrimHostPool], whose timer calls GPU plugins.
func Idle() bool { return async.Idle() }

// Completion is the end of some work: one run on all of its devices, or all that
// makes an array. It keeps no device memory alive.
type Completion struct {
	ran    *async.Future
	shards shardList // only for their futures, so without references
}

// IsReady reports whether the work has ended, well or not.
func (c Completion) IsReady() bool { return c.ran.IsDone() && c.shards.isReady() }

// Wait blocks until the work has ended, and returns its failure, if any.
func (c Completion) Wait(ctx context.Context) error {
	if err := c.ran.Wait(ctx); err != nil {
		return err
	}
	return c.shards.wait(ctx)
}

// externals lists what the shards, and the given work, still wait for from outside the runtime.
func (l shardList) externals(work ...Completion) (list async.Externals) {
	for _, s := range l {
		list = list.With(s.launched)
	}
	for _, w := range work {
		list = append(list, w.shards.externals()...).With(w.ran)
	}
	return list
}
