package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// The CPU's collectives have few ways to combine, and the partitioner asks them for any.
var shardedReducers = &pass{name: "sharded-reducers", on: []string{"reduce"}, partitioned: true, cpu: true,
	rule: func(p *program, op *ir.Op) {
		if len(op.Results) == 1 && !hasCombiner(op) {
			op.Operands[0] = p.keepWhole(op.Operands[0], op.Ints("dimensions")...)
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
		p.onKeys(op, name)
	}}

// onKeys replaces a maximum or a minimum of floats with one of integers.
func (p *program) onKeys(op *ir.Op, name string) {
	result := op.Results[0]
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
	keyed := p.Like(op, []ir.Type{result.Of(key)}, operands...)
	keyed.Regions = nil
	p.Region(keyed, []ir.Type{ir.Tensor(key), ir.Tensor(key)}, func(b *ir.Builder, keys []*ir.Value) []*ir.Value {
		return []*ir.Value{b.Apply(name, keys...)}
	})
	p.Replace(p.Convert(p.Bitcast(p.flipNegative(keyed.Results[0]), float), result.DType))
}

// flipNegative goes from a sign and a magnitude to two's complement, with -0 as -1, and back.
func (p *program) flipNegative(bits *ir.Value) *ir.Value {
	width := int64(bits.DType.Bits())
	sign := p.Apply("shift_right_arithmetic", bits, p.Int(bits.Type, width-1))
	return p.Apply("xor", bits, p.Apply("and", sign, p.Int(bits.Type, 1<<(width-1)-1)))
}
