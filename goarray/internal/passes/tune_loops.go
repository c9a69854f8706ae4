package passes

import (
	"fmt"
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/ir"
)

// maxSmall is the most elements that an operation of a small loop computes or reduces.
const maxSmall = 2048

// The plugin dispatches each operation of each step of a loop, which takes longer than a small one
// does. It compiles a call that has the attributes below into one piece of code, but itself makes such
// a call only of a loop that touches less than a kilobyte.
//
//	while(x)  =>  call @loop(x) {xla_cpu_small_call, not inlineable}
var smallLoops = &pass{on: []string{"while"}, rule: func(p *program, op *ir.Op) {
	if p.Partitions > 1 || !p.whole[op.Parent] || !p.isSmall(op) {
		return
	}
	for outer := enclosingLoop(op); outer != nil; outer = enclosingLoop(outer) {
		if p.isSmall(outer) {
			return
		}
	}
	// The plugin aborts if such a call has a parameter that turns out to be unused. So it has
	// only one, a tuple, whose first element it returns.
	arguments, constants, seen := []*ir.Value{p.Int(ir.Tensor(dtype.Int32), 0)}, []*ir.Value(nil), map[*ir.Value]bool{}
	for _, v := range op.Inputs() {
		if d, isConstant := v.Op.Constant(); !seen[v] && isConstant && d.Size() <= maxSmall {
			constants = append(constants, v)
		} else if !seen[v] {
			arguments = append(arguments, v)
		}
		seen[v] = true
	}
	tuple, f := p.Tuple(arguments...), &ir.Op{Name: "func.func", Location: op.Location}
	p.Region(f, []ir.Type{tuple.Type}, func(b *ir.Builder, parameters []*ir.Value) []*ir.Value {
		copies := map[*ir.Value]*ir.Value{}
		for i, v := range arguments {
			copies[v] = b.Element(parameters[0], i)
		}
		for _, v := range constants {
			b.Copy(v.Op, copies)
		}
		return append([]*ir.Value{copies[arguments[0]]}, b.Copy(op, copies).Results...)
	})
	results := ir.TypesOf(f.Regions[0].Returned())
	name := p.addFunction(f, "goarray_loop", ir.Signature{Parameters: []ir.Type{tuple.Type}, Results: results})
	p.Replace(p.Add("func.call", results, []*ir.Value{tuple}, ir.Attr("callee", ir.Symbol(name)),
		ir.Attr("mhlo.frontend_attributes", ir.Dictionary{ir.Attr("xla_cpu_small_call", "true"), ir.Attr("inlineable", "false")})).Results[1:]...)
}}

// addFunction gives f a name that is free, and has it join the module when the pass ends.
func (p *program) addFunction(f *ir.Op, name string, s ir.Signature) string {
	for name += fmt.Sprint(len(p.added)); p.module.Body().Symbol(name) != nil; {
		name += "_"
	}
	f.Attributes = ir.Dictionary{
		ir.Attr("sym_name", name), ir.Attr("sym_visibility", "private"), ir.Attr("function_type", s), ir.Attr("arg_attrs", ir.List{}), ir.Attr("res_attrs", ir.List{}),
	}
	p.added = append(p.added, f)
	return name
}

// isSmall reports whether op is quick, and of a kind that the plugin can compile without its runtime.
func (p *program) isSmall(op *ir.Op) bool {
	known := remember[map[*ir.Op]bool](p)
	if *known == nil {
		*known = map[*ir.Op]bool{}
	}
	if small, ok := (*known)[op]; ok {
		return small
	}
	(*known)[op] = false // for a function that calls itself
	regions := op.Regions
	if callee := p.Callee(op); callee != nil {
		regions = callee.Regions
	}
	// The emitter for such a call rounds wrongly to floats of one byte, and loses -0 in a complex sign.
	isOdd := func(v *ir.Value) bool {
		return !v.IsArray() || v.DType.Packed() || v.IsFloat() && v.DType.Size() == 1 || v.DType.IsComplex() && op.Is("sign")
	}
	(*known)[op] = !op.Opaque && !slices.ContainsFunc(op.Operands, isOdd) && !slices.ContainsFunc(op.Results, isOdd) && p.sizeOf(op) <= maxSmall &&
		!slices.ContainsFunc(regions, func(r *ir.Region) bool { return !all(r.Ops, true)(p.isSmall) })
	return (*known)[op]
}

// sizeOf returns the elements that op itself goes over, or too many if it needs the runtime.
func (p *program) sizeOf(op *ir.Op) int64 {
	const never = maxSmall + 1
	switch {
	case op.Is("while", "case", "if", "return", "func.call", "optimization_barrier"):
		return 0
	case !isPure(op) || op.Is("custom_call", "sort", "chlo.top_k", "convolution", "fft", "cholesky", "triangular_solve") || op.Text("name") == "chlo.top_k":
		return never
	case op.Is("scatter"): // which the plugin turns into an update if it has one index
		if !oneIndex(op) || len(op.Results) > 1 || strings.Contains(fmt.Sprint(p.Overrides["xla_disable_hlo_passes"]), "scatter") {
			return never
		}
		return op.Operands[2].Count()
	case op.Is("dynamic_update_slice"):
		return op.Operands[1].Count()
	case op.Is("dot", "dot_general"):
		s := sideOf(op, 0, "lhs")
		if d := op.Results[0].DType; d != sumType(op.Results[0]) || d != op.Operands[0].DType || d != op.Operands[1].DType {
			return never
		}
		return min(s.size(s.summed), never) * min(op.Results[0].Count(), never)
	case op.Is("reduce"):
		return op.Operands[0].Count()
	case op.Is("reduce_window"):
		return min(element.Count(op.Ints("window_dimensions")), never) * min(op.Results[0].Count(), never)
	}
	return op.Results[0].Count()
}
