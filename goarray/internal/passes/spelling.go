package passes

import (
	"fmt"
	"slices"
	"strings"

	"goarray/goarray/internal/ir"
)

// spell writes how some values are computed from others, element by element, so that a known formula is found
// by comparing text. The others are a, b, c and so on. A comparison is its direction, and "total" after that
// if it has the total order. Anything that is too deep, or not elementwise, is a question mark.
func (p *program) spell(from []*ir.Value, values ...*ir.Value) string {
	const maxLength = 400
	var text strings.Builder
	var list func(values []*ir.Value)
	list = func(values []*ir.Value) {
		for i, v := range values {
			text.WriteString(","[:min(i, 1)])
			source, _ := repeated(v)
			if d, isConstant := source.Op.Constant(); isConstant && d.Size() <= 64 {
				floats, _ := d.Floats()
				integers, _ := d.Ints()
				text.WriteString(strings.ReplaceAll(fmt.Sprint(floats)+fmt.Sprint(integers), "[]", ""))
			} else if n := slices.Index(from, v); n >= 0 {
				text.WriteRune('a' + rune(n))
			} else if text.Len() > maxLength || madeBy(v, elementwise...) == nil && madeBy(v, "bitcast_convert") == nil {
				text.WriteString("?")
			} else {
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
