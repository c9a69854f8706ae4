// Package field names the field numbers of XLA's protocol buffers, and a few of their values.
// Each line is one message, or part of one.
package field

// hlo.proto
const (
	ModuleName, ModuleEntryName, ModuleComputations, ModuleShape, ModuleEntryID = 1, 2, 3, 4, 6
	ModuleAliases, ModuleResultSharding, ModuleParameterShardings               = 8, 12, 14
	ModuleDonors, ModuleFrontend, ModulePayloads                                = 18, 19, 22

	ComputationName, ComputationInstructions, ComputationID, ComputationRoot = 1, 2, 5, 6

	InstructionName, InstructionOpcode, InstructionShape, InstructionMetadata                = 1, 2, 3, 7
	InstructionLiteral, InstructionParameter, InstructionFusionKind, InstructionTupleIndex   = 8, 9, 11, 13
	InstructionDimensions, InstructionSlices, InstructionChannel, InstructionTarget          = 14, 17, 26, 28
	InstructionDot, InstructionID, InstructionOperands, InstructionCalls                     = 30, 35, 36, 38
	InstructionSharding, InstructionConfig, InstructionWithHost, InstructionGroups           = 40, 43, 47, 49
	InstructionPairs, InstructionDirection, InstructionFrontend, InstructionComparisonType   = 52, 63, 68, 72
	InstructionDeviceList, InstructionAccuracy, InstructionIotaGroups, InstructionMeshGroups = 87, 91, 92, 93
	InstructionSparsity, InstructionConfigPayload, InstructionDynamicRoot                    = 98, 99, 100
	InstructionBlockScaling, InstructionOrder, InstructionOperandShapes                      = 101, 102, 57
	InstructionConvolution, InstructionSideEffect                                            = 16, 65

	SliceStart, SliceLimit, SliceStride = 1, 2, 3
	AliasParameter, AliasElement        = 2, 3
	DonorParameter, DonorElement        = 1, 2
	WrappedModule                       = 1 // of a module with its configuration
)

// xla_data.proto
const (
	ShapeElementType, ShapeDimensions, ShapeElements, ShapeLayout, ShapeIsDynamic  = 2, 3, 4, 5, 6
	LayoutMinorToMajor, LayoutTiles, LayoutElementBits, LayoutMemorySpace          = 1, 6, 7, 8
	SignatureParameters, SignatureResult                                           = 1, 2
	LiteralShape, LiteralPreds, LiteralS32s, LiteralS64s, LiteralU32s, LiteralU64s = 1, 2, 4, 5, 6, 7
	LiteralF32s, LiteralF64s                                                       = 8, 9
	DotLeftContracting, DotRightContracting, DotLeftBatch, DotRightBatch           = 1, 2, 3, 4
	AssignmentReplicas, AssignmentPartitions, AssignmentDevices                    = 1, 2, 3
	ConvolutionKernelOutputs                                                       = 4
	MetadataName                                                                   = 2
	ShardingType                                                                   = 1

	ShardingTiled, TupleType, HostMemorySpace = 3, 13, 5 // values of ShardingType, ShapeElementType and LayoutMemorySpace
)

// compile_options.proto
const (
	OptionsParameterLayouts, OptionsTupled, OptionsBuild, OptionsOverrides                            = 1, 2, 3, 7
	BuildOrdinal, BuildResultLayout, BuildReplicas, BuildPartitions, BuildSPMD, BuildAutoSPMD         = 1, 2, 4, 5, 6, 7
	BuildAssignment, BuildOpenResults, BuildMeshShape, BuildMeshIDs, BuildOpenParameters, BuildShardy = 9, 12, 16, 17, 18, 19
	OverrideString, OverrideBool, OverrideInt, OverrideDouble                                         = 1, 2, 3, 4
)

// The CPU plugin's serialized executable and topology.
const StoredCode, CodeModule, CodeObjects, ObjectContents, TopologyDevices = 1, 1, 8, 1, 1

// The only field of each message that wraps a list or a map, and those of a map's entry.
const ListItems, EntryKey, EntryValue = 1, 1, 2

// Where an instruction came from, in hlo.proto and xla_data.proto. The ids of a module's frames count from 1.
const (
	MetadataFile, MetadataLine, MetadataFrame                             = 3, 4, 15
	ModuleFrames, FramesFiles, FramesFunctions, FramesPlaces, FramesItems = 17, 1, 2, 3, 4
	PlaceFile, PlaceFunction, PlaceLine, FramePlace, FrameParent          = 1, 2, 3, 1, 2
)

// thunk.proto: the steps that the CPU plugin's serialized executable runs.
const (
	CodeThunks                                                                 = 6
	SequenceThunks, SequenceResources, ResourceUsers, ResourceKind             = 1, 2, 1, 2
	ThunkKind, ThunkInfo, ThunkCall, ThunkConditional, ThunkWhile, ThunkCustom = 1, 2, 3, 4, 10, 16
	InfoName, CallSequence, ConditionalBranches, WhileCondition, WhileBody     = 1, 1, 1, 1, 2
	CustomVersion, CustomTarget, CustomConfig                                  = 1, 2, 3

	TypedFFI = 4 // a value of CustomVersion
)

// thunk.proto: the steps that involve other devices, and the buffers of a step.
const (
	ThunkCollective, ThunkPartitionID, ThunkReplicaID, IDBuffer           = 18, 19, 20, 1
	CollectiveParameters, CollectiveBuffers, CollectiveGather             = 1, 2, 4
	CollectiveReduce, CollectiveToAll, CollectiveScatter, CollectivePairs = 5, 6, 7, 8
	ParametersChannel, ParametersGlobalIDs, ParametersGroups              = 2, 3, 4
	OptionalValue, OptionalPresent, ReductionKind, PairSource, PairTarget = 1, 2, 1, 1, 2
	CustomBuffers, BuffersSources, BuffersTargets                         = 4, 1, 2
	BufferShape, BufferSlice, BufferOffset, BufferSize, BufferAllocation  = 1, 2, 1, 2, 3

	ByteType = 6 // a value of ShapeElementType
)
