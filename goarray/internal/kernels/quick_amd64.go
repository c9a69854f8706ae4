package kernels

// A quicksort in AVX-512 for bare keys of four bytes, which is about three times as quick as going by their digits.

import (
	"math"
	"math/bits"
)

// maxFew is how many keys fit in the registers of sortFew.
const maxFew = 128

// stretch is some keys, and as much room. They go back and forth, and end up in the room if moved is set.
type stretch struct {
	keys, room []uint32
	moved      bool
}

// sortVectors reports whether it has sorted the keys. One worker needs no call.
func sortVectors(c *call, workers int, keys, room []uint32) bool {
	if Width != 64 || len(keys) < 8 {
		return false
	}
	all, depth := []stretch{{keys, room, false}}, 2*bits.Len(uint(len(keys)))
	if workers == 1 {
		all[0].sort(depth)
		return true
	}
	for len(all) < 8*workers {
		halves := make([]stretch, 2*len(all))
		c.threads.Parallel(workers, len(all), func(_, i int) { halves[2*i], halves[2*i+1] = all[i].split() })
		all = halves
	}
	c.threads.Parallel(workers, len(all), func(_, i int) { all[i].sort(depth) })
	return true
}

// split returns the lesser keys and the others.
func (s stretch) split() (low, high stretch) {
	n := len(s.keys)
	if n <= maxFew {
		return stretch{}, s
	}
	median := func(a, b, c uint32) uint32 { return max(min(a, b), min(max(a, b), c)) }
	three := func(i int) uint32 { return median(s.keys[i], s.keys[i+n/3], s.keys[i+n/3*2]) }
	pivot := median(three(n/18), three(n/6), three(n/18*5))
	less := partition(&s.room[0], &s.keys[0], n, pivot)
	if low = (stretch{s.room[:less], s.keys[:less], !s.moved}); less == 0 { // those that equal the least are done
		if less = n; pivot < math.MaxUint32 {
			less = partition(&s.room[0], &s.keys[0], n, pivot+1)
		}
		copy(s.keys, s.room[:less])
	}
	return low, stretch{s.room[less:n], s.keys[less:], !s.moved}
}

func (s stretch) sort(depth int) {
	for ; len(s.keys) > maxFew && depth > 0; depth-- {
		var low stretch
		low, s = s.split()
		low.sort(depth - 1)
	}
	switch n := len(s.keys); {
	case n > maxFew: // the pivots have been unlucky
		items[uint32]{keys: s.keys}.sort(items[uint32]{keys: s.room}, 32, s.moved)
	case n > 0 && s.moved:
		sortFew(&s.room[0], &s.keys[0], n)
	case n > 0:
		sortFew(&s.keys[0], &s.keys[0], n)
	}
}

//go:noescape
func partition(to, from *uint32, n int, pivot uint32) (less int)

//go:noescape
func sortFew(to, from *uint32, n int)
