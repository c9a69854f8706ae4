package ffi

import (
	"context"
	"fmt"
	"maps"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// Handler fills the results of a call, which start out with arbitrary contents. It
// may be called on any thread, and on several at once. Its error or panic fails
// the run; a [pjrt.Code] in the error is the run's code.
type Handler func(call *Call) error

// Call is one call of a handler. It and its buffers are valid only until the
// handler returns.
type Call struct {
	// Target is the name that the program called.
	Target string
	// Args must not be written. A result that the program aliases to an operand has
	// the same Data.
	Args, Results []Buffer

	buffers    []Buffer // Args and Results
	frame      *pjrt.CallFrame
	supervisor Supervisor
}

// Buffer is a dense array, in the layout that the custom call declares: row-major
// unless it has operand_layouts and result_layouts. A token has no Data. Types
// narrower than a byte are packed, the first element in the low bits.
type Buffer struct {
	DType dtype.DType
	Shape []int64
	Data  []byte
}

// String returns the buffer's type, such as "float32[2 3]".
func (b Buffer) String() string { return fmt.Sprint(b.DType.String(), b.Shape) }

// Len returns the number of elements.
func (b Buffer) Len() int { return int(element.Count(b.Shape)) }

func (b Buffer) size() int { return (b.Len()*b.DType.Bits() + 7) / 8 }

// Element is a Go type that is also an element type.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | complex64 | complex128
}

// Values returns b's memory as elements, or an error if they have another type.
func Values[T Element](b Buffer) ([]T, error) {
	var zero T
	if element.TypeOf[T]() != b.DType {
		return nil, Errorf(pjrt.InvalidArgument, "the buffer is %s; want elements of %T", b, zero)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.Data))), len(b.Data)/int(unsafe.Sizeof(zero))), nil
}

// Arg returns the elements of an operand, or an error if the call has no such
// operand or it has another type.
func Arg[T Element](call *Call, i int) ([]T, error) { return valuesAt[T]("operand", call.Args, i) }

// Result is [Arg] for a result.
func Result[T Element](call *Call, i int) ([]T, error) { return valuesAt[T]("result", call.Results, i) }

func valuesAt[T Element](role string, all []Buffer, i int) ([]T, error) {
	if i < 0 || i >= len(all) {
		return nil, Errorf(pjrt.InvalidArgument, "the call has %d %ss; want at least %d", len(all), role, i+1)
	}
	values, err := Values[T](all[i])
	if err != nil {
		return nil, Errorf(pjrt.InvalidArgument, "%s %d is %s; want elements of %T", role, i, all[i], *new(T))
	}
	return values, nil
}

// Attr returns an attribute of the call, or an error if it is missing or not a T.
// The types follow MLIR's: i1 is bool, i32 is int32, ui8 is uint8, f32 is float32,
// and so on; an array or a dense tensor is a slice of them, a string is a string,
// and a dictionary is a map[string]any.
func Attr[T any](call *Call, name string) (T, error) {
	found, present := call.frame.Attributes().Get(name)
	value, ok := found.(T)
	switch {
	case !present:
		return value, Errorf(pjrt.InvalidArgument, "the call has no attribute %q; want one of type %T", name, value)
	case !ok:
		return value, Errorf(pjrt.InvalidArgument, "the attribute %q is %v, of type %[2]T; want %T", name, found, value)
	}
	return value, nil
}

// Attributes returns a copy of all the attributes, with the types of [Attr].
func (c *Call) Attributes() map[string]any { return maps.Collect(c.frame.Attributes().All()) }

// Device returns the id of the device that makes the call. In a run that does not wait
// for its handlers it is the plugin's own number, which differs from the id in a group.
func (c *Call) Device() (int, error) {
	ordinal, err := c.frame.DeviceOrdinal()
	if c.supervisor == nil || err != nil {
		return ordinal, err
	}
	return c.supervisor.DeviceID(ordinal), nil
}

// Context returns the context of a run that waits for its handlers: one with user
// data, a reentrant handler or a host callback. For any other it is the background.
func (c *Call) Context() context.Context {
	if c.supervisor == nil {
		return context.Background()
	}
	return c.supervisor.Context()
}

// Errorf makes an error with a status code.
func Errorf(code pjrt.Code, format string, args ...any) error {
	return fault.Status(code, format, args...)
}
