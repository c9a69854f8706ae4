package program

import (
	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

func isTuple(t ir.Type) bool { return t.Other != nil && t.Other.Kind == ir.Tuple }

// setSignature checks main's types and stores them.
func (p *Program) setSignature(parameters, results []ir.Type) {
	if len(results) == 1 && isTuple(results[0]) {
		results = results[0].Other.Elements
	}
	if p.Parameters, p.Unfit = checkTypes("parameter", parameters); p.Unfit == nil {
		p.Results, p.Unfit = checkTypes("result", results)
	}
}

func checkTypes(role string, all []ir.Type) ([]Type, error) {
	types := make([]Type, len(all))
	for i, t := range all {
		if flaw := flawOf(t, role == "result"); flaw != "" {
			return nil, ir.Unsupported("%s %d of main has type %s: %s", role, i, ir.Abridge(t.String()), flaw)
		}
		types[i] = Type{t.DType, t.Shape}
	}
	return types, nil
}

// flawOf says why a type cannot cross into or out of main, if it cannot. A result may be dynamic:
// the compiler knows its bounds, if there are any.
func flawOf(t ir.Type, isResult bool) string {
	kind := ir.Foreign
	if t.Other != nil {
		kind = t.Other.Kind
	}
	switch {
	case kind == ir.Tuple:
		return "it is a tuple; pass its elements one by one"
	case kind == ir.Quantized:
		return "it is quantized; pass the integers that store it, and convert inside the program"
	case kind == ir.OddElement:
		return "arrays cannot have that element type"
	case t.IsDynamic() && (!isResult || !t.DType.Valid()):
		return "its shape is dynamic or bounded; lower the program for fixed shapes, or pass a padded array and its size"
	case t.IsDynamic() || t.DType == dtype.Token:
		return ""
	case t.Other != nil:
		return "only dense tensors and tokens can be passed"
	case t.Count() < 0:
		return "its size in bytes overflows 64 bits"
	}
	return ""
}
