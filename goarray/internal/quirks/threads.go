package quirks

// The CPU plugin's pools of threads, and what is too long to wait for there.

import (
	"cmp"
	"math"
	"runtime"
	"strconv"
	"sync"

	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/hlo"
)

// poolSize is the variable from which the CPU plugin sizes a client's pools. It has no option
// for that, and by itself it heeds the process's affinity but not its container's quota.
const poolSize = "PJRT_NPROC"

var sizing sync.Mutex // held while the variable may not be the user's

// UserThreads returns the size that the user has given the plugin's pools, or 0.
func UserThreads() int {
	sizing.Lock()
	defer sizing.Unlock()
	count, _ := strconv.Atoi(cenv.Get(poolSize))
	return max(count, 0)
}

// SizePools gives the clients that start before restore is called pools of that many threads,
// or of one for each device if that is more.
func SizePools(threads int) (restore func()) {
	sizing.Lock()
	want := strconv.Itoa(threads)
	if want == cmp.Or(cenv.Get(poolSize), cenv.Get("NPROC"), strconv.Itoa(runtime.NumCPU())) {
		return sizing.Unlock
	}
	undo := cenv.Override(poolSize, want)
	return func() {
		undo()
		sizing.Unlock()
	}
}

// PoolThreads returns how many threads a client starts: two pools, of the size that SizePools gives.
func PoolThreads(devices, threads int) int { return 2 * max(devices, threads) }

// CompilerThreads returns how many threads the first compilation starts, for all that follow.
func CompilerThreads() int { return min(runtime.NumCPU(), 32) }

// Size estimates a run's time on the CPU, in elements computed.
func Size(m *hlo.Summary) float64 {
	const productsForEach = 8
	return min(m.Work+m.Products/productsForEach, math.MaxFloat64)
}

// EndsSoon reports whether a run of that size takes a fraction of a second at the most, whatever its arguments.
func EndsSoon(size float64) bool { return size <= 8*maxInlineWork }

// IsLong reports whether a run of that size may take a millisecond or more.
func IsLong(size float64) bool { return size > maxInlineWork }
