package passes

import (
	"math"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/kernels"
	"goarray/goarray/internal/lists"
)

// window is how a convolution or a reduction moves over an array, with an entry for each axis.
type window struct{ sizes, strides, dilations, spacing, low, high []int64 }

// windowOf takes the names of the attributes that spread out the window and the array.
func windowOf(op *ir.Op, sizes []int64, dilations, spacing string) window {
	n := len(sizes)
	w := window{sizes: sizes, strides: op.IntsOr("window_strides", n, 1), dilations: op.IntsOr(dilations, n, 1), spacing: op.IntsOr(spacing, n, 1)}
	for pair := range slices.Chunk(op.IntsOr("padding", 2*n, 0), 2) {
		w.low, w.high = append(w.low, pair[0]), append(w.high, pair[1])
	}
	return w
}

func (w *window) lists() []*[]int64 {
	return []*[]int64{&w.sizes, &w.strides, &w.dilations, &w.spacing, &w.low, &w.high}
}

// gives reports whether the window is of a sane size, and makes the one shape of the other.
func (w window) gives(from, to []int64) bool {
	const limit = 1 << 24
	for i, list := range w.lists() {
		if len(*list) != len(from) || slices.Max(*list) > limit || slices.Min(*list) < []int64{1, 1, 1, 1, -limit, -limit}[i] {
			return false
		}
	}
	for i, n := range from {
		room := w.low[i] + (n-1)*w.spacing[i] + w.high[i] - (w.sizes[i]-1)*w.dilations[i]
		if room < 0 || to[i] != room/w.strides[i]+1 {
			return false
		}
	}
	return true
}

// between returns the window with a first and a last axis that it does not move along.
func (w window) between() window {
	for i, list := range w.lists() {
		still := []int64{1, 1, 1, 1, 0, 0}[i : i+1]
		*list = slices.Concat(still, *list, still)
	}
	return w
}

// maxShifts bounds the positions of a window that is written out, since each costs time to compile.
const maxShifts = 49

// shifts returns, for each position in the window, the elements that lie there as it moves.
func (p *program) shifts(x, fill *ir.Value, w window, shape []int64) (shifted []*ir.Value) {
	interior := slices.Clone(w.spacing)
	for i := range interior {
		interior[i]--
	}
	x = p.Pad(x, fill, w.low, w.high, interior)
	for position := range element.Count(w.sizes) {
		starts, limits := make([]int64, len(shape)), make([]int64, len(shape))
		for i, n := range slices.Backward(w.sizes) {
			starts[i], position = position%n*w.dilations[i], position/n
			limits[i] = starts[i] + (shape[i]-1)*w.strides[i] + 1
		}
		shifted = append(shifted, p.Strided(x, starts, limits, w.strides))
	}
	return shifted
}

// reduceWindowOf returns that of a reduction of one array.
func reduceWindowOf(op *ir.Op) (window, bool) {
	x := op.Operands[0]
	w := windowOf(op, op.Ints("window_dimensions"), "window_dilations", "base_dilations")
	return w, len(op.Results) == 1 && x.Count() >= minTuned && x.DType == op.Results[0].DType && w.gives(x.Shape, op.Results[0].Shape)
}

