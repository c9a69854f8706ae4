package goarray

import (
	"context"
	"slices"
)

// AssemblePadded is [Assemble], but also takes a short shard that is padded at its ends to the
// shape of the largest, as a program sees it. That one is copied without its padding.
func AssemblePadded(ctx context.Context, d DType, shape []int64, to Placement, parts ...*Array) (*Array, error) {
	want, _, err := anySpec("assemble", d, shape, to)
	if err != nil {
		return nil, err
	}
	at, parts := want.sharding.positions(), slices.Clone(parts)
	for i, part := range parts {
		if part == nil || len(part.sharding.memories) != 1 || !slices.Equal(part.geometry.Shape, want.geometry.Padded) {
			continue // Assemble takes or refuses it
		}
		if position, found := at[part.sharding.memories[0]]; found && !slices.Equal(want.region(position).Extent, part.geometry.Shape) {
			if parts[i], err = part.corner(ctx, want.region(position).Extent); err != nil {
				return nil, err
			}
			defer parts[i].Delete()
		}
	}
	return Assemble(d, shape, to, parts...)
}

// corner copies the first elements along each axis of an array on one device.
func (a *Array) corner(ctx context.Context, extent []int64) (*Array, error) {
	const op = "assemble"
	want, err := newSpec(op, a.dtype, extent, a.sharding)
	if err != nil {
		return nil, err
	}
	whole, err := a.acquire(op, wholeShards, nil)
	if err != nil {
		return nil, err
	}
	defer whole.release()
	return build(op, want, nil, a.committed, func(shards shardList) (err error) {
		shards[0], err = resize(ctx, a.dtype, whole[0], a.geometry.Shape, extent)
		return err
	})
}
