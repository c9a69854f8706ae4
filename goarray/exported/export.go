package exported

import (
	"slices"
	"strconv"
	"strings"

	"goarray/goarray"
)

// Export is the content of a file. It must not change once it is in use.
type Export struct {
	// Name is that of the function that was exported.
	Name string
	// FormatVersion is that of the file. JAX records it since version 12. Before,
	// it is told from the tables, so that 9 stands for older ones too, and 10 for 11.
	FormatVersion int
	// CallingConvention is the version of the rules for the module's signature.
	CallingConvention int
	// JAXVersion is empty before format 12.
	JAXVersion string
	// Platforms are those that it was exported for, such as "cpu" and "cuda".
	Platforms []string
	// AnyPlatform tells whether the author allowed it to run on others.
	AnyPlatform bool
	// Devices is how many it runs on.
	Devices int
	// OrderedEffects and UnorderedEffects name the types of its side effects.
	OrderedEffects, UnorderedEffects []string

	// Arguments and Keywords are a Tuple and a Dict, with a leaf for each of Inputs.
	Arguments, Keywords *Tree
	// Result has a leaf for each of Outputs.
	Result          *Tree
	Inputs, Outputs []Leaf

	// Module is the program, as StableHLO bytecode. It is a part of what Read was given.
	Module []byte

	// globalConstants is JAX's uses_global_constants: the module, or another export
	// that it calls, has a platform index or symbolic sizes.
	globalConstants bool
}

// Leaf describes one array among the arguments or results.
type Leaf struct {
	// Path tells where it is, as Python would index it: args[0]['w'], result[1].
	Path string
	// DType and Shape are those of the array that is passed. A PRNG key is its
	// uint32 data, with one more axis. A symbolic size is -1.
	DType goarray.DType
	Shape []int64
	// Symbols has the expression of each symbolic size, and "" for the others.
	// It is nil if all sizes are fixed.
	Symbols []string
	// Extended is JAX's name for a dtype that arrays here do not have, or "":
	// "key<fry>", "key<rbg>", "key<urbg>", or "float0", which is passed as bool.
	Extended string
	WeakType bool
	// Sharding is nil if the author left it to the compiler.
	Sharding *NamedSharding
	// Unused is true for an input that the program does not read.
	Unused bool
}

// NamedSharding is how JAX spreads an array over a mesh of devices.
type NamedSharding struct {
	AxisNames []string
	AxisSizes []int64
	// Spec lists, for the leading axes of the array, the mesh axes that split each.
	Spec [][]string
	// MemoryKind is empty for the default.
	MemoryKind string
}

// String spells the leaf's type, as in float32[batch,4].
func (l Leaf) String() string {
	sizes := make([]string, len(l.Shape))
	for i, n := range l.Shape {
		if sizes[i] = strconv.FormatInt(n, 10); n < 0 && i < len(l.Symbols) {
			sizes[i] = l.Symbols[i]
		}
	}
	return l.DType.String() + "[" + strings.Join(sizes, ",") + "]"
}

// Variables returns the sorted names in the symbolic sizes of the inputs.
func (e *Export) Variables() []string {
	var names []string
	for _, in := range e.Inputs {
		for _, expression := range in.Symbols {
			names = append(names, variablesOf(expression)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PlatformIndex returns which of Platforms serves a client of the given platform,
// and whether any does.
func (e *Export) PlatformIndex(platform string) (int, bool) {
	index := slices.Index(e.Platforms, platform)
	if index < 0 && (platform == "cuda" || platform == "rocm") {
		index = slices.Index(e.Platforms, "gpu")
	}
	return max(index, 0), index >= 0 || e.AnyPlatform
}
