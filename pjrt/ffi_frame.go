package pjrt

// What a handler receives: the call frame of xla/ffi/api/c_api.h.

import (
	"cmp"
	"fmt"
	"structs"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const (
	ffiMetadataExtension = 1
	ffiStageExecute      = 3
	// newestFFIMinor is the last version of the FFI whose structs are known to be these.
	newestFFIMinor = 5
)

// CallFrame is one call of a handler. It and all that it returns are valid only
// until the handler returns.
type CallFrame struct {
	_              structs.HostLayout
	structSize     uintptr
	extensionStart *extensionBase
	api            *ffiAPI
	ctx            uintptr
	stage          int32
	args           ffiArgs
	rets           ffiRets
	attrs          Attributes
	future         uintptr
}

type ffiArgs struct {
	header
	size  int64
	types *int32
	args  **FrameBuffer
}

type ffiRets struct {
	header
	size  int64
	types *int32
	rets  **FrameBuffer
}

// FrameBuffer is an operand or a result of a call, in the memory of its device.
type FrameBuffer struct {
	header
	dtype int32
	data  unsafe.Pointer
	rank  int64
	dims  *int64
}

type ffiAPI struct {
	header
	apiVersion           apiVersion
	internalAPI          uintptr
	errorCreate          uintptr `c:"XLA_FFI_Error_Create"`
	errorGetMessage      uintptr `c:"XLA_FFI_Error_GetMessage"`
	errorDestroy         uintptr `c:"XLA_FFI_Error_Destroy"`
	_                    uintptr
	streamGet            uintptr `c:"XLA_FFI_Stream_Get"`
	_                    uintptr
	executionContextGet  uintptr `c:"XLA_FFI_ExecutionContext_Get"`
	_                    [4]uintptr
	threadPoolSchedule   uintptr `c:"XLA_FFI_ThreadPool_Schedule"`
	threadPoolNumThreads uintptr `c:"XLA_FFI_ThreadPool_NumThreads"`
	_                    [4]uintptr
	deviceOrdinalGet     uintptr `c:"XLA_FFI_DeviceOrdinal_Get"`
}

type ffiMetadata struct {
	_          structs.HostLayout
	structSize uintptr
	apiVersion apiVersion
	traits     uint32
}

type ffiMetadataRequest struct {
	base     extensionBase `c:"extension_base"`
	metadata *ffiMetadata
}

type ffiErrorCreateArgs struct {
	header
	message *byte
	errc    Code
}

type ffiErrorMessageArgs struct {
	header
	error   uintptr
	message *byte
	errc    Code `c:"-"` // written since FFI 0.5
}

type ffiErrorDestroyArgs struct {
	header
	error uintptr
}

type ffiContextGetArgs struct {
	header
	ctx    uintptr
	typeID *int64
	data   uintptr
}

type ffiStreamArgs struct {
	header
	ctx    uintptr
	stream uintptr
}

type ffiOrdinalArgs struct {
	header
	ctx           uintptr
	deviceOrdinal int32
}

// dispatch answers the plugin's questions, and calls run for the call itself.
func (f *CallFrame) dispatch(run func(*CallFrame) error) (failure uintptr) {
	if request := f.extensionStart.find(ffiMetadataExtension); request != nil {
		m := (*ffiMetadataRequest)(unsafe.Pointer(request)).metadata
		m.apiVersion, m.traits = apiVersion{header: header{structSize: unsafe.Sizeof(m.apiVersion)}, minorVersion: 1}, 0
		if f.api != nil {
			m.apiVersion.minorVersion = min(f.api.apiVersion.minorVersion, newestFFIMinor)
		}
		return 0
	}
	if f.stage != ffiStageExecute {
		return 0
	}
	defer setFloatModes(keepSubnormals())
	defer func() {
		if cause := recover(); cause != nil {
			failure = f.newError(fmt.Errorf("a handler panicked: %v", cause))
		}
	}()
	if err := run(f); err != nil {
		return f.newError(err)
	}
	return 0
}

func (f *CallFrame) newError(err error) uintptr {
	code, message := statusOf(err)
	return callSized(f.api.errorCreate, &ffiErrorCreateArgs{message: &message[0], errc: code})
}

// takeError converts an XLA_FFI_Error and frees it. Not every plugin tells its code.
func (f *CallFrame) takeError(handle uintptr) error {
	if handle == 0 {
		return nil
	}
	defer callSized(f.api.errorDestroy, &ffiErrorDestroyArgs{error: handle})
	args := ffiErrorMessageArgs{error: handle}
	callSized(f.api.errorGetMessage, &args)
	return &Error{Code: cmp.Or(args.errc, Unknown), Message: unix.BytePtrToString(args.message)}
}

// Args returns the operands, tokens included.
func (f *CallFrame) Args() []*FrameBuffer { return unsafe.Slice(f.args.args, f.args.size) }

// Results returns the buffers that the handler fills.
func (f *CallFrame) Results() []*FrameBuffer { return unsafe.Slice(f.rets.rets, f.rets.size) }

// Attributes returns the custom call's backend_config.
func (f *CallFrame) Attributes() *Attributes { return &f.attrs }

// Value returns what the launch's [ExecuteContext] was made with, or nil.
func (f *CallFrame) Value() any {
	args := ffiContextGetArgs{ctx: f.ctx, typeID: &valueTypeID}
	if failure := callSized(f.api.executionContextGet, &args); failure != 0 {
		callSized(f.api.errorDestroy, &ffiErrorDestroyArgs{error: failure})
		return nil
	}
	return contextValues.get(args.data)
}

// DeviceOrdinal returns the plugin's number for the device that makes the call.
func (f *CallFrame) DeviceOrdinal() (int, error) {
	if f.api.structSize < unsafe.Sizeof(*f.api) {
		return 0, errorf(Unimplemented, "the plugin does not tell a handler its device")
	}
	args := ffiOrdinalArgs{ctx: f.ctx}
	err := f.takeError(callSized(f.api.deviceOrdinalGet, &args))
	return int(args.deviceOrdinal), err
}

// Stream returns the GPU stream on which the operands are made and the results are expected.
func (f *CallFrame) Stream() (uintptr, error) {
	args := ffiStreamArgs{ctx: f.ctx}
	err := f.takeError(callSized(f.api.streamGet, &args))
	return args.stream, err
}

// Forward passes the call to the C function at an address, an XLA_FFI_Handler.
func (f *CallFrame) Forward(handler uintptr) error {
	failure, _, _ := purego.SyscallN(handler, uintptr(unsafe.Pointer(f)))
	return f.takeError(failure)
}

// frameTypes maps XLA_FFI_DataType to PJRT_Buffer_Type, which agree up to float64.
var frameTypes = [...]ElementType{
	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12,
	15: 14, 16: 13, 17: 23, 18: 15, 19: 16, 20: 17, 21: 21, 22: 22, 23: 18, 24: 19, 25: 20, 26: 24, 27: 25, 28: 26, 29: 27, 32: 29, 33: 28,
}

func frameType(code int32) ElementType {
	if code < 0 || int(code) >= len(frameTypes) {
		return 0
	}
	return frameTypes[code]
}

// Type returns the element type, or 0 for one that PJRT has no name for.
func (b *FrameBuffer) Type() ElementType { return frameType(b.dtype) }

// Dims returns the shape. It says nothing of the layout, which the program chose.
func (b *FrameBuffer) Dims() []int64 { return unsafe.Slice(b.dims, b.rank) }

// Data returns the address of the first element.
func (b *FrameBuffer) Data() unsafe.Pointer { return b.data }
