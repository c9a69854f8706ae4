package kernels

// A stable radix sort. Long lists are split by their high bits until the parts fit a core's cache, and
// those with few bits left are finished from the low bits up.

import (
	"math/bits"
	"unsafe"
)

type word interface{ uint32 | uint64 }

// items is keys, each with a tag unless there are none.
type items[K word] struct {
	keys []K
	tags []uint32
}

func (l items[K]) part(first, count int) items[K] {
	if l.keys = l.keys[first:][:count]; l.tags != nil {
		l.tags = l.tags[first:][:count]
	}
	return l
}

const (
	maxDigit     = 11
	maxInsertion = 24
	maxInCache   = 1 << 16
)

// counts has a number for each value of a digit.
type counts [1 << maxDigit]uint32

// digit is some bits of a key.
type digit struct{ shift, bits int }

func count[K word](c *counts, keys []K, d digit) {
	clear(c[:1<<d.bits])
	shift, mask := d.shift&63, K(1<<d.bits-1)&(1<<maxDigit-1)
	for _, key := range keys {
		c[key>>shift&mask]++
	}
}

// starts turns the counts of neighbouring parts of a list into the position of each part's first key with each digit.
func starts(d digit, parts []counts) {
	var at uint32
	for value := range 1 << d.bits {
		for i := range parts {
			parts[i][value], at = at, at+parts[i][value]
		}
	}
}

// scatter moves the items to the positions for their digits, and leaves in next where each digit's end.
func (l items[K]) scatter(to items[K], d digit, next *counts) {
	shift, mask, keys := d.shift&63, K(1<<d.bits-1)&(1<<maxDigit-1), to.keys
	if l.tags == nil {
		for _, key := range l.keys {
			at := &next[key>>shift&mask]
			keys[*at] = key
			*at++
		}
		return
	}
	from, tags := l.tags[:len(l.keys)], to.tags[:len(keys)]
	for i, key := range l.keys {
		at := next[key>>shift&mask]
		keys[at], tags[at], next[key>>shift&mask] = key, from[i], at+1
	}
}

// varying has the bits in which some key differs from one.
func varying[K word](keys []K, one K) (differ K) {
	for _, key := range keys {
		differ |= key ^ one
	}
	return differ
}

// sortItems returns the sorted items, which lie in l or in spare. One worker needs no call, and leaves them in l.
func sortItems[K word](c *call, workers int, l, spare items[K]) items[K] {
	n := len(l.keys)
	if l.tags == nil && unsafe.Sizeof(K(0)) == 4 && sortVectors(c, workers, as[uint32](l.keys), as[uint32](spare.keys)) {
		return l
	}
	if workers == 1 {
		l.sort(spare, bits.Len64(uint64(varying(l.keys, l.keys[0]))), false)
		return l
	}
	part := func(i int) items[K] { return l.part(n*i/workers, n*(i+1)/workers-n*i/workers) }
	differ, parts, left := make([]K, workers), make([]counts, workers), 0
	c.threads.Parallel(workers, workers, func(_, i int) { differ[i] = varying(part(i).keys, l.keys[0]) })
	left = bits.Len64(uint64(varying(differ, 0)))
	d := digit{max(left-maxDigit, 0), min(left, maxDigit)}
	c.threads.Parallel(workers, workers, func(_, i int) { count(&parts[i], part(i).keys, d) })
	starts(d, parts)
	c.threads.Parallel(workers, workers, func(_, i int) { part(i).scatter(spare, d, &parts[i]) })
	c.threads.Parallel(workers, 1<<d.bits, func(_, value int) {
		first, ends := 0, &parts[workers-1]
		if value > 0 {
			first = int(ends[value-1])
		}
		size := int(ends[value]) - first
		spare.part(first, size).sort(l.part(first, size), d.shift, false)
	})
	return spare
}

// sort orders items whose keys differ only in that many low bits. They end up in other if moved is set.
func (l items[K]) sort(other items[K], left int, moved bool) {
	n := len(l.keys)
	width := min(bits.Len(uint(n))-1, maxDigit)
	switch passes := ceilDiv(left, max(width, 1)); {
	case left == 0:
	case n <= maxInsertion:
		l.insertionSort()
	case passes <= 4 && n <= maxInCache || passes == 1:
		var c [1]counts
		for d := (digit{0, ceilDiv(left, passes)}); d.shift < left; d.shift += d.bits {
			count(&c[0], l.keys, d)
			starts(d, c[:])
			l.scatter(other, d, &c[0])
			l, other, moved = other, l, !moved
		}
	default:
		var c [1]counts
		d, first := digit{left - width, width}, 0
		count(&c[0], l.keys, d)
		starts(d, c[:])
		l.scatter(other, d, &c[0])
		for _, end := range c[0][:1<<width] {
			if size := int(end) - first; size > 0 {
				other.part(first, size).sort(l.part(first, size), d.shift, !moved)
			}
			first = int(end)
		}
		return
	}
	if moved {
		copy(other.keys, l.keys)
		copy(other.tags, l.tags)
	}
}

func (l items[K]) insertionSort() {
	for i, key := range l.keys {
		at := i
		for ; at > 0 && l.keys[at-1] > key; at-- {
			l.keys[at] = l.keys[at-1]
		}
		if l.keys[at] = key; l.tags != nil && at < i {
			tag := l.tags[i]
			copy(l.tags[at+1:], l.tags[at:i])
			l.tags[at] = tag
		}
	}
}
