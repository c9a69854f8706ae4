package goarray

import (
	"errors"
	"fmt"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/pjrt"
)

// sharedKind labels shared blocks in the ledger and the heap profile.
const sharedKind = "shared"

// SharedBlock is host memory that a client's devices can reach: the CPU reads it
// in place, and for any other plugin it is pinned and DMA-mapped. It stays valid
// after the client is closed, until it is released.
type SharedBlock struct {
	block   *hostmem.Block
	account *Allocation
}

// AllocShared returns a block that is aligned for [Alias], with undefined
// contents. It counts, under the kind "shared", in the device's default memory on
// the CPU and in its pinned_host memory elsewhere. The caller releases it.
func (d *Device) AllocShared(size int64) (*SharedBlock, error) {
	const op = "allocate shared memory"
	if size < 0 {
		return nil, fault.Invalid("%s: the size is %d; want 0 or more", op, size)
	}
	if err := d.checkAddressable(op); err != nil {
		return nil, err
	}
	c := d.client
	if err := c.enter(op); err != nil {
		return nil, err
	}
	defer c.release()

	// The pool comes first, since a size that it refuses must not become the peak.
	block, err := allocate(size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	account, err := d.sharedMemory().Account(sharedKind, size)
	if err == nil && !c.hostAddressable {
		// Where the plugin cannot map it, it stays ordinary memory, which is only slower to upload.
		if err = c.mapped.pool.Add(block); errors.Is(err, pjrt.Unimplemented) {
			err = nil
		} else if err != nil {
			account.Release()
		}
	}
	if err != nil {
		block.Release()
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	return &SharedBlock{block, account}, nil
}

func (d *Device) sharedMemory() *Memory {
	if !d.client.quirks.OnHost {
		if pinned, err := d.Memory("pinned_host"); err == nil {
			return pinned
		}
	}
	return d.standard
}

// Bytes returns the block's memory, which Go's collector does not own.
func (b *SharedBlock) Bytes() []byte { return b.block.Bytes() }

// Zeroed reports whether the block was known to hold only zeros when it was made.
func (b *SharedBlock) Zeroed() bool { return b.block.Zeroed() }

// Release frees the block. Releasing twice is harmless.
func (b *SharedBlock) Release() {
	b.account.Release()
	b.block.Release()
}
