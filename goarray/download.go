package goarray

// Reading a shard that the host cannot address.

import (
	"cmp"
	"context"
	"slices"

	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/strided"
	"goarray/goarray/sharding"
)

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
	if err := finishAll([]*future{s.download(d, tile, fetched, scratch.Bytes())}); err != nil {
		return err
	}
	return runCopies(ctx, copyOf(part, to, denseWindow(scratch.Bytes(), fetched, d)))
}

// download has the plugin copy part of a ready shard, which holds tile, to data.
func (s *storage) download(d DType, tile, part sharding.Region, data []byte) *future {
	c := s.memory.device.client
	switch whole := part.Size() == tile.Size(); {
	case whole && (d.Packed() || !c.needsStaging(data)): // only the plugin can unpack
		return c.watchFuture(s.buffer.ToHost(data))
	case whole:
		return background(func() error { return s.downloadBytes(0, data) })
	}
	// The part is a series of runs of bytes, one for each index of the axes
	// before the last one that it does not span.
	last := len(part.Extent) - 1
	for part.Extent[last] == tile.Extent[last] {
		last--
	}
	strides := strided.Dense(tile.Extent, d.Size())
	length := part.Extent[last] * strides[last]
	return background(func() error {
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
		return finishAll([]*future{c.watchFuture(s.buffer.RawToHost(data, offset))})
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
			err := finishAll([]*future{arrived})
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
