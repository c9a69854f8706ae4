package ir

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray/dtype"
)

// Dynamic is the size of an axis that is not known before the program runs.
const Dynamic = -1

// Type is a tensor type or the token type, unless Other is set. Types share their shapes, so
// copy one before changing it.
type Type struct {
	DType dtype.DType
	Shape []int64
	Other *Other
}

// Other is a type that passes leave alone. If it is a tensor, its Type has what is known of it.
type Other struct {
	Kind     OtherKind
	Spelling string
	Elements []Type // of a tuple
	Source   any
}

// OtherKind says how a type differs from those of arrays.
type OtherKind int

// The kinds.
const (
	Foreign    OtherKind = iota // no tensor, or one with an encoding or without a rank
	OddElement                  // a tensor of elements that no array has
	Quantized
	Tuple
)

var elementTypes = func() map[string]dtype.DType {
	types := map[string]dtype.DType{}
	for d := range dtype.All() {
		if d != dtype.Token {
			types[d.MLIR()] = d
		}
	}
	return types
}()

// ElementType returns the one that MLIR spells so, or [dtype.Invalid].
func ElementType(spelling string) dtype.DType { return elementTypes[spelling] }

// Tensor returns the type of an array.
func Tensor(d dtype.DType, shape ...int64) Type { return Type{DType: d, Shape: shape} }

// TensorOf returns the type of a tensor whose elements MLIR spells so.
func TensorOf(shape []int64, element string) Type {
	t := Tensor(ElementType(element), shape...)
	if !t.DType.Valid() {
		t.Other = &Other{Kind: OddElement, Spelling: spellTensor(shape, element)}
		if strings.HasPrefix(element, "!quant.") {
			t.Other.Kind = Quantized
		}
	}
	return t
}

// TupleOf returns a tuple, whose spelling is only fit for a message.
func TupleOf(elements []Type) Type {
	const shown = 4
	var names []string
	for _, e := range elements[:min(len(elements), shown)] {
		names = append(names, Abridge(e.String()))
	}
	if len(elements) > shown {
		names = append(names, "...")
	}
	return Type{Other: &Other{Kind: Tuple, Elements: elements, Spelling: "tuple<" + strings.Join(names, ", ") + ">"}}
}

// ForeignType returns a type of which only the spelling is known.
func ForeignType(spelling string) Type { return Type{Other: &Other{Spelling: spelling}} }

// String is the type as MLIR writes it.
func (t Type) String() string {
	switch {
	case t.Other != nil:
		return t.Other.Spelling
	case t.DType == dtype.Token:
		return t.DType.MLIR()
	}
	return spellTensor(t.Shape, t.DType.MLIR())
}

func spellTensor(shape []int64, element string) string {
	text := append(make([]byte, 0, 48), "tensor<"...)
	for _, n := range shape {
		if n < 0 {
			text = append(text, "?x"...)
		} else {
			text = append(strconv.AppendInt(text, n, 10), 'x')
		}
	}
	return string(append(append(text, element...), '>'))
}

// Equal reports whether two types are the same.
func (t Type) Equal(u Type) bool {
	if t.Other != nil || u.Other != nil {
		return t.Other != nil && u.Other != nil && t.Other.Spelling == u.Other.Spelling
	}
	return t.DType == u.DType && slices.Equal(t.Shape, u.Shape)
}

// IsArray reports whether t is a tensor of a fixed shape that an array could have.
func (t Type) IsArray() bool { return t.Other == nil && t.DType != dtype.Token && !t.IsDynamic() }

// IsDynamic reports whether any size is.
func (t Type) IsDynamic() bool { return slices.Contains(t.Shape, Dynamic) }

// Rank is the number of axes.
func (t Type) Rank() int { return len(t.Shape) }

// Count returns the number of elements, or -1 if the type is dynamic or too large for its bytes to
// be counted. As in NumPy, an empty axis does not excuse the others.
func (t Type) Count() int64 {
	room, n := math.MaxInt64/int64(max(t.DType.Size(), 1)), int64(1)
	for _, size := range t.Shape {
		if room /= max(size, 1); size < 0 || room == 0 {
			return -1
		}
		n *= size
	}
	return n
}

// Of returns the type of the same shape with other elements.
func (t Type) Of(d dtype.DType) Type { return Tensor(d, t.Shape...) }

// Shaped returns the type of the same elements in another shape.
func (t Type) Shaped(shape ...int64) Type { return Tensor(t.DType, shape...) }

// IsSigned reports whether the elements are signed integers.
func (t Type) IsSigned() bool { return t.DType != dtype.Bool && strings.HasPrefix(t.DType.MLIR(), "i") }

// IsUnsigned reports whether the elements are unsigned integers.
func (t Type) IsUnsigned() bool { return strings.HasPrefix(t.DType.MLIR(), "ui") }

// IsInteger reports whether the elements are integers, which booleans are not.
func (t Type) IsInteger() bool { return t.IsSigned() || t.IsUnsigned() }

// IsFloat reports whether the elements are real floating-point numbers.
func (t Type) IsFloat() bool {
	return t.DType == dtype.BFloat16 || strings.HasPrefix(t.DType.MLIR(), "f")
}

// TypesOf lists the types of values.
func TypesOf(values []*Value) []Type {
	types := make([]Type, len(values))
	for i, v := range values {
		types[i] = v.Type
	}
	return types
}

// HaveTypes reports whether the values are of those types.
func HaveTypes(values []*Value, types []Type) bool {
	return slices.EqualFunc(values, types, func(v *Value, t Type) bool { return v.Equal(t) })
}
