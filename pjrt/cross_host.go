package pjrt

// PJRT's CrossHostTransfers extension, by key. No wheel ships its header, so only
// use tests these structs. They end where version 2 does, which later ones accept.

import "unsafe"

const crossHostExtensionType = 12

type crossHostExtension struct {
	extensionBase
	makeReceiveBuffers, copyToRemoteDevice uintptr
	receiveBuffers, sendBuffers            uintptr
}

type crossHostSendArgs struct {
	header
	client       uintptr
	numBuffers   uintptr
	buffers      *uintptr
	dstDeviceIDs *int32
	transferKeys *int64
	sendEvents   *uintptr
}

type crossHostReceiveArgs struct {
	header
	client       uintptr
	numShapes    uintptr
	shapeNumDims *uintptr
	dims         **int64
	elementTypes *ElementType
	layouts      *uintptr
	device       uintptr
	srcDeviceIDs *int32
	transferKeys *int64
	buffers      *uintptr
}

// CrossHostTransfer is one end of a transfer between two processes' devices.
type CrossHostTransfer struct {
	Peer int // the other end's device id
	Key  int64
	// A send has a Buffer, and a receive a Type and Dims.
	Buffer Buffer
	Type   ElementType
	Dims   []int64
}

func (p *Plugin) crossHost() *crossHostExtension {
	if e := extensionOf[crossHostExtension](p, crossHostExtensionType); e != nil && e.sendBuffers != 0 && e.receiveBuffers != 0 {
		return e
	}
	return nil
}

// HasCrossHostTransfers reports whether the plugin moves buffers between processes by key.
func (p *Plugin) HasCrossHostTransfers() bool { return p.crossHost() != nil }

// column returns a C array of one field of each transfer.
func column[T any](transfers []CrossHostTransfer, field func(CrossHostTransfer) T) *T {
	values := make([]T, len(transfers))
	for i, t := range transfers {
		values[i] = field(t)
	}
	return unsafe.SliceData(values)
}

func peerOf(t CrossHostTransfer) int32   { return int32(t.Peer) }
func keyOf(t CrossHostTransfer) int64    { return t.Key }
func noHandle(CrossHostTransfer) uintptr { return 0 }

// CrossHostSend starts the sends, and returns the end of each.
func (c Client) CrossHostSend(transfers []CrossHostTransfer) ([]Event, error) {
	extension := c.plugin.crossHost()
	if extension == nil {
		return nil, errorf(Unimplemented, "the plugin %s cannot send buffers to other processes", c.plugin.path)
	}
	args := crossHostSendArgs{
		client: c.handle, numBuffers: uintptr(len(transfers)),
		buffers:      column(transfers, func(t CrossHostTransfer) uintptr { return t.Buffer.handle }),
		dstDeviceIDs: column(transfers, peerOf), transferKeys: column(transfers, keyOf), sendEvents: column(transfers, noHandle),
	}
	if err := callExtension(c.plugin, extension.sendBuffers, &args); err != nil {
		return nil, err
	}
	return wrapAll[Event](c.plugin, args.sendEvents, args.numBuffers), nil
}

// CrossHostReceive returns buffers on a device that are ready once they have been received.
func (c Client) CrossHostReceive(to Device, transfers []CrossHostTransfer) ([]Buffer, error) {
	extension := c.plugin.crossHost()
	if extension == nil {
		return nil, errorf(Unimplemented, "the plugin %s cannot receive buffers from other processes", c.plugin.path)
	}
	args := crossHostReceiveArgs{
		client: c.handle, numShapes: uintptr(len(transfers)), device: to.handle,
		shapeNumDims: column(transfers, func(t CrossHostTransfer) uintptr { return uintptr(len(t.Dims)) }),
		dims:         column(transfers, func(t CrossHostTransfer) *int64 { return unsafe.SliceData(t.Dims) }),
		elementTypes: column(transfers, func(t CrossHostTransfer) ElementType { return t.Type }),
		layouts:      column(transfers, noHandle), buffers: column(transfers, noHandle),
		srcDeviceIDs: column(transfers, peerOf), transferKeys: column(transfers, keyOf),
	}
	if err := callExtension(c.plugin, extension.receiveBuffers, &args); err != nil {
		return nil, err
	}
	return wrapAll[Buffer](c.plugin, args.buffers, args.numShapes), nil
}
