package specialise

import (
	"cmp"
	"slices"
	"strings"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/bytecode"
	"goarray/goarray/internal/lists"
)

var (
	// parallel are the operations whose i-th result has the symbolic sizes of the i-th operand, on the same axes.
	parallel = strings.Fields(`all_reduce bitcast_convert cholesky collective_broadcast collective_permute dynamic_update_slice fft map
		optimization_barrier reverse scatter select_and_scatter sort while sdy.sharding_constraint sdy.reshard sdy.propagation_barrier
		sdy.all_reduce sdy.all_gather sdy.all_slice sdy.reduce_scatter`)
	parallelCalls = []string{"Sharding", "annotate_device_placement"}
)

// infer fixes the results of an operation whose operands are fixed.
func (w *walker) infer(op *ir.Op) {
	for i, v := range op.Results {
		if v.IsDynamic() {
			w.fix(v, w.shapeOf(op, i))
		}
	}
}

// like returns the shape of v, with the sizes of another where it has none.
func like(v, other *ir.Value) []int64 {
	shape := slices.Clone(v.Shape)
	for axis, n := range shape {
		if n == ir.Dynamic {
			shape[axis] = other.Shape[axis]
		}
	}
	return shape
}

func without(shape []int64, axes ...[]int64) []int64 {
	return lists.Pick(shape, slices.DeleteFunc(ir.Axes(len(shape)), func(axis int64) bool { return slices.Contains(slices.Concat(axes...), axis) }))
}

func (w *walker) shapeOf(op *ir.Op, i int) []int64 {
	in, result := op.Operands, op.Results[i]
	switch {
	case op.Is(parallel...) || slices.Contains(parallelCalls, op.Text(target)):
		return like(result, in[i])
	case op.Is("chlo.top_k"):
		return like(result, in[0])
	case op.Is("triangular_solve"):
		return in[1].Shape
	case op.Is("case", "if", "sdy.named_computation"):
		return op.Regions[0].Returned()[i].Shape
	case op.Is(ir.Elementwise...) || op.Is("exp2", "log2", "fma") || strings.HasPrefix(op.Name, "chlo.") && !op.Is("chlo.ragged_dot", "chlo.scan"):
		return broadcast(in)
	}
	if rule := rules[op.Name]; rule != nil {
		return rule(w, op, i)
	}
	w.fail(ir.ErrUnsupported, "there is no rule for the symbolic sizes of %s; export the function for fixed ones", ir.Abridge(cmp.Or(op.Text(target), op.FullName())))
	return nil
}

// broadcast is NumPy's rule, which covers the scalars of select and clamp too.
func broadcast(values []*ir.Value) (shape []int64) {
	for _, v := range values {
		shape = append(slices.Repeat([]int64{1}, max(v.Rank()-len(shape), 0)), shape...)
		for axis, n := range v.Shape {
			if n != 1 {
				shape[len(shape)-v.Rank()+axis] = n
			}
		}
	}
	return shape
}

// perAxis returns the shape of the first operand, with each size changed.
func perAxis(op *ir.Op, change func(axis int, n int64) int64) []int64 {
	shape := slices.Clone(op.Operands[0].Shape)
	for axis, n := range shape {
		shape[axis] = change(axis, n)
	}
	return shape
}

func dilated(n, by int64) int64 { return max((n-1)*by+1, 0) }

// positions returns how often a window fits on one axis. The names are those of the two dilations.
func positions(op *ir.Op, rank, axis int, n, window int64, ofInput, ofWindow string) int64 {
	padding := op.IntsOr("padding", 2*rank, 0)
	n = dilated(n, op.IntsOr(ofInput, rank, 1)[axis]) + padding[2*axis] + padding[2*axis+1]
	if window = dilated(window, op.IntsOr(ofWindow, rank, 1)[axis]); n <= 0 || n < window {
		return 0
	}
	return (n-window)/op.IntsOr("window_strides", rank, 1)[axis] + 1
}

