package goarray

import (
	"sync/atomic"

	"goarray/goarray/internal/hostmem"
)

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

// transfer counts a copy of an array's bytes. Sharing memory is not one.
func (c *Client) transfer(way direction, bytes int64) { c.counters.moved[way].Add(bytes) }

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
			m.ledger.mu.Lock()
			stats.Buffers, stats.Bytes = stats.Buffers+m.ledger.shards, stats.Bytes+m.ledger.shardBytes
			m.ledger.mu.Unlock()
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

// TrimHostPool returns the pool's free memory to the system now.
func TrimHostPool() { hostmem.Trim() }
