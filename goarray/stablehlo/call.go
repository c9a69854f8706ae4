package stablehlo

import (
	"bytes"
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/program"
)

// callee is another program, whose functions become part of this one.
type callee struct {
	code      []byte
	functions []*ir.Op // main first
}

// Call appends a call of another program, which is MLIR bytecode such as an export's, and returns its results.
// That program's shardings and donations are dropped. The caller must not write to code afterwards.
func (r *Region) Call(code []byte, operands ...Value) ([]Value, error) {
	root := r
	for root.parent != nil {
		root = root.parent
	}
	if r.ended || slices.ContainsFunc(operands, func(v Value) bool { return !r.Sees(v) }) {
		return nil, fault.Refuse(ErrInvalid, "call: the region has returned, or an operand belongs to one that does not enclose it")
	}
	callees := root.callees
	i := slices.IndexFunc(callees, func(c callee) bool { return bytes.Equal(c.code, code) })
	if i < 0 {
		functions, err := program.Functions(code, len(callees))
		if err != nil {
			return nil, fault.Refuse(ErrInvalid, "call: %v", err)
		}
		i, callees = len(callees), append(callees, callee{code, functions})
	}
	main := callees[i].functions[0]
	types := func(all []ir.Type) []Type {
		return lists.Map(all, func(t ir.Type) Type { return Type{t.DType, t.Shape} })
	}
	if want := types(main.Signature().Parameters); !sameTypes(typesOf(operands), want) {
		return nil, fault.Refuse(ErrType, "call: got %s; the program takes %s", briefs(typesOf(operands)), briefs(want))
	}
	root.callees = callees
	name := Attribute{"callee", "@" + text.Quote(main.Text("sym_name"))}
	return r.Add(Op{Name: "func.call", Operands: operands, Attributes: []Attribute{name}, Results: types(main.Signature().Results)}), nil
}
