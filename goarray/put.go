package goarray

import (
	"context"
	"fmt"
	"slices"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
)

// Mode says what a transfer may do with its source.
type Mode uint8

const (
	// Copy gives an array that nothing done to the source can change. It copies
	// host memory, and shares the shards of an Array that are already in place.
	Copy Mode = iota
	// ForceCopy gives an array with memory of its own.
	ForceCopy
	// Alias shares host memory where it can: on the CPU, for dense row-major
	// data aligned to 64 bytes. The caller must not write to it afterwards. Each
	// bool in it must be the byte 0 or 1; only a copy turns any other into 1.
	Alias
	// Donate is Copy, and deletes a source Array once the transfer has succeeded.
	Donate
	// Share is Alias, and fails with [ErrCannotShare] where that would copy.
	Share
	// CopyLater is Copy, and returns before it has read host memory. The caller
	// must not write to that until the array is ready or Done is called.
	CopyLater
)

func (m Mode) shares() bool { return m == Alias || m == Share }

// Transfer is one item of a batch.
type Transfer struct {
	Value Value
	// To may be nil for an Array, which then stays where it is.
	To   Placement
	Mode Mode
	// Done, if set, is called exactly once, when the runtime has finished with
	// a Host's memory, even if the transfer fails. Under Alias, Share or CopyLater that may be much
	// later, on a thread of the plugin, so it must not block.
	Done func()
}

// Put copies a host value to a placement, or moves an Array there: between any
// two shardings, memories or clients.
func Put(ctx context.Context, v Value, to Placement) (*Array, error) {
	return put(ctx, &Transfer{Value: v, To: to})
}

// PutAll makes several transfers. If one fails it makes no array, and every
// source stays usable.
func PutAll(ctx context.Context, transfers ...Transfer) ([]*Array, error) {
	arrays := make([]*Array, len(transfers))
	for i := range transfers {
		var err error
		if arrays[i], err = put(ctx, &transfers[i]); err == nil && i%256 == 255 {
			err = async.Interrupted(ctx)
		}
		if err == nil {
			continue
		}
		for j, t := range transfers {
			if arrays[j] != nil {
				arrays[j].Delete()
			} else if j > i && t.Done != nil {
				t.Done()
			}
		}
		if len(transfers) > 1 {
			err = fmt.Errorf("%w (item %d of %d)", err, i, len(transfers))
		}
		return nil, err
	}
	for i, t := range transfers {
		if source, ok := t.Value.(*Array); ok && t.Mode == Donate {
			source.donated(arrays[i].madeAt)
		}
	}
	return arrays, nil
}

func put(ctx context.Context, t *Transfer) (*Array, error) {
	const op = "device_put"
	var lent *loan
	if t.Mode.shares() || t.Mode == CopyLater {
		lent = newLoan(t.Done)
		lent.required, lent.briefly = t.Mode == Share, t.Mode == CopyLater
		defer lent.release()
	} else if t.Done != nil {
		defer t.Done()
	}
	if t.Mode > CopyLater {
		return nil, fault.Invalid("%s: %d is not a Mode", op, t.Mode)
	}
	to, committed := resolve(t.To)
	switch v := t.Value.(type) {
	case *Host:
		if v != nil && to != nil {
			return putHost(ctx, op, v, to, committed, lent)
		}
	case *Array:
		if v != nil && to != nil {
			return putArray(ctx, op, v, to, committed, t.Mode)
		} else if v != nil {
			return putArray(ctx, op, v, v.sharding, v.committed, t.Mode)
		}
	}
	return nil, fault.Invalid("%s: the value or its placement is nil; want a Host and a placement, or an Array", op)
}

func putHost(ctx context.Context, op string, h *Host, to *Sharding, committed bool, lent *loan) (*Array, error) {
	if err := h.check(op); err != nil {
		return nil, err
	}
	geometry, err := to.geometryOf(h.Shape)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	want := spec{h.DType, to, geometry}
	if err := guardTransfer(ctx, hostToDevice, true, want); err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	return build(op, want, nil, committed, func(shards shardList) (err error) {
		if lent == nil && want.isWholeOnHost() {
			if shards[0], err = putSmall(h, want); shards[0] != nil || err != nil {
				return err
			}
		}
		if lent != nil && lent.briefly && to.local == nil {
			return scatterLater(*h, want, shards, lent)
		}
		return scatter(ctx, h, want, shards, lent)
	})
}

func scatterLater(h Host, want spec, shards shardList, lent *loan) error {
	p, err := want.promised(shards, async.New())
	if err != nil {
		return err
	}
	h.Shape, h.Strides = want.geometry.Shape, slices.Clone(h.Strides)
	lent.refs.Add(1)
	p.keepLater(nil, func(context.Context) error { return nil }, func(ctx context.Context, backings shardList) error {
		defer lent.release()
		return scatter(ctx, &h, want, backings, nil)
	})
	return nil
}

func putArray(ctx context.Context, op string, a *Array, to *Sharding, committed bool, mode Mode) (*Array, error) {
	if to.client() != a.client() { // two plugins share nothing but the host
		if mode == Share {
			return nil, fault.Refuse(ErrCannotShare, "%s: an array of another client can only be copied", op)
		}
		view, err := a.View(ctx)
		if err != nil {
			return nil, err
		}
		defer view.Release()
		return putHost(ctx, op, &Host{DType: a.dtype, Shape: a.geometry.Shape, Data: view.data}, to, committed, nil)
	}
	want, err := newSpec(op, a.dtype, a.geometry.Shape, to)
	if err != nil {
		return nil, err
	}
	if a.order != nil && a.identical(want) && mode != ForceCopy {
		return build(op, want, a.order, committed, func(shards shardList) error {
			_, err := a.acquire(op, storedShards, shards[:0])
			return err
		})
	}
	if !a.identical(want) && !a.equivalent(want) {
		if err := guardTransfer(ctx, deviceToDevice, true, want); err != nil {
			return nil, fmt.Errorf("%s: %w", op, err)
		}
	}
	return build(op, want, nil, committed, func(shards shardList) error {
		return a.reshardInto(ctx, op, want, shards, mode)
	})
}

func (a *Array) reshardInto(ctx context.Context, op string, want spec, shards shardList, mode Mode) error {
	if a.sharding.local != nil || want.sharding.local != nil {
		return a.moveAcross(ctx, op, want, shards, mode)
	}
	source, err := a.acquire(op, wholeShards, nil)
	if err != nil {
		return err
	}
	defer source.release()
	return reshard(ctx, a.spec, source, want, shards, mode)
}
