package program

import (
	"maps"
	"math"
	"slices"
	"strings"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/bytecode"
)

// readMLIR sets what the module declares.
func (p *Program) readMLIR() error {
	m, err := p.form()
	if err != nil {
		return err
	}
	main := m.Main()
	if main == nil {
		return noMain(m)
	}
	if len(main.Regions[0].Ops) == 0 {
		return main.Errorf(ErrInvalid, "main has no body")
	}
	if module := m.Body().Parent; module != nil {
		p.Name = module.Text("sym_name")
		for name, count := range map[string]*int{"mhlo.num_replicas": &p.Replicas, "mhlo.num_partitions": &p.Partitions} {
			n := module.Int(name)
			if module.Attributes.Has(name) && (n < 1 || n > math.MaxInt32) {
				return module.Errorf(ErrInvalid, "%s is %d, want a positive 32-bit number", name, n)
			}
			*count = int(n)
		}
	}
	signature := main.Signature()
	p.Donated = make([]bool, len(signature.Parameters))
	for i, a := range main.List("arg_attrs") {
		d, _ := a.Value.(ir.Dictionary)
		donor := d.Get("jax.buffer_donor")
		p.Donated[i] = d.Has("tf.aliasing_output") || donor != nil && donor != false && donor != int64(0)
	}
	for i, a := range main.List("res_attrs") {
		if d, _ := a.Value.(ir.Dictionary); d.Has("mhlo.sharding") || d.Has("sdy.sharding") {
			p.ShardedResults = append(p.ShardedResults, i)
		}
	}
	p.Version, p.Shardy, p.CustomCalls = bytecode.Version(m), hasShardy(m), customCalls(m)
	p.setSignature(signature.Parameters, signature.Results)
	return nil
}

func noMain(m *ir.Module) error {
	for op := range m.File.Walk() {
		if op.Is("vhlo.func_v1") {
			return op.Errorf(ErrUnsupported, "this is VHLO text; pass the portable artifact as bytecode, or StableHLO text")
		}
	}
	functions := slices.Sorted(maps.Keys(m.Body().Symbols("func.func")))
	if len(functions) == 0 {
		return ir.Invalid("the program has no function; want one named main")
	}
	return ir.Invalid("the program has no function named main, only %s", ir.Abridge(strings.Join(functions, ", ")))
}

func customCalls(m *ir.Module) (targets []string) {
	for op := range m.File.Walk() {
		if op.Is("custom_call", "mhlo.custom_call") {
			targets = append(targets, op.Text("call_target_name"))
		}
	}
	return targets
}

func hasShardy(m *ir.Module) bool {
	for op := range m.File.Walk() {
		if isShardyName(op.Name) || isShardyName(op.Text("call_target_name")) || namesShardy(op.Attributes, 3) {
			return true
		}
	}
	return false
}

// namesShardy looks so many levels deep. Three reach the frontend attributes of a parameter.
func namesShardy(attributes []ir.Attribute, levels int) bool {
	return slices.ContainsFunc(attributes, func(a ir.Attribute) bool {
		inner, _ := a.Value.(ir.Dictionary)
		if list, ok := a.Value.(ir.List); ok {
			inner = ir.Dictionary(list)
		}
		return isShardyName(a.Name) || levels > 0 && namesShardy(inner, levels-1)
	})
}

// isShardyName recognises the dialect's own names, and those under which XLA
// carries them through HLO.
func isShardyName(name string) bool {
	return strings.HasPrefix(name, "sdy.") || strings.HasPrefix(name, "xla.sdy.")
}
