package mpi

import (
	"cmp"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
)

var reduceLocal, operationCreate = define("Reduce_local_c"), define("Op_create_c")

const typeByte = 0x247

// The ABI's datatypes and operations.
var (
	elements = map[dtype.DType]uintptr{
		dtype.Int8: 0x240, dtype.Uint8: 0x241, dtype.Int16: 0x248, dtype.Uint16: 0x249,
		dtype.Int32: 0x250, dtype.Uint32: 0x251, dtype.Int64: 0x258, dtype.Uint64: 0x259,
		dtype.Float32: 0x210, dtype.Float64: 0x214, dtype.Complex64: 0x212, dtype.Complex128: 0x216,
		dtype.Bool: 0x241, dtype.Float16: 0x249, dtype.BFloat16: 0x249,
	}
	operations = map[string]uintptr{"sum": 0x21, "min": 0x22, "max": 0x23, "prod": 0x24}
)

// Reduction is a way to combine elements of one type.
type Reduction struct {
	Size               int // of an element, in bytes
	element, operation uintptr
}

// reductions has a function that makes each, once.
var reductions sync.Map

// ReductionOf returns "sum", "prod", "min" or "max" as XLA defines it: integers wrap round, a sum of
// bools is their or, and the extremes keep NaN and put -0 before 0.
func ReductionOf(d dtype.DType, name string) (Reduction, error) {
	once, _ := reductions.LoadOrStore(d.String()+name, sync.OnceValues(func() (Reduction, error) { return newReduction(d, name) }))
	return once.(func() (Reduction, error))()
}

func newReduction(d dtype.DType, name string) (Reduction, error) {
	r, extreme := Reduction{d.Bits() / 8, elements[d], operations[name]}, name == "min" || name == "max"
	if r.element == 0 || r.operation == 0 || extreme && (d == dtype.Complex64 || d == dtype.Complex128) {
		return r, fmt.Errorf("a collective cannot take the %s of %s", name, d)
	}
	switch {
	case d == dtype.Bool:
		r.operation = cmp.Or(map[string]uintptr{"sum": operations["max"], "prod": operations["min"]}[name], r.operation)
	case d == dtype.Float16:
		return withOwn(r, inHalves(element.Float16, arithmetic[float64](name)))
	case d == dtype.BFloat16:
		return withOwn(r, inHalves(element.BFloat16, arithmetic[float64](name)))
	case d == dtype.Float32 && extreme:
		return withOwn(r, arithmetic[float32](name))
	case d == dtype.Float64 && extreme:
		return withOwn(r, arithmetic[float64](name))
	case !extreme && r.element >= elements[dtype.Int8]:
		r.element |= 1 // the unsigned type, whose overflow C defines
	}
	return r, nil
}

func arithmetic[T float32 | float64](name string) func(a, b T) T {
	return map[string]func(a, b T) T{
		"sum": func(a, b T) T { return a + b }, "prod": func(a, b T) T { return a * b },
		"min": func(a, b T) T { return min(a, b) }, "max": func(a, b T) T { return max(a, b) },
	}[name]
}

func inHalves(h element.Half, f func(a, b float64) float64) func(a, b uint16) uint16 {
	return func(a, b uint16) uint16 { return h.Encode(f(h.Decode(a), h.Decode(b))) }
}

// withOwn gives r an operation that MPI lacks. MPI's algorithms still decide what is combined where.
func withOwn[T any](r Reduction, f func(a, b T) T) (Reduction, error) {
	const commutes = 1
	combine := purego.NewCallback(func(in, inOut *T, count *int64, _ uintptr) {
		to := unsafe.Slice(inOut, *count)
		for i, v := range unsafe.Slice(in, *count) {
			to[i] = f(v, to[i])
		}
	})
	err := operationCreate.call(combine, commutes, uintptr(unsafe.Pointer(&r.operation)))
	return r, err
}

// Add combines source into target, within this process.
func (r Reduction) Add(source, target []byte) error {
	return reduceLocal.call(uintptr(unsafe.Pointer(unsafe.SliceData(source))), uintptr(unsafe.Pointer(unsafe.SliceData(target))),
		uintptr(len(target)/r.Size), r.element, r.operation)
}
