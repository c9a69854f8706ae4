package stablehlo

// This file has the table of operations, and the rules of those that work on
// each element by itself.

import (
	"slices"
	"strings"

	"goarray/goarray/dtype"
)

// A rule checks an operation and returns the types of its results.
type rule func(*checker) []Type

// kinds is a set of the kinds of element type.
type kinds int

const (
	booleans kinds = 1 << iota
	signed
	unsigned
	floats
	complexes

	integers = signed | unsigned
	inexact  = floats | complexes
	numbers  = integers | inexact
)

func kindOf(d dtype.DType) kinds {
	switch name := d.String(); {
	case d == dtype.Bool:
		return booleans
	case d.IsComplex():
		return complexes
	case strings.HasPrefix(name, "int"):
		return signed
	case strings.HasPrefix(name, "uint"):
		return unsigned
	case d == dtype.Token:
		return 0
	}
	return floats
}

func (c *checker) kind(t Type, allowed kinds) {
	var names []string
	for i, name := range []string{"bool", "signed integer", "unsigned integer", "float", "complex"} {
		if allowed&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	c.wantType(kindOf(t.DType)&allowed != 0, "got %s; want %s elements", t.brief(), strings.Join(names, " or "))
}

var rules = func() map[string]rule {
	table := map[string]rule{
		"abs": toReal(signed | inexact), "real": toReal(inexact), "imag": toReal(inexact), "complex": makeComplex,
		"is_finite": isFinite, "compare": compare, "select": choose, "clamp": clamp,
		"convert": convert, "bitcast_convert": bitcast, "constant": constant, "iota": count,

		"reshape": reshape, "broadcast_in_dim": broadcast, "transpose": transpose, "reverse": reverse,
		"slice": slice, "dynamic_slice": dynamicSlice, "dynamic_update_slice": dynamicUpdate,
		"concatenate": concatenate, "pad": pad, "dot_general": dot, "gather": gather, "scatter": scatter,

		"reduce": reduce, "reduce_window": reduceWindow, "sort": sort, "while": loop, "case": branch(dtype.Int32),
		"if": branch(dtype.Bool), "return": func(*checker) []Type { return nil },
		"optimization_barrier": func(c *checker) []Type { return c.in },
		"after_all":            afterAll, "custom_call": customCall, "send": send, "recv": receive,
	}
	for _, group := range []struct {
		operands int
		allowed  kinds
		names    string
	}{
		{1, numbers, "negate"},
		{1, signed | inexact, "sign"},
		{1, booleans | integers, "not"},
		{1, integers, "popcnt count_leading_zeros"},
		{1, floats, "ceil floor round_nearest_even round_nearest_afz chlo.erf chlo.erfc chlo.erf_inv chlo.lgamma chlo.digamma"},
		{1, inexact, "cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh"},
		{1, inexact, "chlo.acos chlo.acosh chlo.asin chlo.asinh chlo.atan chlo.atanh chlo.cosh chlo.sinh"},
		{2, booleans | numbers, "add multiply maximum minimum"},
		{2, numbers, "subtract divide power"},
		{2, integers | floats, "remainder"},
		{2, inexact, "atan2"},
		{2, floats, "chlo.next_after"},
		{2, booleans | integers, "and or xor"},
		{2, integers, "shift_left shift_right_arithmetic shift_right_logical"},
	} {
		for name := range strings.FieldsSeq(group.names) {
			table[name] = func(c *checker) []Type { return []Type{c.elementwise(group.operands, group.allowed)} }
		}
	}
	return table
}()

func (c *checker) elementwise(operands int, allowed kinds) Type {
	c.tensors(operands)
	c.sameDType(c.in...)
	c.sameShape(c.in...)
	c.kind(c.in[0], allowed)
	return c.in[0]
}

func one(d dtype.DType, shape []int64) []Type { return []Type{{d, shape}} }

func toReal(allowed kinds) rule {
	return func(c *checker) []Type {
		t := c.elementwise(1, allowed)
		switch t.DType {
		case dtype.Complex64:
			t.DType = dtype.Float32
		case dtype.Complex128:
			t.DType = dtype.Float64
		}
		return []Type{t}
	}
}

func makeComplex(c *checker) []Type {
	t := c.elementwise(2, floats)
	if t.DType == dtype.Float32 {
		return one(dtype.Complex64, t.Shape)
	}
	c.wantType(t.DType == dtype.Float64, "got %s; want float32 or float64 parts", t.brief())
	return one(dtype.Complex128, t.Shape)
}

func isFinite(c *checker) []Type { return one(dtype.Bool, c.elementwise(1, floats).Shape) }

func compare(c *checker) []Type {
	_, direction, _ := strings.Cut(strings.TrimSuffix(c.text("comparison_direction"), ">"), " ")
	place := slices.Index([]string{"EQ", "NE", "LT", "LE", "GT", "GE"}, direction)
	c.want(place >= 0, "the direction is %q; want EQ, NE, LT, LE, GT or GE", direction)
	allowed := booleans | numbers
	if place >= 2 {
		allowed &^= complexes
	}
	if c.has("compare_type") && strings.Contains(c.text("compare_type"), "TOTALORDER") {
		allowed = floats
	}
	return one(dtype.Bool, c.elementwise(2, allowed).Shape)
}

// scalarOrLike checks an operand that may be one value for all elements.
func (c *checker) scalarOrLike(t, model Type) {
	if len(t.Shape) > 0 {
		c.sameShape(t, model)
	}
}

func choose(c *checker) []Type {
	c.tensors(3)
	c.kind(c.in[0], booleans)
	c.sameDType(c.in[1:]...)
	c.sameShape(c.in[1:]...)
	c.scalarOrLike(c.in[0], c.in[1])
	return c.in[1:2]
}

func clamp(c *checker) []Type {
	c.tensors(3)
	c.sameDType(c.in...)
	c.kind(c.in[1], booleans|integers|floats)
	c.scalarOrLike(c.in[0], c.in[1])
	c.scalarOrLike(c.in[2], c.in[1])
	return c.in[1:2]
}

func convert(c *checker) []Type {
	c.tensors(1)
	return one(c.given().DType, c.in[0].Shape)
}

func bitcast(c *checker) []Type {
	c.tensors(1)
	from, to := c.in[0], c.given()
	c.kind(from, integers|floats)
	c.kind(to, integers|floats)
	narrow, wide := from, to
	if from.DType.Bits() > to.DType.Bits() {
		narrow, wide = to, from
	}
	want := wide.Shape
	if parts := wide.DType.Bits() / narrow.DType.Bits(); parts > 1 {
		want = append(slices.Clone(want), int64(parts))
	}
	c.want(slices.Equal(narrow.Shape, want), "cannot view %s as %s; want the shape %v for the %s", from.brief(), to.brief(), want, narrow.DType)
	return []Type{to}
}

func constant(c *checker) []Type {
	c.tensors(0)
	t := c.given()
	c.wantType(strings.HasSuffix(c.text("value"), t.String()), "the value is not of the result's type, %s", t.brief())
	return []Type{t}
}

func count(c *checker) []Type {
	c.tensors(0)
	t := c.given()
	c.kind(t, numbers)
	c.axis("iota_dimension", len(t.Shape))
	return []Type{t}
}
