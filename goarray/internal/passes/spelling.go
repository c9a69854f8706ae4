package passes

import (
	"fmt"
	"strings"

	"goarray/goarray/internal/ir"
)

// spell writes how a small region computes some values, so that a known formula is found by comparing
// text. Its parameters are a, b, c and so on. A comparison is its direction, and "total" after that
// if it has the total order. Anything that is too deep, or comes from outside, is a question mark.
func (p *program) spell(values ...*ir.Value) string {
	const maxLength = 400
	var text strings.Builder
	var list func(values []*ir.Value)
	list = func(values []*ir.Value) {
		for i, v := range values {
			text.WriteString(","[:min(i, 1)])
			d, isConstant := v.Op.Constant()
			switch {
			case text.Len() > maxLength || v.Rank() > 0:
				text.WriteString("?")
			case isConstant:
				numbers, _ := d.Floats()
				fmt.Fprint(&text, numbers)
			case v.Op == nil && v.Region.Parent.Is("reduce", "sort"):
				text.WriteRune('a' + rune(v.Index))
			case v.Op == nil || v.Op.Parent.Parent == nil || !v.Op.Enclosing().Is("reduce", "sort"):
				text.WriteString("?")
			default:
				name := v.Op.Name
				if v.Op.Is("compare") {
					name = v.Op.Text("comparison_direction") + map[string]string{"TOTALORDER": "total"}[v.Op.Text("compare_type")]
				}
				text.WriteString(name + "(")
				list(v.Op.Operands)
				text.WriteString(")")
			}
		}
	}
	list(values)
	return text.String()
}
