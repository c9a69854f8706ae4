package element

import "math"

// Half is a format of 16 bits, with that many of them after the binary point.
type Half int

// The two that arrays have.
const Float16, BFloat16 Half = 10, 7

const signBit = 1 << 15

func (h Half) infinity() uint16 { return signBit - 1<<h }

// leastExponent is that of the smallest normal number.
func (h Half) leastExponent() int { return 2 - 1<<(14-h) }

// Decode returns the number with those bits.
func (h Half) Decode(bits uint16) float64 {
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

// Encode returns the bits of the nearest number, and of the even one at a tie.
func (h Half) Encode(v float64) uint16 {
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
