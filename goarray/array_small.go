package goarray

// Making and destroying a buffer costs more than all the rest of a small transfer, and many small
// arrays are only ever read by the host. So on the CPU such a shard is a block of pooled memory,
// which is lent to the plugin when something first acquires the shard.

import (
	"context"
	"fmt"
	"sync/atomic"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// isWholeOnHost reports whether the array is one shard, which the runtime reads and writes itself.
func (s spec) isWholeOnHost() bool {
	return s.direct() && len(s.sharding.memories) == 1 && s.sharding.local == nil
}

// pooled returns the one shard of an array that is whole on the host, with the values that fill writes.
func (s spec) pooled(fill func(values []byte) error) (*storage, error) {
	size := s.hostBytes(s.geometry.Shape)
	if size == 0 {
		return s.copyIn(0, nil)
	}
	shard := new(storage).init(s.sharding.memories[0], s.dtype, s.geometry.Shape, exclusive)
	err := shard.list()
	if err == nil {
		shard.block, err = allocate(size)
	}
	if err == nil {
		err = fill(shard.block.Bytes())
	}
	if err != nil {
		shard.release()
		return nil, err
	}
	return shard, nil
}

// putSmall makes the pooled shard of a small, dense value. It returns nil for any other.
func putSmall(h *Host, want spec) (*storage, error) {
	size := want.hostBytes(h.Shape)
	if size == 0 || size > quirks.MaxPluginCopy {
		return nil, nil
	}
	data, fits := h.asShard()
	if !fits {
		return nil, nil
	}
	want.client().countBytes(hostToDevice, size)
	return want.pooled(func(values []byte) error {
		copy(values, data)
		return nil
	})
}

// ensureBuffer lends the block of a pooled shard to the plugin, unless that has it already.
func (s spec) ensureBuffer(shard *storage) error {
	shard.lending.Lock()
	defer shard.lending.Unlock()
	if shard.buffer != (pjrt.Buffer{}) {
		return nil
	}
	buffer, done, err := s.hostBuffer(0, shard.block.Bytes(), pjrt.MutableZeroCopy)
	if err != nil {
		return err
	}
	block := shard.block
	block.Retain() // after a donation in place, the plugin has it until the result dies
	s.client().watch(done, func(error) { block.Release() })
	shard.buffer = buffer
	return nil
}

// maxWaitingComputations is how many calls of Compute may be left to the background before one waits.
const maxWaitingComputations = 256

var waitingComputations atomic.Int32

// Compute makes an array on one CPU device whose values come from the caller's own code, which for a
// small array is far quicker than compiling a program. fill writes the dense, row-major result, given
// the values of the operands, and must keep none of these slices. Each bool is the byte 0 or 1.
//
// If the operands are ready, fill has run when Compute returns. Otherwise it runs on another goroutine
// once they are, and the array carries its failure or theirs, as a program's result does. Nothing here
// counts as a transfer. It needs host fast paths, and operands for which [Array.ViewsInPlace] holds.
func Compute(ctx context.Context, d DType, shape []int64, to Placement, operands []*Array, fill func(result []byte, operands [][]byte) error) (*Array, error) {
	const op = "compute"
	want, committed, err := placedSpec(op, d, shape, to)
	if err != nil {
		return nil, err
	}
	if !want.isWholeOnHost() {
		return nil, fault.Invalid("%s: got %s on %s; want one CPU device with host fast paths, and whole bytes", op, want.typeString(), want.sharding)
	}
	var source shardList
	defer func() { source.release() }()
	for i, a := range operands {
		if a == nil || !a.ViewsInPlace() {
			return nil, fault.Invalid("%s: operand %d is %v; want an array that the host reads in place", op, i, a)
		}
		shard, err := a.firstShard(op)
		if err != nil {
			return nil, err
		}
		source = append(source, shard)
	}
	return build(op, want, nil, committed, func(shards shardList) (err error) {
		if len(source) == 0 {
			shards[0], err = want.pooled(func(result []byte) error { return fill(result, nil) })
			return err
		}
		return want.computeFrom(ctx, source, shards, fill)
	})
}

func (s spec) computeFrom(ctx context.Context, source, shards shardList, fill func([]byte, [][]byte) error) error {
	produce := func(_ context.Context, made shardList) (err error) {
		operands := make([][]byte, len(source))
		for i, shard := range source {
			if operands[i], err = shard.bytes(); err != nil {
				return err
			}
		}
		made[0], err = s.pooled(func(result []byte) error { return fill(result, operands) })
		return err
	}
	outside := source.externals()
	if source.isReady() || outside == nil && waitingComputations.Load() >= maxWaitingComputations {
		if err := source.wait(ctx); err == nil {
			return produce(ctx, shards)
		} else if !isCarried(err) {
			return fmt.Errorf("compute: %w", err)
		}
	}
	p, err := s.promised(shards, outside.Then())
	if err != nil {
		return err
	}
	held := source.retained()
	waitingComputations.Add(1)
	p.keepLater(held, func(ctx context.Context) error {
		defer waitingComputations.Add(-1)
		return held.wait(ctx)
	}, func(ctx context.Context, backings shardList) error {
		if err := produce(ctx, backings); err != nil || backings[0].block == nil {
			return err
		}
		return s.ensureBuffer(backings[0]) // a deferred shard shares its backing's buffer
	})
	return nil
}
