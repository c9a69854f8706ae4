package passes

import (
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

const target = "call_target_name"

// hasHandlers reports whether jaxlib's calls are best left to package jaxcalls. That serves only the CPU, and
// the partitioner would gather a handler's operands on every device.
func (p *program) hasHandlers() bool { return p.Platform == "cpu" && p.Partitions <= 1 }

// gammaOperations has the operation that computes the same as each of jaxlib's handlers, which no plugin has.
var gammaOperations = map[string]string{
	"cpu_lgamma_ffi": "chlo.lgamma", "cu_lgamma_ffi": "chlo.lgamma", "hip_lgamma_ffi": "chlo.lgamma",
	"cpu_digamma_ffi": "chlo.digamma", "cu_digamma_ffi": "chlo.digamma", "hip_digamma_ffi": "chlo.digamma",
}

var gammaCalls = &pass{on: []string{"custom_call"}, rule: func(p *program, op *ir.Op) {
	name, forCPU := gammaOperations[op.Text(target)], strings.HasPrefix(op.Text(target), "cpu_")
	if name == "" || len(op.Operands) != 1 || len(op.Results) != 1 || forCPU && (p.hasHandlers() || !p.StableHLO.Lacks(ir.GammaCalls)) {
		return
	}
	op.Delete("sdy.sharding_rule") // which is for one operand
	x := op.Operands[0]
	if p.Platform != "cpu" || !x.IsArray() {
		p.Replace(p.Apply(name, x))
		return
	}
	// The handlers give a narrower type all its digits, and digamma's pole at zero a sign.
	wide := p.Convert(x, dtype.Float64)
	y := p.Apply(name, wide)
	if name == "chlo.digamma" {
		y = p.Select(p.Compare(wide, "EQ", p.Number(wide.Type, 0)), p.Apply("divide", p.Number(wide.Type, -1), wide), y)
	}
	p.Replace(p.Convert(y, x.DType))
}}

// sinks removes a call whose only purpose is that its operand be computed, where no handler can take it.
var sinks = &pass{on: []string{"custom_call"}, rule: func(p *program, op *ir.Op) {
	if op.Text(target) == "dce_sink" && len(op.Results) == 0 && !p.hasHandlers() {
		p.Replace()
	}
}}

// emptyArrays gives zeros for the array of any contents that only the compilers for GPUs and TPUs can make.
var emptyArrays = &pass{on: []string{"custom_call"}, rule: func(p *program, op *ir.Op) {
	if op.Text(target) == "AllocateBuffer" && p.Platform == "cpu" && len(op.Operands) == 0 && len(op.Results) == 1 && op.Results[0].IsArray() {
		p.Replace(p.Number(op.Results[0].Type, 0))
	}
}}

// aliases renames the targets that another library registers with the same plugin.
var aliases = &pass{on: []string{"custom_call", "mhlo.custom_call"}, rule: func(p *program, op *ir.Op) {
	if name, ok := p.Aliases[op.Text(target)]; ok {
		op.Set(target, name)
	}
}}
