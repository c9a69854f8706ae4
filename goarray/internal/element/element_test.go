package element

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
)

func TestEachGoTypeIsTheElementTypeOfItsName(t *testing.T) {
	for name, d := range map[string]dtype.DType{
		"bool": TypeOf[bool](), "int8": TypeOf[int8](), "int16": TypeOf[int16](), "int32": TypeOf[int32](), "int64": TypeOf[int64](),
		"uint8": TypeOf[uint8](), "uint16": TypeOf[uint16](), "uint32": TypeOf[uint32](), "uint64": TypeOf[uint64](),
		"float32": TypeOf[float32](), "float64": TypeOf[float64](), "complex64": TypeOf[complex64](), "complex128": TypeOf[complex128](),
	} {
		require.Equal(t, name, d.String())
	}
}

func TestShapesAreCountedAndDescribed(t *testing.T) {
	require.Equal(t, []int64{1, 0, 6}, []int64{Count(nil), Count([]int64{0, 3}), Count([]int64{2, 3})})
	require.Equal(t, "float32[2,3]", Describe(dtype.Float32, []int64{2, 3}))
	require.Equal(t, "bool[]", Describe(dtype.Bool, nil))
	require.Equal(t, "token", Describe(dtype.Token, []int64{0}))
}
