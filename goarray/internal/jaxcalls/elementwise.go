package jaxcalls

import (
	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/element"
)

// elementwise is (x) -> (f of x). It computes in float64, and rounds once.
func elementwise(f func(float64) float64) ffi.Handler {
	const cyclesPerElement = 100
	return func(c *ffi.Call) error {
		if err := expect(c, 1, 1); err != nil {
			return err
		}
		x, y := c.Args[0], c.Results[0]
		var work func(worker, first, end int)
		switch x.DType {
		case dtype.Float64:
			work = mapping(x, y, f)
		case dtype.Float32:
			work = mapping(x, y, func(v float32) float32 { return float32(f(float64(v))) })
		case dtype.Float16:
			work = mapping(x, y, func(v uint16) uint16 { return element.Float16.Encode(f(element.Float16.Decode(v))) })
		case dtype.BFloat16:
			work = mapping(x, y, func(v uint16) uint16 { return element.BFloat16.Encode(f(element.BFloat16.Decode(v))) })
		default:
			return refuse("the operand is %s; want float16, bfloat16, float32 or float64", x)
		}
		if err := check("the result", y, x.DType, x.Shape); err != nil {
			return err
		}
		n := x.Len()
		spread(c, workers(c, n, n*cyclesPerElement), n, work)
		return nil
	}
}

func mapping[T any](x, y ffi.Buffer, f func(T) T) func(worker, first, end int) {
	return func(_, first, end int) {
		to := as[T](y.Data)[first:end]
		for i, v := range as[T](x.Data)[first:end] {
			to[i] = f(v)
		}
	}
}
