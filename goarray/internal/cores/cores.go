// Package cores says how many threads should share a computation.
package cores

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Go's own default follows the affinity and the cgroup's quota. The Python extension
// raises GOMAXPROCS above that once it has started.
var atStart = min(runtime.GOMAXPROCS(0), runtime.NumCPU())

// Available follows the process's affinity and its container's quota.
func Available() int { return min(runtime.GOMAXPROCS(0), atStart) }

var (
	mu      sync.Mutex // guards allowed
	allowed []int      // by each open client
	most    atomic.Int64
)

// Allow notes a client's threads, until withdraw is called.
func Allow(threads int) (withdraw func()) {
	mu.Lock()
	defer mu.Unlock()
	allowed = append(allowed, threads)
	most.Store(int64(slices.Max(allowed)))
	return func() {
		mu.Lock()
		defer mu.Unlock()
		i := slices.Index(allowed, threads)
		if allowed = slices.Delete(allowed, i, i+1); len(allowed) == 0 {
			most.Store(0)
		} else {
			most.Store(int64(slices.Max(allowed)))
		}
	}
}

// Count is for work that belongs to the process rather than to one client. It is the most
// that any open client allows.
func Count() int {
	if n := int(most.Load()); n > 0 {
		return min(n, Available())
	}
	return Available()
}

var sharers atomic.Int64

// AddSharers counts the calls that compute beside another of their device's.
func AddSharers(n int) { sharers.Add(int64(n)) }

// Share is one call's part of Count. With more threads than cores, a call's threads
// would wait for those of its own that the system has set aside.
func Share() int {
	calls := int(sharers.Load()) + 1
	return (Count() + calls - 1) / calls
}
