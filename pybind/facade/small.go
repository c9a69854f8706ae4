package facade

import (
	"context"
	"errors"
	"sync/atomic"

	"goarray/goarray"
	"goarray/goarray/ffi"
	"goarray/pybind/internal/bridge"
)

var errNotComputed = errors.New("compute: NumPy's function did not finish")

// inPython has room for the computations that run or wait for the GIL. Each of those takes a thread,
// and thousands may become ready at once.
var inPython = make(chan struct{}, 4)

// ComputeLater makes an array whose values a lent receiver works out from those of the operands, once they are ready.
func ComputeLater(receiver int64, operands string, dtype int64, shape string, placement int64, committed bool) int64 {
	return handle(func() (any, error) {
		var taken atomic.Bool // whoever sets it gives the receiver back
		arrays := listOf(decode[[]int64](operands), arrayOf)
		given := listOf(arrays, func(a *goarray.Array) ffi.Buffer { return ffi.Buffer{DType: a.DType(), Shape: a.Shape()} })
		result := ffi.Buffer{DType: goarray.DType(dtype), Shape: decode[[]int64](shape)}
		fill := func(values []byte, operands [][]byte) error {
			if taken.Swap(true) {
				return errNotComputed
			}
			defer bridge.GiveBack(uintptr(receiver))
			for i := range given {
				given[i].Data = operands[i]
			}
			inPython <- struct{}{}
			defer func() { <-inPython }()
			err := bridge.CallPython(uintptr(receiver), 0, nil, given, []ffi.Buffer{{DType: result.DType, Shape: result.Shape, Data: values}})
			if raised, ok := err.(interface{ Discard() }); ok { // it could be raised only once
				raised.Discard()
				return errNotComputed
			}
			return err
		}
		made, err := goarray.Compute(bridge.Context, result.DType, result.Shape, placementOf(placement, committed), arrays, fill)
		var work goarray.Completion
		if err == nil {
			work, _ = made.Completion()
		}
		go func() {
			if _ = work.Wait(context.Background()); !taken.Swap(true) {
				bridge.GiveBack(uintptr(receiver))
			}
		}()
		return made, err
	})
}
