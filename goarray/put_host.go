package goarray

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/strided"
	"goarray/goarray/sharding"
)

// Value is what can be transferred or passed to a program: a [*Host] or an [*Array].
type Value interface{ isValue() }

func (*Host) isValue()  {}
func (*Array) isValue() {}

// Host describes an array in the caller's memory.
type Host struct {
	DType DType
	Shape []int64
	Data  []byte
	// Strides is the distance in bytes between neighbours along each axis, and
	// may be zero or negative. Nil means dense and row-major.
	Strides []int64
	// Offset is the index in Data of the first element.
	Offset    int64
	BigEndian bool
}

// Element is a Go type that is also an element type.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | complex64 | complex128
}

// HostOf describes values, without copying them, as a row-major array. With no
// shape it is a vector.
func HostOf[T Element](values []T, shape ...int64) *Host {
	if shape == nil {
		shape = []int64{int64(len(values))}
	}
	return &Host{DType: element.TypeOf[T](), Shape: shape, Data: bytesOf(values)}
}

// Scalar describes an array of rank 0.
func Scalar[T Element](value T) *Host { return HostOf([]T{value}, []int64{}...) }

// Token describes a new token, for a program that orders its effects with one.
func Token() *Host { return &Host{DType: dtype.Token, Shape: slices.Clone(tokenShape)} }

func bytesOf[T Element](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// check makes sure that every element lies within Data.
func (h *Host) check(op string) error {
	size, err := byteSize(op, h.DType, h.Shape)
	if err != nil {
		return err
	}
	have := int64(len(h.Data))
	if h.Strides == nil {
		if h.Offset < 0 || have-h.Offset != size {
			return fault.Invalid("%s: %s takes %d bytes, but the data has %d after offset %d",
				op, typeString(h.DType, h.Shape), size, have-h.Offset, h.Offset)
		}
		return nil
	}
	if len(h.Strides) != len(h.Shape) {
		return fault.Invalid("%s: %s has %d strides; want one for each axis", op, typeString(h.DType, h.Shape), len(h.Strides))
	}
	if size == 0 {
		return nil
	}
	before, after := h.Offset, have-min(h.Offset, have)-int64(h.DType.Size()) // the room left on each side
	for axis, stride := range h.Strides {
		room, steps := &after, h.Shape[axis]-1
		if stride < 0 {
			room, stride = &before, -max(stride, -math.MaxInt64)
		}
		if steps > 0 && stride > *room/steps {
			*room = -1
			break
		}
		*room -= steps * stride
	}
	if before < 0 || after < 0 {
		return fault.Invalid("%s: %s with strides %v and offset %d reaches outside its %d bytes of data",
			op, typeString(h.DType, h.Shape), h.Strides, h.Offset, have)
	}
	return nil
}

// window is strided memory that holds one region of an array.
type window struct {
	first    unsafe.Pointer // the element at origin
	origin   []int64        // nil for the array's own
	strides  []int64
	itemSize int
	swap     int // the size of the words whose bytes are reversed, if any
}

// window views a checked Host.
func (h *Host) window() window {
	w := window{strides: h.Strides, itemSize: h.DType.Size()}
	if w.strides == nil {
		w.strides = strided.Dense(h.Shape, w.itemSize)
	}
	if elements(h.Shape) > 0 {
		w.first = unsafe.Pointer(&h.Data[h.Offset])
	}
	if h.BigEndian && w.itemSize > 1 {
		if w.swap = w.itemSize; h.DType.IsComplex() {
			w.swap /= 2
		}
	}
	return w
}

// asShard returns the bytes of a checked Host that is not empty, if a shard can take them as they are.
func (h *Host) asShard() ([]byte, bool) {
	data, dense := h.window().contiguous(sharding.Region{Extent: h.Shape})
	return data, dense && isNormal(h.DType, data)
}

// denseWindow views data as the row-major contents of a region.
func denseWindow(data []byte, r sharding.Region, d DType) window {
	return window{
		first: unsafe.Pointer(unsafe.SliceData(data)), origin: r.Origin,
		strides: strided.Dense(r.Extent, d.Size()), itemSize: d.Size(),
	}
}

// at returns the address of an element within the window.
func (w window) at(index []int64) unsafe.Pointer {
	var offset int64
	for axis, i := range index {
		if w.origin != nil {
			i -= w.origin[axis]
		}
		offset += i * w.strides[axis]
	}
	return unsafe.Add(w.first, offset)
}

// contiguous returns the bytes of a region that is not empty, if they lie in w
// just as they would in a shard.
func (w window) contiguous(r sharding.Region) ([]byte, bool) {
	size := int64(w.itemSize)
	for axis := len(r.Extent) - 1; axis >= 0; axis-- {
		if r.Extent[axis] > 1 && w.strides[axis] != size {
			return nil, false
		}
		size *= r.Extent[axis]
	}
	if w.swap != 0 {
		return nil, false
	}
	return unsafe.Slice((*byte)(w.at(r.Origin)), size), true
}

// copyOf describes the copy of a region, not empty, that both windows hold.
func copyOf(r sharding.Region, to, from window) strided.Copy {
	return strided.Copy{
		Dst: to.at(r.Origin), Src: from.at(r.Origin), Shape: r.Extent,
		DstStrides: to.strides, SrcStrides: from.strides, ItemSize: from.itemSize, Swap: from.swap,
	}
}

// copyBytes is copy on all cores, for slices of one length.
func copyBytes(to, from []byte) {
	whole := sharding.Region{Origin: []int64{0}, Extent: []int64{int64(len(from))}}
	_ = strided.Run(nil, copyOf(whole, denseWindow(to, whole, dtype.Uint8), denseWindow(from, whole, dtype.Uint8))) // it is well formed
}

func runCopies(ctx context.Context, copies ...strided.Copy) error {
	return strided.Run(func() error { return async.Interrupted(ctx) }, copies...)
}

// NumPy takes any byte but 0 as true. Compiled code assumes 0 or 1, and computes nonsense
// from any other, so bools are put right whenever they are copied from outside.

const everyByte = 0x0101010101010101

// isNormal reports whether a program can read data, elements of that type, as it is.
func isNormal(d DType, data []byte) bool {
	if d != dtype.Bool {
		return true
	}
	var seen uint64
	for ; len(data) >= 8; data = data[8:] {
		seen |= binary.NativeEndian.Uint64(data)
	}
	for _, b := range data {
		seen |= uint64(b)
	}
	return seen&^everyByte == 0
}

// normalize makes each tile normal, in place.
func normalize(ctx context.Context, d DType, tiles ...[]byte) error {
	const step = 4 << 20
	for i := 0; i < len(tiles) && d == dtype.Bool; i++ {
		for part := range slices.Chunk(tiles[i], step) {
			if !isNormal(d, part) {
				for at, b := range part {
					part[at] = min(b, 1)
				}
			}
			if len(part) == step {
				if err := async.Interrupted(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// normalizeResults is normalize for what a host callback has written.
func normalizeResults(ctx context.Context, results []ffi.Buffer) (err error) {
	for i := 0; i < len(results) && err == nil; i++ {
		err = normalize(ctx, results[i].DType, results[i].Data)
	}
	return err
}
