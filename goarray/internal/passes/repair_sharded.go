package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// The partitioner pads indices that it splits unevenly, or splits to match the updates, and often forgets
// to make the padding miss. An axis that the number of devices divides is split evenly by any part of
// the mesh.
var unevenScatters = &pass{name: "uneven-scatters", on: []string{"scatter"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		isUneven := func(n int64) bool { return n%int64(p.Partitions) != 0 }
		indices, windows := indexOperands(op), op.Ints("update_window_dims")
		indices[0] = p.keepWhole(indices[0], axesWhere(indices[0], func(axis, n int64) bool {
			return isUneven(n) && axis != op.Int("index_vector_dim")
		})...)
		updates := op.Operands[len(op.Results)+1:]
		for i, v := range updates {
			updates[i] = p.keepWhole(v, axesWhere(v, func(axis, n int64) bool { return isUneven(n) && !slices.Contains(windows, axis) })...)
		}
	}}

// The partitioner cannot split the parts of one index, and tries.
var indexVectors = &pass{name: "index-vectors", on: []string{"gather", "scatter"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		indices := indexOperands(op)
		indices[0] = p.keepWhole(indices[0], axesWhere(indices[0], func(axis, _ int64) bool { return axis == op.Int("index_vector_dim") })...)
	}}

// The partitioner splits a convolution's features without regard to their groups. If it splits the
// kernel's window, or an image into parts that are smaller than that, it adds up the same
// parts twice on a mesh of several axes.
var shardedConvolutions = &pass{name: "sharded-convolutions", on: []string{"convolution"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		var input, result []int64
		kernel := op.Ints("kernel_spatial_dimensions")
		devices := int64(p.Partitions)
		for i, from := range op.Ints("input_spatial_dimensions") {
			to, n := op.Ints("output_spatial_dimensions")[i], op.Operands[0].Shape[from]
			if op.Results[0].Shape[to] < devices || n/devices < op.Operands[1].Shape[kernel[i]] {
				input, result = append(input, from), append(result, to)
			}
		}
		if op.Int("feature_group_count") > 1 || op.Int("batch_group_count") > 1 {
			input, result = append(input, op.Int("input_feature_dimension")), append(result, op.Int("output_feature_dimension"))
			kernel = append(kernel, op.Int("kernel_input_feature_dimension"), op.Int("kernel_output_feature_dimension"))
		}
		if op.Int("batch_group_count") > 1 {
			input, result = append(input, op.Int("input_batch_dimension")), append(result, op.Int("output_batch_dimension"))
		}
		op.Operands[0], op.Operands[1] = p.keepWhole(op.Operands[0], input...), p.keepWhole(op.Operands[1], kernel...)
		p.Replace(p.keepWhole(p.Keep()[0], result...))
	}}

// The partitioner misplaces a shard's first window along an axis on which both the input and the window
// are dilated.
var shardedDilations = &pass{name: "sharded-dilations", on: []string{"reduce_window", "convolution"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		ofInput := slices.Concat(op.Ints("base_dilations"), op.Ints("lhs_dilation"))
		var input, result []int64
		for i, step := range slices.Concat(op.Ints("window_dilations"), op.Ints("rhs_dilation")) {
			switch {
			case step == 1 || ofInput == nil || ofInput[i] == 1:
			case op.Is("convolution"):
				input, result = append(input, op.Ints("input_spatial_dimensions")[i]), append(result, op.Ints("output_spatial_dimensions")[i])
			default:
				input, result = append(input, int64(i)), append(result, int64(i))
			}
		}
		results := slices.Clone(op.Results)
		for i := range results {
			op.Operands[i] = p.keepWhole(op.Operands[i], input...)
		}
		for i, v := range p.Keep() {
			results[i] = p.keepWhole(v, result...)
		}
		p.Replace(results...)
	}}

// A slice that only drops what fits in the last shard's padding leaves every shard as it is. The
// partitioner then takes it for its operand, and what it has gathered of that for the slice. One that
// is joined at once may be part of a roll, which the partitioner has to recognise.
var shortenedShards = &pass{name: "shortened-shards", partitioned: true,
	rule: func(p *program, op *ir.Op) {
		for i, v := range op.Operands {
			if v.Op.Is("slice") && v.IsArray() && !op.Is("concatenate", "optimization_barrier") && p.mayKeepShards(v.Op) {
				op.Operands[i] = p.Hide(v)
			}
		}
	}}

func (p *program) mayKeepShards(slice *ir.Op) bool {
	whole, part := slice.Operands[0], slice.Results[0]
	dropsLittle := len(axesWhere(part, func(axis, n int64) bool { return whole.Shape[axis]-n >= int64(p.Partitions) })) == 0
	return dropsLittle && !part.Equal(whole.Type) && all(slice.Ints("start_indices"), true)(func(start int64) bool { return start == 0 })
}

