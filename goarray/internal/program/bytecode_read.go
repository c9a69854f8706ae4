package program

import (
	"fmt"
	"maps"
	"slices"
)

func (p *Program) readBytecode() error {
	f, err := readFile(p.Code)
	if err != nil {
		return err
	}
	var v Version
	if _, err := fmt.Sscanf(f.producer, "StableHLO_v%d.%d.%d", &v[0], &v[1], &v[2]); err == nil {
		p.Version = v
	}
	var main map[string]uint64
	var functions []string
	inModule := false
	f.walk(func(op operation) {
		if op.depth == 0 {
			inModule = op.name == "builtin.module"
		}
		switch {
		case op.depth == 0 && inModule:
			p.readModuleAttributes(f, f.namedAttributes(op))
		case (op.name == "func.func" || op.name == "vhlo.func_v1") && (op.depth == 0 || op.depth == 1 && inModule):
			named := f.namedAttributes(op)
			name := f.text(f.required(named, "sym_name"))
			if functions = append(functions, abridge(name)); name == "main" {
				main = named
			}
		case isCustomCall(op.name):
			p.CustomCalls = append(p.CustomCalls, f.text(f.required(f.namedAttributes(op), targetAttribute)))
		}
	})
	if f.err != nil {
		return f.err
	}
	if main == nil {
		return invalid("%s", noMain(functions))
	}

	_, d := f.attribute(f.required(main, "function_type"), "a type", builtinType, vhloType)
	k, d := f.open(f.types, d.varint(), "type")
	if k != builtinFunction && k != vhloFunction {
		f.fail("the type of main is not a function's")
	}
	parameters := f.declaredTypes(d, 0)
	results := f.declaredTypes(d, 0)
	p.Donated = make([]bool, len(parameters))
	if i, ok := main["arg_attrs"]; ok {
		copy(p.Donated, f.donations(f.array(i)))
	}
	if i, ok := main["res_attrs"]; ok {
		p.ShardedResults = f.shardedResults(f.array(i))
	}
	p.Shardy = f.hasShardy()
	if f.err != nil {
		return f.err
	}
	p.setSignature(parameters, results)
	return nil
}

func (f *file) required(named map[string]uint64, name string) uint64 {
	i, ok := named[name]
	if !ok {
		f.fail("an operation lacks its %s", name)
	}
	return i
}

func (p *Program) readModuleAttributes(f *file, named map[string]uint64) {
	for key, value := range named {
		if key == "sym_name" {
			p.Name = f.text(value)
		} else if count := p.deviceCount(key); count != nil {
			n := f.integer(value)
			if !validDeviceCount(n) {
				f.stop(invalid("%s is %d, want a positive 32-bit number", key, n))
			}
			*count = int(n)
		}
	}
}

// donations reads the attribute dictionary of each parameter.
func (f *file) donations(dictionaries []uint64) (donated []bool) {
	seen := map[uint64]bool{}
	for _, i := range dictionaries {
		if _, ok := seen[i]; !ok {
			named := f.dictionary(i)
			_, seen[i] = named[aliasAttribute]
			if donor, ok := named[donorAttribute]; ok && !f.isFalse(donor) {
				seen[i] = true
			}
		}
		donated = append(donated, seen[i])
	}
	return donated
}

// shardedResults reads the attribute dictionary of each result.
func (f *file) shardedResults(dictionaries []uint64) (sharded []int) {
	seen := map[uint64]bool{}
	for result, i := range dictionaries {
		if _, ok := seen[i]; !ok {
			seen[i] = slices.ContainsFunc(slices.Collect(maps.Keys(f.dictionary(i))), isShardingAttribute)
		}
		if seen[i] {
			sharded = append(sharded, result)
		}
	}
	return sharded
}

func (f *file) isFalse(i uint64) bool {
	k, _ := f.open(f.attributes, i, "attribute")
	return (k == builtinInteger || k == vhloBoolean) && f.integer(i) == 0
}

// hasShardy looks among the strings, where every name is.
func (f *file) hasShardy() bool {
	return slices.ContainsFunc(f.dialects, func(d dialect) bool { return f.string(d.name) == "sdy" }) ||
		slices.ContainsFunc(f.strings, func(s string) bool { return isShardyName([]byte(abridge(s))) })
}
