// Package element answers the questions about an array's type that several packages have.
package element

import (
	"reflect"
	"strconv"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/lists"
)

var ofKind = [...]dtype.DType{
	reflect.Bool: dtype.Bool,
	reflect.Int8: dtype.Int8, reflect.Int16: dtype.Int16, reflect.Int32: dtype.Int32, reflect.Int64: dtype.Int64,
	reflect.Uint8: dtype.Uint8, reflect.Uint16: dtype.Uint16, reflect.Uint32: dtype.Uint32, reflect.Uint64: dtype.Uint64,
	reflect.Float32: dtype.Float32, reflect.Float64: dtype.Float64,
	reflect.Complex64: dtype.Complex64, reflect.Complex128: dtype.Complex128,
}

// TypeOf returns the element type of T, which is bool or a number of a fixed size.
func TypeOf[T any]() dtype.DType { return ofKind[reflect.TypeFor[T]().Kind()] }

// Count returns the number of elements in a shape.
func Count(shape []int64) int64 {
	n := int64(1)
	for _, size := range shape {
		n *= size
	}
	return n
}

// Describe writes a type as messages do: float32[2,3]. It does not keep shape.
func Describe(d dtype.DType, shape []int64) string {
	if d == dtype.Token {
		return "token"
	}
	return d.String() + "[" + lists.Join(shape, ",", func(n int64) string { return strconv.FormatInt(n, 10) }) + "]"
}
