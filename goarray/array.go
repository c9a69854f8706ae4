package goarray

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"goarray/goarray/internal/fault"
)

type state uint8

const (
	stateLive     state = iota
	stateDonating       // lent to a launch, which gives the shards back if it fails
	stateDonated
	stateDeleted
	stateClosed
)

// Array is an immutable n-dimensional array on one device or spread over many.
// Its type, shape and sharding stay readable after it is deleted.
type Array struct {
	spec
	order      axisOrder
	committed  bool
	madeAt     *Traceback
	prev, next *Array // guarded by the client's mu

	mu     sync.Mutex // guards the fields below
	state  state
	donor  *Traceback // the call that it was donated to
	shards shardList
	single [1]*storage // backs shards on one device, to save an allocation
	host   *hostCopy
}

// DType returns the element type.
func (a *Array) DType() DType { return a.dtype }

// Shape returns the size of each axis of the whole array.
func (a *Array) Shape() []int64 { return slices.Clone(a.geometry.Shape) }

// Size returns the number of elements.
func (a *Array) Size() int64 { return elements(a.geometry.Shape) }

// NBytes returns the size of the whole array on the host.
func (a *Array) NBytes() int64 { return a.hostBytes(a.geometry.Shape) }

// Sharding returns where the array lies.
func (a *Array) Sharding() *Sharding { return a.sharding }

// Client returns the client that owns the array.
func (a *Array) Client() *Client { return a.client() }

// Committed reports whether the array was placed on purpose. A program refuses
// a committed array that lies elsewhere than it wants, and moves any other.
func (a *Array) Committed() bool { return a.committed }

// String gives the type and the place, not the values.
func (a *Array) String() string { return fmt.Sprintf("Array(%s on %s)", a.typeString(), a.sharding) }

// donated ends the array as given to the call at that place.
func (a *Array) donated(at *Traceback) {
	a.mu.Lock()
	if a.state == stateLive {
		a.donor = at
	}
	a.mu.Unlock()
	a.end(stateDonated)
}

// Delete lets go of the array's memory. Clones, views and running work keep what
// they use. Deleting twice is harmless.
func (a *Array) Delete() { a.end(stateDeleted) }

func deleteAll(arrays []*Array) {
	for _, a := range arrays {
		a.Delete()
	}
}

func (a *Array) end(final state) {
	a.mu.Lock()
	if a.state > stateDonating {
		a.mu.Unlock()
		return
	}
	shards, host := a.shards, a.host
	a.state, a.shards, a.host = final, nil, nil
	a.mu.Unlock()
	a.client().forget(a)
	host.release()
	shards.release()
}

// IsDeleted reports whether the array was deleted or donated, or its client closed.
func (a *Array) IsDeleted() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state != stateLive
}

// Completion returns the end of the work that makes the array.
func (a *Array) Completion() (Completion, error) { return a.completion("wait", nil) }

func (a *Array) completion(op string, room shardList) (Completion, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.state != stateLive {
		return Completion{}, a.goneLocked(op)
	}
	return Completion{shards: append(room, a.shards...)}, nil
}

// IsReady reports whether the work that makes the array has ended, well or not.
func (a *Array) IsReady() (bool, error) {
	var room [8]*storage
	c, err := a.completion("is_ready", room[:0])
	return err == nil && c.IsReady(), err
}

// Wait blocks until the array is ready, and returns the failure of the work that
// makes it, if any.
func (a *Array) Wait(ctx context.Context) error {
	var room [8]*storage
	c, err := a.completion("wait", room[:0])
	if err != nil {
		return err
	}
	return c.Wait(ctx)
}

// Clone returns an array with the same values and a lifetime of its own. It
// shares the memory, so donating either one copies while the other lives.
func (a *Array) Clone() (*Array, error) {
	return build("clone", a.spec, a.order, a.committed, func(shards shardList) error {
		_, err := a.acquire("clone", storedShards, shards[:0])
		return err
	})
}

// OnDeviceSize returns the bytes that the shards take on all devices, replicas included.
// A shard in another process counts as its elements, packed.
func (a *Array) OnDeviceSize(ctx context.Context) (total int64, err error) {
	err = a.eachBuffer(ctx, "on_device_size", func(s *storage) error {
		size, err := s.buffer.OnDeviceSize()
		total += size
		return err
	})
	for position, m := range a.sharding.memories {
		if err == nil && !m.device.IsAddressable() {
			total += deviceBytes(a.dtype, a.geometry.Tiles[a.geometry.TileOf[position]].Extent)
		}
	}
	return total, err
}

// UnsafePointer returns the device address of an array that lies on one device.
// It does not wait for the values, and holds only while the array lives.
func (a *Array) UnsafePointer(ctx context.Context) (address uintptr, err error) {
	const op = "unsafe_buffer_pointer"
	if n := len(a.sharding.memories); n != 1 {
		return 0, fault.Invalid("%s: the array lies on %d devices; want one, such as a shard", op, n)
	} else if err := a.sharding.checkAddressable(op); err != nil {
		return 0, err
	}
	err = a.eachBuffer(ctx, op, func(s *storage) error {
		pointer, err := s.buffer.Pointer()
		address = uintptr(pointer)
		return err
	})
	return address, err
}

// eachBuffer visits the shards once they have buffers.
func (a *Array) eachBuffer(ctx context.Context, op string, visit func(*storage) error) error {
	shards, err := a.acquire(op, storedShards, nil)
	if err != nil {
		return err
	}
	defer shards.release()
	for _, s := range shards {
		if err := s.launched.Wait(ctx); err != nil {
			return err
		}
		if err := visit(s); err != nil {
			return err
		}
	}
	return nil
}
