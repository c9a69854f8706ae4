package tests_go_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pjrt"
)

// spanOf is the length of these tests' arrays. It has the plugin queue a program instead of running it at once.
const spanOf = 4096

func level(value float32) *goarray.Host {
	return goarray.HostOf(copiesOf(value))
}

func copiesOf(value float32) []float32 {
	all := make([]float32, spanOf)
	for i := range all {
		all[i] = value
	}
	return all
}

// twice adds its argument to itself, after passing it through a target unless that is "".
func twice(target, callAttributes, parameterAttributes string) string {
	call := "stablehlo.abs %x : tensor<4096xf32>"
	if target != "" {
		call = fmt.Sprintf("stablehlo.custom_call @%s(%%x) {api_version = 4 : i32, backend_config = {}%s} : (tensor<4096xf32>) -> tensor<4096xf32>",
			target, callAttributes)
	}
	return fmt.Sprintf(`func.func @main(%%x: tensor<4096xf32> {%s}) -> tensor<4096xf32> {
	  %%0 = %s
	  %%1 = stablehlo.add %%0, %%0 : tensor<4096xf32>
	  return %%1 : tensor<4096xf32>
	}`, parameterAttributes, call)
}

// turnstile is a handler that copies its operand once it is opened, and fails on a negative one.
type turnstile struct {
	inside, most atomic.Int32
	opened       chan struct{}
	open         func()

	mu    sync.Mutex
	order []float32 // the first element of each call's operand
}

func (r *rig) turnstile(target string) *turnstile {
	s := &turnstile{opened: make(chan struct{})}
	s.open = sync.OnceFunc(func() { close(s.opened) })
	r.Cleanup(s.open)
	require.NoError(r, ffi.Register(target, func(call *ffi.Call) error {
		s.mu.Lock()
		s.most.Store(max(s.most.Load(), s.inside.Add(1)))
		s.mu.Unlock()
		defer s.inside.Add(-1)
		<-s.opened
		in, _ := ffi.Arg[float32](call, 0)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.order = append(s.order, in[0]); in[0] < 0 {
			return ffi.Errorf(pjrt.Internal, "it is negative")
		}
		copy(call.Results[0].Data, call.Args[0].Data)
		return nil
	}))
	return s
}

func (s *turnstile) waitFor(r *rig, calls int32) {
	r.Helper()
	eventually(r, fmt.Sprint(calls, " calls are in the handler"), func() bool { return s.inside.Load() == calls })
}

// busy returns a client whose first device has a call that lasts until the turnstile is opened.
func busy(t *testing.T, o goarray.ClientOptions) (r *rig, s *turnstile, held *goarray.Executable, result *goarray.Array) {
	o.Platform = cpuPlugin(t)
	r = open(t, o)
	s, held = r.turnstile("go_turnstile"), r.compile(twice("go_turnstile", "", ""))
	result = r.call(held, level(1))
	s.waitFor(r, 1)
	return r, s, held, result
}

func TestSmallCallsEndWhileLongOnesRun(t *testing.T) {
	for _, threads := range []int{0, 1} {
		r, s, held, first := busy(t, goarray.ClientOptions{Threads: threads})
		second := r.call(held, level(2))
		s.waitFor(r, 2)
		small := r.compile(twice("", "", ""))
		requireValues(r, copiesOf(12), r.call(small, r.call(small, level(3))))
		afterFirst, afterSecond := r.call(small, first), r.call(small, second)
		requireValues(r, copiesOf(8), r.call(small, level(4)))
		require.ErrorIs(r, small.WaitForDevices(cancelled()), context.Canceled)
		s.open()
		requireValues(r, copiesOf(4), afterFirst)
		requireValues(r, copiesOf(8), afterSecond)
		require.NoError(r, small.WaitForDevices(r.ctx))
	}
}

func TestOnlyAFewCallsOfLikeSizeRunAtOnce(t *testing.T) {
	r, s, held, _ := busy(t, goarray.ClientOptions{})
	var results []*goarray.Array
	for i := range 20 {
		results = append(results, r.call(held, level(float32(i))))
	}
	s.waitFor(r, 4)
	requireValues(r, copiesOf(6), r.call(r.compile(twice("", "", "")), level(3)))
	s.open()
	for i, result := range results {
		requireValues(r, copiesOf(float32(2*i)), result)
	}
	assert.EqualValues(r, 4, s.most.Load())
}

func TestAStreamRunsOneCallAtATimeAndHoldsUpNoOther(t *testing.T) {
	r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t)})
	s, held, other := r.turnstile("go_turnstile"), r.compile(twice("go_turnstile", "", "")), *r
	r.ctx = goarray.WithCaller(r.ctx, goarray.CallerID(1))
	var want []float32
	var last *goarray.Array
	for i := range 31 { // one that runs, and a full backlog
		want, last = append(want, float32(i)), r.call(held, level(float32(i)))
	}
	requireValues(r, copiesOf(6), other.call(r.compile(twice("", "", "")), level(3)))
	s.open()
	require.NoError(r, last.Wait(r.ctx))
	assert.Equal(r, want, s.order)
	assert.EqualValues(r, 1, s.most.Load())
}

