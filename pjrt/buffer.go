package pjrt

import (
	"slices"
	"unsafe"
)

// Buffer is one array in one memory.
type Buffer struct {
	plugin *Plugin
	handle uintptr
}

// ElementType is a value of PJRT_Buffer_Type; package dtype names them.
type ElementType int32

// HostSemantics says how long a plugin may use the host memory of an upload.
type HostSemantics int32

const (
	// ImmutableOnlyDuringCall copies before the call returns.
	ImmutableOnlyDuringCall HostSemantics = iota
	// ImmutableUntilTransferCompletes reads the memory until the done event.
	ImmutableUntilTransferCompletes
	// ImmutableZeroCopy may use the memory as the buffer's own, for reading.
	// The done event fires when the plugin lets go of it.
	ImmutableZeroCopy
	// MutableZeroCopy is ImmutableZeroCopy, and lets a donation write there.
	MutableZeroCopy
)

// HostBuffer describes a dense row-major array in host memory.
type HostBuffer struct {
	Data unsafe.Pointer
	Type ElementType
	Dims []int64
}

type bufferFromHostArgs struct {
	header
	client              uintptr
	data                unsafe.Pointer
	elementType         ElementType `c:"type"`
	dims                *int64
	numDims             uintptr
	byteStrides         *int64
	numByteStrides      uintptr
	hostBufferSemantics HostSemantics
	device              uintptr
	memory              uintptr
	deviceLayout        uintptr
	doneWithHostBuffer  uintptr
	buffer              uintptr
}

type bufferArgs struct {
	header
	buffer uintptr
}

type bufferIsDeletedArgs struct {
	header
	buffer    uintptr
	isDeleted bool
}

type bufferReadyEventArgs struct {
	header
	buffer uintptr
	event  uintptr
}

type bufferToHostArgs struct {
	header
	src        uintptr
	hostLayout uintptr
	dst        *byte
	dstSize    uintptr
	event      uintptr
}

type bufferRawToHostArgs struct {
	header
	buffer       uintptr
	dst          *byte
	offset       int64
	transferSize int64
	event        uintptr
}

type bufferCopyToMemoryArgs struct {
	header
	buffer    uintptr
	dstMemory uintptr
	dstBuffer uintptr
}

type bufferSizeArgs struct {
	header
	buffer              uintptr
	onDeviceSizeInBytes uintptr
}

type bufferUnpaddedArgs struct {
	header
	buffer       uintptr
	unpaddedDims *int64
	numDims      uintptr
}

type bufferPointerArgs struct {
	header
	buffer          uintptr
	deviceMemoryPtr unsafe.Pointer
}

var (
	bufferFromHost     = define[bufferFromHostArgs]("Client_BufferFromHostBuffer")
	bufferDestroy      = define[bufferArgs]("Buffer_Destroy")
	bufferIsDeleted    = define[bufferIsDeletedArgs]("Buffer_IsDeleted")
	bufferReadyEvent   = define[bufferReadyEventArgs]("Buffer_ReadyEvent")
	bufferToHost       = define[bufferToHostArgs]("Buffer_ToHostBuffer")
	bufferRawToHost    = define[bufferRawToHostArgs]("Buffer_CopyRawToHost")
	bufferCopyToMemory = define[bufferCopyToMemoryArgs]("Buffer_CopyToMemory")
	bufferSize         = define[bufferSizeArgs]("Buffer_OnDeviceSizeInBytes")
	bufferUnpadded     = define[bufferUnpaddedArgs]("Buffer_UnpaddedDimensions")
	bufferPointer      = define[bufferPointerArgs]("Buffer_OpaqueDeviceMemoryDataPointer")
)

// BufferFromHost makes a buffer of host's values in the given memory. The
// caller keeps host.Data valid and unchanged until done, and destroys done.
func (c Client) BufferFromHost(host HostBuffer, to Memory, semantics HostSemantics) (buffer Buffer, done Event, err error) {
	args := bufferFromHostArgs{
		client: c.handle, data: host.Data, elementType: host.Type,
		dims: unsafe.SliceData(host.Dims), numDims: uintptr(len(host.Dims)),
		hostBufferSemantics: semantics, memory: to.handle,
	}
	err = bufferFromHost.call(c.plugin, &args)
	return Buffer{c.plugin, args.buffer}, Event{c.plugin, args.doneWithHostBuffer}, err
}

// Destroy frees the handle. The memory goes once no running work uses it.
func (b Buffer) Destroy() error { return bufferDestroy.call(b.plugin, &bufferArgs{buffer: b.handle}) }

// IsDeleted reports whether a donation has taken the buffer's memory.
func (b Buffer) IsDeleted() (bool, error) {
	args := bufferIsDeletedArgs{buffer: b.handle}
	err := bufferIsDeleted.call(b.plugin, &args)
	return args.isDeleted, err
}

// ReadyEvent returns a new event for the work that fills the buffer.
func (b Buffer) ReadyEvent() (Event, error) {
	args := bufferReadyEventArgs{buffer: b.handle}
	err := bufferReadyEvent.call(b.plugin, &args)
	return Event{b.plugin, args.event}, err
}

// ToHost starts copying the values, in the buffer's own dimension order, into
// dst, which must not be empty. The caller keeps dst valid until the event.
func (b Buffer) ToHost(dst []byte) (Event, error) {
	args := bufferToHostArgs{src: b.handle, dst: unsafe.SliceData(dst), dstSize: uintptr(len(dst))}
	err := bufferToHost.call(b.plugin, &args)
	return Event{b.plugin, args.event}, err
}

// RawToHost is ToHost for the device's own bytes, from an offset on.
func (b Buffer) RawToHost(dst []byte, offset int64) (Event, error) {
	args := bufferRawToHostArgs{buffer: b.handle, dst: unsafe.SliceData(dst), offset: offset, transferSize: int64(len(dst))}
	err := bufferRawToHost.call(b.plugin, &args)
	return Event{b.plugin, args.event}, err
}

// CopyToMemory starts a copy into another memory of the same client.
func (b Buffer) CopyToMemory(to Memory) (Buffer, error) {
	args := bufferCopyToMemoryArgs{buffer: b.handle, dstMemory: to.handle}
	err := bufferCopyToMemory.call(b.plugin, &args)
	return Buffer{b.plugin, args.dstBuffer}, err
}

// OnDeviceSize returns the bytes that the buffer takes, packed and padded.
func (b Buffer) OnDeviceSize() (int64, error) {
	args := bufferSizeArgs{buffer: b.handle}
	err := bufferSize.call(b.plugin, &args)
	return int64(args.onDeviceSizeInBytes), err
}

// UnpaddedDimensions returns the real sizes of a buffer whose shape is dynamic. It
// waits for the buffer.
func (b Buffer) UnpaddedDimensions() ([]int64, error) {
	args := bufferUnpaddedArgs{buffer: b.handle}
	err := bufferUnpadded.call(b.plugin, &args)
	return slices.Clone(unsafe.Slice(args.unpaddedDims, args.numDims)), err
}

// Pointer returns the buffer's address in its own memory space. It holds until
// the buffer is destroyed or donated.
func (b Buffer) Pointer() (unsafe.Pointer, error) {
	args := bufferPointerArgs{buffer: b.handle}
	err := bufferPointer.call(b.plugin, &args)
	return args.deviceMemoryPtr, err
}
