package jaxcalls

import (
	"math"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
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
			work = mapping(x, y, func(v uint16) uint16 { return float16.encode(f(float16.decode(v))) })
		case dtype.BFloat16:
			work = mapping(x, y, func(v uint16) uint16 { return bfloat16.encode(f(bfloat16.decode(v))) })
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

// half is a format of 16 bits, with that many of them after the binary point.
type half int

const float16, bfloat16 half = 10, 7

const signBit = 1 << 15

func (h half) infinity() uint16 { return signBit - 1<<h }

// leastExponent is that of the smallest normal number.
func (h half) leastExponent() int { return 2 - 1<<(14-h) }

func (h half) decode(bits uint16) float64 {
	magnitude, v := bits&^signBit, math.Inf(1)
	if magnitude > h.infinity() {
		return math.NaN()
	} else if magnitude < h.infinity() {
		binades := max(int(magnitude>>h)-1, 0) // above the smallest normal number's
		v = math.Ldexp(float64(int(magnitude)-binades<<h), h.leastExponent()+binades-int(h))
	}
	if bits&signBit != 0 {
		return -v
	}
	return v
}

func (h half) encode(v float64) uint16 {
	if math.IsNaN(v) {
		return h.infinity() | 1<<(h-1)
	}
	sign := uint16(math.Float64bits(v)>>48) & signBit
	if v = math.Abs(v); v > math.MaxFloat32 {
		return sign | h.infinity()
	}
	exponent := max(math.Ilogb(v), h.leastExponent())
	// A significand that rounds up to the next power of two carries into the exponent.
	magnitude := (exponent-h.leastExponent())<<h + int(math.RoundToEven(math.Ldexp(v, int(h)-exponent)))
	return sign | uint16(min(magnitude, int(h.infinity())))
}
