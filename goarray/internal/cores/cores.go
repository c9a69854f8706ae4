// Package cores says how many threads should share a computation.
package cores

import "runtime"

// The Python extension raises GOMAXPROCS above the cores once it has started.
var atStart = min(runtime.GOMAXPROCS(0), runtime.NumCPU())

// Count follows the process's affinity and its container's quota.
func Count() int { return min(runtime.GOMAXPROCS(0), atStart) }
