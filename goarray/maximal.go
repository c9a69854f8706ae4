package goarray

// A maximal sharding puts a value of a partitioned program on one of its devices.
// The compiled code still has a whole buffer for it on each, so a launch treats it
// as replicated, and this file converts on the way in and out.

import (
	"context"
	"slices"

	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// soleMemory returns the memory that holds a value with a maximal sharding.
func (e *Executable) soleMemory(tiling *sharding.HLO, kind string) (*Memory, error) {
	if e.signature.Replicas > 1 {
		return nil, status(pjrt.Unimplemented, "its sharding is %s in a program with replicas; want a tiled or replicated one", tiling)
	}
	for position, d := range e.devices {
		if here, err := sharding.Maximal(position); err == nil && here.Key() == tiling.Key() {
			return d.Memory(kind)
		}
	}
	return nil, refuse(ErrInvalid, "its sharding is %s, and the program has %d partitions", tiling, len(e.devices))
}

func (e *Executable) startMaximal(ctx context.Context, given []Value) ([]*Array, Completion, error) {
	if len(given) != len(e.parameters) {
		return e.start(ctx, given, true) // which refuses them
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
			return nil, Completion{}, argumentError(i, refuse(ErrInvalid,
				"the array is committed to %s, but the program takes %s; move it there with device_put", a.sharding, p.only))
		}
		movable, err := a.Rewrap(a.layout.Shape, Uncommitted(p.only))
		if err != nil {
			return nil, Completion{}, argumentError(i, err)
		}
		defer movable.Delete()
		args[i] = movable
	}
	results, completion, err := e.start(ctx, args, true)
	if err != nil {
		return nil, Completion{}, err
	}
	for _, i := range e.donors {
		if args[i] != given[i] {
			given[i].(*Array).donated(e.client.origin())
		}
	}
	for i, p := range e.results {
		if p.only != nil && err == nil {
			var shard Shard
			if shard, err = results[i].Shard(slices.Index(p.sharding.memories, p.only)); err == nil {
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
