package goarray

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/reclaim"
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
	if err := d.checkAddressable("memory_stats"); err != nil {
		return nil, err
	}
	if err := d.client.enter("memory_stats"); err != nil {
		return nil, err
	}
	defer d.client.release()
	own, err := d.handle.MemoryStats()
	if err != nil && !errors.Is(err, pjrt.Unimplemented) {
		return nil, fmt.Errorf("memory_stats: %w", err)
	}
	t := d.standard.ledger.Totals()
	stats := map[string]int64{"bytes_in_use": t.InUse, "peak_bytes_in_use": t.Peak, "num_allocs": t.Added, "largest_alloc_size": t.Largest}
	maps.Copy(stats, own)
	if t.PeakWasReset { // no plugin can reset its own
		stats["peak_bytes_in_use"] = max(t.Peak, stats["bytes_in_use"])
	}
	if limit := d.standard.ledger.Limit.Load(); limit != 0 {
		stats["bytes_limit"] = min(limit, cmp.Or(own["bytes_limit"], limit))
	}
	return stats, nil
}

// ResetPeakMemory makes the peak of [Device.MemoryStats] start again from what is in use.
func (d *Device) ResetPeakMemory() { d.standard.ledger.ResetPeak() }

// SetMemoryLimit bounds the bytes that the runtime counts in the device's default
// memory; 0 lifts the bound. A call that would exceed it fails with
// [pjrt.ResourceExhausted], and what is already there stays.
func (d *Device) SetMemoryLimit(bytes int64) error {
	if err := d.checkAddressable("set_memory_limit"); err != nil {
		return err
	}
	if bytes < 0 {
		return fault.Invalid("set_memory_limit: the limit is %d; want a number of bytes", bytes)
	}
	d.standard.ledger.Limit.Store(bytes)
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

// direction is the way that a transfer goes.
type direction int

const (
	hostToDevice direction = iota
	deviceToHost
	deviceToDevice
)

type counters struct {
	arrays, views atomic.Int64
	moved         [3]atomic.Int64
}

// countBytes counts a copy of an array's bytes. Sharing memory is not one.
func (c *Client) countBytes(way direction, bytes int64) { c.counters.moved[way].Add(bytes) }

// Stats counts what a client holds and what it has copied.
type Stats struct {
	Arrays, Executables, Views int64
	// Buffers counts shards, each once however many arrays and views share it,
	// and Bytes adds up their sizes.
	Buffers, Bytes int64
	// The bytes copied each way since the client started.
	HostToDevice, DeviceToHost, DeviceToDevice int64
}

// Stats returns the current counts. It works after Close too.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	executables := len(c.executables)
	c.mu.Unlock()
	n := &c.counters
	stats := Stats{
		Arrays: n.arrays.Load(), Executables: int64(executables), Views: n.views.Load(),
		HostToDevice:   n.moved[hostToDevice].Load(),
		DeviceToHost:   n.moved[deviceToHost].Load(),
		DeviceToDevice: n.moved[deviceToDevice].Load(),
	}
	for _, d := range c.devices {
		for _, m := range d.memories {
			t := m.ledger.Totals()
			stats.Buffers, stats.Bytes = stats.Buffers+t.Shards, stats.Bytes+t.ShardBytes
		}
	}
	return stats
}

// PoolStats describes the host memory that all clients of the process share. It
// backs large CPU arrays, host copies of arrays, and transfers.
type PoolStats struct {
	InUseBytes  int64
	CachedBytes int64 // free, and kept a few seconds for reuse
	CacheLimit  int64
}

// HostPool returns the pool's current size.
func HostPool() PoolStats {
	s := hostmem.ReadStats()
	return PoolStats{InUseBytes: s.InUseBytes, CachedBytes: s.CachedBytes, CacheLimit: s.CacheLimit}
}

// TrimHostPool returns the pool's free memory to the system now, and what compiling and deleting programs have left behind.
func TrimHostPool() {
	hostmem.Trim()
	reclaim.Now()
}

// Allocation is memory that is no array's shard, and counts in a device's
// statistics, limit and heap profile all the same.
type Allocation struct {
	entry  entry
	memory *Memory
}

// Account counts that many bytes as lying in m until the result is released. Kind
// labels them in the heap profile. It works after the client is closed too.
func (m *Memory) Account(kind string, bytes int64) (*Allocation, error) {
	if kind == "" || bytes < 0 {
		return nil, fault.Invalid("account: got %d bytes of the kind %q; want a size and a name", bytes, kind)
	}
	if err := m.device.checkAddressable("account"); err != nil {
		return nil, err
	}
	a := &Allocation{entry: entry{Size: bytes, Kind: kind}, memory: m}
	a.entry.MadeAt.Store(m.device.client.caller())
	if !m.ledger.Add(&a.entry) {
		return nil, m.device.client.explain(m.errOverLimit(bytes))
	}
	return a, nil
}

// Release stops counting the bytes. Releasing twice is harmless.
func (a *Allocation) Release() { a.memory.ledger.Remove(&a.entry) }
