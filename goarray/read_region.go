package goarray

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/strided"
	"goarray/goarray/sharding"
)

// ReadRegion waits for the array and copies one region of it, in row-major
// order, to data, which has exactly its size. It transfers only that region, and
// keeps no host copy. The exception is a type narrower than a byte, whose shards
// are transferred whole.
func (a *Array) ReadRegion(ctx context.Context, r sharding.Region, data []byte) error {
	const op = "read"
	if a.dtype == dtype.Token {
		return errTokenRead
	}
	inside := len(r.Origin) == len(a.geometry.Shape) && len(r.Extent) == len(r.Origin)
	for axis := 0; inside && axis < len(r.Origin); axis++ {
		inside = r.Origin[axis] >= 0 && r.Extent[axis] >= 0 && r.Extent[axis] <= a.geometry.Shape[axis]-r.Origin[axis]
	}
	if !inside {
		return fault.Invalid("%s: the region of %v at %v is not within %s", op, r.Extent, r.Origin, a.typeString())
	}
	if size := a.hostBytes(r.Extent); size != int64(len(data)) {
		return fault.Invalid("%s: the region takes %d bytes, but there is room for %d", op, size, len(data))
	}
	if err := guardTransfer(ctx, deviceToHost, true, a.spec); err != nil {
		return fmt.Errorf("%s: %w", op, err)
	}
	shards, err := a.acquire(op, wholeShards, nil)
	if err != nil {
		return err
	}
	defer shards.release()
	return readRegion(ctx, a.spec, shards, r, data)
}

var errTokenRead = fault.Mistyped("read: a token has no values; wait for it instead")

// readRegion reads each distinct tile that overlaps r once, into its place in data.
func readRegion(ctx context.Context, s spec, shards shardList, r sharding.Region, data []byte) (err error) {
	if err := shards.wait(ctx); err != nil {
		return err
	}
	s.client().countBytes(deviceToHost, int64(len(data)))
	to := denseWindow(data, r, s.dtype)
	var copies []strided.Copy
	var downloads []*async.Future
	for t, tile := range s.geometry.Tiles {
		part, overlaps := intersect(tile, r)
		if !overlaps || err != nil {
			continue
		}
		shard := shards[s.geometry.Holders[t][0]]
		if s.direct() {
			var memory []byte
			if memory, err = shard.bytes(); err == nil {
				copies = append(copies, copyOf(part, to, denseWindow(memory, tile, s.dtype)))
			}
		} else if target, ok := to.contiguous(part); ok && (!s.dtype.Packed() || part.Size() == tile.Size()) {
			downloads = append(downloads, shard.download(s.dtype, tile, part, target))
		} else {
			err = shard.downloadStrided(ctx, s.dtype, tile, part, to)
		}
	}
	if err = cmp.Or(err, async.Finish(downloads...)); err != nil {
		return err
	}
	return runCopies(ctx, copies...)
}

func intersect(a, b sharding.Region) (both sharding.Region, overlap bool) {
	both = sharding.Region{Origin: slices.Clone(a.Origin), Extent: slices.Clone(a.Extent)}
	for axis := range both.Origin {
		both.Origin[axis] = max(a.Origin[axis], b.Origin[axis])
		both.Extent[axis] = min(a.Origin[axis]+a.Extent[axis], b.Origin[axis]+b.Extent[axis]) - both.Origin[axis]
		if both.Extent[axis] <= 0 {
			return both, false
		}
	}
	return both, true
}

// hostBytes waits for shards that are all addressable and returns their values, in
// place if it can. They stay valid until release, whatever the caller lets go of.
func hostBytes(ctx context.Context, s spec, shards shardList) (data []byte, release func(), err error) {
	if err := shards.wait(ctx); err != nil {
		return nil, nil, err
	}
	size := s.hostBytes(s.geometry.Shape)
	if size == 0 {
		return nil, func() {}, nil
	}
	if s.direct() && len(s.geometry.Tiles) == 1 {
		if data, err = shards[0].bytes(); err != nil {
			return nil, nil, err
		}
		return data, shards[0].retain().release, nil
	}
	block, err := s.client().allocateMapped(size)
	if err != nil {
		return nil, nil, err
	}
	if err := readRegion(ctx, s, shards, sharding.Region{Origin: make([]int64, len(s.geometry.Shape)), Extent: s.geometry.Shape}, block.Bytes()); err != nil {
		block.Release()
		return nil, nil, err
	}
	return block.Bytes(), block.Release, nil
}

// downloadStrided is download to a place that is not contiguous, through scratch memory.
func (s *storage) downloadStrided(ctx context.Context, d DType, tile, part sharding.Region, to window) error {
	fetched := part
	if d.Packed() {
		fetched = tile
	}
	scratch, err := s.memory.device.client.allocateMapped(fetched.Size() * int64(d.Size()))
	if err != nil {
		return err
	}
	defer scratch.Release()
	if err := async.Finish(s.download(d, tile, fetched, scratch.Bytes())); err != nil {
		return err
	}
	return runCopies(ctx, copyOf(part, to, denseWindow(scratch.Bytes(), fetched, d)))
}

// download has the plugin copy part of a ready shard, which holds tile and which the host cannot address, to data.
func (s *storage) download(d DType, tile, part sharding.Region, data []byte) *async.Future {
	c := s.memory.device.client
	switch whole := part.Size() == tile.Size(); {
	case whole && (d.Packed() || !c.needsStaging(data)): // only the plugin can unpack
		return c.watchFuture(s.buffer.ToHost(data))
	case whole:
		return async.Go(func() error { return s.downloadBytes(0, data) })
	}
	// The part is a series of runs of bytes, one for each index of the axes
	// before the last one that it does not span.
	last := len(part.Extent) - 1
	for part.Extent[last] == tile.Extent[last] {
		last--
	}
	strides := strided.Dense(tile.Extent, d.Size())
	length := part.Extent[last] * strides[last]
	return async.Go(func() error {
		for run := range elements(part.Extent[:last]) {
			offset, rest := (part.Origin[last]-tile.Origin[last])*strides[last], run
			for axis := last - 1; axis >= 0; axis-- {
				offset += (part.Origin[axis] - tile.Origin[axis] + rest%part.Extent[axis]) * strides[axis]
				rest /= part.Extent[axis]
			}
			if err := s.downloadBytes(offset, data[run*length:][:length]); err != nil {
				return err
			}
		}
		return nil
	})
}

// downloadBytes fills data with a ready shard's stored bytes from an offset on. What is large and
// not mapped goes through mapped memory, a chunk being copied out while the next comes.
func (s *storage) downloadBytes(offset int64, data []byte) (err error) {
	c := s.memory.device.client
	if !c.needsStaging(data) {
		return async.Finish(c.watchFuture(s.buffer.RawToHost(data, offset)))
	}
	takeLast := func() error { return nil }
	for part := range slices.Chunk(data, chunkBytes) {
		var block *hostmem.Block
		if block, err = c.allocateMapped(int64(len(part))); err != nil {
			break
		}
		arrived, takePrevious := c.watchFuture(s.buffer.RawToHost(block.Bytes(), offset)), takeLast
		takeLast = func() error {
			defer block.Release()
			err := async.Finish(arrived)
			if err == nil {
				copyBytes(part, block.Bytes())
			}
			return err
		}
		if err = takePrevious(); err != nil {
			break
		}
		offset += int64(len(part))
	}
	return cmp.Or(err, takeLast())
}
