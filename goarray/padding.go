package goarray

// Arrays are stored unpadded, and a program sees shards of one shape. This file is
// the one place that converts between the two.

import (
	"context"
	"slices"

	"goarray/pjrt"
)

// pad replaces each short shard with one of the shape that a program sees.
func pad(ctx context.Context, s spec, shards shardList) error {
	for i, shard := range shards {
		if extent := s.region(i).Extent; !slices.Equal(extent, s.layout.Padded) {
			padded, err := resize(ctx, s.dtype, shard, extent, s.layout.Padded, true)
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
	position    int
	made, short *storage
}

// unpad gives each short shard its buffer, unless the launch failed, and releases
// the references. Calls that wait for it may fill the device's backlog, so it
// does not count there.
func unpad(shards []paddedShard, err error) error {
	ctx := context.Background()
	for _, p := range shards {
		var cut *storage
		p.short.memory.ledger.remove(&p.short.entry) // the cut takes its place
		if err == nil {
			cut, err = resize(ctx, p.dtype, p.made, p.layout.Padded, p.region(p.position).Extent, false)
		}
		if err == nil {
			if err = cut.launched.wait(ctx); err == nil {
				p.short.buffer, p.short.ready, cut.buffer = cut.buffer, cut.ready, pjrt.Buffer{}
			}
			cut.release()
			p.short.relist()
		}
		p.made.release()
		p.short.release()
	}
	return err
}

func resize(ctx context.Context, d DType, shard *storage, fromShape, toShape []int64, queue bool) (*storage, error) {
	from, err := newSpec("pad", d, fromShape, shard.memory.whole)
	if err != nil {
		return nil, err
	}
	to, err := newSpec("pad", d, toShape, shard.memory.whole)
	if err != nil {
		return nil, err
	}
	resized, err := runHelper(ctx, resizeProgram(d, fromShape, toShape), from, shardList{shard}, to, queue)
	if err != nil {
		return nil, err
	}
	return resized[0], nil
}
