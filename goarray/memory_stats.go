package goarray

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"goarray/pjrt"
)

// MemoryStats describes the device's default memory, under XLA's names. It always
// has "bytes_in_use", "peak_bytes_in_use", "num_allocs" and "largest_alloc_size",
// and "bytes_limit" if there is one.
//
// Where the plugin keeps no statistics, as on the CPU, the runtime counts shards
// and each [Allocation]. That leaves out memory that the user lent, and a running
// program's scratch memory.
func (d *Device) MemoryStats() (map[string]int64, error) {
	if d.remote {
		return nil, d.errRemote("memory_stats")
	}
	if err := d.client.enter("memory_stats"); err != nil {
		return nil, err
	}
	defer d.client.release()
	own, err := d.handle.MemoryStats()
	if err != nil && !errors.Is(err, pjrt.Unimplemented) {
		return nil, fmt.Errorf("memory_stats: %w", err)
	}
	l := &d.standard.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := map[string]int64{"bytes_in_use": l.inUse, "peak_bytes_in_use": l.peak, "num_allocs": l.added, "largest_alloc_size": l.largest}
	maps.Copy(stats, own)
	if l.peakWasReset { // no plugin can reset its own
		stats["peak_bytes_in_use"] = max(l.peak, stats["bytes_in_use"])
	}
	if limit := l.limit.Load(); limit != 0 {
		stats["bytes_limit"] = min(limit, cmp.Or(own["bytes_limit"], limit))
	}
	return stats, nil
}

// ResetPeakMemory makes the peak of [Device.MemoryStats] start again from what is in use.
func (d *Device) ResetPeakMemory() {
	l := &d.standard.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.peak, l.peakWasReset = l.inUse, true
}

// SetMemoryLimit bounds the bytes that the runtime counts in the device's default
// memory; 0 lifts the bound. A call that would exceed it fails with
// [pjrt.ResourceExhausted], and what is already there stays.
func (d *Device) SetMemoryLimit(bytes int64) error {
	if d.remote {
		return d.errRemote("set_memory_limit")
	}
	if bytes < 0 {
		return refuse(ErrInvalid, "set_memory_limit: the limit is %d; want a number of bytes", bytes)
	}
	d.standard.ledger.limit.Store(bytes)
	return nil
}

// LiveArrays returns the arrays that have not been deleted, oldest first. Given
// devices, it returns those with a shard on any of them.
func (c *Client) LiveArrays(on ...*Device) (arrays []*Array) {
	wanted := func(m *Memory) bool { return len(on) == 0 || slices.Contains(on, m.device) }
	c.mu.Lock()
	defer c.mu.Unlock()
	for a := c.arrays; a != nil; a = a.next {
		if slices.ContainsFunc(a.sharding.memories, wanted) {
			arrays = append(arrays, a)
		}
	}
	slices.Reverse(arrays)
	return arrays
}

// LiveExecutables returns the executables that have not been deleted, in no order.
func (c *Client) LiveExecutables() []*Executable {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.executables))
}

func errOutOfMemory(why string) error {
	return status(pjrt.ResourceExhausted, "out of memory: %s", why)
}

// explained is a lack of memory, with what was holding it at the time.
type explained struct {
	error
	holders string
}

func (e *explained) Error() string { return e.error.Error() + e.holders }
func (e *explained) Unwrap() error { return e.error }

// maxExplained is the number of arrays that an error lists.
const maxExplained = 8

// explain adds the largest live arrays to an error for lack of memory. The caller
// holds no array's lock.
func (c *Client) explain(err error) error {
	if err == nil || !errors.Is(err, pjrt.ResourceExhausted) {
		return err
	}
	if _, already := errors.AsType[*explained](err); already {
		return err
	}
	type holder struct {
		*Array
		bytes int64
	}
	var holders []holder
	seen := map[*storage]bool{}
	for _, a := range c.LiveArrays() {
		h := holder{Array: a}
		a.mu.Lock()
		for _, s := range a.shards {
			if failed := s.launched.isDone() && !s.hasBuffer(); !seen[s] && s.ownership != foreign && !failed {
				seen[s], h.bytes = true, h.bytes+s.size
			}
		}
		a.mu.Unlock()
		if h.bytes > 0 {
			holders = append(holders, h)
		}
	}
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	var text strings.Builder
	for i, h := range holders[:min(len(holders), maxExplained)] {
		if i == 0 {
			fmt.Fprintf(&text, "\nThe largest of %d live arrays:", len(holders))
		}
		fmt.Fprintf(&text, "\n%12s  %s on %s", byteString(h.bytes), h.typeString(), h.sharding)
		if h.origin != nil {
			fmt.Fprintf(&text, ", made at %s", h.origin)
		}
	}
	return &explained{err, text.String() + c.largestShared()}
}

func byteString(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/(1<<10), 0
	for ; size >= 1<<10; unit++ {
		size /= 1 << 10
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}
