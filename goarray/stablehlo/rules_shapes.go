package stablehlo

// The rules of operations that move elements or contract axes.

import (
	"slices"

	"goarray/goarray/internal/element"
	"goarray/goarray/internal/lists"
)

// without returns the sizes of the axes that no list names.
func without(shape []int64, lists ...[]int64) []int64 {
	var sizes []int64
	named := slices.Concat(lists...)
	for axis, n := range shape {
		if !slices.Contains(named, int64(axis)) {
			sizes = append(sizes, n)
		}
	}
	return sizes
}

func reshape(c *checker) []Type {
	c.tensors(1)
	from, to := c.in[0], c.given()
	c.want(element.Count(from.Shape) == element.Count(to.Shape), "cannot give %s the shape %v; want %d elements", from.brief(), to.Shape, element.Count(from.Shape))
	return one(from.DType, to.Shape)
}

func broadcast(c *checker) []Type {
	c.tensors(1)
	from, to := c.in[0], c.given()
	axes := c.ints("broadcast_dimensions", len(from.Shape))
	c.axes("broadcast_dimensions", len(to.Shape), axes)
	for i, n := range from.Shape {
		c.want(n == 1 || n == to.Shape[axes[i]], "axis %d of %s cannot become axis %d of %v; want a size of 1 or %d",
			i, from.brief(), axes[i], to.Shape, to.Shape[axes[i]])
	}
	return one(from.DType, to.Shape)
}

func transpose(c *checker) []Type {
	c.tensors(1)
	t := c.in[0]
	order := c.ints("permutation", len(t.Shape))
	c.axes("permutation", len(t.Shape), order)
	return one(t.DType, lists.Pick(t.Shape, order))
}

func reverse(c *checker) []Type {
	c.tensors(1)
	c.axes("dimensions", len(c.in[0].Shape), c.ints("dimensions", -1))
	return c.in
}

func slice(c *checker) []Type {
	c.tensors(1)
	t := c.in[0]
	rank := len(t.Shape)
	starts, limits, strides := c.ints("start_indices", rank), c.ints("limit_indices", rank), c.ints("strides", rank)
	shape := make([]int64, rank)
	for axis, n := range t.Shape {
		start, limit, stride := starts[axis], limits[axis], strides[axis]
		c.want(0 <= start && start <= limit && limit <= n && stride > 0,
			"axis %d of %s is cut as %d:%d:%d; want 0 <= start <= limit <= %d and a positive stride", axis, t.brief(), start, limit, stride, n)
		if start < limit {
			shape[axis] = (limit-start-1)/stride + 1
		}
	}
	return one(t.DType, shape)
}

// window checks that a box of those sizes fits in t.
func (c *checker) window(t Type, sizes []int64) {
	c.want(slices.EqualFunc(sizes, t.Shape, func(size, n int64) bool { return 0 <= size && size <= n }),
		"a window of %v does not fit in %s", sizes, t.brief())
}

func (c *checker) startIndices(t Type, starts []Type) {
	c.want(len(starts) == len(t.Shape), "got %d start indices for %s; want one for each axis", len(starts), t.brief())
	c.sameDType(starts...)
	for _, start := range starts {
		c.kind(start, integers)
		c.sameShape(start, Type{DType: start.DType})
	}
}

func dynamicSlice(c *checker) []Type {
	c.tensors(-1)
	sizes := c.ints("slice_sizes", -1)
	c.window(c.in[0], sizes)
	c.startIndices(c.in[0], c.in[1:])
	return one(c.in[0].DType, sizes)
}

func dynamicUpdate(c *checker) []Type {
	c.tensors(-2)
	c.sameDType(c.in[:2]...)
	c.window(c.in[0], c.in[1].Shape)
	c.startIndices(c.in[0], c.in[2:])
	return c.in[:1]
}

func concatenate(c *checker) []Type {
	c.tensors(-1)
	c.sameDType(c.in...)
	first := c.in[0]
	axis := []int64{c.axis("dimension", len(first.Shape))}
	joined := Type{first.DType, slices.Clone(first.Shape)}
	for _, t := range c.in[1:] {
		c.want(len(t.Shape) == len(first.Shape) && slices.Equal(without(t.Shape, axis), without(first.Shape, axis)),
			"got %s and %s; want shapes that differ only along axis %d", first.brief(), t.brief(), axis[0])
		joined.Shape[axis[0]] += t.Shape[axis[0]]
		c.valid(joined)
	}
	return []Type{joined}
}

func pad(c *checker) []Type {
	c.tensors(2)
	c.sameDType(c.in...)
	t := c.in[0]
	rank := len(t.Shape)
	c.sameShape(c.in[1], Type{DType: t.DType})
	low, high, interior := c.ints("edge_padding_low", rank), c.ints("edge_padding_high", rank), c.ints("interior_padding", rank)
	shape := make([]int64, rank)
	for axis, n := range t.Shape {
		c.want(interior[axis] >= 0, "interior_padding is %v; want no negative entry", interior)
		shape[axis] = low[axis] + n + max(n-1, 0)*interior[axis] + high[axis]
	}
	return one(t.DType, shape)
}

