package goarray

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/cuda"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/helper"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// Pin is the address of an array's values on their device, dense and row-major,
// for another library to read. Until Release they stay there unchanged, whatever
// becomes of the array.
type Pin struct {
	view     View // of device memory, which the host may be unable to read
	released atomic.Bool
}

// Pin waits for an array that lies on one device, and pins its memory.
func (a *Array) Pin(ctx context.Context) (*Pin, error) {
	const op = "pin"
	if n := len(a.sharding.memories); n != 1 {
		return nil, fault.Refuse(ErrCannotShare, "%s: the array lies on %d devices; want one, such as a shard", op, n)
	}
	if a.dtype.Packed() || a.dtype == dtype.Token {
		return nil, fault.Refuse(ErrCannotShare, "%s: the elements of %s have no addresses", op, a.typeString())
	}
	if a.order != nil {
		return nil, fault.Refuse(ErrCannotShare, "%s: the array has the layout %s; want a row-major one", op, a.Layout())
	}
	shard, data, err := a.viewShard(ctx, op)
	if err != nil {
		return nil, err
	}
	a.client().counters.views.Add(1)
	return &Pin{view: View{data: data, client: a.client(), shard: shard}}, nil
}

// Address returns the device address, which is 0 for an empty array.
func (p *Pin) Address() uintptr { return addressOf(p.view.data) }

// Release unpins the memory, and does not wait. Libraries let go of a tensor while their kernels
// on it are still queued, so a CUDA GPU's memory is reused only after the work that is now on its
// default stream. Releasing twice is harmless.
func (p *Pin) Release() {
	switch device := p.view.shard.memory.device; {
	case p.released.Swap(true):
	case !device.client.quirks.HasDefaultStream:
		p.view.Release()
	default:
		async.Go(func() error {
			defer p.view.Release()
			return cuda.AwaitDefaultStream(device.info.LocalHardwareID)
		})
	}
}

// DeviceMemory describes an array that another library holds on a device. Its
// values must be complete: nothing here waits for that library's work.
type DeviceMemory struct {
	DType   DType
	Shape   []int64
	Address uintptr
	// Strides is in bytes, and nil means row-major. The elements must be dense,
	// with the axes in any order.
	Strides []int64
	// Done, if set, is called exactly once, when the runtime has finished with the
	// memory, even on failure: the array is gone, and all work that reads it has ended. It may run on a thread of the plugin.
	Done func()
}

// Import makes an array of memory on a device. Under [Alias] or [Share] it shares
// row-major memory that is aligned to 16 bytes, or 64 on the CPU, which must then not be written.
// Otherwise it makes a copy, which has finished when it returns.
func Import(ctx context.Context, m DeviceMemory, on *Device, mode Mode) (*Array, error) {
	const op = "import"
	lent := newLoan(m.Done)
	defer lent.release()
	if on == nil {
		return nil, fault.Invalid("%s: the device is nil", op)
	} else if err := on.checkAddressable(op); err != nil {
		return nil, err
	}
	want, err := newSpec(op, m.DType, m.Shape, on.standard.whole)
	if err != nil {
		return nil, err
	}
	if elements(m.Shape) == 0 {
		return putHost(ctx, op, &Host{DType: m.DType, Shape: m.Shape}, want.sharding, true, nil)
	}
	order, err := m.storedOrder(op)
	if err != nil {
		return nil, err
	}
	rowMajor := slices.IsSorted(order)
	if mode == Share && !rowMajor {
		return nil, fault.Refuse(ErrCannotShare, "%s: sharing takes row-major memory, and the strides are %v", op, m.Strides)
	}
	c := on.client
	aligned := m.Address%quirks.ViewAlignment == 0 && (!c.quirks.OnHost || m.Address%quirks.ZeroCopyAlignment == 0)
	if !aligned && mode == Share && !c.quirks.OnHost { // the CPU plugin refuses it itself
		return nil, fault.Refuse(ErrCannotShare, "%s: sharing takes memory aligned to %d bytes, and the address is %#x", op, quirks.ViewAlignment, m.Address)
	}
	if !aligned && mode != Share && c.quirks.OnHost {
		return putHost(ctx, op, m.asHost(), want.sharding, true, nil)
	}
	shares, stored := rowMajor && aligned && mode.shares(), m.DType
	if stored == dtype.Bool && !shares { // so that the copy is normal
		stored = dtype.Uint8
	}
	have, err := newSpec(op, stored, axisOrder(order).stored(m.Shape), want.sharding)
	if err != nil {
		return nil, err
	}
	return build(op, want, nil, true, func(shards shardList) (err error) {
		if shards[0], err = have.view(m.Address, lent); err != nil {
			return fmt.Errorf("%s: %w", op, err)
		}
		if shares {
			return nil
		}
		replace := func(with *storage, err error) error {
			shards[0].release()
			shards[0] = with
			return err
		}
		// The plugin copies from any address, and needs no compilation for it.
		plain := rowMajor && stored == m.DType
		if plain || !aligned {
			if err := replace(shards[0].copyTo(ctx, on.standard, stored, have.geometry.Shape)); err != nil {
				return err
			}
		}
		if !plain {
			c.countBytes(deviceToDevice, shards[0].Size)
			converted, err := runHelper(ctx, helper.Transpose(stored, m.DType, m.Shape, order), have, shards, want)
			if err != nil {
				return err
			}
			_ = replace(converted[0], nil)
		}
		return shards.wait(ctx)
	})
}

