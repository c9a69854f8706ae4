package tensorfile

import (
	"slices"

	"goarray/goarray/internal/element"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/strided"
)

// transposeRun is how many adjacent bytes of a destination one tile of a
// Fortran-order array should fill, so that cache lines are written whole.
const transposeRun = 128

// box is a region in the axes of a plan.
type box struct{ origin, extent []int64 }

// target is a part that is not empty, in the axes of a plan.
type target struct {
	box
	strides []int64
	data    []byte
}

// plan cuts a read into tiles, which are independent of each other. Its axes
// are the file's, slowest first, less those of length 1. Strides are in bytes.
type plan struct {
	itemSize int64
	swap     int // bytes of the words to reverse, or 0
	shape    []int64
	strides  []int64 // of the file
	targets  []target
	wanted   int64 // bytes of all targets

	tile  []int64 // extent of a tile that no edge cuts short
	grid  box     // the tiles around the targets, counted in tiles
	tiles int64   // in grid
}

// newPlan checks parts against e, and plans tiles of at most tileBytes. For a
// sequential entry each tile is contiguous in the file and follows the last.
func newPlan(e *Entry, parts []Part, tileBytes int64) (*plan, error) {
	var axes []int
	for axis, n := range e.Shape {
		if n != 1 {
			axes = append(axes, axis)
		}
	}
	if e.fortran {
		slices.Reverse(axes)
	}

	itemSize := e.DType.Size()
	p := &plan{itemSize: int64(itemSize), shape: lists.Pick(e.Shape, axes)}
	p.strides = strided.Dense(p.shape, itemSize)
	if e.swapped {
		if p.swap = itemSize; e.DType.IsComplex() {
			p.swap /= 2
		}
	}
	for i, part := range parts {
		if err := checkPart(e, i, part); err != nil {
			return nil, err
		}
		if r := part.Region; len(part.Data) > 0 {
			strides := lists.Pick(strided.Dense(r.Extent, itemSize), axes)
			p.targets = append(p.targets, target{box{lists.Pick(r.Origin, axes), lists.Pick(r.Extent, axes)}, strides, part.Data})
			p.wanted += int64(len(part.Data))
		}
	}
	if len(p.targets) > 0 {
		p.chooseTile(tileBytes, e.fortran && !e.sequential())
		p.chooseGrid()
	}
	return p, nil
}

func checkPart(e *Entry, i int, part Part) error {
	origin, extent := part.Region.Origin, part.Region.Extent
	inside := len(origin) == len(e.Shape) && len(extent) == len(e.Shape)
	for axis := 0; inside && axis < len(e.Shape); axis++ {
		inside = origin[axis] >= 0 && extent[axis] >= 0 && extent[axis] <= e.Shape[axis]-origin[axis]
	}
	if !inside {
		return unsupported("part %d has origin %v and extent %v, want a region of shape %v", i, origin, extent, e.Shape)
	}
	if want := element.Count(extent) * int64(e.DType.Size()); int64(len(part.Data)) != want {
		return unsupported("part %d has %d bytes, want %d for %v of %v", i, len(part.Data), want, extent, e.DType)
	}
	return nil
}

// chooseTile spends tileBytes on the file's fastest axes. For a transposing
// read it first spends a little on the slowest, the destination's fastest.
func (p *plan) chooseTile(tileBytes int64, transposing bool) {
	p.tile = slices.Repeat([]int64{1}, len(p.shape))
	room := max(tileBytes/p.itemSize, 1) // the factor by which the tile may still grow
	if transposing {
		want := min(transposeRun/p.itemSize, room)
		for axis := 0; axis < len(p.shape)-1; axis++ {
			p.tile[axis] = min(p.shape[axis], want)
			want /= p.tile[axis]
			room /= p.tile[axis]
		}
	}
	for axis := len(p.shape) - 1; axis >= 0; axis-- {
		room *= p.tile[axis]
		p.tile[axis] = min(p.shape[axis], room)
		room /= p.tile[axis]
	}
}

func (p *plan) chooseGrid() {
	p.grid = newBox(len(p.shape))
	for axis, step := range p.tile {
		first, last := p.shape[axis], int64(0)
		for _, t := range p.targets {
			first, last = min(first, t.origin[axis]), max(last, t.origin[axis]+t.extent[axis]-1)
		}
		p.grid.origin[axis], p.grid.extent[axis] = first/step, last/step-first/step+1
	}
	p.tiles = element.Count(p.grid.extent)
}

// tileAt returns the tile with the given row-major index in the grid.
func (p *plan) tileAt(index int64) box {
	b := newBox(len(p.shape))
	for axis := len(p.shape) - 1; axis >= 0; axis-- {
		b.origin[axis] = (p.grid.origin[axis] + index%p.grid.extent[axis]) * p.tile[axis]
		b.extent[axis] = min(p.tile[axis], p.shape[axis]-b.origin[axis])
		index /= p.grid.extent[axis]
	}
	return b
}

func newBox(rank int) box {
	both := make([]int64, 2*rank)
	return box{both[:rank:rank], both[rank:]}
}

// intersect allocates only if the boxes meet: most tiles miss most targets.
func (b box) intersect(other box) (box, bool) {
	for axis, start := range b.origin {
		if start >= other.origin[axis]+other.extent[axis] || other.origin[axis] >= start+b.extent[axis] {
			return box{}, false
		}
	}
	common := newBox(len(b.origin))
	for axis, start := range b.origin {
		common.origin[axis] = max(start, other.origin[axis])
		common.extent[axis] = min(start+b.extent[axis], other.origin[axis]+other.extent[axis]) - common.origin[axis]
	}
	return common, true
}

// offsetIn returns where b starts in memory that holds outer with these strides.
func (b box) offsetIn(outer box, strides []int64) int64 {
	return dot(b.origin, strides) - dot(outer.origin, strides)
}

func dot(a, b []int64) (sum int64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}
