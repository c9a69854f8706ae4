package tests_go_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

// sendThenReceive sends its argument on channel 1, and returns what comes on channel 2.
const sendThenReceive = `func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
  %0 = stablehlo.after_all : !stablehlo.token
  %1 = stablehlo.custom_call @goarray_send(%x, %0) {api_version = 4 : i32, has_side_effect = true, backend_config = {channel = 1}}
    : (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token
  %2:2 = stablehlo.custom_call @goarray_recv(%1) {api_version = 4 : i32, has_side_effect = true, backend_config = {channel = 2}}
    : (!stablehlo.token) -> (tensor<2xf32>, !stablehlo.token)
  return %2#0 : tensor<2xf32>
}`

func floatBytes(values ...float32) []byte { return goarray.HostOf(values).Data }

func TestSendAndReceive(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		var sent goarray.Chunk
		var kept *goarray.Stream
		var sendFailure error
		chunks := func(all ...[]byte) goarray.ReceiveFunc {
			return func(_ context.Context, s *goarray.Stream) error {
				for _, chunk := range all {
					_ = s.AddChunk(chunk) // the run fails all the same
				}
				kept = s
				return nil
			}
		}
		var receive goarray.ReceiveFunc
		e := r.withCallbacks(sendThenReceive, goarray.HostCallbacks{
			Send: map[int64]goarray.SendFunc{1: func(_ context.Context, c goarray.Chunk) error {
				sent, sent.Data = c, slices.Clone(c.Data)
				return sendFailure
			}},
			Receive: map[int64]goarray.ReceiveFunc{2: func(ctx context.Context, s *goarray.Stream) error { return receive(ctx, s) }},
		})
		sendFailure = errors.New("cannot take it")
		require.ErrorIs(r, r.outcome(e, oneToFour), sendFailure)
		sendFailure = nil
		for message, f := range map[string]goarray.ReceiveFunc{
			"40 bytes would overflow a value of 8, of which 0 have been added": chunks(make([]byte, 40)),
			"4 bytes would overflow a value of 8, of which 8":                  chunks(floatBytes(1, 2), floatBytes(3)),
			"after adding 4 bytes; want all 8":                                 chunks(floatBytes(1)),
			"receive on channel 2: INTERNAL: panic: no":                        func(context.Context, *goarray.Stream) error { panic("no") },
		} {
			receive = f
			assert.ErrorContains(r, r.outcome(e, oneToFour), message)
		}
		receive = chunks(floatBytes(5), nil, floatBytes(6))
		requireValues(r, []float32{5, 6}, r.call(e, oneToFour))
		assert.Equal(r, goarray.Chunk{Data: oneToFour.Data, TotalBytes: 16, Done: true}, sent)
		requireRefusal(r, kept.AddChunk(nil), goarray.ErrInvalid, "has returned")

		unbound := r.withCallbacks(sendThenReceive, goarray.HostCallbacks{})
		requireRefusal(r, r.outcome(unbound, oneToFour), pjrt.NotFound, "sends on channel 1, which has no host callback")
	})
}

func TestCallbackOverChannels(t *testing.T) {
	channel := func(id, size int64) []goarray.Channel {
		return []goarray.Channel{{ID: id, DType: dtype.Float32, Shape: []int64{size}}}
	}
	ends := func(_ context.Context, _ int, operands, results []ffi.Buffer) error {
		in, _ := ffi.Values[float32](operands[0])
		out, _ := ffi.Values[float32](results[0])
		out[0], out[1] = in[3], in[0]
		return nil
	}
	over := func(operands, results []goarray.Channel) goarray.HostCallbacks {
		return goarray.HostCallbacks{OverChannels: []goarray.ChannelCallback{{Operands: operands, Results: results, Func: ends}}}
	}
	onBothPaths(t, 1, func(r *rig) {
		requireValues(r, []float32{4, 1}, r.call(r.withCallbacks(sendThenReceive, over(channel(1, 4), channel(2, 2))), oneToFour))
		requireRefusal(r, r.outcome(r.withCallbacks(sendThenReceive, over(channel(1, 3), channel(2, 2))), oneToFour),
			goarray.ErrType, "has 16 bytes, and the callback declares float32[3]")
		twoOperands := over(append(channel(1, 4), channel(3, 4)...), channel(2, 2))
		requireRefusal(r, r.outcome(r.withCallbacks(sendThenReceive, twoOperands), oneToFour), pjrt.FailedPrecondition, "before it has sent every operand")
		requireRefusal(r, r.compile(sendThenReceive).SetHostCallbacks(over(append(channel(1, 4), channel(1, 4)...), nil)),
			goarray.ErrInvalid, "channel 1 has two callbacks")
	})
}
