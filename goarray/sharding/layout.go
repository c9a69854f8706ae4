package sharding

import (
	"fmt"
	"math"
	"slices"

	"goarray/goarray/internal/element"
)

// A Region is a box of array elements: Extent[d] of them from Origin[d] on.
type Region struct{ Origin, Extent []int64 }

// Size is the number of elements in r, which is 1 at rank 0.
func (r Region) Size() int64 { return element.Count(r.Extent) }

// A Layout is where an array of one shape lies on a list of devices. Its slices
// share memory, and must be treated as read-only.
type Layout struct {
	Shape  []int64
	Padded []int64 // the shard shape that a program sees: Shape/Grid, rounded up
	Grid   []int64 // the number of tiles along each dimension

	// Tiles are the distinct tiles, row-major in Grid and unpadded: 19 on 4
	// gives 5, 5, 5 and 4. An empty tile's origin is clamped to the shape.
	Tiles []Region

	TileOf    []int   // device position to index in Tiles
	ReplicaOf []int   // device position to the count of earlier positions with its tile
	Holders   [][]int // index in Tiles to device positions, ascending
}

// Place lays an array of that shape out on that many devices. A replicated or
// maximal sharding gives one tile, on every device; a tiled one must match the
// rank and the device count. Manual and unknown shardings are refused.
func (h *HLO) Place(shape []int64, devices int) (*Layout, error) {
	const op = "place array"
	if err := checkShape(shape); err != nil {
		return nil, invalid(op, "%v", err)
	}
	if devices < 1 || devices > MaxDevices {
		return nil, invalid(op, "got %d devices, want 1 to %d", devices, MaxDevices)
	}
	rank := len(shape)
	if err := h.checkFits(rank, devices); err != nil {
		return nil, invalid(op, "shape %v: %v", shape, err)
	}

	grid := h.dims
	order := h.order
	if h.kind != KindTiled {
		grid, order = slices.Repeat([]int64{1}, rank), assignment{walk: walk{{devices, 1}}}
	}
	tiles := int(element.Count(grid[:rank]))
	coords := make(slab[int64], (3+2*tiles)*rank)
	l := &Layout{Shape: coords.take(rank), Padded: coords.take(rank), Grid: coords.take(rank)}
	for d, size := range shape {
		l.Shape[d], l.Padded[d], l.Grid[d] = size, ceilDiv(size, grid[d]), grid[d]
	}
	l.cut(tiles, coords)
	l.deal(order.devices())
	return l, nil
}

// cut fills in Tiles, with their coordinates in coords.
func (l *Layout) cut(tiles int, coords slab[int64]) {
	rank := len(l.Shape)
	l.Tiles = make([]Region, tiles)
	for t := range l.Tiles {
		r := Region{coords.take(rank), coords.take(rank)}
		rest := int64(t)
		for d, count := range slices.Backward(l.Grid) {
			r.Origin[d] = min(rest%count*l.Padded[d], l.Shape[d])
			r.Extent[d] = min(l.Padded[d], l.Shape[d]-r.Origin[d])
			rest /= count
		}
		l.Tiles[t] = r
	}
}

// deal gives each tile an equal run of order, which it keeps. Each run ascends.
func (l *Layout) deal(order slab[int]) {
	devices := len(order)
	indexes := make(slab[int], 2*devices)
	l.TileOf, l.ReplicaOf = indexes.take(devices), indexes.take(devices)
	l.Holders = make([][]int, len(l.Tiles))
	for t := range l.Holders {
		l.Holders[t] = order.take(devices / len(l.Tiles))
		for replica, device := range l.Holders[t] {
			l.TileOf[device], l.ReplicaOf[device] = t, replica
		}
	}
}

// Even reports whether every tile has the Padded shape.
func (l *Layout) Even() bool {
	// No tile is larger than Padded, or smaller than the last.
	return len(l.Tiles) == 0 || slices.Equal(l.Tiles[len(l.Tiles)-1].Extent, l.Padded)
}

// Same reports whether l and m have one shape and one device count, and give
// every device position the same region.
func (l *Layout) Same(m *Layout) bool {
	if l == m || l == nil || m == nil {
		return l == m
	}
	if !slices.Equal(l.Shape, m.Shape) {
		return false
	}
	return slices.EqualFunc(l.TileOf, m.TileOf, func(i, j int) bool {
		return slices.Equal(l.Tiles[i].Origin, m.Tiles[j].Origin) && slices.Equal(l.Tiles[i].Extent, m.Tiles[j].Extent)
	})
}

// checkShape requires that no product of the shape's sizes overflows.
func checkShape(shape []int64) error {
	if len(shape) > MaxRank {
		return fmt.Errorf("shape has rank %d, want at most %d", len(shape), MaxRank)
	}
	elements := int64(1)
	for d, size := range shape {
		if size < 0 {
			return fmt.Errorf("shape %v has size %d in dimension %d, want at least 0", shape, size, d)
		}
		if size > math.MaxInt64/elements {
			return fmt.Errorf("shape %v is too large, want sizes whose product fits in 63 bits", shape)
		}
		elements *= max(size, 1)
	}
	return nil
}

func ceilDiv(a, b int64) int64 { return a/b + min(a%b, 1) }

// A slab is one allocation, handed out in pieces.
type slab[T any] []T

// take returns the next n elements, with no capacity to append into the rest.
func (s *slab[T]) take(n int) []T {
	piece := (*s)[:n:n]
	*s = (*s)[n:]
	return piece
}
