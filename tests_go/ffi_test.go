package tests_go_test

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

// customCall is a program that passes its float32[4] argument to a target.
func customCall(target, attributes string) string {
	return fmt.Sprintf(`func.func @main(%%x: tensor<4xf32>) -> tensor<4xf32> {
	  %%0 = stablehlo.custom_call @%s(%%x) {api_version = 4 : i32, backend_config = {%s}} : (tensor<4xf32>) -> tensor<4xf32>
	  return %%0 : tensor<4xf32>
	}`, target, attributes)
}

var oneToFour = goarray.HostOf([]float32{1, 2, 3, 4})

// mapping is a handler that applies f to each element.
func mapping(f func(call *ffi.Call, x float32) (float32, error)) ffi.Handler {
	return func(call *ffi.Call) error {
		in, err := ffi.Arg[float32](call, 0)
		if err != nil {
			return err
		}
		out, err := ffi.Result[float32](call, 0)
		for i := 0; i < len(out) && err == nil; i++ {
			out[i], err = f(call, in[i])
		}
		return err
	}
}

var scale = mapping(func(call *ffi.Call, x float32) (float32, error) {
	by, err := ffi.Attr[float32](call, "by")
	return x * by, err
})

// outcome runs a program to its end.
func (r *rig) outcome(e *goarray.Executable, args ...goarray.Value) error {
	results, ran, err := e.Start(r.ctx, args...)
	if err != nil {
		return err
	}
	r.ownAll(results, nil)
	return ran.Wait(r.ctx)
}

func TestHandlerGetsBuffersAndAttributes(t *testing.T) {
	var seen map[string]any
	require.NoError(t, ffi.Register("go_attributes", func(call *ffi.Call) error {
		seen = call.Attributes()
		return scale(call)
	}))
	onBothPaths(t, 1, func(r *rig) {
		e := r.compile(customCall("go_attributes", `by = 3.0 : f32, mode = 76 : ui8, on = true, n = -5 : i64, name = "é",
			sizes = dense<[1, 2]> : tensor<2xi64>, inner = {x = 0.5 : f64}`))
		requireValues(r, []float32{3, 6, 9, 12}, r.call(e, oneToFour))
		assert.Equal(r, map[string]any{
			"by": float32(3), "mode": uint8(76), "on": true, "n": int64(-5), "name": "é",
			"sizes": []int64{1, 2}, "inner": map[string]any{"x": 0.5},
		}, seen)
	})
}

func TestHandlerFailures(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		require.NoError(r, ffi.Register("go_failing", scale))
		e := r.compile(customCall("go_failing", "by = 2 : i32"))
		requireRefusal(r, r.outcome(e, oneToFour), pjrt.InvalidArgument,
			`the custom call "go_failing": the attribute "by" is 2, of type int32; want float32`)
		for message, handler := range map[string]ffi.Handler{
			"operand 0 is float32[4]; want elements of int8": func(c *ffi.Call) error { return failure(ffi.Arg[int8](c, 0)) },
			"the call has 1 results; want at least 3":        func(c *ffi.Call) error { return failure(ffi.Result[int8](c, 2)) },
			`no attribute "to"`:                              func(c *ffi.Call) error { return failure(ffi.Attr[bool](c, "to")) },
			"panic: at the disco":                            func(*ffi.Call) error { panic("at the disco") },
			"not a success":                                  func(*ffi.Call) error { return ffi.Errorf(0, "not a success") },
		} {
			require.NoError(r, ffi.Register("go_failing", handler))
			assert.ErrorContains(r, r.outcome(e, oneToFour), message)
		}
		require.NoError(r, ffi.Register("go_failing", mapping(func(_ *ffi.Call, x float32) (float32, error) { return -x, nil })))
		requireValues(r, []float32{-1, -2, -3, -4}, r.call(e, oneToFour))
	})
}

func TestHandlerKeepsSubnormalNumbers(t *testing.T) {
	const tiny = math.SmallestNonzeroFloat32
	require.NoError(t, ffi.Register("go_subnormal", mapping(func(_ *ffi.Call, x float32) (float32, error) { return x * tiny, nil })))
	onBothPaths(t, 1, func(r *rig) {
		requireValues(r, []float32{tiny, 2 * tiny, 3 * tiny, 4 * tiny}, r.call(r.compile(customCall("go_subnormal", "")), oneToFour))
	})
}

func TestBadRegistrations(t *testing.T) {
	requireRefusal(t, ffi.Register("", scale), pjrt.InvalidArgument, "want a name")
	requireRefusal(t, ffi.Register("Sharding", scale), pjrt.InvalidArgument, "the compiler itself")
	requireRefusal(t, ffi.Register("go_nil", nil), pjrt.InvalidArgument, "is nil")
	requireRefusal(t, ffi.RegisterPointer("go_nil", "cpu", 0), pjrt.InvalidArgument, "is nil")
	requireRefusal(t, ffi.RegisterPointer("go_nil", "", 8), pjrt.InvalidArgument, "the platform")
}

// Providers stay, so that of the test's first run answers in later ones.
var errNotInstalled = errors.New("pip install something")

func TestMissingTargetsAreListedAndProvidersAsked(t *testing.T) {
	var asked atomic.Int32
	lazy := fmt.Sprintf("go_lazy_%p", &asked) // new for each run of the test, since targets stay
	ffi.Provide(func(request ffi.Request) (ffi.Handler, error) {
		switch request.Target {
		case lazy:
			asked.Add(1)
			assert.Equal(t, "cpu", request.Platform)
			assert.NotEmpty(t, request.SearchPath)
			return scale, nil
		case "go_not_installed":
			return nil, errNotInstalled
		}
		return nil, nil
	})
	onBothPaths(t, 1, func(r *rig) {
		_, err := r.client.Compile(r.ctx, []byte(`func.func @main(%x: tensor<f32>) -> tensor<f32> {
		  %0 = stablehlo.custom_call @go_absent(%x) {api_version = 4 : i32} : (tensor<f32>) -> tensor<f32>
		  %1 = stablehlo.custom_call @Sharding(%0) {mhlo.sharding = "{replicated}"} : (tensor<f32>) -> tensor<f32>
		  %2 = stablehlo.custom_call @go_not_installed(%1) {api_version = 4 : i32} : (tensor<f32>) -> tensor<f32>
		  return %2 : tensor<f32>
		}`), goarray.CompileOptions{})
		requireRefusal(r, err, pjrt.NotFound, `no handler for cpu: "go_absent", "go_not_installed"; pip install something`)
		require.ErrorIs(r, err, errNotInstalled)

		e := r.compile(customCall(lazy, "by = 2.0 : f32"))
		data, err := e.Serialize()
		require.NoError(r, err)
		requireValues(r, []float32{2, 4, 6, 8}, r.call(r.ownExecutable(r.client.Deserialize(r.ctx, data)), oneToFour))
	})
	assert.EqualValues(t, 1, asked.Load())
}
