package pjrt

import "unsafe"

// TransferManager fills one buffer with raw bytes, in pieces.
type TransferManager struct {
	plugin *Plugin
	handle uintptr
}

type shapeSpec struct {
	header
	dims        *int64
	numDims     uintptr
	elementType ElementType
}

type createTransferManagerArgs struct {
	header
	client           uintptr
	shapeSpecs       *shapeSpec
	numShapeSpecs    uintptr
	deviceLayouts    uintptr
	numDeviceLayouts uintptr
	memory           uintptr
	transferManager  uintptr
}

type transferManagerArgs struct {
	header
	transferManager uintptr
}

type retrieveBufferArgs struct {
	header
	transferManager uintptr
	bufferIndex     int32
	bufferOut       uintptr
}

type transferDataArgs struct {
	header
	transferManager     uintptr
	bufferIndex         int32
	data                *byte
	offset              int64
	transferSize        int64
	isLastTransfer      bool
	doneWithH2dTransfer uintptr
}

type setBufferErrorArgs struct {
	header
	transferManager  uintptr
	bufferIndex      int32
	errorCode        Code
	errorMessage     *byte
	errorMessageSize uintptr
}

var (
	shapeSpecHeader        = mirror[shapeSpec]("ShapeSpec")
	createTransferManager  = define[createTransferManagerArgs]("Client_CreateBuffersForAsyncHostToDevice")
	transferManagerDestroy = define[transferManagerArgs]("AsyncHostToDeviceTransferManager_Destroy")
	retrieveBuffer         = define[retrieveBufferArgs]("AsyncHostToDeviceTransferManager_RetrieveBuffer")
	transferData           = define[transferDataArgs]("AsyncHostToDeviceTransferManager_TransferData")
	setBufferError         = define[setBufferErrorArgs]("AsyncHostToDeviceTransferManager_SetBufferError")
)

// NewTransferManager allocates a row-major buffer, which is ready once the manager
// has had its last piece. The caller destroys both.
func (c Client) NewTransferManager(t ElementType, dims []int64, in Memory) (TransferManager, Buffer, error) {
	args := createTransferManagerArgs{
		client: c.handle, memory: in.handle, numShapeSpecs: 1,
		shapeSpecs: &shapeSpec{header: shapeSpecHeader, dims: unsafe.SliceData(dims), numDims: uintptr(len(dims)), elementType: t},
	}
	if err := createTransferManager.call(c.plugin, &args); err != nil {
		return TransferManager{}, Buffer{}, err
	}
	m, retrieve := TransferManager{c.plugin, args.transferManager}, retrieveBufferArgs{transferManager: args.transferManager}
	if err := retrieveBuffer.call(c.plugin, &retrieve); err != nil {
		m.Destroy()
		return TransferManager{}, Buffer{}, err
	}
	return m, Buffer{c.plugin, retrieve.bufferOut}, nil
}

// Transfer starts copying data to an offset of the buffer. The caller keeps data
// valid until the event.
func (m TransferManager) Transfer(data []byte, offset int64, last bool) (Event, error) {
	args := transferDataArgs{
		transferManager: m.handle, data: unsafe.SliceData(data), offset: offset, transferSize: int64(len(data)), isLastTransfer: last,
	}
	err := transferData.call(m.plugin, &args)
	return Event{m.plugin, args.doneWithH2dTransfer}, err
}

// Fail gives an error to a buffer that has not had its last piece.
func (m TransferManager) Fail(code Code, message string) error {
	return setBufferError.call(m.plugin, &setBufferErrorArgs{
		transferManager: m.handle, errorCode: code, errorMessage: unsafe.StringData(message), errorMessageSize: uintptr(len(message)),
	})
}

// Destroy frees the manager, once its pieces have been copied.
func (m TransferManager) Destroy() error {
	return transferManagerDestroy.call(m.plugin, &transferManagerArgs{transferManager: m.handle})
}
