package goarray

import (
	"cmp"
	"context"
	"fmt"

	"goarray/goarray/internal/fault"
)

// ReadRaw waits for an array that lies on one device, and fills data with its bytes
// from an offset on, as the device stores them: in the array's layout, and packed.
func (a *Array) ReadRaw(ctx context.Context, offset int64, data []byte) error {
	s, err := a.rawShard(ctx, "read_raw", deviceToHost, offset, data)
	if err != nil {
		return err
	}
	defer s.release()
	a.client().countBytes(deviceToHost, int64(len(data)))
	return s.readRaw(offset, data)
}

// WriteRaw waits for an array that lies on one device, and replaces its stored bytes
// from an offset on. It changes the values of this array alone: if a clone, a view or
// running work may read the memory, or the host cannot address it, the array first
// gets a copy of its own.
func (a *Array) WriteRaw(ctx context.Context, offset int64, data []byte) error {
	for written := false; !written; { // again if another write has replaced the shard
		s, err := a.rawShard(ctx, "write_raw", hostToDevice, offset, data)
		if err != nil {
			return err
		}
		if written = len(data) == 0 || a.writeInPlace(s, offset, data); !written {
			written, err = a.writeToCopy(ctx, s, offset, data)
		}
		s.release()
		if err != nil {
			return a.client().explain(fmt.Errorf("write_raw: %w", err))
		}
	}
	a.client().countBytes(hostToDevice, int64(len(data)))
	return nil
}

// rawShard checks a raw copy, and returns a reference to the ready shard.
func (a *Array) rawShard(ctx context.Context, op string, way direction, offset int64, data []byte) (*storage, error) {
	if err := a.sharding.checkAddressable(op); err != nil {
		return nil, err
	}
	if err := a.checkRaw(ctx, way, offset, data); err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	shards, err := a.acquire(op, storedShards, nil)
	if err != nil {
		return nil, err
	}
	if err := shards.wait(ctx); err != nil {
		shards.release()
		return nil, err
	}
	return shards[0], nil
}

func (s spec) checkRaw(ctx context.Context, way direction, offset int64, data []byte) error {
	if n := len(s.sharding.memories); n != 1 {
		return fault.Invalid("the array lies on %d devices; want one, such as a shard", n)
	}
	if size := deviceBytes(s.dtype, s.geometry.Shape); offset < 0 || offset > size-int64(len(data)) {
		return fault.Invalid("%d bytes at offset %d are not within the %d bytes of %s", len(data), offset, size, s.typeString())
	}
	return guardTransfer(ctx, way, true, s)
}

func (s *storage) readRaw(offset int64, data []byte) error {
	c := s.memory.device.client
	if len(data) == 0 {
		return nil
	}
	if !c.hostAddressable {
		return s.downloadBytes(offset, data)
	}
	memory, err := s.bytes()
	if err == nil {
		copy(data, memory[offset:])
	}
	return err
}

// writeInPlace reports whether it could. A running program holds no reference to its
// arguments, so it takes an idle device to be sure that none reads the shard.
func (a *Array) writeInPlace(s *storage, offset int64, data []byte) (written bool) {
	c := a.client()
	if !c.hostAddressable {
		return false
	}
	c.scheduler.TryIdle(s.memory.device.index, func() {
		memory, err := s.bytes()
		a.mu.Lock()
		defer a.mu.Unlock()
		if err == nil && a.state == stateLive && a.shards[0] == s && s.onlyUsers(2) && cmp.Or(s.backing, s).copies.Load() == 0 {
			copy(memory[offset:], data)
			a.host.release()
			a.host, written = nil, true
		}
	})
	return written
}

// writeToCopy reports whether the array still had the shard, and now has the copy.
func (a *Array) writeToCopy(ctx context.Context, s *storage, offset int64, data []byte) (bool, error) {
	block, err := a.client().allocateMapped(s.Size)
	if err != nil {
		return false, err
	}
	defer block.Release()
	if int64(len(data)) < s.Size {
		if err := s.readRaw(0, block.Bytes()); err != nil {
			return false, err
		}
	}
	copy(block.Bytes()[offset:], data)
	changed, err := uploadRaw(s.memory, a.dtype, a.order.stored(a.geometry.Shape), block.Bytes())
	if err != nil {
		return false, err
	}
	defer changed.release()
	if err := changed.wait(ctx); err != nil {
		return false, err
	}
	changed.MadeAt.Store(s.MadeAt.Load())
	return a.swapShard(s, changed, true), nil
}

// swapShard gives the array a reference to with in place of the one to old, and
// reports whether it had that.
func (a *Array) swapShard(old, with *storage, valuesDiffer bool) (swapped bool) {
	var host *hostCopy
	a.mu.Lock()
	for i, s := range a.shards {
		if s == old {
			a.shards[i], swapped = with.retain(), true
		}
	}
	if swapped && valuesDiffer {
		host, a.host = a.host, nil
	}
	a.mu.Unlock()
	host.release()
	if swapped {
		old.release()
	}
	return swapped
}
