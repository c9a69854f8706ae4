package specialise

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// makeStatic turns an operation that takes sizes as operands into the one that has them as attributes, or in its type.
func (w *walker) makeStatic(b *ir.Builder, op *ir.Op) {
	in := op.Operands
	switch op.Name {
	case "dynamic_broadcast_in_dim", "dynamic_reshape", "dynamic_iota":
		op.Results[0].Type = w.fixed(op.Results[0].Type, w.sizes(in[len(in)-1]))
		op.Delete("known_expanding_dimensions")
		op.Delete("known_nonexpanding_dimensions")
		become(op, op.Name[len("dynamic_"):], len(in)-1)
	case "dynamic_pad":
		w.setSizes(op, in[2:], "edge_padding_low", "edge_padding_high", "interior_padding")
		become(op, "pad", 2)
	case "dynamic_gather":
		version := op.Version
		w.setSizes(op, in[2:], "slice_sizes")
		become(op, "gather", 2)
		op.Version = version // the second of each has batching axes
	case "dynamic_conv":
		w.setPadding(op, in[2])
		become(op, "convolution", 2)
	case "real_dynamic_slice":
		w.slice(b, op)
	case "rng":
		w.fix(op.Results[0], w.sizes(in[2]))
	case "custom_call":
		w.dropShapeOperands(op)
		w.replaceCall(op)
	}
}

// become gives an operation another name, and leaves it so many operands.
func become(op *ir.Op, name string, operands int) {
	op.Name, op.Version, op.Operands, op.Source, op.Edited = name, 0, op.Operands[:operands:operands], nil, true
}

func (w *walker) setSizes(op *ir.Op, values []*ir.Value, names ...string) {
	for i, name := range names {
		op.Set(name, w.sizes(values[i]))
	}
}

func (w *walker) setPadding(op *ir.Op, pairs *ir.Value) {
	op.Set("padding", ir.DenseInts(pairs.Of(dtype.Int64), w.sizes(pairs)...))
}

// slice takes a start that only the running program knows if the limit is that plus a known size, as JAX has it.
func (w *walker) slice(b *ir.Builder, op *ir.Op) {
	x, start, limit := op.Operands[0], op.Operands[1], op.Operands[2]
	if w.known[start] != nil || !limit.Op.Is("add") || limit.Op.Operands[0] != start || slices.Max(w.sizes(op.Operands[3])) != 1 {
		w.setSizes(op, op.Operands[1:], "start_indices", "limit_indices", "strides")
		become(op, "slice", 1)
		return
	}
	sizes := w.sizes(limit.Op.Operands[1])
	become(op, "dynamic_slice", 1)
	op.Set("slice_sizes", sizes)
	for axis, n := range sizes {
		if n == x.Shape[axis] {
			op.Operands = append(op.Operands, w.constant(b, start.Shaped(), 0))
		} else {
			op.Operands = append(op.Operands, b.Reshape(b.Slice(start, []int64{int64(axis)}, []int64{int64(axis + 1)})))
		}
	}
}

// dropShapeOperands takes those of a custom call, one for each result, which come last.
func (w *walker) dropShapeOperands(op *ir.Op) {
	const name = "indices_of_shape_operands"
	indices := op.Ints(name)
	if indices == nil {
		return
	}
	kept := len(op.Operands) - len(op.Results)
	if !slices.Equal(indices, ir.Axes(len(op.Operands))[kept:]) {
		w.fail(ir.ErrUnsupported, "the call of %s has the shapes of its results in the operands %v; want them last", ir.Abridge(op.Text(target)), indices)
	}
	for i, v := range op.Results {
		w.fix(v, w.sizes(op.Operands[kept+i]))
	}
	op.Delete(name)
	op.Operands = op.Operands[:kept]
	if layouts := op.List("operand_layouts"); len(layouts) > 0 {
		op.Set("operand_layouts", layouts[:kept])
	}
}

// replaceCall is for the custom calls that stand for dynamic forms which StableHLO lacks.
func (w *walker) replaceCall(op *ir.Op) {
	in, old := op.Operands, op.Attributes
	last := len(in) - 1
	keep := func(names ...string) {
		op.Attributes = append(op.Annotations(), slices.DeleteFunc(slices.Clone(old), func(a ir.Attribute) bool { return !slices.Contains(names, a.Name) })...)
	}
	switch op.Text(target) {
	case "stablehlo.dynamic_reduce_window":
		holder, n := &ir.Region{}, 2*len(op.Results)
		holder.AppendCopy(w.functions[op.List("called_computations")[0].Text()], map[*ir.Value]*ir.Value{})
		op.Regions = holder.Ops[0].Regions
		op.Regions[0].Parent = op
		keep()
		w.setSizes(op, in[n:], "window_dimensions", "window_strides", "base_dilations", "window_dilations")
		w.setPadding(op, in[last])
		become(op, "reduce_window", n)
	case "stablehlo.dynamic_rng_bit_generator":
		w.fix(op.Results[1], w.sizes(in[last]))
		keep("rng_algorithm")
		become(op, "rng_bit_generator", 1)
	case "stablehlo.dynamic_top_k":
		k := w.sizes(in[last])[0]
		for _, v := range op.Results {
			w.fix(v, append(slices.Clone(in[0].Shape[:v.Rank()-1]), k))
		}
		op.Attributes = ir.Dictionary{ir.Attr("k", k)}
		become(op, "chlo.top_k", 1)
	case "stablehlo.dynamic_approx_top_k":
		const name = "mhlo.backend_config"
		op.Set(name, append(slices.Clone(old.Get(name).(ir.Dictionary)), ir.Attr("top_k", w.sizes(in[last])[0])))
		op.Set(target, "ApproxTopK")
		op.Operands = in[:last]
	}
}
