package goarray

import (
	"fmt"
	"math"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/fault"
	"goarray/goarray/sharding"
)

// DType is an element type; package dtype has the values.
type DType = dtype.DType

// MaxRank is the most dimensions that an array can have, as in NumPy.
const MaxRank = 64

// spec is an array without its values: what it holds, and where.
type spec struct {
	dtype    DType
	sharding *Sharding
	geometry *sharding.Layout
}

func newSpec(op string, d DType, shape []int64, to *Sharding) (spec, error) {
	if _, err := byteSize(op, d, shape); err != nil {
		return spec{}, err
	}
	geometry, err := to.geometryOf(shape)
	if err != nil {
		return spec{}, fmt.Errorf("%s: %w", op, err)
	}
	return spec{d, to, geometry}, nil
}

// placedSpec is newSpec for a placement from the caller, and tells whether it commits.
func placedSpec(op string, d DType, shape []int64, to Placement) (s spec, committed bool, err error) {
	if s, committed, err = anySpec(op, d, shape, to); err == nil {
		err = s.sharding.checkAddressable(op)
	}
	return s, committed, err
}

// anySpec is placedSpec that also takes the devices of other processes.
func anySpec(op string, d DType, shape []int64, to Placement) (s spec, committed bool, err error) {
	target, committed := resolve(to)
	if target == nil {
		return spec{}, false, fault.Invalid("%s: the placement is nil", op)
	}
	s, err = newSpec(op, d, shape, target)
	return s, committed, err
}

// byteSize checks a type and a shape, and returns their size on the host.
func byteSize(op string, d DType, shape []int64) (int64, error) {
	if !d.Valid() {
		return 0, fault.Mistyped("%s: %s is not an element type", op, d)
	}
	if len(shape) > MaxRank {
		return 0, fault.Invalid("%s: the rank is %d; want at most %d", op, len(shape), MaxRank)
	}
	if d == dtype.Token && !slices.Equal(shape, tokenShape) {
		return 0, fault.Invalid("%s: a token has the shape [0], not %v", op, slices.Clone(shape))
	}
	// XLA counts bits in an int64, and multiplies sizes before it sees a zero.
	bound, size := int64(max(d.Size(), 1)), int64(d.Size())
	for _, n := range shape {
		if n < 0 || n > math.MaxInt64/8/bound {
			return 0, fault.Invalid("%s: %s has a negative size or is too large to address", op, typeString(d, shape))
		}
		bound *= max(n, 1)
		size *= n
	}
	return size, nil
}

// tokenShape is the shape that a token has as an array.
var tokenShape = []int64{0}

// typeString writes a type as float32[2,3].
func typeString(d DType, shape []int64) string { return element.Describe(d, shape) }

func (s spec) typeString() string { return typeString(s.dtype, s.geometry.Shape) }
func (s spec) client() *Client    { return s.sharding.client() }

// region returns the part that the device at a position holds.
func (s spec) region(position int) sharding.Region {
	return s.geometry.Tiles[s.geometry.TileOf[position]]
}

// ownRegion returns the part that this process's i-th shard holds.
func (s spec) ownRegion(i int) sharding.Region { return s.region(s.sharding.position(i)) }

func (s spec) hostBytes(shape []int64) int64 { return elements(shape) * int64(s.dtype.Size()) }

func elements(shape []int64) int64 { return element.Count(shape) }

// direct reports whether the runtime reads and writes the shards itself. Types
// narrower than a byte are packed on the device, so the plugin converts them.
func (s spec) direct() bool { return s.client().hostAddressable && !s.dtype.Packed() }

// sameGrid reports whether two specs of one shape cut it into the same tiles.
func (s spec) sameGrid(t spec) bool { return slices.Equal(s.geometry.Grid, t.geometry.Grid) }

// identical reports whether two specs of one shape list the same shards in the
// same order.
func (s spec) identical(t spec) bool {
	if s.geometry == t.geometry && s.sharding == t.sharding {
		return true
	}
	return slices.Equal(s.sharding.memories, t.sharding.memories) &&
		s.sameGrid(t) && slices.Equal(s.geometry.TileOf, t.geometry.TileOf)
}

// equivalent is identical, in any order of the devices.
func (s spec) equivalent(t spec) bool {
	if len(s.sharding.memories) != len(t.sharding.memories) || !s.sameGrid(t) {
		return false
	}
	at := s.sharding.positions()
	for i, m := range t.sharding.memories {
		if j, found := at[m]; !found || s.geometry.TileOf[j] != t.geometry.TileOf[i] {
			return false
		}
	}
	return true
}
