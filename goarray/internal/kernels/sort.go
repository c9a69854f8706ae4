package kernels

import (
	"math"
	"slices"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
)

// Sort orders each row of its first operand, stably, and moves the elements of the others along. All are
// [rows, n]. There is a result for each, of as many of the first elements as its shape says.
type Sort struct {
	Descending bool `json:",omitempty"`
	// Numeric makes the two zeros equal, and all NaNs equal and the greatest. Otherwise floats are in their total order.
	Numeric bool `json:",omitempty"`
	// Positions adds a last result of int32: where each element was.
	Positions bool `json:",omitempty"`
}

// Target implements [Plan].
func (Sort) Target() string { return Prefix + "sort" }

// SortTypes are those that the first operand can have. The others can have any type of whole bytes.
var SortTypes = CumulateTypes

func (p Sort) run(c *call) {
	carried := c.results
	if p.Positions {
		c.require(len(carried) > 1 && carried[len(carried)-1].DType == dtype.Int32)
		carried = carried[:len(carried)-1]
	}
	c.require(len(c.args) > 0 && len(carried) == len(c.args))
	have, want := c.sizes(c.args[0], SortTypes...), c.sizes(c.results[0])
	c.require(len(have) == 2 && len(want) == 2 && want[0] == have[0] && want[1] <= have[1] && have[1] <= math.MaxInt32)
	for i, result := range c.results {
		c.require(slices.Equal(result.Shape, c.results[0].Shape))
		c.require(i == len(c.args) || result.DType == c.args[i].DType && !result.DType.Packed() && len(result.Data) > 0 &&
			slices.Equal(c.args[i].Shape, c.args[0].Shape))
	}
	if c.args[0].DType.Size() == 4 {
		sortRows[uint32](c, p, have[0], have[1], want[1])
	} else {
		sortRows[uint64](c, p, have[0], have[1], want[1])
	}
}

// order turns elements into keys, whose order as unsigned integers is the one wanted.
type order[K word] struct {
	flip     K // the bits to invert in all
	negative K // and those to invert too where the sign is set
	infinity K // set if the order is numeric
}

func signOf[K word]() K { return ^(^K(0) >> 1) }

func newOrder[K word](p Sort, d dtype.DType) (o order[K]) {
	if d != dtype.Uint32 && d != dtype.Uint64 {
		o.flip = signOf[K]()
	}
	if p.Descending {
		o.flip = ^o.flip
	}
	if infinity := map[dtype.DType]uint64{dtype.Float32: 0x7f8 << 20, dtype.Float64: 0x7ff << 52}[d]; infinity != 0 {
		if o.negative = ^signOf[K](); p.Numeric {
			o.infinity = K(infinity)
		}
	}
	return o
}

func (o order[K]) mirrored(x K) K { return x ^ -(x>>(8*unsafe.Sizeof(x)-1))&o.negative }

// isMerged reports whether x gets the key of another value: it is -0 or NaN, in the numeric order.
func (o order[K]) isMerged(x K) bool {
	return o.infinity != 0 && (x&o.negative > o.infinity || x == ^o.negative)
}

func (o order[K]) key(x K) K {
	if o.isMerged(x) {
		x = min(x&o.negative, 1) * o.negative
	}
	return o.mirrored(x) ^ o.flip
}

func (o order[K]) values(to, keys []K) {
	for i, key := range keys[:len(to)] {
		to[i] = o.mirrored(key ^ o.flip)
	}
}

// restore gives the zeros and the NaNs of a sorted row their own bits again.
func (o order[K]) restore(sorted, from []K) {
	zero, nan := slices.Index(sorted, 0), slices.Index(sorted, o.negative)
	for _, x := range from {
		next := &nan
		if x&o.negative == 0 {
			next = &zero
		} else if x&o.negative <= o.infinity {
			continue
		}
		if *next >= 0 && *next < len(sorted) {
			sorted[*next] = x
			*next++
		}
	}
}

