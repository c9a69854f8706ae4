package pjrt

import "reflect"

// What the tests compare with the FFI's header.
var (
	MirroredFFI = map[string]reflect.Type{
		"CallFrame": reflect.TypeFor[CallFrame](), "Args": reflect.TypeFor[ffiArgs](), "Rets": reflect.TypeFor[ffiRets](),
		"Attrs": reflect.TypeFor[Attributes](), "Buffer": reflect.TypeFor[FrameBuffer](), "Api": reflect.TypeFor[ffiAPI](),
		"Api_Version": reflect.TypeFor[apiVersion](), "Extension_Base": reflect.TypeFor[extensionBase](),
		"Metadata": reflect.TypeFor[ffiMetadata](), "Metadata_Extension": reflect.TypeFor[ffiMetadataRequest](),
		"ByteSpan": reflect.TypeFor[byteSpan](), "Scalar": reflect.TypeFor[ffiScalar](), "Array": reflect.TypeFor[ffiArray](),
		"Error_Create_Args": reflect.TypeFor[ffiErrorCreateArgs](), "Error_GetMessage_Args": reflect.TypeFor[ffiErrorMessageArgs](),
		"Error_Destroy_Args": reflect.TypeFor[ffiErrorDestroyArgs](), "ExecutionContext_Get_Args": reflect.TypeFor[ffiContextGetArgs](),
		"Stream_Get_Args": reflect.TypeFor[ffiStreamArgs](), "DeviceOrdinal_Get_Args": reflect.TypeFor[ffiOrdinalArgs](),
		"ThreadPool_Schedule_Args": reflect.TypeFor[ffiScheduleArgs](), "ThreadPool_NumThreads_Args": reflect.TypeFor[ffiThreadsArgs](),
	}
	ConstantsFFI = map[string]int32{
		"Extension_Metadata": ffiMetadataExtension, "ExecutionStage_EXECUTE": ffiStageExecute,
		"AttrType_ARRAY": attributeArray, "AttrType_DICTIONARY": attributeDictionary,
		"AttrType_SCALAR": attributeScalar, "AttrType_STRING": attributeString,
		"Error_Code_UNKNOWN": int32(Unknown), "Error_Code_UNAUTHENTICATED": int32(Unauthenticated),
	}
	FrameTypes = frameTypes
	Chunk      = reflect.TypeFor[chunk]()
)

// FFIExtensionType is the PJRT_Extension_Type that handlers are registered through.
const FFIExtensionType = ffiExtensionType