func dot(c *checker) []Type {
	c.tensors(2)
	c.sameDType(c.in...)
	var batch, contracted, free [2][]int64
	for i, side := range []string{"lhs", "rhs"} {
		shape := c.in[i].Shape
		b := c.field("dot_dimension_numbers", side+"_batching_dimensions")
		k := c.field("dot_dimension_numbers", side+"_contracting_dimensions")
		c.axes("the list of "+side+" dimensions", len(shape), b, k)
		batch[i], contracted[i], free[i] = lists.Pick(shape, b), lists.Pick(shape, k), without(shape, b, k)
	}
	operands := c.in[0].brief() + " and " + c.in[1].brief()
	c.want(slices.Equal(batch[0], batch[1]), "%s have batch sizes of %v and %v; want the same", operands, batch[0], batch[1])
	c.want(slices.Equal(contracted[0], contracted[1]), "%s contract sizes of %v and %v; want the same", operands, contracted[0], contracted[1])
	d := c.in[0].DType
	if c.Results != nil {
		d = c.given().DType
	}
	return one(d, slices.Concat(batch[0], free[0], free[1]))
}

// indexing is what the dimension numbers of gather and scatter share.
type indexing struct {
	window  []int64 // the axes of the result or of the updates that run along a window
	dropped []int64 // the operand's axes that a window lacks
	batch   []int64 // the sizes of the indices, less their vector's
}

// indexing reads the attribute, whose members have those names.
func (c *checker) indexing(operand, indices Type, attribute, window, collapsed, operandBatch, indicesBatch, mapping string) indexing {
	c.kind(indices, integers)
	field := func(member string) []int64 { return c.field(attribute, member) }
	vector := append(field("index_vector_dim"), 0)[:1]
	c.axes("index_vector_dim", len(indices.Shape)+1, vector)
	length := int64(1)
	if vector[0] < int64(len(indices.Shape)) {
		length = indices.Shape[vector[0]]
	}
	c.want(int64(len(field(mapping))) == length, "%s is %v; want %d entries, one for each index in a vector", mapping, field(mapping), length)
	c.axes(mapping, len(operand.Shape), field(mapping), field(operandBatch))
	c.axes(collapsed, len(operand.Shape), field(collapsed), field(operandBatch))
	c.axes(indicesBatch, len(indices.Shape), field(indicesBatch))
	c.want(!slices.Contains(field(indicesBatch), vector[0]), "%s has index_vector_dim", indicesBatch)
	c.want(slices.Equal(lists.Pick(operand.Shape, field(operandBatch)), lists.Pick(indices.Shape, field(indicesBatch))),
		"%s and %s differ in their batching dimensions", operand.brief(), indices.brief())
	x := indexing{field(window), slices.Concat(field(collapsed), field(operandBatch)), without(indices.Shape, vector)}
	c.want(len(x.window)+len(x.dropped) == len(operand.Shape), "%s is %v; want %d entries", window, x.window, len(operand.Shape)-len(x.dropped))
	c.axes(window, len(x.window)+len(x.batch), x.window)
	for _, member := range []string{window, collapsed, operandBatch} {
		c.want(slices.IsSorted(field(member)), "%s is %v; want it sorted", member, field(member))
	}
	return x
}

func gather(c *checker) []Type {
	c.tensors(2)
	t := c.in[0]
	x := c.indexing(t, c.in[1], "dimension_numbers",
		"offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims", "start_index_map")
	sizes := c.ints("slice_sizes", -1)
	c.window(t, sizes)
	for _, n := range lists.Pick(sizes, x.dropped) {
		c.want(n <= 1, "slice_sizes is %v; want 1 along the axes %v", sizes, x.dropped)
	}
	shape := x.batch
	for i, n := range without(sizes, x.dropped) {
		shape = slices.Insert(shape, int(x.window[i]), n)
	}
	return one(t.DType, shape)
}

func scatter(c *checker) []Type {
	c.tensors(-3)
	c.want(len(c.in)%2 == 1, "got %d operands; want inputs, indices, and an update for each input", len(c.in))
	n := len(c.in) / 2
	inputs, updates := c.in[:n], c.in[n+1:]
	c.sameShape(inputs...)
	c.sameShape(updates...)
	for i := range n {
		c.sameDType(inputs[i], updates[i])
	}
	x := c.indexing(inputs[0], c.in[n], "scatter_dimension_numbers", "update_window_dims", "inserted_window_dims",
		"input_batching_dims", "scatter_indices_batching_dims", "scatter_dims_to_operand_dims")
	shape := updates[0].Shape
	c.want(len(shape) == len(x.window)+len(x.batch) && slices.Equal(without(shape, x.window), x.batch),
		"the updates are %s; want the sizes %v outside the axes %v", updates[0].brief(), x.batch, x.window)
	c.window(Type{inputs[0].DType, without(inputs[0].Shape, x.dropped)}, lists.Pick(shape, x.window))
	c.combiner(inputs)
	return inputs
}