func sortRows[K word](c *call, p Sort, rows, n, kept int) {
	o, x, y := newOrder[K](p, c.args[0].DType), as[K](c.args[0].Data), as[K](c.results[0].Data)
	selects := kept <= n/16
	size, workers := n, c.workers(20*len(x))
	if selects {
		size, workers = max(4*kept, 64), c.workers(2*len(x))
	}
	together, rooms := workers, 1 // a few long rows are each sorted by all
	if selects || rows >= 2*workers || n < 1<<15 {
		together, rooms = 1, min(workers, rows)
	}
	room := items[K]{keys: scratch[K](c, 2*rooms*size)}
	if len(c.results) > 1 || selects {
		room.tags = scratch[uint32](c, 2*rooms*size)
	}
	// One array of four bytes travels with the keys. Any others are fetched by position afterwards.
	travels := !selects && !p.Positions && len(c.args) == 2 && c.args[1].DType.Size() == 4
	c.spread(rooms, rows, func(worker, first, end int) {
		own, spare := room.part(2*worker*size, size), room.part((2*worker+1)*size, size)
		for row := first; row < end; row++ {
			from, to, merged := x[row*n:][:n], y[row*kept:][:kept], make([]bool, together)
			var sorted items[K]
			if selects {
				sorted, merged[0] = o.least(from, kept, own, spare), o.infinity != 0
			} else {
				c.spread(together, n, func(worker, first, end int) {
					part := own.part(first, end-first)
					if o.keys(part.keys, from[first:end]) {
						merged[worker] = true
					}
					if travels {
						copy(part.tags, as[uint32](c.args[1].Data)[row*n+first:])
					}
					for i := 0; !travels && i < len(part.tags); i++ {
						part.tags[i] = uint32(first + i)
					}
				})
				sorted = sortItems(c, together, own, spare)
			}
			c.spread(together, kept, func(_, first, end int) {
				part := sorted.part(first, end-first)
				o.values(to[first:end], part.keys)
				for i := 1; i < len(c.results); i++ {
					if at := row*kept + first; travels || i == len(c.args) {
						copy(as[uint32](c.results[i].Data)[at:], part.tags)
					} else {
						fetch(c.results[i], c.args[i], at, row*n, part.tags)
					}
				}
			})
			if slices.Contains(merged, true) {
				o.restore(to, from)
			}
		}
	})
}

// keys reports whether it has merged any.
func (o order[K]) keys(to, from []K) (merged bool) {
	for i, x := range from[:len(to)] {
		if o.isMerged(x) {
			merged, to[i] = true, o.key(x)
		} else {
			to[i] = o.mirrored(x) ^ o.flip
		}
	}
	return merged
}

// least returns the first few of a row in order, with their positions. It gathers those that beat the
// worst of the best so far, and sorts whenever its room is full.
func (o order[K]) least(row []K, count int, own, spare items[K]) items[K] {
	filled, bound, bounded := 0, K(0), false
	for i := 0; ; i++ {
		if bounded {
			i += o.beats(row[min(i, len(row)):], bound)
		}
		if i < len(row) {
			own.keys[filled], own.tags[filled] = o.key(row[i]), uint32(i)
			filled++
		}
		if filled == len(own.keys) || i >= len(row) {
			sortItems(nil, 1, own.part(0, filled), spare.part(0, filled))
			if filled, bound, bounded = count, own.keys[count-1], true; i >= len(row) {
				return own
			}
		}
	}
}

// beats returns the position of the first element whose key is below a bound, or the length.
func (o order[K]) beats(row []K, bound K) int {
	if o.infinity != 0 {
		return int(min(uint(slices.IndexFunc(row, func(x K) bool { return o.key(x) < bound })), uint(len(row))))
	}
	i := 0
	if unsafe.Sizeof(bound) == 4 {
		i = worseVectors(as[uint32](row), uint32(o.negative), uint32(o.flip), uint32(bound))
	}
	for ; i < len(row); i++ {
		if o.mirrored(row[i])^o.flip < bound {
			return i
		}
	}
	return len(row)
}

// fetch puts in a result, from an element on, those of an operand at some positions after another.
func fetch(to, from ffi.Buffer, at, base int, positions []uint32) {
	switch to.DType.Size() {
	case 1:
		fetchAs(to.Data[at:], from.Data[base:], positions)
	case 2:
		fetchAs(as[uint16](to.Data)[at:], as[uint16](from.Data)[base:], positions)
	case 4:
		fetchAs(as[uint32](to.Data)[at:], as[uint32](from.Data)[base:], positions)
	case 8:
		fetchAs(as[uint64](to.Data)[at:], as[uint64](from.Data)[base:], positions)
	default:
		fetchAs(as[[2]uint64](to.Data)[at:], as[[2]uint64](from.Data)[base:], positions)
	}
}

func fetchAs[T any](to, from []T, positions []uint32) {
	for i, position := range positions {
		to[i] = from[position]
	}
}
