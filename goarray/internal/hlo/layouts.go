package hlo

import (
	"slices"

	"goarray/goarray/internal/hlo/field"
)

// Shape is an array's type with the layout wanted for it.
type Shape struct {
	Primitive int // XLA's number for the element type
	Sizes     []int64
	// MajorToMinor has every axis, or is nil to leave the order to the compiler.
	MajorToMinor []int64
	ElementBits  int // if packed
}

// Layouts gives a shape for every parameter and result. XLA's plugins ignore those of
// the results unless they get the parameters' too.
type Layouts struct{ Parameters, Results []Shape }

func (s Shape) encode() message {
	shape := message{}.AddInts(field.ShapeElementType, int64(s.Primitive))
	for _, size := range s.Sizes {
		shape = shape.AddInts(field.ShapeDimensions, size).AddBool(field.ShapeIsDynamic, false)
	}
	if s.MajorToMinor == nil {
		return shape
	}
	var layout message
	for _, axis := range slices.Backward(s.MajorToMinor) {
		layout = layout.AddInts(field.LayoutMinorToMajor, axis)
	}
	return shape.AddBytes(field.ShapeLayout, layout.AddInts(field.LayoutElementBits, int64(s.ElementBits)))
}

func encodeTuple(shapes []Shape) message {
	tuple := message{}.AddInts(field.ShapeElementType, field.TupleType)
	for _, s := range shapes {
		tuple = tuple.AddBytes(field.ShapeElements, s.encode())
	}
	return tuple
}

// encode returns the part of a CompileOptionsProto that sets the layouts.
func (l *Layouts) encode(tupled bool) (options message) {
	if l == nil {
		return nil
	}
	if tupled {
		options = options.AddBytes(field.OptionsParameterLayouts, encodeTuple(l.Parameters))
	}
	for i := 0; i < len(l.Parameters) && !tupled; i++ {
		options = options.AddBytes(field.OptionsParameterLayouts, l.Parameters[i].encode())
	}
	result := encodeTuple(l.Results)
	if len(l.Results) == 1 {
		result = l.Results[0].encode()
	}
	return options.AddBytes(field.OptionsBuild, message{}.AddBytes(field.BuildResultLayout, result))
}
