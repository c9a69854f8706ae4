package goarray

// Values that a caller sees otherwise than the compiled code does: maximal, dynamic and padded ones.

import (
	"context"
	"fmt"
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/helper"
	"goarray/goarray/internal/schedule"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// A maximal sharding puts a value of a partitioned program on one of its devices.
// The compiled code still has a whole buffer for it on each, so a launch treats it
// as replicated, and startMaximal converts on the way in and out.

// soleMemory returns the memory that holds a value with a maximal sharding.
func (e *Executable) soleMemory(tiling *sharding.HLO, kind string) (*Memory, error) {
	if e.signature.Replicas > 1 {
		return nil, fault.Status(pjrt.Unimplemented, "its sharding is %s in a program with replicas; want a tiled or replicated one", tiling)
	}
	for position, d := range e.everywhere {
		if here, err := sharding.Maximal(position); err == nil && here.Key() == tiling.Key() {
			return d.Memory(kind)
		}
	}
	return nil, fault.Invalid("its sharding is %s, and the program has %d partitions", tiling, len(e.everywhere))
}

func (e *Executable) startMaximal(ctx context.Context, given []Value) ([]*Array, Completion, error) {
	if len(given) != len(e.parameters) {
		return e.start(ctx, given) // which refuses them
	}
	if err := e.checkDonors(given); err != nil {
		return nil, Completion{}, err
	}
	args := slices.Clone(given)
	for i, p := range e.parameters {
		a, _ := given[i].(*Array)
		if p.only == nil || a == nil || !a.committed || a.client() != e.client || a.identical(p.spec) || e.reshards(ctx, a) {
			continue
		}
		if !slices.Equal(a.sharding.memories, p.only.whole.memories) {
			return nil, Completion{}, argumentError(i, fault.Invalid(
				"the array is committed to %s, but the program takes %s; move it there with device_put", a.sharding, p.only))
		}
		var movable *Array
		var err error
		if e.spans() { // only one process has the value
			movable, err = Put(ctx, a, p.sharding)
		} else {
			movable, err = a.Rewrap(a.geometry.Shape, Uncommitted(p.only))
		}
		if err != nil {
			return nil, Completion{}, argumentError(i, err)
		}
		defer movable.Delete()
		args[i] = movable
	}
	results, completion, err := e.start(ctx, args)
	if err != nil {
		return nil, Completion{}, err
	}
	for _, i := range e.donors {
		if args[i] != given[i] {
			given[i].(*Array).donated(e.client.caller())
		}
	}
	for i, p := range e.results {
		if p.only != nil && err == nil {
			var shard Shard
			if p.only.device.remote {
				shard.Data, err = Assemble(p.dtype, p.geometry.Shape, p.only.whole)
			} else {
				shard, err = results[i].Shard(slices.Index(p.sharding.memories, p.only))
			}
			if err == nil {
				results[i].Delete()
				results[i] = shard.Data
			}
		}
	}
	if err != nil {
		deleteAll(results)
		return nil, Completion{}, err
	}
	return results, completion, nil
}

// A result with a bounded dynamic shape is launched as an array of its bound. The
// compiled code packs the real elements at the start of that, and startDynamic makes an
// ordinary array of them once their number is known.

// startDynamic waits for the dynamic results, and gives each its real shape.
func (e *Executable) startDynamic(ctx context.Context, args []Value) ([]*Array, Completion, error) {
	if e.isSupervised(ctx) {
		return nil, Completion{}, fault.Status(pjrt.Unimplemented, "run: a program with callbacks cannot have a dynamic result; return its bound and its size")
	}
	results, completion, err := e.start(ctx, args)
	for i := 0; i < len(results) && err == nil; i++ {
		if bounded := results[i]; e.results[i].dynamic {
			if results[i], err = bounded.trimmed(ctx); err != nil {
				results[i], err = bounded, fmt.Errorf("run: result %d: %w", i, err)
			}
			bounded.Delete()
		}
	}
	if err != nil {
		deleteAll(results)
		return nil, Completion{}, err
	}
	return results, completion, nil
}

func (a *Array) trimmed(ctx context.Context) (*Array, error) {
	const op = "dynamic shape"
	bounded, err := a.acquire(op, wholeShards, nil)
	if err != nil {
		return nil, err
	}
	defer bounded.release()
	if err := bounded.wait(ctx); err != nil {
		return nil, err
	}
	shape, err := bounded[0].dynamicShape(a.geometry.Shape)
	if err != nil {
		return nil, err
	}
	want, err := newSpec(op, a.dtype, shape, a.sharding)
	if err != nil {
		return nil, err
	}
	return build(op, want, nil, a.committed, func(shards shardList) error {
		return stage(ctx, want, shards, func(tiles [][]byte) error { return bounded[0].readRaw(0, tiles[0]) })
	})
}

// dynamicShape returns the real sizes of a ready buffer. A program can set any, so
// they are checked against the bounds.
func (s *storage) dynamicShape(bounds []int64) ([]int64, error) {
	shape, err := s.buffer.UnpaddedDimensions()
	for axis := 0; axis < len(shape) && err == nil; axis++ {
		if len(shape) != len(bounds) || shape[axis] < 0 || shape[axis] > bounds[axis] {
			err = fault.Invalid("the program gave it the shape %v; want one within its bounds, %v", shape, bounds)
		}
	}
	return shape, err
}

// Arrays are stored unpadded, and a program sees shards of one shape. pad and trim convert between the two.

// pad replaces each short shard with one of the shape that a program sees.
func pad(ctx context.Context, s spec, shards shardList) error {
	for i, shard := range shards {
		if extent := s.ownRegion(i).Extent; !slices.Equal(extent, s.geometry.Padded) {
			padded, err := resize(ctx, s.dtype, shard, extent, s.geometry.Padded)
			if err != nil {
				return err
			}
			shards[i] = padded
			shard.release()
		}
	}
	return nil
}

// paddedShard is a short shard of a result, with a reference to what the program
// made and one to the storage, still without a buffer, that the array has.
type paddedShard struct {
	spec
	index       int
	made, short *storage
	caller      *Traceback
}

// trim gives each short shard its buffer, and releases the references.
func trim(shards []paddedShard) (err error) {
	ctx := schedule.Exempt
	for _, p := range shards {
		p.short.unlist() // the cut takes its place
		var cut *storage
		if err == nil {
			cut, err = resize(ctx, p.dtype, p.made, p.geometry.Padded, p.ownRegion(p.index).Extent)
		}
		if err == nil {
			if err = cut.launched.Wait(ctx); err == nil {
				cut.MadeAt.Store(p.caller) // the heap profile lists the cut
				p.short.backBy(cut)
			}
			cut.release()
		}
		shardList{p.made, p.short}.release()
	}
	return err
}

func resize(ctx context.Context, d DType, shard *storage, from, to []int64) (*storage, error) {
	return runOnShard(ctx, "pad", helper.Resize(d, from, to), d, shard, from, to)
}
