package goarray

import (
	"cmp"

	"goarray/goarray/internal/heap"
)

// HeapProfile returns what [Device.MemoryStats] counts, in all memories, and the
// executables, as a gzipped pprof profile. Samples are grouped by traceback and
// size, and have the labels "kind", "device" and "memory". A shard counts once,
// however many arrays and views share it.
func (c *Client) HeapProfile() ([]byte, error) {
	type key struct {
		origin *Traceback
		size   int64
		kind   string
		memory *Memory
	}
	counts := map[key]int64{}
	for _, d := range c.devices {
		for _, m := range d.memories {
			m.ledger.mu.Lock()
			for e := m.ledger.first; e != nil; e = e.next {
				if !e.borrowed {
					counts[key{e.origin.Load(), e.size, cmp.Or(e.kind, "buffer"), m}]++
				}
			}
			m.ledger.mu.Unlock()
		}
	}
	for _, e := range c.LiveExecutables() {
		size, _ := e.CodeSize() // 0 if the plugin does not say
		counts[key{e.madeAt, size, "executable", nil}]++
	}
	var groups []heap.Group
	for k, count := range counts {
		g := heap.Group{Size: k.size, Count: count, Labels: map[string]string{"kind": k.kind}}
		if k.memory != nil {
			g.Labels["device"], g.Labels["memory"] = k.memory.device.String(), k.memory.kind
		}
		for _, f := range cmp.Or(k.origin, unknownOrigin).Frames {
			g.Stack = append(g.Stack, heap.Frame(f))
		}
		groups = append(groups, g)
	}
	return heap.Profile(groups)
}

var unknownOrigin = &Traceback{[]Frame{{Function: "unknown"}}}