func TestACallAsideReadsWhatItWasGiven(t *testing.T) {
	r, s, held, _ := busy(t, goarray.ClientOptions{})
	written, donated := r.put(level(5), r.devices[0]), r.put(level(7), r.devices[0])
	ofWritten, ofDonated := r.call(held, written), r.call(held, donated)
	s.waitFor(r, 3)
	require.NoError(r, written.WriteRaw(r.ctx, 0, make([]byte, 4*spanOf)))
	donor := r.compile(twice("", "", "tf.aliasing_output = 0 : i32"))
	requireValues(r, copiesOf(28), r.call(donor, r.call(donor, donated)))
	assert.True(r, donated.IsDeleted())
	s.open()
	requireValues(r, copiesOf(10), ofWritten)
	requireValues(r, copiesOf(14), ofDonated)
	requireValues(r, copiesOf(0), written)
}

func TestAFailureAsideReachesItsResultsAndTheirs(t *testing.T) {
	r, s, held, first := busy(t, goarray.ClientOptions{})
	failed := r.call(held, level(-1))
	s.waitFor(r, 2)
	dependent := r.call(r.compile(twice("", "", "")), failed)
	s.open()
	requireRefusal(r, failed.Wait(r.ctx), pjrt.Internal, "it is negative")
	requireRefusal(r, dependent.Wait(r.ctx), pjrt.Internal, "it is negative")
	requireValues(r, copiesOf(2), first)
}

func TestSideEffectsKeepTheirOrder(t *testing.T) {
	r, s, held, _ := busy(t, goarray.ClientOptions{})
	late := r.call(held, level(2))
	s.waitFor(r, 2)
	log := r.turnstile("go_logging")
	log.open()
	logging := r.compile(twice("go_logging", ", has_side_effect = true", ""))
	results := []*goarray.Array{r.call(logging, late), r.call(logging, level(5)), r.call(logging, level(6))}
	s.open()
	for _, result := range results {
		require.NoError(r, result.Wait(r.ctx))
	}
	assert.Equal(r, []float32{4, 5, 6}, log.order)
}

func TestClosingTheClientLetsCallsAsideEnd(t *testing.T) {
	r, s, held, _ := busy(t, goarray.ClientOptions{})
	var ends []goarray.Completion
	for range 6 {
		_, ran, err := held.Start(r.ctx, level(1))
		require.NoError(r, err)
		ends = append(ends, ran)
	}
	s.waitFor(r, 4)
	r.client.Close()
	s.open()
	for _, ran := range ends {
		require.NoError(r, ran.Wait(r.ctx))
	}
}

func TestThreadsCapAHandlersWorkers(t *testing.T) {
	var workers int
	require.NoError(t, ffi.Register("go_workers", func(call *ffi.Call) error {
		workers = call.Workers()
		return nil
	}))
	r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t), Threads: 1})
	require.NoError(r, r.outcome(r.compile(customCall("go_workers", "")), oneToFour))
	assert.Equal(r, []int{1, 1}, []int{r.client.Threads(), workers})
	requireRefusal(r, failure(goarray.NewClient(r.ctx, goarray.ClientOptions{Threads: -1})), goarray.ErrInvalid, "the thread count is -1")
}

func TestProductsCountInAProgramsSize(t *testing.T) {
	r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t)})
	const square, image, window = "tensor<400x400xi32>", "tensor<1x32x32x64xi32>", "tensor<3x3x64x64xi32>"
	for _, product := range []string{
		fmt.Sprintf("%%x = stablehlo.iota dim = 0 : %[1]s\n%%s = stablehlo.broadcast_in_dim %%a, dims = [] : (tensor<i32>) -> %[1]s\n"+
			"%%p = stablehlo.dot %%x, %%s : (%[1]s, %[1]s) -> %[1]s\nreturn %%p : %[1]s", square),
		fmt.Sprintf("%%x = stablehlo.iota dim = 1 : %[1]s\n%%s = stablehlo.broadcast_in_dim %%a, dims = [] : (tensor<i32>) -> %[2]s\n"+
			"%%p = stablehlo.convolution(%%x, %%s) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {pad = [[1, 1], [1, 1]]} "+
			"{batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (%[1]s, %[2]s) -> %[1]s\nreturn %%p : %[1]s", image, window),
	} {
		result := product[strings.LastIndex(product, "tensor<"):]
		e, by := r.compile(fmt.Sprintf("func.func @main(%%a: tensor<i32>) -> %s {\n%s\n}", result, product)), new(askedCaller)
		results := r.ownAll(e.Run(goarray.WithCaller(r.ctx, by), &goarray.Host{DType: dtype.Int32, Data: make([]byte, 4)}))
		require.NoError(r, results[0].Wait(r.ctx))
		assert.True(r, by.asked, "only a long call asks who makes it")
	}
	by := new(askedCaller)
	r.ownAll(r.compile(twice("", "", "")).Run(goarray.WithCaller(r.ctx, by), level(1)))
	assert.False(r, by.asked)
}

type askedCaller struct {
	goarray.CallerID
	asked bool
}

func (c *askedCaller) ID() uint64 {
	c.asked = true
	return 1
}
