package ffi

import (
	"errors"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/hostmem"
)

// lateStream copies only when it is awaited, as a GPU's may.
type lateStream struct{ queued []func() }

func (s *lateStream) ToHost(to []byte, from unsafe.Pointer) error {
	s.queued = append(s.queued, func() { copy(to, unsafe.Slice((*byte)(from), len(to))) })
	return nil
}

func (s *lateStream) ToDevice(to unsafe.Pointer, from []byte) error {
	s.queued = append(s.queued, func() { copy(unsafe.Slice((*byte)(to), len(from)), from) })
	return nil
}

func (s *lateStream) Wait() error {
	for _, run := range s.queued {
		run()
	}
	s.queued = nil
	return nil
}

func TestStagingThroughTheHost(t *testing.T) {
	operand, result := []int32{1, 2}, []int32{0, 0}
	pair, token := Buffer{DType: dtype.Int32, Shape: []int64{2}}, Buffer{DType: dtype.Token}
	at := func(values []int32) unsafe.Pointer { return unsafe.Pointer(&values[0]) }
	run := func(failure error) error {
		call := &Call{Args: []Buffer{token, pair}, Results: []Buffer{pair, pair}} // the last is the operand's alias
		return runStaged(call, []unsafe.Pointer{nil, at(operand), at(result), at(operand)}, new(lateStream), func(c *Call) error {
			in, _ := Arg[int32](c, 1)
			out, _ := Result[int32](c, 0)
			alias, _ := Result[int32](c, 1)
			assert.NotEqual(t, at(operand), at(in))
			out[0], out[1] = in[1], in[0]
			alias[0] += 10
			return failure
		})
	}
	mine := errors.New("mine")
	require.ErrorIs(t, run(mine), mine)
	assert.Equal(t, []int32{0, 0}, result)
	require.NoError(t, run(nil))
	assert.Equal(t, []int32{2, 1}, result)
	assert.Equal(t, []int32{11, 2}, operand)
	assert.Zero(t, hostmem.ReadStats().InUseBytes)
}