// The plugin reduces a window with scalar code that checks the bounds of each element.
//
//	reduce_window(x)  =>  pool(x), or maximum(slice(pad(x)), slice(pad(x)), ...)
var pooling = &pass{on: []string{"reduce_window"}, rule: func(p *program, op *ir.Op) {
	w, ok := reduceWindowOf(op)
	name, x, fill, result := combiner(op.Regions[0]), op.Operands[0], op.Operands[1], op.Results[0]
	identity, known := map[string]float64{"add": 0, "maximum": math.Inf(-1), "minimum": math.Inf(1)}[name]
	d := sumType(x)
	if !ok || !known || d == dtype.Invalid || name == "add" && !p.is(fill, 0) {
		return
	}
	if axesWhere(x, func(axis, n int64) bool { return n > 1 && w.sizes[axis] >= n }) != nil {
		return // a running sum, or a whole axis, for which the plugin has better ways
	}
	v := viewOf(x)
	if name != "add" && p.is(fill, identity) { // which changes no element, so they can stay narrow
		v = viewOf(x, dtype.Float32, dtype.BFloat16, dtype.Float16)
		fill, d = p.Number(v.base.Shaped(), identity), sumType(v.base)
	}
	// It is done in the order of memory, which after a convolution's kernel has the channels last.
	order := inverse(v.order)
	for _, list := range w.lists() {
		*list = lists.Pick(*list, order)
	}
	shape, fill := lists.Pick(result.Shape, order), p.Convert(fill, d)
	var made *ir.Value
	if d == dtype.Float32 && p.takesVectorKernel(op) && p.is(op.Operands[1], identity) {
		made = p.poolKernel(p.Convert(v.base, d), name, w, shape)
	}
	if made == nil {
		if element.Count(w.sizes) > maxShifts {
			return
		}
		made = p.Broadcast(p.Hide(fill), shape)
		for _, shifted := range p.shifts(p.Convert(v.base, d), fill, w, shape) {
			made = p.Apply(name, made, shifted)
		}
	}
	p.offer(op, p.Convert(p.restored(made, order), result.DType))
}}

// poolKernel returns nil unless the window moves along one axis, or two neighbours.
func (p *program) poolKernel(x *ir.Value, name string, w window, shape []int64) *ir.Value {
	moving := axesWhere(x, func(axis, n int64) bool {
		return w.sizes[axis] > 1 || w.strides[axis] > 1 || w.low[axis] != 0 || shape[axis] != n
	})
	if moving == nil || moving[len(moving)-1]-moving[0] > 1 || !allOnes(w.spacing) || slices.Min(w.low) < 0 {
		return nil
	}
	plan := kernels.Pool{Op: map[string]kernels.PoolOp{"add": kernels.Sum, "maximum": kernels.Maximum, "minimum": kernels.Minimum}[name]}
	plan.Size[0], plan.Strides[0], plan.Dilations[0] = 1, 1, 1
	for i, axis := range moving {
		i += 2 - len(moving)
		plan.Size[i], plan.Strides[i], plan.Dilations[i], plan.Low[i] = int(w.sizes[axis]), int(w.strides[axis]), int(w.dilations[axis]), int(w.low[axis])
	}
	first, last := moving[0], moving[len(moving)-1]
	four := func(shape []int64) []int64 {
		return []int64{element.Count(shape[:first]), element.Count(shape[first:last]), shape[last], element.Count(shape[last+1:])}
	}
	return p.Reshape(p.kernel(plan, []ir.Type{x.Shaped(four(shape)...)}, p.Reshape(x, four(x.Shape)...))[0], shape...)
}

// The plugin makes a tree of windows of a running sum, and reads the array several times.
var runningSums = &pass{on: []string{"reduce_window"}, rule: func(p *program, op *ir.Op) {
	w, ok := reduceWindowOf(op)
	x := op.Operands[0]
	if !ok || !p.takesKernel(op) || combiner(op.Regions[0]) != "add" || !p.is(op.Operands[1], 0) || !allOnes(w.strides, w.dilations, w.spacing) ||
		!slices.Equal(x.Shape, op.Results[0].Shape) || !slices.Contains(kernels.CumulateTypes, sumType(x)) {
		return
	}
	axes := axesWhere(x, func(axis, _ int64) bool { return w.sizes[axis] > 1 || w.low[axis] != 0 })
	if len(axes) != 1 || w.sizes[axes[0]] != x.Shape[axes[0]] || w.low[axes[0]] != 0 && w.high[axes[0]] != 0 {
		return
	}
	lines := p.lines(p.Convert(x, sumType(x)), axes[0], axes[0])
	sums := p.kernel(kernels.Cumulate{Reverse: w.low[axes[0]] == 0}, []ir.Type{lines.Type}, lines)[0]
	p.offer(op, p.Convert(p.Reshape(sums, x.Shape...), x.DType))
}}