// GSPMD refuses branches that end in different shardings, rather than choose one. A barrier has none.
var branchShardings = &pass{name: "branch-shardings", on: []string{"return"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		for i, v := range op.Operands {
			if op.Enclosing().Is("case", "if", "while") && v.IsArray() && v.Op != nil && v.Op.Attributes.Has("mhlo.sharding") {
				op.Operands[i] = p.Hide(v)
			}
		}
	}}

func axesWhere(v *ir.Value, test func(axis, size int64) bool) (axes []int64) {
	for axis, n := range v.Shape {
		if test(int64(axis), n) {
			axes = append(axes, int64(axis))
		}
	}
	return axes
}

// The partitioner loses or repeats what a select_and_scatter sends across the edge of a shard. Nothing
// is sent if the windows tile every shard.
var shardedSelection = &pass{name: "sharded-selection", on: []string{"select_and_scatter"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		x, source := op.Operands[0], op.Operands[1]
		window, padding := op.IntsOr("window_dimensions", x.Rank(), 1), op.IntsOr("padding", 2*x.Rank(), 0)
		strides := op.IntsOr("window_strides", x.Rank(), 1)
		axes := axesWhere(x, func(axis, n int64) bool {
			size := window[axis]
			return padding[2*axis] != 0 || padding[2*axis+1] != 0 || strides[axis] != size || size > 1 && n%(size*int64(p.Partitions)) != 0
		})
		op.Operands[0], op.Operands[1] = p.keepWhole(x, axes...), p.keepWhole(source, axes...)
		p.Replace(p.keepWhole(p.Keep()[0], axes...))
	}}

// The CPU's collectives have few ways to combine, and the partitioner asks them for any.
var shardedReducers = &pass{name: "sharded-reducers", on: []string{"reduce"}, partitioned: true, cpu: true,
	rule: func(p *program, op *ir.Op) {
		x, name := op.Operands[0], combiner(op.Regions[0])
		known := []string{"add", "multiply", "maximum", "minimum"}
		if x.DType == dtype.Bool {
			known = append(known, "and", "or")
		}
		if len(op.Results) == 1 && !slices.Contains(known, name) {
			op.Operands[0] = p.keepWhole(x, op.Ints("dimensions")...)
		}
	}}

// The partitioner spreads a forward transform of three axes or more over the devices that split its last.
// That is wrong if they are out of order, and aborts if the shards are short.
var shardedTransforms = &pass{name: "sharded-transforms", on: []string{"fft"}, partitioned: true,
	rule: func(p *program, op *ir.Op) {
		if last := int64(op.Operands[0].Rank() - 1); op.Text("fft_type") == "FFT" && last >= 2 {
			op.Operands[0] = p.keepWhole(op.Operands[0], last)
			p.Replace(p.keepWhole(p.Keep()[0], last))
		}
	}}

// The CPU's collectives drop NaN from a maximum or a minimum. They keep it as an integer that is
// ordered as the floats are, and in which NaN comes last.
var shardedExtremes = &pass{name: "sharded-extremes", on: []string{"reduce", "scatter", "all_reduce", "reduce_scatter"}, cpu: true,
	rule: func(p *program, op *ir.Op) {
		name, result := combiner(op.Regions[0]), op.Results[0]
		crosses := p.isSpread(op) || op.Is("all_reduce", "reduce_scatter")
		if !crosses || name != "maximum" && name != "minimum" || len(op.Results) != 1 || !result.IsFloat() || op.Operands[0].DType != result.DType {
			return
		}
		float := result.DType
		if float.Bits() < 16 { // whose NaNs are irregular
			float = dtype.Float32
		}
		key := signedOfWidth[float.Bits()]
		ofNaN := int64(1)<<(key.Bits()-1) - 1
		if name == "minimum" {
			ofNaN = ^ofNaN
		}
		operands := slices.Clone(op.Operands)
		for i, x := range operands {
			if x.IsFloat() {
				x = p.Convert(x, float)
				operands[i] = p.Select(p.Compare(x, "NE", x), p.Int(x.Of(key), ofNaN), p.flipNegative(p.Bitcast(x, key)))
			}
		}
		onKeys := p.Like(op, []ir.Type{result.Of(key)}, operands...)
		onKeys.Regions = nil
		p.Region(onKeys, []ir.Type{ir.Tensor(key), ir.Tensor(key)}, func(b *ir.Builder, keys []*ir.Value) []*ir.Value {
			return []*ir.Value{b.Apply(name, keys...)}
		})
		p.Replace(p.Convert(p.Bitcast(p.flipNegative(onKeys.Results[0]), float), result.DType))
	}}

// flipNegative goes from a sign and a magnitude to two's complement, with -0 as -1, and back.
func (p *program) flipNegative(bits *ir.Value) *ir.Value {
	width := int64(bits.DType.Bits())
	sign := p.Apply("shift_right_arithmetic", bits, p.Int(bits.Type, width-1))
	return p.Apply("xor", bits, p.Apply("and", sign, p.Int(bits.Type, 1<<(width-1)-1)))
}
