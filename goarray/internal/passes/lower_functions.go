package passes

import (
	"slices"

	"goarray/goarray/internal/ir"
)

// newerFunctions computes an elementwise operation that the plugin lacks from those that it has.
var newerFunctions = &pass{on: []string{"fma", "exp2", "log2", "chlo.mulhi"}, rule: func(p *program, op *ir.Op) {
	name := op.FullName()
	if !p.StableHLO.Lacks(name) {
		return
	}
	t := op.Results[0].Type
	steps := Expand(name, t.DType)
	switch {
	case !ir.HaveTypes(op.Operands, slices.Repeat([]ir.Type{t}, Arity[name])):
		p.fail(op.Errorf(ir.ErrInvalid, "%s wants %d operands of the type of its result, %s", name, Arity[name], ir.Abridge(t.String())))
	case !t.IsArray() || steps == nil:
		p.refuse(op, name, "on "+ir.Abridge(t.String()))
	case op.Attributes.Has("result_accuracy") && op.Text("result_accuracy") != "DEFAULT":
		p.refuse(op, name, "with a result_accuracy")
	default:
		p.Replace(p.expand(steps, op.Operands))
	}
}}

func (p *program) expand(steps []Step, operands []*ir.Value) *ir.Value {
	values := slices.Clone(operands)
	for _, s := range steps {
		t := operands[0].Of(s.DType)
		var in []*ir.Value
		for _, i := range s.Operands {
			in = append(in, values[i])
		}
		if s.Op == "constant" {
			values = append(values, p.Number(t, s.Value))
		} else {
			values = append(values, p.One(s.Op, t, in))
		}
	}
	return values[len(values)-1]
}
