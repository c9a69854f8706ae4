package bytecode

// Cutting a module's functions loose from its file, so that they can join a program in text.

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
)

// Detach gives the operations in a region of a module StableHLO's attributes in the place of VHLO's, as values
// that the writer of text takes. Those that keep says no to are dropped, at any depth.
func Detach(m *ir.Module, region *ir.Region, keep func(name string) bool) error {
	file, ok := m.Source.(*reader)
	if !ok {
		return ir.Invalid("want MLIR bytecode")
	}
	d := detacher{file, keep}
	for op := range region.Walk() {
		odd := slices.IndexFunc(op.Results, func(v *ir.Value) bool { return v.Other != nil })
		if op.Opaque || odd >= 0 {
			return op.Errorf(ir.ErrUnsupported, "%s has attributes or types that cannot be written as text", ir.Abridge(op.FullName()))
		}
		if d.operation(op); d.err != nil {
			return d.err
		}
		op.Source, op.Version, op.Location = nil, 0, d.line(op.Location, 0)
		for _, r := range op.Regions {
			for _, v := range r.Parameters {
				v.Location = nil
			}
		}
	}
	return nil
}

type detacher struct {
	*reader
	keep func(string) bool
}

var algorithmFields = strings.Fields(`lhs_precision_type rhs_precision_type accumulation_type lhs_component_count
	rhs_component_count num_primitive_operations allow_imprecise_accumulation`)

func (d detacher) operation(op *ir.Op) {
	var plain ir.Dictionary
	hasLayouts := len(op.List("operand_layouts"))+len(op.List("result_layouts")) > 0
	for _, a := range op.Attributes {
		list, isList := a.Value.(ir.List)
		dense, isDense := a.Value.(ir.Dense)
		switch own := !strings.Contains(a.Name, "."); {
		case !d.keep(a.Name), a.Value == (ir.None{}), a.Name == "backend_config" && a.Value == "", a.Value == ir.Enum{Kind: "result_accuracy", Case: "DEFAULT"},
			own && isList && len(list) == 0 && !(hasLayouts && strings.HasSuffix(a.Name, "_layouts")), op.Is("dot_general") && slices.Contains(algorithmFields, a.Name):
		case a.Name == "window_reversal" && isDense:
			dense.Data = slices.Repeat(dense.Data, int(min(dense.Type.Count(), ir.MaxRank))/max(len(dense.Data), 1))
			plain = append(plain, ir.Attr(a.Name, dense))
		case own && a.Name != "value" && isDense && dense.Type.DType == dtype.Int64 && dense.Type.Rank() == 1:
			plain = append(plain, ir.Attr(a.Name, op.Ints(a.Name)))
		default:
			plain = append(plain, ir.Attr(a.Name, d.value(a)))
		}
	}
	if op.Is("dot_general") && op.Attributes.Has("accumulation_type") && op.Attributes.Get("accumulation_type") != (ir.None{}) {
		var fields []string
		for _, name := range algorithmFields {
			a := op.Attributes[slices.IndexFunc(op.Attributes, func(a ir.Attribute) bool { return a.Name == name })]
			fields = append(fields, fmt.Sprint(name, " = ", d.value(a)))
		}
		plain = append(plain, ir.Attr("algorithm", ir.Verbatim("#stablehlo.dot_algorithm<"+strings.Join(fields, ", ")+">")))
	}
	op.Attributes = plain
}

// rareEnumerations are those of VHLO that no pass reads, by their codes. The first word is the kind.
var rareEnumerations = map[uint64]string{
	12: "rng_algorithm DEFAULT THREE_FRY PHILOX", 13: "rng_distribution INVALID UNIFORM NORMAL",
	16: "transpose TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT",
}