// asHost describes the dense memory of a CPU device.
func (m DeviceMemory) asHost() *Host {
	first := *(**byte)(unsafe.Pointer(&m.Address)) // it lies outside Go's heap
	return &Host{DType: m.DType, Shape: m.Shape, Strides: m.Strides, Data: unsafe.Slice(first, elements(m.Shape)*int64(m.DType.Size()))}
}

// storedOrder lists the axes from the slowest in memory to the fastest.
func (m DeviceMemory) storedOrder(op string) ([]int64, error) {
	switch {
	case m.Address == 0:
		return nil, fault.Invalid("%s: the address is null, and %s is not empty", op, typeString(m.DType, m.Shape))
	case m.DType.Packed():
		return nil, fault.Mistyped("%s: %s is packed on a device; want a type of whole bytes", op, m.DType)
	case m.Strides != nil && len(m.Strides) != len(m.Shape):
		return nil, fault.Invalid("%s: the shape is %v and the strides %v; want one for each axis", op, m.Shape, m.Strides)
	}
	order := make([]int64, len(m.Shape))
	var long []int64 // an axis of size 1 has no stride to speak of, and keeps its place
	for axis, n := range m.Shape {
		if order[axis] = int64(axis); n > 1 {
			long = append(long, int64(axis))
		}
	}
	if m.Strides == nil {
		return order, nil
	}
	stride := int64(m.DType.Size())
	for _, position := range slices.Backward(long) {
		i := slices.IndexFunc(long, func(axis int64) bool { return m.Strides[axis] == stride })
		if i < 0 {
			return nil, fault.Invalid("%s: %s has the strides %v; want dense memory, without gaps or broadcasting",
				op, typeString(m.DType, m.Shape), m.Strides)
		}
		order[position] = long[i]
		stride *= m.Shape[long[i]]
	}
	return order, nil
}

// view makes a single-device shard of foreign device memory.
func (s spec) view(address uintptr, lent *loan) (*storage, error) {
	memory := s.sharding.memories[0]
	lent.refs.Add(1)
	buffer, err := s.client().handle.ViewOfDeviceBuffer(address, pjrt.ElementType(s.dtype), s.geometry.Shape, memory.handle, lent.release)
	if err != nil {
		return nil, err
	}
	shard, err := newShard(buffer, memory, s.dtype, s.geometry.Shape, foreign)
	if err == nil {
		shard.lender = lent
	}
	return shard, err
}
