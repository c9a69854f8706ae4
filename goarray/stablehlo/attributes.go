package stablehlo

import (
	"fmt"
	"strconv"
	"strings"

	"goarray/goarray/internal/element"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
)

// Int is an attribute of one 64-bit integer, such as an axis.
func Int(name string, value int64) Attribute {
	return Attribute{name, strconv.FormatInt(value, 10) + " : i64"}
}

// Bool is an attribute that is true or false.
func Bool(name string, value bool) Attribute { return Attribute{name, strconv.FormatBool(value)} }

// String is an attribute of any bytes.
func String(name, value string) Attribute { return Attribute{name, text.Quote(value)} }

// Enum is an attribute that is one of a kind's cases, as in
// Enum("comparison_direction", "comparison_direction", "LT").
func Enum(name, kind, value string) Attribute {
	return Attribute{name, "#stablehlo<" + kind + " " + value + ">"}
}

// Field is one member of a [Struct].
type Field struct {
	Name   string
	Values []int64
	Single bool // it is one integer, not a list
}

// Struct is an attribute with named members, such as the dimension numbers of the
// kinds "dot", "gather" and "scatter".
func Struct(name, kind string, fields ...Field) Attribute {
	var members []string
	for _, f := range fields {
		values := join(f.Values)
		if f.Single {
			members = append(members, f.Name+" = "+values)
		} else if len(f.Values) > 0 {
			members = append(members, f.Name+" = ["+values+"]")
		}
	}
	return Attribute{name, "#stablehlo." + kind + "<" + strings.Join(members, ", ") + ">"}
}

// Dense is the value of a constant. data has the elements in row-major order as
// the host stores them, or one element that fills the tensor.
func Dense(t Type, data []byte) (Attribute, error) {
	if err := t.Check(); err != nil {
		return Attribute{}, fmt.Errorf("constant: %w", err)
	}
	size := int64(t.DType.Size())
	if size == 0 || (int64(len(data)) != size && int64(len(data)) != size*element.Count(t.Shape)) {
		return Attribute{}, fault.Refuse(ErrInvalid, "constant: got %d bytes for %s; want one element or all", len(data), t.brief())
	}
	// With no version to go by, booleans are spelled as every plugin reads them.
	spelling, err := text.Spell(ir.Attr("value", ir.Dense{Type: t.form(), Data: data}), ir.Version{})
	return Attribute{"value", spelling}, err
}
