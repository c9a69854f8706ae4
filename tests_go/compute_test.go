package tests_go_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
)

const negateBytes = `func.func @main(%x: tensor<3xi8>) -> tensor<3xi8> {
  %y = stablehlo.negate %x : tensor<3xi8>
  return %y : tensor<3xi8>
}`

func (r *rig) sumOfBytes(operands ...*goarray.Array) (*goarray.Array, error) {
	return goarray.Compute(r.ctx, dtype.Int8, []int64{3}, r.client, operands, func(result []byte, values [][]byte) error {
		clear(result)
		for _, value := range values {
			for i := range result {
				result[i] += value[i]
			}
		}
		return nil
	})
}

func TestComputeMakesAnArrayWithoutAProgram(t *testing.T) {
	eachPath(t, func(t *testing.T, slow bool) {
		r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t), DisableHostFastPaths: slow, CacheDir: compiled})
		if slow {
			requireRefusal(r, failure(r.sumOfBytes()), goarray.ErrInvalid, "host fast paths")
			return
		}
		x, negate := r.put(goarray.HostOf([]int8{1, 2, 3}), r.client), r.compile(negateBytes)
		twice := r.own(r.sumOfBytes(x, x))
		values, finished := twice.Peek()
		require.True(r, finished)
		require.Equal(r, []byte{2, 4, 6}, values)
		var calls sync.WaitGroup
		for range 4 { // the first to take it gives it a buffer
			calls.Go(func() {
				results, err := negate.Run(r.ctx, twice)
				if err == nil {
					results[0].Delete()
				}
			})
		}
		calls.Wait()
		requireValues(r, []int8{-2, -4, -6}, r.call(negate, twice))

		m, pending, err := goarray.NewTransferManager(r.client, goarray.ArrayType{DType: dtype.Int8, Shape: []int64{3}})
		r.ownAll(pending, err)
		defer m.Close()
		later := r.call(negate, r.own(r.sumOfBytes(twice, pending[0])))
		_, finished = later.Peek()
		require.False(r, finished)
		require.NoError(r, m.Transfer(r.ctx, 0, x))
		requireValues(r, []int8{-3, -6, -9}, later)

		cause := errors.New("no values")
		failed := r.own(goarray.NewErrorArray(cause, dtype.Int8, []int64{3}, r.client))
		require.ErrorIs(r, r.own(r.sumOfBytes(failed)).Wait(r.ctx), cause)
		_, err = goarray.Compute(r.ctx, dtype.Int8, []int64{3}, r.client, nil, func([]byte, [][]byte) error { return cause })
		require.ErrorIs(r, err, cause)
		requireRefusal(r, failure(r.sumOfBytes(nil)), goarray.ErrInvalid, "operand 0")
	})
}
