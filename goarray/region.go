package goarray

import (
	"context"
	"fmt"
	"slices"

	"goarray/goarray/dtype"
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
	inside := len(r.Origin) == len(a.layout.Shape) && len(r.Extent) == len(r.Origin)
	for axis := 0; inside && axis < len(r.Origin); axis++ {
		inside = r.Origin[axis] >= 0 && r.Extent[axis] >= 0 && r.Extent[axis] <= a.layout.Shape[axis]-r.Origin[axis]
	}
	if !inside {
		return refuse(ErrInvalid, "%s: the region of %v at %v is not within %s", op, r.Extent, r.Origin, a.typeString())
	}
	if size := a.hostBytes(r.Extent); size != int64(len(data)) {
		return refuse(ErrInvalid, "%s: the region takes %d bytes, but there is room for %d", op, size, len(data))
	}
	if err := guardTransfer(ctx, deviceToHost, true, a.spec); err != nil {
		return fmt.Errorf("%s: %w", op, err)
	}
	shards, err := a.acquire(op, nil)
	if err != nil {
		return err
	}
	defer shards.release()
	return readRegion(ctx, a.spec, shards, r, data)
}

var errTokenRead = refuse(ErrType, "read: a token has no values; wait for it instead")

// readRegion reads each distinct tile that overlaps r once, into its place in data.
func readRegion(ctx context.Context, s spec, shards shardList, r sharding.Region, data []byte) (err error) {
	if err := shards.wait(ctx); err != nil {
		return err
	}
	s.client().transfer(deviceToHost, int64(len(data)))
	to := denseWindow(data, r, s.dtype)
	var copies []strided.Copy
	var downloads []*future
	for t, tile := range s.layout.Tiles {
		part, overlaps := intersect(tile, r)
		if !overlaps || err != nil {
			continue
		}
		shard := shards[s.layout.Holders[t][0]]
		if s.direct() {
			var memory []byte
			if memory, err = shard.bytes(); err == nil {
				copies = append(copies, copyOf(part, to, denseWindow(memory, tile, s.dtype)))
			}
		} else if place, ok := to.contiguous(part); ok && (!s.dtype.Packed() || part.Size() == tile.Size()) {
			downloads = append(downloads, shard.download(s.dtype, tile, part, place))
		} else {
			err = shard.downloadStrided(ctx, s.dtype, tile, part, to)
		}
	}
	if failure := finishAll(downloads); err == nil {
		err = failure
	}
	if err != nil {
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

// finishAll cannot be abandoned: the plugin writes to the caller's memory until
// the downloads end. Their sources are ready, so that does not take long.
func finishAll(downloads []*future) (err error) {
	for _, f := range downloads {
		if failure := f.wait(context.Background()); err == nil {
			err = failure
		}
	}
	return err
}