// rules give the shape of the i-th result.
var rules = map[string]func(w *walker, op *ir.Op, i int) []int64{
	"transpose": func(_ *walker, op *ir.Op, _ int) []int64 {
		return lists.Pick(op.Operands[0].Shape, op.Ints("permutation"))
	},
	"reduce":        func(_ *walker, op *ir.Op, _ int) []int64 { return without(op.Operands[0].Shape, op.Ints("dimensions")) },
	"dynamic_slice": func(_ *walker, op *ir.Op, _ int) []int64 { return op.Ints("slice_sizes") },
	"concatenate": func(_ *walker, op *ir.Op, _ int) []int64 {
		shape, axis := slices.Clone(op.Operands[0].Shape), op.Int("dimension")
		for _, v := range op.Operands[1:] {
			shape[axis] += v.Shape[axis]
		}
		return shape
	},
	"slice": func(_ *walker, op *ir.Op, _ int) []int64 {
		start, limit, strides := op.Ints("start_indices"), op.Ints("limit_indices"), op.Ints("strides")
		return perAxis(op, func(axis int, _ int64) int64 { return (limit[axis] - start[axis] + strides[axis] - 1) / strides[axis] })
	},
	"pad": func(_ *walker, op *ir.Op, _ int) []int64 {
		low, high, interior := op.Ints("edge_padding_low"), op.Ints("edge_padding_high"), op.Ints("interior_padding")
		return perAxis(op, func(axis int, n int64) int64 { return low[axis] + dilated(n, interior[axis]+1) + high[axis] })
	},
	"reduce_window": func(_ *walker, op *ir.Op, _ int) []int64 {
		window := op.Ints("window_dimensions")
		return perAxis(op, func(axis int, n int64) int64 {
			return positions(op, len(window), axis, n, window[axis], "base_dilations", "window_dilations")
		})
	},
	"dot_general": func(_ *walker, op *ir.Op, _ int) []int64 {
		left, right, batch := op.Operands[0].Shape, op.Operands[1].Shape, op.Ints("lhs_batching_dimensions")
		return slices.Concat(lists.Pick(left, batch), without(left, batch, op.Ints("lhs_contracting_dimensions")),
			without(right, op.Ints("rhs_batching_dimensions"), op.Ints("rhs_contracting_dimensions")))
	},
	"convolution": convolutionShape,
	"gather":      gatherShape,

	"all_gather":     collective("all_gather_dim", ""),
	"reduce_scatter": collective("", "scatter_dimension"),
	"all_to_all":     collective("concat_dimension", "split_dimension"),
	"sdy.manual_computation": func(w *walker, op *ir.Op, i int) []int64 {
		shape := slices.Clone(op.Regions[0].Returned()[i].Shape)
		for axis, n := range w.manualParts(op, "out_shardings")[i] {
			shape[axis] *= n
		}
		return shape
	},
}

func convolutionShape(_ *walker, op *ir.Op, _ int) []int64 {
	x, kernel := op.Operands[0].Shape, op.Operands[1].Shape
	shape, space := make([]int64, len(x)), op.Ints("output_spatial_dimensions")
	shape[op.Int("output_batch_dimension")] = x[op.Int("input_batch_dimension")] / op.Int("batch_group_count")
	shape[op.Int("output_feature_dimension")] = kernel[op.Int("kernel_output_feature_dimension")]
	for i, axis := range space {
		n, window := x[op.Ints("input_spatial_dimensions")[i]], kernel[op.Ints("kernel_spatial_dimensions")[i]]
		shape[axis] = positions(op, len(space), i, n, window, "lhs_dilation", "rhs_dilation")
	}
	return shape
}

func gatherShape(_ *walker, op *ir.Op, _ int) []int64 {
	shape := without(op.Operands[1].Shape, []int64{op.Int("index_vector_dim")})
	window := without(op.Ints("slice_sizes"), op.Ints("collapsed_slice_dims"), op.Ints("operand_batching_dims"))
	for i, axis := range op.Ints("offset_dims") {
		shape = slices.Insert(shape, int(axis), window[i])
	}
	return shape
}

// collective is the rule of one that joins the devices' values along an axis, splits them along one, or does both.
func collective(joined, split string) func(*walker, *ir.Op, int) []int64 {
	return func(w *walker, op *ir.Op, i int) []int64 {
		shape, devices := slices.Clone(op.Operands[i].Shape), w.groupSize(op)
		if split != "" {
			shape[op.Int(split)] /= devices
		}
		if joined != "" {
			shape[op.Int(joined)] *= devices
		}
		return shape
	}
}

func (w *walker) groupSize(op *ir.Op) int64 {
	given, isMesh := op.Attributes.Get("replica_groups").(ir.MeshGroups)
	if !isMesh {
		return op.Attributes.Get("replica_groups").(ir.Dense).Type.Shape[1]
	}
	mesh, size := w.module.Mesh(given.Mesh), int64(1)
	for i, name := range given.Names {
		if part := given.Along[i].Size; part > 0 {
			size *= part
		} else {
			size *= mesh.Axes[mesh.Ref(name).Axis].Size
		}
	}
	return size
}

// manualParts tells, for each operand or result of a shard_map, into how many parts each of its axes is split.
func (w *walker) manualParts(op *ir.Op, shardings string) [][]int64 {
	manual := lists.Map(op.List("manual_axes"), ir.Attribute.Text)
	return lists.Map(bytecode.Shardings(w.module, op, shardings), func(s bytecode.Sharding) []int64 {
		mesh := w.module.Mesh(s.Mesh)
		return lists.Map(s.Axes, func(names []string) int64 {
			parts := int64(1)
			for _, name := range names {
				if slices.Contains(manual, name) {
					parts *= mesh.Axes[mesh.Ref(name).Axis].Size
				}
			}
			return parts
		})
	})
}
