package tests_go_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/sharding"
)

// abandon cancels a call once it has reached the stalled function, and requires
// that it returns while the plugin is still there.
func abandon(t testing.TB, s *shim, function string, call func(context.Context) error) {
	t.Helper()
	s.stall(function)
	defer s.stall("")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	outcome := make(chan error, 1)
	go func() { outcome <- call(ctx) }()
	s.awaitStall(t)
	cancel()
	eventually(t, "the call returns", func() bool { return len(outcome) == 1 })
	require.ErrorIs(t, <-outcome, context.Canceled)
}

func TestAnAbandonedClientIsDestroyedOnceItHasStarted(t *testing.T) {
	s := installShim(t, filepath.Join(t.TempDir(), "shim.so"), false)
	abandon(t, s, "Client_Create", func(ctx context.Context) error {
		return failure(goarray.NewClient(ctx, goarray.ClientOptions{Platform: s.path}))
	})
	// Clients start one at a time, so the abandoned one exists once this one does.
	requireWorking(open(t, goarray.ClientOptions{Platform: s.path}), "cpu")
}

func TestCompilingAndLoadingCanBeAbandoned(t *testing.T) {
	onShim(t, 1, func(r *rig, s *shim) {
		code := []byte(accumulate)
		abandon(r, s, "Client_Compile", func(ctx context.Context) error {
			defer clear(code) // the compiler must have a copy of its own
			return failure(r.client.Compile(ctx, code, goarray.CompileOptions{}))
		})
		data, err := r.compile(accumulate).Serialize()
		require.NoError(r, err)
		abandon(r, s, "Executable_DeserializeAndLoad", func(ctx context.Context) error {
			return failure(r.client.Deserialize(ctx, data))
		})
		require.EqualValues(r, 1, r.client.Stats().Executables)
	})
}

func TestCloseDuringACompilationFailsIt(t *testing.T) {
	onShim(t, 1, func(r *rig, s *shim) {
		s.stall("Client_Compile")
		outcome := make(chan error, 1)
		go func() { outcome <- failure(r.client.Compile(r.ctx, []byte(accumulate), goarray.CompileOptions{})) }()
		s.awaitStall(r)
		require.NoError(r, r.client.Close())
		s.stall("")
		require.ErrorIs(r, <-outcome, goarray.ErrClosed)
	})
}

// The CPU plugin runs a loop inside Execute. The stall makes it last as long as the test needs.
func TestEveryWaitForALoopCanBeAbandoned(t *testing.T) {
	onShim(t, 2, func(r *rig, s *shim) {
		e, steps := r.compile(churn), goarray.Scalar[int32](1000)
		seed := r.put(goarray.Scalar[uint32](3), r.client)
		s.stall("LoadedExecutable_Execute")
		results, ran, err := e.Start(r.ctx, seed, steps)
		a := r.ownAll(results, err)[0]
		require.True(r, seed.IsDeleted())
		chained := r.call(e, r.put(a, nil), steps) // does not wait for its argument
		moved := r.put(a, r.devices[1])            // nor does this

		interrupt := errors.New("interrupt")
		polled := goarray.WithPoll(r.ctx, func() error { return interrupt })
		for ctx, want := range map[context.Context]error{cancelled(): context.Canceled, polled: interrupt} {
			for name, err := range map[string]error{
				"Completion":    ran.Wait(ctx),
				"Wait":          a.Wait(ctx),
				"View":          failure(a.View(ctx)),
				"ReadRegion":    a.ReadRegion(ctx, sharding.Region{}, make([]byte, 4)),
				"UnsafePointer": failure(a.UnsafePointer(ctx)),
				"Put":           moved.Wait(ctx),
				"chained":       chained.Wait(ctx),
			} {
				require.ErrorIs(r, err, want, name)
			}
		}
		ready, err := a.IsReady()
		require.NoError(r, err)
		require.False(r, ready || ran.IsReady())

		s.stall("")
		requireValues(r, churned(3, 1000), a)
		requireValues(r, churned(3, 1000), moved)
		require.NoError(r, ran.Wait(r.ctx))
		require.NoError(r, a.Wait(cancelled()), "there is nothing left to wait for")
	})
}

func TestAWaitForAPlaceInAFullQueueCanBeAbandoned(t *testing.T) {
	onShim(t, 1, func(r *rig, s *shim) {
		const beyondBound = 61 // 30 in the plugin, whose Execute blocks at 32, and 30 in the backlog
		e, steps := r.compile(churn), goarray.Scalar[int32](4)
		seeds := make([]*goarray.Array, beyondBound)
		for i := range seeds {
			seeds[i] = r.put(goarray.Scalar(uint32(i)), r.client)
		}
		count := r.put(steps, r.client)
		s.stall("LoadedExecutable_Execute")
		for i, seed := range seeds {
			results, err := e.Run(cancelled(), seed, count)
			if err != nil {
				require.ErrorIs(r, err, context.Canceled)
				require.Positive(r, i)
				s.stall("")
				requireValues(r, churned(uint32(i), 4), r.call(e, seed, count))
				return
			}
			r.ownAll(results, nil)
		}
		require.Fail(r, "the queue has no bound")
	})
}

func TestALongLoopRunsOnAfterAllItsOwnersLetGo(t *testing.T) {
	onShim(t, 1, func(r *rig, _ *shim) {
		const steps = 1 << 26
		e := r.compile(churn)
		requireValues(r, churned(5, steps), r.call(e, goarray.Scalar[uint32](5), goarray.Scalar[int32](steps)))
		results, ran, err := e.Start(r.ctx, r.put(goarray.Scalar[uint32](5), r.client), goarray.Scalar[int32](steps))
		require.NoError(r, r.ownAll(results, err)[0].CopyToHostAsync())
		require.NoError(r, r.client.Close())
		require.NoError(r, ran.Wait(r.ctx))
	})
}

func TestAnAbandonedRunKeepsADonatedArgumentOrReturnsItsResult(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		// The second result is uneven, so trimming it needs a program that is not compiled yet.
		e := r.compile(fill(`func.func @main(%x: tensor<4xi32> {$S, tf.aliasing_output = 0 : i32}) -> (tensor<4xi32> {$S}, tensor<3xi32> {$S}) {
  %twice = stablehlo.add %x, %x : tensor<4xi32>
  %count = stablehlo.iota dim = 0 : tensor<3xi32>
  return %twice, %count : tensor<4xi32>, tensor<3xi32>
}`, "S", `mhlo.sharding = "{devices=[2]<=[2]}"`), r.devices...)
		state := r.put(goarray.HostOf(ramp(4, 1, 1)), e.Parameters()[0].Sharding)
		results, err := e.Run(cancelled(), state)
		if err != nil {
			require.ErrorIs(r, err, context.Canceled)
			results, err = e.Run(r.ctx, state)
		}
		requireValues(r, ramp(4, 2, 2), r.ownAll(results, err)[0])
		requireValues(r, ramp(3, 0, 1), results[1])
	})
}
