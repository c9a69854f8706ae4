package program

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/bytecode"
	"goarray/goarray/internal/passes"
)

// Functions returns those of a program in bytecode, main first, for a program in text to call. Their names are free
// among those that other serial numbers give. They have no shardings, which are then the caller's to choose.
func Functions(code []byte, serial int) ([]*ir.Op, error) {
	p, err := Read(code)
	if err != nil {
		return nil, err
	} else if p.Format != Bytecode {
		return nil, ir.Invalid("got %s; want MLIR bytecode, as an export has", p.Format)
	}
	m, prefix := p.module, fmt.Sprint("goarray_callee", serial, "_")
	if passes.IsFromJAX(m.Main()) {
		prefix = fmt.Sprint(passes.JAXPrefix, serial, "_")
	}
	body, main := m.Body(), m.Main()
	body.Ops = append([]*ir.Op{main}, slices.DeleteFunc(body.Ops, func(op *ir.Op) bool { return op == main || !op.Is("func.func") })...)
	m.RewriteIn(body, nil, func(b *ir.Builder, op *ir.Op) {
		target := op.Text("call_target_name")
		switch {
		case op.Is("sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier", "sdy.sharding_group") ||
			target == "Sharding" || target == "xla.sdy.FuncResultSharding":
			if len(op.Results) <= len(op.Operands) {
				b.Replace(op.Operands[:len(op.Results)]...)
			}
		case isShardyName(op.Name) || isShardyName(target) || strings.HasPrefix(target, "SPMD") || op.Attributes.Has("channel_id") ||
			op.Is("send", "recv", "infeed", "outfeed", "partition_id", "replica_id"):
			err = ir.Unsupported("it has code for each device, such as shard_map's (%s), which cannot join another program", ir.Abridge(cmp.Or(target, op.FullName())))
		case op.Is("func.func"):
			op.Attributes = ir.Dictionary{
				ir.Attr("sym_name", prefix+op.Text("sym_name")), ir.Attr("sym_visibility", "private"), ir.Attr("function_type", op.Signature()),
			}
		case op.Is("func.call"):
			op.Set("callee", ir.Symbol(prefix+op.Text("callee")))
		case op.Is("composite"):
			op.Set("decomposition", ir.Symbol(prefix+op.Text("decomposition")))
		case op.Is("custom_call"):
			var called ir.List
			for _, name := range op.List("called_computations") {
				called = append(called, ir.Attr("", ir.Symbol(prefix+name.Text())))
			}
			op.Set("called_computations", called)
		}
	})
	if err != nil {
		return nil, err
	}
	return body.Ops, bytecode.Detach(m, body, func(name string) bool { return !isShardyName(name) && name != "mhlo.sharding" })
}
