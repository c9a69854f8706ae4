package text

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// Spell returns the text of an attribute that was not read, for a plugin of that version.
func Spell(a ir.Attribute, target ir.Version) (string, error) {
	w := writer{target: target}
	w.attribute(a)
	return string(w.out), w.err
}

// Quote writes an MLIR string, whose escapes are not Go's.
func Quote(s string) string {
	var text strings.Builder
	text.WriteByte('"')
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&text, `\%02X`, c)
		} else {
			text.WriteByte(c)
		}
	}
	return text.String() + `"`
}

// identifier quotes a name if it has to.
func identifier(name string) string {
	if name == "" || isDigit(name[0]) || name[0] == '.' || name[0] == '$' ||
		strings.ContainsFunc(name, func(r rune) bool { return r > '~' || !isWord(byte(r)) }) {
		return Quote(name)
	}
	return name
}

func (w *writer) typ(t ir.Type) {
	if t.Other != nil {
		if s, ok := t.Other.Source.(span); ok {
			w.copy(s)
			return
		}
	}
	w.text(t.String())
}

func (w *writer) signature(s ir.Signature) {
	w.text("(")
	w.each(len(s.Parameters), func(i int) { w.typ(s.Parameters[i]) })
	w.text(") -> (")
	w.each(len(s.Results), func(i int) { w.typ(s.Results[i]) })
	w.text(")")
}

// attributes writes a dictionary after a prefix, unless it is empty.
func (w *writer) attributes(prefix string, d ir.Dictionary) {
	if len(d) > 0 {
		w.text(prefix)
		w.attribute(ir.Attr("", d))
	}
}

func (w *writer) integers(values []int64) {
	w.each(len(values), func(i int) { w.out = strconv.AppendInt(w.out, values[i], 10) })
}

func (w *writer) attribute(a ir.Attribute) {
	if s, ok := a.Source.(span); ok && w.code != nil {
		w.copy(s)
		return
	}
	switch value := a.Value.(type) {
	case ir.Verbatim:
		w.text(string(value))
	case ir.Unit:
		w.text("unit")
	case bool:
		w.text(strconv.FormatBool(value))
	case int64:
		w.text(strconv.FormatInt(value, 10), " : i64")
	case int32:
		w.text(strconv.Itoa(int(value)), " : i32")
	case string:
		w.text(Quote(value))
	case ir.Symbol:
		w.text("@", identifier(string(value)))
	case ir.Enum:
		w.text("#stablehlo<", value.Kind, " ", value.Case, ">")
	case ir.Signature:
		w.signature(value)
	case ir.TypedFFI:
		w.text("4 : i32")
	case ir.RowMajor:
		if w.text("dense<"); value > 0 {
			w.text("[")
			w.integers(value.MinorToMajor())
			w.text("]")
		}
		w.text("> : tensor<", strconv.Itoa(int(value)), "xindex>")
	case []int64:
		if w.text("array<i64"); len(value) > 0 {
			w.text(": ")
			w.integers(value)
		}
		w.text(">")
	case ir.List:
		w.text("[")
		w.each(len(value), func(i int) { w.attribute(value[i]) })
		w.text("]")
	case ir.Dictionary:
		w.text("{")
		w.each(len(value), func(i int) {
			if _, isVerbatim := value[i].Value.(ir.Verbatim); isVerbatim { // and so is its name
				w.text(value[i].Name, " = ")
			} else {
				w.text(identifier(value[i].Name), " = ")
			}
			w.attribute(value[i])
		})
		w.text("}")
	case ir.Struct:
		w.structure(value)
	case ir.Dense:
		if a.Name == "window_reversal" {
			w.booleanArray(value)
		} else {
			w.dense(value)
		}
	default:
		w.err = ir.Unsupported("the attribute %s, a %T, cannot be written as text", a.Name, value)
	}
}

func (w *writer) structure(s ir.Struct) {
	if w.text("#stablehlo.", s.Kind, "<"); s.Kind == "conv" {
		w.text("raw ")
	}
	w.each(len(s.Fields), func(i int) {
		w.text(s.Fields[i].Name, " = ")
		if values, isList := s.Fields[i].Value.([]int64); isList {
			w.text("[")
			w.integers(values)
			w.text("]")
		} else {
			w.text(fmt.Sprint(s.Fields[i].Value))
		}
	})
	w.text(">")
}

func (w *writer) booleanArray(d ir.Dense) {
	if w.text("array<i1"); len(d.Data) > 0 {
		w.text(": ")
		w.each(len(d.Data), func(i int) { w.text(strconv.FormatBool(d.Data[i] != 0)) })
	}
	w.text(">")
}

func (w *writer) dense(d ir.Dense) {
	w.text("dense<")
	switch {
	case d.Literal != nil:
		w.out = append(w.out, d.Literal...)
	case d.Type.Count() == 0:
	case d.Type.DType == dtype.Bool:
		w.out = appendBooleans(w.out, d, w.target)
	default:
		w.out = append(hex.AppendEncode(append(w.out, `"0x`...), d.Data), '"')
	}
	w.text("> : ", d.Type.String())
}
