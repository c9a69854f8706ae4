package passes

import (
	"math"
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/kernels"
	"goarray/goarray/internal/lists"
)

// neighbours returns the first and last of the axes that a reduction takes away, if none that stays lies between.
func neighbours(op *ir.Op) (first, last int64, ok bool) {
	axes := op.Ints("dimensions")
	if len(axes) == 0 {
		return 0, 0, false
	}
	return slices.Min(axes), slices.Max(axes), slices.Max(axes)-slices.Min(axes) == int64(len(axes)-1)
}

func keptShape(op *ir.Op) []int64 {
	return lists.Pick(op.Operands[0].Shape, otherAxes(op.Operands[0], op.Ints("dimensions")))
}

// The plugin goes over a softmax's array five times, once with scalar code.
//
//	divide(e, broadcast(sum(e))), where e = exponential(subtract(x, broadcast(max(x))))  =>  softmax(x)
var softmax = &pass{on: []string{"divide"}, rule: func(p *program, op *ir.Op) {
	e := madeBy(op.Operands[0], "exponential")
	if e == nil || madeBy(e.Operands[0], "subtract") == nil || !p.takesVectorKernel(op) {
		return
	}
	x, shift := e.Operands[0].Op.Operands[0], e.Operands[0].Op.Operands[1]
	if x.DType != dtype.Float32 || x.Count() < minTuned/4 {
		return
	}
	sum, most := p.reducedBack(op.Operands[1], e.Results[0], "add", 0), p.reducedBack(shift, x, "maximum", math.Inf(-1))
	if sum == nil || most == nil || !slices.Equal(sum.Ints("dimensions"), most.Ints("dimensions")) {
		return
	}
	first, last, ok := neighbours(sum)
	if lines := p.lines(x, first, last); ok && (lines.Shape[2] >= 8 || lines.Shape[2] == 1 && lines.Shape[1] >= 16) { // or else it is not in vectors
		p.offer(op, p.Reshape(p.kernel(kernels.Softmax{}, []ir.Type{lines.Type}, lines)[0], x.Shape...))
	}
}}

// reducedBack returns the reduction of x that v repeats along the axes that it took away, or nil.
func (p *program) reducedBack(v, x *ir.Value, name string, identity float64) *ir.Op {
	source, axes := repeated(v)
	if op := madeBy(source, name); op != nil {
		if i := slices.IndexFunc(op.Operands, func(v *ir.Value) bool { return p.is(v, identity) }); i >= 0 {
			source = op.Operands[1-i]
		}
	}
	op := madeBy(source, "reduce")
	if op == nil || len(op.Results) != 1 || op.Operands[0] != x || combiner(op.Regions[0]) != name || !p.is(op.Operands[1], identity) {
		return nil
	}
	reduced := op.Ints("dimensions")
	if !slices.Equal(axes, slices.DeleteFunc(longAxes(x), func(axis int64) bool { return slices.Contains(reduced, axis) })) {
		return nil
	}
	return op
}

// A maximum that keeps NaN is scalar code in the plugin. One of integers is not.
var extremes = &pass{on: []string{"reduce"}, rule: func(p *program, op *ir.Op) {
	name, x := combiner(op.Regions[0]), op.Operands[0]
	if name != "maximum" && name != "minimum" || len(op.Results) != 1 || x.DType != op.Results[0].DType || !x.IsFloat() || x.Count() < minTuned {
		return
	}
	if found := p.extreme(op, kernels.Extreme{Least: name == "minimum"}); found != nil {
		p.offer(op, p.Apply(name, found[0], p.Broadcast(op.Operands[1], found[0].Shape)))
	} else {
		p.onKeys(op, name)
	}
}}

// extreme returns the values, and any positions, that the kernel finds for a reduction, or nil if it does not suit.
func (p *program) extreme(op *ir.Op, plan kernels.Extreme) []*ir.Value {
	x := op.Operands[0]
	first, last, ok := neighbours(op)
	if !ok || !p.takesVectorKernel(op) || !isFloat32Work(x) {
		return nil
	}
	lines := p.lines(p.Convert(x, dtype.Float32), first, last)
	if n, inner := lines.Shape[1], lines.Shape[2]; n > math.MaxInt32 || inner < 8 && (inner > 1 || n < 32) {
		return nil
	}
	t := lines.Shaped(keptShape(op)...)
	found := p.kernel(plan, []ir.Type{t, t.Of(dtype.Int32)}[:len(op.Results)], lines)
	return append([]*ir.Value{p.Convert(found[0], x.DType)}, found[1:]...)
}

// argmaxRegion is JAX's, in which a and b are a value and its position, and c and d another.
const argmaxRegion = "select(or(GT(a,c),NE(a,a)),a,c),select(or(or(GT(a,c),NE(a,a)),and(EQ(a,c),LT(b,d))),b,d)"

// The plugin reduces two arrays at once with scalar code.
var positionsOfExtremes = &pass{on: []string{"reduce"}, rule: func(p *program, op *ir.Op) {
	if len(op.Results) != 2 || op.Operands[0].Count() < minTuned || !p.is(op.Operands[3], 0) {
		return
	}
	axes, positions, region := op.Ints("dimensions"), op.Operands[1], p.spell(op.Regions[0].Parameters, op.Regions[0].Returned()...)
	least := region == strings.ReplaceAll(argmaxRegion, "GT", "LT") && p.is(op.Operands[2], math.Inf(1))
	if len(axes) != 1 || !countsAlong(positions, axes[0]) || !least && (region != argmaxRegion || !p.is(op.Operands[2], math.Inf(-1))) {
		return
	}
	if found := p.extreme(op, kernels.Extreme{Least: least}); found != nil {
		p.offer(op, found[0], p.Convert(found[1], positions.DType))
	}
}}

// countsAlong reports whether v has each element's index on an axis.
func countsAlong(v *ir.Value, axis int64) bool {
	source, axes := repeated(v)
	if madeBy(source, "iota") == nil || !v.IsInteger() || v.DType.Bits() < 32 {
		return false
	}
	i := slices.Index(longAxes(source), source.Op.Int("iota_dimension"))
	return i >= 0 && axes[i] == axis
}
