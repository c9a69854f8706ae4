package goarray

// Host memory that a GPU reaches directly: the user's own mappings, and the part of the
// host pool through which transfers go. The plugin copies any other memory once more.

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/pjrt"
)

// minMapped is the size below which the plugin's own staging is as quick as ours.
const minMapped = 32 << 10

// mappedMemory is all that is DMA-mapped for one client.
type mappedMemory struct {
	// pool has the spans of the host pool. They stay mapped while they are cached, and
	// until the client's last transfer has ended.
	pool *hostmem.Pins

	mu     sync.Mutex
	ranges []*mappedRange // by address
}

// mappedRange is one mapping. Closing it unmaps it.
type mappedRange struct {
	client   *Client
	data     []byte
	pooled   bool
	byPlugin bool
}

func (m *mappedMemory) open(c *Client) {
	m.pool = hostmem.NewPins(func(pages []byte) (io.Closer, error) { return c.mapRange(pages, true) })
}

// searchLocked returns the index of the first range that ends after data begins, and
// that range if it overlaps data.
func (m *mappedMemory) searchLocked(data []byte) (int, *mappedRange) {
	at, _ := slices.BinarySearchFunc(m.ranges, addressOf(data), func(r *mappedRange, start uintptr) int {
		return cmp.Compare(endOf(r.data)-1, start)
	})
	if at < len(m.ranges) && addressOf(m.ranges[at].data) < endOf(data)+uintptr(1-min(len(data), 1)) {
		return at, m.ranges[at]
	}
	return at, nil
}

func endOf(data []byte) uintptr { return addressOf(data) + uintptr(len(data)) }

// holder returns the range that has all of data, or nil.
func (m *mappedMemory) holder(data []byte) *mappedRange {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, r := m.searchLocked(data); r != nil && addressOf(r.data) <= addressOf(data) && endOf(data) <= endOf(r.data) {
		return r
	}
	return nil
}

// mapRange does not keep the client alive: the caller closes the range before the end.
func (c *Client) mapRange(data []byte, pooled bool) (*mappedRange, error) {
	m, r := &c.mapped, &mappedRange{client: c, data: data, pooled: pooled}
	m.mu.Lock()
	at, other := m.searchLocked(data)
	if other == nil {
		m.ranges = slices.Insert(m.ranges, at, r)
	}
	m.mu.Unlock()
	if other != nil {
		return nil, fault.Invalid("the %d bytes at %#x overlap the mapping of %d at %#x",
			len(data), addressOf(data), len(other.data), addressOf(other.data))
	}
	err := c.handle.DMAMap(data)
	if r.byPlugin = err == nil; errors.Is(err, pjrt.Unimplemented) {
		if err = nil; !c.quirks.OnHost {
			err = c.unimplemented("DMA mapping")
		}
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *mappedRange) Close() (err error) {
	if r.byPlugin {
		// The pool unmaps on a timer, so this must count as work for Idle.
		unmapping := async.New()
		unmapping.Run(func() error { return r.client.handle.DMAUnmap(r.data) })
		err = unmapping.Err()
	}
	m := &r.client.mapped
	m.mu.Lock()
	defer m.mu.Unlock()
	at, _ := m.searchLocked(r.data)
	m.ranges = slices.Delete(m.ranges, at, at+1)
	return err
}

// allocateMapped takes memory from the host pool that is to be copied to or from a device.
func (c *Client) allocateMapped(size int64) (*hostmem.Block, error) {
	if c.quirks.OnHost || size < minMapped || size > minChunked {
		block, err := allocate(size)
		if err == nil {
			c.mapForTransfer(block)
		}
		return block, err
	}
	// Mapping is slow, so transfers of any length make do with a few sizes. Such a block is soon
	// free again, and is mapped even when the results that the user keeps have reached the limit.
	block, err := allocate(1 << bits.Len64(uint64(size-1)))
	if err == nil {
		block.Shrink(size)
		_ = c.mapped.pool.Add(block)
	}
	return block, err
}

// mapForTransfer maps a block if that pays. Mapped memory cannot be swapped out, so it stops at
// the pool's cache limit. A block that is not mapped is only slower to copy.
func (c *Client) mapForTransfer(block *hostmem.Block) {
	size := int64(len(block.Bytes()))
	if !c.quirks.OnHost && size >= minMapped && c.mapped.pool.Bytes()+size <= hostmem.ReadStats().CacheLimit {
		_ = c.mapped.pool.Add(block)
	}
}

// needsStaging reports whether the caller's memory is best copied by way of a mapped block.
func (c *Client) needsStaging(data []byte) bool {
	return !c.quirks.OnHost && len(data) >= minMapped && c.mapped.holder(data) == nil
}

// DMAMapping is host memory that a client's devices reach directly, so that a GPU
// copies to and from it without a stop on the way.
type DMAMapping struct {
	client *Client
	mapped *mappedRange // nil for memory of the pool that was mapped already
	closed atomic.Bool
}

// DMAMap maps memory, which must overlap no other mapping of the client, and stay
// valid until the mapping or the client is closed. [Put], [Array.ReadRaw] and
// [TransferManager.TransferRaw] then copy it without staging. A CPU reaches all host
// memory already, so there the runtime only keeps the list.
func (c *Client) DMAMap(data []byte) (*DMAMapping, error) {
	const op = "dma_map"
	if len(data) == 0 {
		return nil, fault.Invalid("%s: the memory is empty", op)
	}
	if err := c.enter(op); err != nil {
		return nil, err
	}
	m := &DMAMapping{client: c}
	var err error
	if r := c.mapped.holder(data); r == nil || !r.pooled {
		if m.mapped, err = c.mapRange(data, false); err != nil {
			err = fmt.Errorf("%s: %w", op, err)
		}
	}
	if err == nil {
		err = c.adopt(op, m)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close unmaps the memory. No call may still be copying it. Closing twice is harmless.
func (m *DMAMapping) Close() (err error) {
	if m.closed.Swap(true) {
		return nil
	}
	if m.mapped != nil {
		err = m.mapped.Close()
	}
	m.client.disown(m)
	m.client.release()
	return err
}

// IsDMAMapped reports whether all of data lies within one mapping.
func (c *Client) IsDMAMapped(data []byte) bool {
	return !c.closed.Load() && c.mapped.holder(data) != nil
}
