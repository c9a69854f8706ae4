package pjrt

// A plugin's extensions: lists of functions outside its main table.

import (
	"structs"
	"unsafe"

	"github.com/ebitengine/purego"
)

// extensionBase is a link in the list of a plugin's extensions, or of a call frame's.
type extensionBase struct {
	_          structs.HostLayout
	structSize uintptr
	kind       int32 `c:"type"`
	next       *extensionBase
}

func (e *extensionBase) find(kind int32) *extensionBase {
	for e != nil && e.kind != kind {
		e = e.next
	}
	return e
}

// extensionOf returns the plugin's extension of a kind, or nil if it has none or one
// that is too old to have all of T. T starts with an extensionBase.
func extensionOf[T any](p *Plugin, kind int32) *T {
	found := p.extensions.find(kind)
	if found == nil || found.structSize < unsafe.Sizeof(*new(T)) {
		return nil
	}
	return (*T)(unsafe.Pointer(found))
}

// callExtension is the gate for a function of an extension, which may be null.
func callExtension[T any](p *Plugin, function uintptr, args *T) error {
	if function == 0 {
		return errorf(Unimplemented, "the plugin %s lacks a function of one of its extensions", p.path)
	}
	return p.takeError(callSized(function, args))
}

// callSized calls a C function whose argument starts with its own size.
func callSized[T any](function uintptr, args *T) uintptr {
	*(*uintptr)(unsafe.Pointer(args)) = unsafe.Sizeof(*args)
	result, _, _ := purego.SyscallN(function, uintptr(unsafe.Pointer(args)))
	return result
}
