package pjrt

import "unsafe"

const layoutsExtensionType = 4

// No wheel ships the header of these structs, so only use tests them.
type layoutsExtension struct {
	extensionBase
	destroy, serialize, clientDefault uintptr
}

// laterLayoutsExtension has the functions that later versions added.
type laterLayoutsExtension struct {
	layoutsExtension
	ofBuffer, topologyDefault uintptr
}

type defaultLayoutArgs struct {
	header
	owner       uintptr // a client or a topology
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
	extension := extensionOf[layoutsExtension](p, layoutsExtensionType)
	if extension == nil {
		return "", errorf(Unimplemented, "the plugin %s has no layouts extension", p.path)
	}
	return extension.defaultLayout(p, extension.clientDefault, c.handle, t, dims)
}

// DefaultLayout is [Client.DefaultLayout] for the topology's devices.
func (t Topology) DefaultLayout(element ElementType, dims []int64) (string, error) {
	p := t.plugin
	extension := extensionOf[laterLayoutsExtension](p, layoutsExtensionType)
	if extension == nil {
		return "", errorf(Unimplemented, "the plugin %s has no layouts for topologies", p.path)
	}
	return extension.defaultLayout(p, extension.topologyDefault, t.handle, element, dims)
}

func (extension *layoutsExtension) defaultLayout(p *Plugin, function, owner uintptr, t ElementType, dims []int64) (string, error) {
	get := defaultLayoutArgs{owner: owner, elementType: t, dims: unsafe.SliceData(dims), numDims: uintptr(len(dims))}
	if err := callExtension(p, function, &get); err != nil {
		return "", err
	}
	defer func() { _ = callExtension(p, extension.destroy, &layoutArgs{layout: get.layout}) }()
	args := serializeLayoutArgs{layoutArgs: layoutArgs{layout: get.layout}}
	if err := callExtension(p, extension.serialize, &args); err != nil {
		return "", err
	}
	return string(takeBytes(args.text, args.textSize, args.backing, args.deleter)), nil
}
