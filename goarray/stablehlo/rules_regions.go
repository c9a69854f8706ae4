package stablehlo

// The rules of operations with regions or side effects.

import (
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/lists"
)

func withShape(types []Type, shape []int64) []Type {
	return lists.Map(types, func(t Type) Type { return Type{t.DType, shape} })
}

// combiner checks a region that merges two sets of elements of the inputs.
func (c *checker) combiner(inputs []Type) {
	scalars := withShape(inputs, nil)
	c.regions(1)
	c.signature(0, slices.Concat(scalars, scalars), scalars)
}

// reduction checks inputs, their initial values and their combiner, and returns the inputs.
func (c *checker) reduction() []Type {
	c.tensors(-2)
	inputs, initial := c.in[:len(c.in)/2], c.in[len(c.in)/2:]
	c.sameShape(inputs...)
	c.wantType(sameTypes(initial, withShape(inputs, nil)), "the initial values are %s; want %s", briefs(initial), briefs(withShape(inputs, nil)))
	c.combiner(inputs)
	return inputs
}

func reduce(c *checker) []Type {
	inputs := c.reduction()
	axes := c.ints("dimensions", -1)
	c.axes("dimensions", len(inputs[0].Shape), axes)
	return withShape(inputs, without(inputs[0].Shape, axes))
}

func reduceWindow(c *checker) []Type {
	inputs := c.reduction()
	rank := len(inputs[0].Shape)
	positive := func(name string) []int64 {
		if name != "window_dimensions" && !c.has(name) {
			return slices.Repeat([]int64{1}, rank)
		}
		values := c.ints(name, rank)
		c.want(!slices.ContainsFunc(values, func(n int64) bool { return n < 1 }), "%s is %v; want positive entries", name, values)
		return values
	}
	sizes, strides := positive("window_dimensions"), positive("window_strides")
	baseDilations, dilations := positive("base_dilations"), positive("window_dilations")
	padding := make([]int64, 2*rank)
	if c.has("padding") {
		list, _, _ := strings.Cut(strings.TrimPrefix(c.text("padding"), "dense"), ">")
		padding = c.parse("padding", list)
		c.want(len(padding) == 2*rank, "padding is %v; want a pair for each of %d axes", padding, rank)
	}
	shape := make([]int64, rank)
	for axis, n := range inputs[0].Shape {
		padded := padding[2*axis] + max((n-1)*baseDilations[axis]+1, 0) + padding[2*axis+1]
		if span := (sizes[axis]-1)*dilations[axis] + 1; span <= padded {
			shape[axis] = (padded-span)/strides[axis] + 1
		}
	}
	return withShape(inputs, shape)
}

func sort(c *checker) []Type {
	c.tensors(-1)
	c.sameShape(c.in...)
	c.axis("dimension", len(c.in[0].Shape))
	var pairs []Type
	for _, t := range withShape(c.in, nil) {
		pairs = append(pairs, t, t)
	}
	c.regions(1)
	c.signature(0, pairs, one(dtype.Bool, nil))
	return c.in
}

func loop(c *checker) []Type {
	c.regions(2)
	c.signature(0, c.in, one(dtype.Bool, nil))
	c.signature(1, c.in, c.in)
	return c.in
}

func branch(selector dtype.DType) rule {
	return func(c *checker) []Type {
		c.wantType(sameTypes(c.in, one(selector, nil)), "got %s; want one %s[]", briefs(c.in), selector)
		if selector == dtype.Bool {
			c.regions(2)
		}
		c.want(len(c.Regions) > 0, "there is no branch; want at least one")
		for i := range c.Regions {
			c.signature(i, nil, c.Regions[0].gives)
		}
		return c.Regions[0].gives
	}
}

func afterAll(c *checker) []Type {
	for i, t := range c.in {
		c.wantType(t.DType == dtype.Token, "operand %d is %s; want a token", i, t.brief())
	}
	return one(dtype.Token, nil)
}

func customCall(c *checker) []Type {
	c.want(len(c.text("call_target_name")) > len(`""`), "the target's name is empty")
	return c.Results
}

func (c *checker) endsInToken(role string, types []Type) {
	c.wantType(len(types) > 0 && types[len(types)-1].DType == dtype.Token, "the %s are %s; want a token last", role, briefs(types))
}

func send(c *checker) []Type {
	c.text("channel_handle")
	c.endsInToken("operands", c.in)
	return one(dtype.Token, nil)
}

func receive(c *checker) []Type {
	c.text("channel_handle")
	c.wantType(sameTypes(c.in, one(dtype.Token, nil)), "got %s; want one token", briefs(c.in))
	c.endsInToken("results", c.Results)
	return c.Results
}
