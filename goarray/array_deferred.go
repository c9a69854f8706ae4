package goarray

// A deferred shard gets its buffer later: it is the result of a launch in the background, or of
// a copy whose source is not there yet. Whoever makes it holds a promise, and ends that once the
// shard has a buffer of its own, or shares that of an ordinary shard (its backing), or has failed.

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/schedule"
)

// promise is the duty to give deferred shards their buffers.
type promise struct {
	shards   shardList // with references of its own
	launched *async.Future
}

// promised fills the list with deferred shards. The promise ends launched.
func (s spec) promised(shards shardList, launched *async.Future) (promise, error) {
	p := s.standIns(shards, launched)
	for _, shard := range shards {
		if err := shard.list(); err != nil {
			p.keep(nil, err)
			return p, err
		}
	}
	return p, nil
}

// standIns is promised for shards whose backings already count in the ledger.
func (s spec) standIns(shards shardList, launched *async.Future) promise {
	for i, memory := range s.sharding.memories {
		shards[i] = new(storage).init(memory, s.dtype, s.region(i).Extent, exclusive)
	}
	return promiseOf(shards, launched)
}

// promiseOf defers new shards that have no buffers.
func promiseOf(shards shardList, launched *async.Future) promise {
	for _, s := range shards {
		s.launched = launched
	}
	return promise{shards.retained(), launched}
}

// vacate stops counting the shards, just before their backings come to count or they fail.
func (p promise) vacate() {
	for _, s := range p.shards {
		s.unlist()
	}
}

// keep takes over the backings, which must have been launched and must not be
// memory that the user lent. With an error it fails the shards instead.
func (p promise) keep(backings shardList, err error) {
	p.vacate()
	for i := 0; i < len(p.shards) && err == nil; i++ {
		p.shards[i].backBy(backings[i])
	}
	backings.release()
	p.end(err)
}

func (s *storage) backBy(b *storage) {
	b = cmp.Or(b.backing, b)
	b.MadeAt.CompareAndSwap(nil, s.MadeAt.Load())
	s.backing, s.buffer, s.ready = b.retain(), b.buffer, b.ready
}

// end lets all who wait for the shards go on. With an error, it fails them.
func (p promise) end(err error) {
	p.shards.release()
	p.launched.Complete(err)
}

// keepLater keeps the promise on another goroutine, with what produce puts in a
// list once ready has returned. It releases source when it no longer needs it.
func (p promise) keepLater(source shardList, ready func(context.Context) error, produce func(context.Context, shardList) error) {
	c, ctx, backings := p.shards[0].memory.device.client, schedule.Exempt, make(shardList, len(p.shards))
	go func() {
		err := async.Protect(func() error {
			if err := ready(ctx); err != nil {
				return err
			}
			p.vacate()
			if err := produce(ctx, backings); err != nil {
				return err
			}
			return backings.waitLaunched(ctx)
		})
		source.release()
		p.keep(backings, c.explain(err))
	}()
}

// forward keeps the promise with references of its own to values, as soon as they
// have buffers and the given work has ended well.
func (p promise) forward(values shardList, work ...Completion) {
	values = values.retained()
	if len(work) == 0 && values.isLaunched() {
		p.keep(values, nil)
		return
	}
	p.keepLater(values, func(ctx context.Context) error {
		for _, w := range work {
			if err := w.Wait(ctx); err != nil {
				return err
			}
		}
		return nil
	}, func(_ context.Context, backings shardList) error {
		copy(backings, values.retained())
		return nil
	})
}

// carried is an error that the user put in an array. A call that meets it succeeds,
// and passes it on to its results.
type carried struct{ error }

func (c carried) Unwrap() error { return c.error }

func isCarried(err error) bool {
	_, is := errors.AsType[carried](err)
	return is
}

// failedFor returns the failure of f if it is known, and is not one to carry.
func failedFor(f *async.Future) error {
	if err := f.Err(); !isCarried(err) {
		return err
	}
	return nil
}

// NewErrorArray makes an array that has an error in place of values. Waiting for it
// returns the error, and so does waiting for any copy or result that depends on it.
func NewErrorArray(cause error, d DType, shape []int64, to Placement) (*Array, error) {
	const op = "error_array"
	if cause == nil {
		return nil, fault.Invalid("%s: the error is nil", op)
	}
	want, committed, err := placedSpec(op, d, shape, to)
	if err != nil {
		return nil, err
	}
	return build(op, want, nil, committed, func(shards shardList) error {
		p, err := want.promised(shards, async.New())
		if err == nil {
			p.keep(nil, carried{cause})
		}
		return err
	})
}

// DonateAfter deletes the array and returns one on the same memory that is ready
// only when all the given work is too. No program starts on it sooner, and it fails
// if any of that work does.
func (a *Array) DonateAfter(ctx context.Context, work ...Completion) (*Array, error) {
	const op = "donate_after"
	if err := a.sharding.checkAddressable(op); err != nil {
		return nil, err
	}
	source := make(shardList, len(a.sharding.memories))
	defer source.release()
	var err error
	if a.order != nil {
		_, err = a.acquire(op, storedShards, source[:0])
	} else {
		err = a.reshardInto(ctx, op, a.spec, source, Copy) // copies only what the user lent
	}
	if err != nil {
		return nil, err
	}
	later, err := build(op, a.spec, a.order, a.committed, func(shards shardList) error {
		a.standIns(shards, source.externals(work...).Then()).forward(source, slices.Clone(work)...)
		return nil
	})
	if err == nil {
		a.donated(later.madeAt)
	}
	return later, err
}
