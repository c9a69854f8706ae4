package pjrt

import (
	"unsafe"

	"github.com/ebitengine/purego"
)

const layoutsExtensionType = 4

// No wheel ships the header of these structs, so only use tests them.
type layoutsExtension struct {
	extensionBase
	destroy, serialize, clientDefault uintptr
}

type defaultLayoutArgs struct {
	header
	client      uintptr
	elementType ElementType
	dims        *int64
	numDims     uintptr
	layout      uintptr
}

type layoutArgs struct {
	header
	layout uintptr
}

type serializeLayoutArgs struct {
	layoutArgs
	text             *byte
	textSize         uintptr
	backing, deleter uintptr
}

// DefaultLayout returns XLA's text, such as "{1,0:E(4)}", for the layout that the
// client gives to an array of that type and shape.
func (c Client) DefaultLayout(t ElementType, dims []int64) (string, error) {
	p := c.plugin
	start := (*api)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(p.table)), -int(unsafe.Sizeof(api{}))))
	found := (*(**extensionBase)(unsafe.Pointer(&start.extensionStart))).find(layoutsExtensionType)
	if found == nil || found.structSize < unsafe.Sizeof(layoutsExtension{}) {
		return "", errorf(Unimplemented, "the plugin %s has no layouts extension", p.path)
	}
	extension := (*layoutsExtension)(unsafe.Pointer(found))
	get := defaultLayoutArgs{client: c.handle, elementType: t, dims: unsafe.SliceData(dims), numDims: uintptr(len(dims))}
	if err := p.takeError(callSized(extension.clientDefault, &get)); err != nil {
		return "", err
	}
	defer func() { _ = p.takeError(callSized(extension.destroy, &layoutArgs{layout: get.layout})) }()
	args := serializeLayoutArgs{layoutArgs: layoutArgs{layout: get.layout}}
	if err := p.takeError(callSized(extension.serialize, &args)); err != nil {
		return "", err
	}
	defer purego.SyscallN(args.deleter, args.backing)
	return goString(args.text, args.textSize), nil
}
