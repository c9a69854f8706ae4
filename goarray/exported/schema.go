package exported

import (
	"goarray/goarray"
	"goarray/goarray/dtype"
)

// The versions that this package reads.
const (
	newestFormat                       = 13
	oldestConvention, newestConvention = 9, 10
	newestJAX                          = "0.12.1" // that it is known to read
)

// The slots of each table's fields, from JAX's serialization.fbs.
const (
	exportVersion          = 0
	exportName             = 1
	exportInTree           = 2
	exportInTypes          = 3
	exportOutTree          = 4
	exportOutTypes         = 5
	exportShortDevices     = 6
	exportInShardings      = 7
	exportOutShardings     = 8
	exportPlatforms        = 9
	exportOrderedEffects   = 10
	exportUnorderedEffects = 11
	exportDisabledChecks   = 12
	exportModule           = 13
	exportConvention       = 14
	exportKept             = 15
	exportGlobalConstants  = 16
	exportDevices          = 18
	// Format 10 stores each distinct type, mesh and sharding once.
	exportTypes              = 19
	exportMeshes             = 20
	exportShardings          = 21
	exportInTypeIndices      = 22
	exportOutTypeIndices     = 23
	exportInShardingIndices  = 24
	exportOutShardingIndices = 25
	exportJAXVersion         = 26

	treeKind     = 0
	treeChildren = 1
	treeKeys     = 2
	treeTypeName = 3
	treeData     = 4

	typeKind  = 0
	typeShape = 1
	typeDType = 2
	typeWeak  = 4

	shardingNamed = 2

	namedMesh       = 0
	namedSpec       = 1
	namedMemoryKind = 2
	namedMeshIndex  = 3

	meshSizes = 0
	meshNames = 1

	specPartitions = 0
	specUnreduced  = 2
	partitionAxes  = 0

	effectName = 0

	checkKind     = 0
	checkPlatform = 0 // a value of that field
)

// elementType is a value of the schema's DType.
type elementType struct {
	dtype    goarray.DType
	extended string
	words    int64 // the size of the axis that a key adds
}

var elementTypes = []elementType{
	{dtype: dtype.Bool},
	{dtype: dtype.Int8}, {dtype: dtype.Int16}, {dtype: dtype.Int32}, {dtype: dtype.Int64},
	{dtype: dtype.Uint8}, {dtype: dtype.Uint16}, {dtype: dtype.Uint32}, {dtype: dtype.Uint64},
	{dtype: dtype.Float16}, {dtype: dtype.Float32}, {dtype: dtype.Float64},
	{dtype: dtype.Complex64}, {dtype: dtype.Complex128},
	{dtype: dtype.BFloat16}, {dtype: dtype.Int4}, {dtype: dtype.Uint4},
	{dtype: dtype.Float8E4M3B11FNUZ}, {dtype: dtype.Float8E4M3FN}, {dtype: dtype.Float8E4M3FNUZ},
	{dtype: dtype.Float8E5M2}, {dtype: dtype.Float8E5M2FNUZ},
	{dtype: dtype.Bool, extended: "float0"},
	{dtype: dtype.Float8E4M3}, {dtype: dtype.Float8E3M4}, {dtype: dtype.Float8E8M0FNU}, {dtype: dtype.Float4E2M1FN},
	{dtype.Uint32, "key<fry>", 2}, {dtype.Uint32, "key<rbg>", 4}, {dtype.Uint32, "key<urbg>", 4},
}
