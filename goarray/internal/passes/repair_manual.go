package passes

import (
	"slices"
	"strings"

	"goarray/goarray/internal/ir"
)

// shardMap is the configuration of the calls by which values enter a shard_map. It promises that they
// leave in the same region, and that all which is each device's own comes from them.
const shardMap = "shard_map"

// GSPMD infers which values are each device's own, from operands to results and back, and aborts where one
// meets a value of all devices. Equal constants are merged before that, so one that is used on both
// sides carries the inference out. So every operation says what it is, and constants enter as arguments do.
//
//	add(own, c)  =>  add(own, SPMDFullToShardShape(Sharding(c) {replicated})) {manual}
var manualValues = &pass{name: "manual-values", rule: func(p *program, op *ir.Op) {
	own := remember[ownValues](p)
	if *own == nil {
		*own = ownValues{}
	}
	switch {
	case p.global == nil || op.Is("return"):
	case op.Text(target) == "SPMDFullToShardShape" && op.Text("backend_config") == shardMap:
		(*own)[op.Results[0]] = true
		p.constrainAgain(op)
	case !own.isUsedBy(op) || own.isUsedAround(op):
	case op.Text(target) == "SPMDShardToFullShape":
	default:
		p.makeManual(op, *own)
	}
}}

type ownValues map[*ir.Value]bool

func (own ownValues) isUsedBy(op *ir.Op) bool {
	return slices.ContainsFunc(op.Inputs(), func(v *ir.Value) bool { return own[v] })
}

// isUsedAround reports whether op is in a region of an operation that will be made manual as a whole.
func (own ownValues) isUsedAround(op *ir.Op) bool {
	outer := op.Enclosing()
	return outer != nil && slices.ContainsFunc(op.Inputs(), func(v *ir.Value) bool { return own[v] && !outer.Contains(v) })
}

// constrainAgain puts a constraint right before an entry, if a repair has moved it to the value's bits.
func (p *program) constrainAgain(entry *ir.Op) {
	from := entry.Operands[0].Op
	for from.Is("bitcast_convert", "convert", "complex") {
		from = from.Operands[0].Op
	}
	if from != entry.Operands[0].Op && isConstraint(from) {
		sharding, more := shardingOf(from)
		entry.Operands[0] = p.constrain(entry.Operands[0], sharding, more...)
	}
}

func (p *program) makeManual(op *ir.Op, own ownValues) {
	entered := map[*ir.Value]*ir.Value{}
	for _, v := range op.Inputs() {
		if !own[v] && v.IsArray() && entered[v] == nil && (!v.Op.Is("constant") || slices.Contains(op.Operands, v)) {
			entered[v] = enter(p.Builder, v)
		}
	}
	for i, v := range op.Operands {
		if entered[v] != nil {
			op.Operands[i] = entered[v]
		}
	}
	p.markManual(op, entered)
	for _, v := range op.Results {
		own[v] = true
	}
}

// markManual annotates op and all in its regions, which take the entered values in place of the others.
func (p *program) markManual(op *ir.Op, entered map[*ir.Value]*ir.Value) {
	if strings.HasPrefix(op.Name, "chlo.") {
		p.setApart(op)
	}
	switch n := len(op.Results); {
	case op.Is("return", "while"), op.Is("case", "if") && n > 0:
		// The plugin may drop some of the results, but not their shardings. It infers those from the regions.
	case n <= 1:
		op.Set("mhlo.sharding", "{manual}")
	default:
		op.Set("mhlo.sharding", "{"+strings.Repeat("{manual}, ", n-1)+"{manual}}")
	}
	if !op.Is("while", "case", "if") {
		return
	}
	for _, r := range op.Regions {
		ops := r.Ops
		r.Ops = nil
		for _, inner := range ops {
			for i, v := range inner.Operands {
				if v.Op.Is("constant") {
					ir.Before(inner, r, func(b *ir.Builder) { inner.Operands[i] = enter(b, v) })
				} else if entered[v] != nil {
					inner.Operands[i] = entered[v]
				}
			}
			if r.Append(inner); !inner.Is("constant") {
				p.markManual(inner, entered)
			}
		}
	}
}

// setApart turns op into a call, since the plugin expands it with constants, and merges those of one function.
func (p *program) setApart(op *ir.Op) {
	signature := ir.Signature{Parameters: ir.TypesOf(op.Operands), Results: ir.TypesOf(op.Results)}
	f := &ir.Op{Name: "func.func", Location: op.Location}
	p.Region(f, signature.Parameters, func(b *ir.Builder, parameters []*ir.Value) []*ir.Value {
		return b.Like(op, signature.Results, parameters...).Results
	})
	op.Name, op.Attributes = "func.call", ir.Dictionary{ir.Attr("callee", ir.Symbol(p.addFunction(f, "goarray_manual", signature)))}
}

// enter gives each device all of v as its own.
func enter(b *ir.Builder, v *ir.Value) *ir.Value {
	v = b.One("custom_call", v.Type, []*ir.Value{v}, ir.Attr(target, "Sharding"), ir.Attr("mhlo.sharding", "{replicated}"))
	return b.One("custom_call", v.Type, []*ir.Value{v}, ir.Attr(target, "SPMDFullToShardShape"), ir.Attr("mhlo.sharding", "{manual}"))
}
