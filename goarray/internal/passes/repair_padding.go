package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// Negative padding makes the plugin's convolution read past a row, its simplifier abort or bring
// cropped elements back, and its partitioner fail. So a slice does the cropping. The simplifier
// would make negative padding anew of a slice of a pad.
var negativePadding = &pass{name: "negative-padding",
	on: []string{"pad", "convolution", "reduce_window", "select_and_scatter", "slice", "dynamic_slice"},
	rule: func(p *program, op *ir.Op) {
		sliceable := func(v *ir.Value) *ir.Value {
			if p.isSpread(op) && p.mayComeFrom(v, named("pad")) {
				return p.Hide(v)
			}
			return v
		}
		if op.Is("slice", "dynamic_slice") {
			op.Operands[0] = sliceable(op.Operands[0])
		}
		if !slices.ContainsFunc(slices.Concat(op.Ints("padding"), op.Ints("edge_padding_low"), op.Ints("edge_padding_high")), isNegative) {
			return
		}
		x := op.Operands[0]
		c := cropping{starts: make([]int64, x.Rank()), limits: slices.Clone(x.Shape)}
		if op.Is("pad") {
			low, high, interior := op.Ints("edge_padding_low"), op.Ints("edge_padding_high"), op.Ints("interior_padding")
			for axis := range low {
				low[axis], high[axis] = c.crop(axis, low[axis], high[axis], interior[axis]+1)
			}
			if !p.fillsOnly(op, c) {
				p.Replace(p.Pad(p.Slice(sliceable(x), c.starts, c.limits), op.Operands[1], low, high, interior))
			}
			return
		}
		pairs, axes, inputs := op.Ints("padding"), op.Ints("input_spatial_dimensions"), op.Operands[:len(op.Results)]
		dilations := op.IntsOr("base_dilations", x.Rank(), 1)
		if op.Is("convolution") {
			dilations = op.IntsOr("lhs_dilation", len(axes), 1)
		}
		for i := range len(pairs) / 2 {
			axis := i
			if op.Is("convolution") {
				axis = int(axes[i])
			}
			pairs[2*i], pairs[2*i+1] = c.crop(axis, pairs[2*i], pairs[2*i+1], dilations[i])
		}
		if p.fillsOnly(op, c) {
			return
		}
		op.Set("padding", ir.DenseInts(ir.Tensor(dtype.Int64, int64(len(pairs)/2), 2), pairs...))
		for i, input := range inputs {
			inputs[i] = p.Slice(sliceable(input), c.starts, c.limits)
		}
		if op.Is("select_and_scatter") { // whose result has the shape of its input
			after := slices.Clone(x.Shape)
			for axis := range after {
				after[axis] -= c.limits[axis]
			}
			cropped := p.Like(op, []ir.Type{inputs[0].Type}, op.Operands...).Results[0]
			p.Replace(p.Pad(cropped, op.Operands[2], c.starts, after, make([]int64, x.Rank())))
		}
	}}

// The plugin's own loop for a convolution, which serves the types that its library lacks, may load
// the elements before an array and then mask them. If the array starts a page, that kills the process.
var paddedConvolutions = &pass{name: "padded-convolutions", on: []string{"convolution"}, cpu: true,
	rule: func(p *program, op *ir.Op) {
		x, pairs, axes := op.Operands[0], op.Ints("padding"), op.Ints("input_spatial_dimensions")
		if isFloat32Work(x) || p.isSpread(op) || x.Count() == 0 || !allOnes(op.Ints("lhs_dilation")) || !slices.ContainsFunc(pairs, func(n int64) bool { return n > 0 }) {
			return
		}
		low, high := make([]int64, x.Rank()), make([]int64, x.Rank())
		for i, axis := range axes {
			low[axis], high[axis] = pairs[2*i], pairs[2*i+1]
		}
		op.Operands[0] = p.Hide(p.Pad(x, p.Number(x.Shaped(), 0), low, high, make([]int64, x.Rank())))
		op.Set("padding", ir.DenseInts(ir.Tensor(dtype.Int64, int64(len(axes)), 2), make([]int64, len(pairs))...))
	}}

// fillsOnly replaces op with its fill values, if nothing of its input is left.
func (p *program) fillsOnly(op *ir.Op, c cropping) bool {
	if !slices.Contains(c.limits, 0) {
		return false
	}
	var filled []*ir.Value
	for i, result := range op.Results {
		if op.Is("convolution") {
			filled = append(filled, p.Number(result.Type, 0))
		} else {
			filled = append(filled, p.Broadcast(p.Convert(op.Operands[len(op.Operands)-len(op.Results)+i], result.DType), result.Shape))
		}
	}
	p.Replace(filled...)
	return true
}

func isNegative(n int64) bool { return n < 0 }

// cropping is the part of an input that its padding leaves.
type cropping struct{ starts, limits []int64 }

// crop narrows an axis whose elements are so far apart, and returns the padding that then gives the same.
func (c cropping) crop(axis int, low, high, step int64) (int64, int64) {
	n := c.limits[axis]
	size := max(low+max((n-1)*step+1, 0)+high, 0)
	first, last := max((step-1-low)/step, 0), min((size-1-low+step)/step, n)-1
	if first > last {
		c.limits[axis] = 0
		return 0, 0
	}
	c.starts[axis], c.limits[axis] = first, last+1
	return low + first*step, size - 1 - (low + last*step)
}

// The partitioner exchanges the edges of an array once for all windows of one geometry, and so gives
// them the first one's fill value. Behind a barrier with its fill, the array is another for each.
// Those that fill with zero, as convolutions do, may go on sharing.
var sharedFills = &pass{name: "shared-fills", on: []string{"pad", "reduce_window"}, partitioned: true, fixedIn: jax0122,
	rule: func(p *program, op *ir.Op) {
		n := len(op.Results)
		for i, x := range op.Operands[:n] {
			fill := op.Operands[n+i]
			if p.isPositiveZero(fill) || x.Count() == 0 {
				continue
			}
			op.Operands[i] = p.Barrier(x, fill)[0]
		}
	}}

func (p *program) isPositiveZero(v *ir.Value) bool {
	value, known := p.number(v)
	return known && value == 0 && 1/value > 0
}
