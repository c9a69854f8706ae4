package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/kernels"
	"goarray/goarray/internal/lists"
)

// The plugin's convolution wants channels last, and inside a loop falls back to scalar code for any
// other order. It computes a depthwise one as a dense one for each channel.
//
//	convolution(x, w)  =>  transpose(product(transpose(x), pack(w))), or a sum of shifted products
var convolutions = &pass{on: []string{"convolution"}, rule: func(p *program, op *ir.Op) {
	axes := func(role, first, last string) []int64 {
		return slices.Concat([]int64{op.Int(role + first)}, op.Ints(role+"_spatial_dimensions"), []int64{op.Int(role + last)})
	}
	in, out := axes("input", "_batch_dimension", "_feature_dimension"), axes("output", "_batch_dimension", "_feature_dimension")
	of := axes("kernel", "_input_feature_dimension", "_output_feature_dimension")
	x, w, result, space := op.Operands[0], op.Operands[1], op.Results[0], len(in)-2
	of = slices.Concat(of[1:space+1], of[:1], of[space+1:]) // positions, inputs, outputs
	shape, sizes, groups := lists.Pick(result.Shape, out), lists.Pick(w.Shape, of), op.Int("feature_group_count")
	win := windowOf(op, sizes[:space], "rhs_dilation", "lhs_dilation")
	channels, outputs, positions := x.Shape[in[space+1]], shape[space+1], element.Count(win.sizes)
	if space == 0 || op.Int("batch_group_count") != 1 || x.Count() == 0 || w.Count() == 0 || result.Count() == 0 || x.DType != w.DType ||
		x.DType.Bits() > result.DType.Bits() || sumType(result) == dtype.Invalid || isFloat32Work(x) != isFloat32Work(result) ||
		channels != groups*sizes[space] || outputs != sizes[space+1] || outputs%groups != 0 || shape[0] != x.Shape[in[0]] ||
		!win.gives(lists.Pick(x.Shape, in[1:space+1]), shape[1:space+1]) || float64(result.Count())*float64(positions*sizes[space]) < 8*minTuned {
		return
	}
	reversal := op.IntsOr("window_reversal", space, 0)
	reversed := slices.DeleteFunc(slices.Clone(of[:space]), func(axis int64) bool { return reversal[slices.Index(of, axis)] == 0 })
	depthwise := groups > 1 && groups == channels
	usesKernel := p.takesVectorKernel(op) && isFloat32Work(result)
	if !usesKernel && (!depthwise || positions > maxShifts) {
		if !slices.IsSorted(in) || !slices.IsSorted(of) || !slices.IsSorted(out) {
			p.offer(op, p.restored(p.channelsLast(op, in, of, shape), out))
		}
		return
	}
	if len(reversed) > 0 {
		w = p.One("reverse", w.Type, []*ir.Value{w}, ir.Attr("dimensions", reversed))
	}
	image := p.Convert(p.permuted(viewOf(x), in), sumType(result))
	if depthwise && outputs > channels {
		each := p.Broadcast(image, append(slices.Clone(image.Shape), outputs/channels), ir.Axes(space+2)...)
		image = p.Reshape(each, append(slices.Clone(image.Shape[:space+1]), outputs)...)
	}
	var made *ir.Value
	if usesKernel {
		made = p.convolutionKernel(op, image, side{view: viewOf(w, kernels.WeightTypes...), summed: of[:space+1], free: of[space+1:]}, win, shape, depthwise)
	} else {
		made = p.zeros(image.Shaped(shape...))
		taps := p.Convert(p.grouped(viewOf(w), of[:space+1], of[space+1:]), image.DType)
		for i, shifted := range p.shifts(image, p.Number(image.Shaped(), 0), win.between(), shape) {
			tap := p.Reshape(p.part(taps, 0, int64(i), int64(i+1)), outputs)
			made = p.Apply("add", made, p.Apply("multiply", shifted, p.Broadcast(tap, shape, int64(space+1))))
		}
	}
	p.offer(op, p.Convert(p.restored(made, out), result.DType))
}}

func (p *program) convolutionKernel(op *ir.Op, image *ir.Value, w side, win window, shape []int64, depthwise bool) *ir.Value {
	if groups := op.Int("feature_group_count"); groups > 1 && !depthwise {
		split := p.Reshape(p.permuted(w.view, w.summed, w.free), w.size(w.summed), groups, w.size(w.free)/groups)
		w = side{view: viewOf(split), batch: []int64{1}, summed: []int64{0}, free: []int64{2}}
	}
	c := product{input: image, result: image.Shaped(shape...)}
	c.weights, c.plan = p.weights(op, w, kernels.FewRows+1)
	ints := func(list []int64) []int { return lists.Map(list, func(n int64) int { return int(n) }) }
	c.plan.Window = &kernels.Window{
		Size: ints(win.sizes), Strides: ints(win.strides), Dilations: ints(win.dilations), Low: ints(win.low), Spacing: ints(win.spacing), Separate: depthwise,
	}
	return p.compute(c)
}

// channelsLast returns the convolution of operands whose axes are in the plugin's own order.
func (p *program) channelsLast(op *ir.Op, in, of, shape []int64) *ir.Value {
	like := p.Like(op, []ir.Type{op.Results[0].Shaped(shape...)}, p.permuted(viewOf(op.Operands[0]), in), p.permuted(viewOf(op.Operands[1]), of))
	axes, last := ir.Axes(len(in)), int64(len(in)-1)
	for _, role := range []string{"input", "output"} {
		like.Set(role+"_batch_dimension", int64(0))
		like.Set(role+"_spatial_dimensions", axes[1:last])
		like.Set(role+"_feature_dimension", last)
	}
	like.Set("kernel_spatial_dimensions", axes[:last-1])
	like.Set("kernel_input_feature_dimension", last-1)
	like.Set("kernel_output_feature_dimension", last)
	return like.Results[0]
}
