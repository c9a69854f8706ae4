package passes

import "goarray/goarray/internal/ir"

const target = "call_target_name"

// gammaOperations has the operation that computes the same as each of jaxlib's handlers, which no plugin has.
var gammaOperations = map[string]string{
	"cpu_lgamma_ffi": "chlo.lgamma", "cu_lgamma_ffi": "chlo.lgamma",
	"cpu_digamma_ffi": "chlo.digamma", "cu_digamma_ffi": "chlo.digamma",
}

var gammaCalls = &pass{on: []string{"custom_call"}, rule: func(p *program, op *ir.Op) {
	name := gammaOperations[op.Text(target)]
	if name != "" && len(op.Operands) == 1 && len(op.Results) == 1 && p.StableHLO.Lacks(ir.GammaCalls) {
		p.Replace(p.Apply(name, op.Operands[0]))
	}
}}

// aliases renames the targets that another library registers with the same plugin.
var aliases = &pass{on: []string{"custom_call", "mhlo.custom_call"}, rule: func(p *program, op *ir.Op) {
	if name, ok := p.Aliases[op.Text(target)]; ok {
		op.Set(target, name)
	}
}}