func (d detacher) value(a ir.Attribute) any {
	switch value := a.Value.(type) {
	case ir.List:
		list := ir.List{}
		for _, element := range value {
			list = append(list, ir.Attr("", d.value(element)))
		}
		return list
	case ir.Dictionary:
		all := ir.Dictionary{}
		for _, entry := range value {
			if d.keep(entry.Name) {
				made := ir.Attr(entry.Name, d.value(entry))
				if _, verbatim := made.Value.(ir.Verbatim); verbatim {
					made.Name = text.Quote(made.Name)
				}
				all = append(all, made)
			}
		}
		return all
	case bool, string, ir.Symbol, ir.Unit, ir.Enum, ir.Signature, ir.Dense, []int64:
		return value
	}
	index, wasRead := a.Source.(uint64)
	if !wasRead {
		return a.Value
	}
	rec := d.record(index)
	if rec.text != nil {
		return ir.Verbatim(rec.text)
	}
	if made := d.spell(rec); made != nil {
		return made
	}
	d.stop(ir.Unsupported("the attribute %s, of code %d in %s, cannot be written as text", ir.Abridge(a.Name), rec.code, ir.Abridge(rec.dialect)))
	return nil
}

// spell returns the value of a record that the reader has kept nothing of, or too little, or nil.
func (d detacher) spell(rec record) any {
	verbatim := func(format string, args ...any) any { return ir.Verbatim(fmt.Sprintf(format, args...)) }
	integers := func(f field) string { return strings.ReplaceAll(fmt.Sprint(f.signedList()), " ", ", ") }
	switch f := rec.fields; rec.kind {
	case vhloInteger, kind{"builtin", 8}:
		if t := d.typ(f[0].n).String(); t == "i64" {
			return f[1].signed()
		} else if strings.HasPrefix(t, "ui") {
			return verbatim("%d : %s", uint64(f[1].signed()), t)
		}
		return verbatim("%d : %s", f[1].signed(), d.typ(f[0].n))
	case kind{"vhlo", 8}, kind{"builtin", 9}:
		return verbatim("0x%X : %s", uint64(f[1].signed()), d.typ(f[0].n))
	case vhloDense, kind{"builtin", 18}:
		if t := d.typ(f[0].n).Type; t.DType == dtype.Bool {
			return ir.Dense{Type: t, Data: ir.UnpackBits(f[1].data, t.Count())}
		} else if len(f[1].data) == 0 {
			return verbatim("dense<> : %s", t)
		}
		return verbatim(`dense<"0x%s"> : %s`, hex.EncodeToString(f[1].data), d.typ(f[0].n))
	case vhloType:
		return verbatim("%s", d.typ(f[0].n))
	case vhloCallVersion:
		return verbatim("%d : i32", f[0].n)
	case kind{"vhlo", 10}:
		return verbatim("#stablehlo.output_operand_alias<output_tuple_indices = %s, operand_index = %d, operand_tuple_indices = %s>",
			integers(f[0]), f[1].signed(), integers(f[2]))
	case kind{"vhlo", 20}:
		mode, _ := item(d.file, []string{"DEFAULT", "HIGHEST", "TOLERANCE"}, uint64(as[int64](d.reader, d.attribute(f[3].n), "a mode")), "mode")
		return verbatim("#stablehlo.result_accuracy<atol = %.17e, rtol = %.17e, ulps = %d, mode = #stablehlo.result_accuracy_mode<%s>>",
			math.Float64frombits(uint64(f[0].signed())), math.Float64frombits(uint64(f[1].signed())), f[2].signed(), mode)
	}
	if words := strings.Fields(rareEnumerations[rec.code]); rec.dialect == "vhlo" && len(words) > 0 {
		name, _ := item(d.file, words[1:], rec.fields[0].n, words[0])
		return ir.Enum{Kind: words[0], Case: name}
	}
	return nil
}

// line returns the innermost line of source in a location, or nil.
func (d detacher) line(at any, depth int) any {
	const callSite, fileLineColumn, named, fileRange = 10, 11, 14, 22
	index, ok := at.(location)
	if !ok || depth > ir.MaxNesting {
		return nil
	}
	switch rec := d.record(uint64(index)); {
	case rec.dialect != "builtin":
	case rec.code == callSite:
		return d.line(location(rec.fields[0].n), depth+1)
	case rec.code == named:
		return d.line(location(rec.fields[1].n), depth+1)
	case rec.code == fileLineColumn:
		return ir.Line{File: d.text(rec.fields[0].n), Number: int(rec.fields[1].n)}
	case rec.code == fileRange && len(rec.fields[1].list) > 0:
		return ir.Line{File: d.text(rec.fields[0].n), Number: int(rec.fields[1].list[0])}
	}
	return nil
}
