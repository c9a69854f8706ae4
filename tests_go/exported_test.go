package tests_go_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/exported"
)

const storedExports = "../goarray/exported/testdata"

func (r *rig) readExport(release, name string) *exported.Export {
	r.Helper()
	e, err := exported.ReadFile(filepath.Join(storedExports, release, name+".jaxexport"))
	require.NoError(r, err)
	return e
}

func (r *rig) loadExport(release, name string) *exported.Function {
	r.Helper()
	f, err := r.readExport(release, name).Compile(r.ctx, r.client, exported.Options{})
	require.NoError(r, err)
	r.Cleanup(f.Delete)
	return f
}

// exportedFloats reads one result of a call, and owns it.
func (r *rig) exportedFloats(result any) []float32 {
	r.Helper()
	values, err := goarray.Values[float32](r.ctx, r.own(result.(*goarray.Array), nil))
	require.NoError(r, err)
	return values
}

func TestExportsOfEveryReleaseRun(t *testing.T) {
	releases, err := filepath.Glob(filepath.Join(storedExports, "jax-*"))
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	onBothPaths(t, 8, func(r *rig) {
		x := goarray.HostOf([]float32{1, 2, 3, 4}, 4)
		for _, release := range releases {
			release = filepath.Base(release)
			step, total := r.loadExport(release, "nested"), r.put(x, r.devices[0])
			result, err := step.Call(r.ctx,
				map[string]goarray.Value{"count": goarray.Scalar[int32](0), "total": total},
				map[string][]*goarray.Host{"w": {x, x}}, x, exported.Keywords{"key": goarray.HostOf([]uint32{5, 6}, 2)})
			require.NoError(r, err)
			state, extras := result.([]any)[0].(map[string]any), result.([]any)[1].(map[string]any)
			r.own(state["count"].(*goarray.Array), nil)
			assert.Equal(r, []float32{17, 11, 7, 5}, r.exportedFloats(state["total"]))
			assert.True(r, total.IsDeleted(), "it is donated")
			assert.Nil(r, extras["none"])
			key, err := goarray.Values[uint32](r.ctx, r.own(extras["keys"].([]any)[0].(*goarray.Array), nil))
			require.NoError(r, err)
			assert.Equal(r, []uint32{6, 7}, key)

			ports := step.Parameters()
			assert.True(r, ports[1].Donated && ports[4].Sharding == nil && ports[5].Sharding != nil)

			y, err := r.loadExport(release, "portable").Call(r.ctx, x)
			require.NoError(r, err)
			assert.Equal(r, []float32{2, 3, 4, 5}, r.exportedFloats(y))
		}
	})
}

func TestAnExportWithEffectsIsCalledConcurrently(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		f := r.loadExport("jax-0.12.1", "portable")
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				for range 20 {
					if results, err := f.Run(r.ctx, goarray.HostOf(make([]float32, 4), 4)); assert.NoError(r, err) {
						assert.NoError(r, results[0].Wait(r.ctx))
						results[0].Delete()
					}
				}
			})
		}
		group.Wait()
		_, err := f.Run(r.ctx, goarray.Scalar[float32](0))
		assert.EqualError(r, err, "portable: args[0]: got float32[]; the program takes float32[4]")
	})
}

func TestAnExportReshardsItsOwnResults(t *testing.T) {
	onBothPaths(t, 8, func(r *rig) {
		add, values := r.loadExport("jax-0.12.1", "sharded"), make([]float32, 16)
		values[1] = 1
		x := goarray.HostOf(values, 4, 4)
		first := r.ownAll(add.Run(r.ctx, x, x))[0]
		_, err := add.Run(r.ctx, first, first)
		assert.ErrorContains(r, err, "donated as args[0] and also passed as args[1]")
		second := r.ownAll(add.Run(r.ctx, first, x))[0]
		assert.True(r, first.IsDeleted())
		assert.Equal(r, []float32{0, 3, 0, 0, 0}, r.exportedFloats(second)[:5])

		_, err = add.Run(r.ctx, r.put(x, r.devices[0]), x)
		assert.ErrorContains(r, err, "add: args[0]: the array is committed")
	})
}

func TestWrongArgumentsOfAnExportAreNamed(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		step, x := r.loadExport("jax-0.12.1", "nested"), goarray.HostOf(make([]float32, 4), 4)
		state, layers := []any{goarray.Scalar[int32](0), x}, map[string]any{"w": []any{x, x}}
		key := exported.Keywords{"key": goarray.HostOf([]uint32{0, 0}, 2)}
		for message, args := range map[string][]any{
			"got 1 positional arguments; it was exported with 3":               {state, key},
			"kwargs is a map with the keys []; want a map with the keys [key]": {state, layers, x},
			"args[1] is a map with the keys [v]; want a map with the keys [w]": {state, map[string]any{"v": x}, x, key},
			"args[1]['w'] is a []*goarray.Host of 1; want a slice of 2":        {state, map[string]any{"w": []*goarray.Host{x}}, x, key},
			"args[0] is nil; want a map with the keys [count total]":           {nil, layers, x, key},
			"args[0].count is a int; want an *Array or a *Host":                {[]any{0, x}, layers, x, key},
			"args[0].count: got float32[4]; the program takes int32[]":         {[]any{x, x}, layers, x, key},
			"args[2]: got int32[]; the program takes float32[4]":               {state, layers, state[0], key},
		} {
			_, err := step.Call(r.ctx, args...)
			assert.ErrorIs(r, err, goarray.ErrType)
			assert.EqualError(r, err, "step: "+message)
		}
		_, err := step.Run(r.ctx, x)
		assert.EqualError(r, err, "step: got 1 arrays; it was exported with 6")
	})
}

func TestExportsThatCannotRunSayWhy(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		refusal := func(e *exported.Export) error {
			_, err := e.Compile(r.ctx, r.client, exported.Options{})
			return err
		}
		edited := func(edit func(e *exported.Export)) error {
			e := r.readExport("jax-0.12.1", "nested")
			edit(e)
			return refusal(e)
		}
		for message, err := range map[string]error{
			"exported for 8 devices, and the client has 2":           refusal(r.readExport("jax-0.12.1", "sharded")),
			"exported for tpu, and the client's platform is cpu":     edited(func(e *exported.Export) { e.Platforms[0] = "tpu" }),
			"it describes 6 parameters, and its program has 5":       edited(func(e *exported.Export) { e.Inputs[4].Unused = false }),
			"result[0].count is int32[9], and its program has int32": edited(func(e *exported.Export) { e.Outputs[0].Shape = []int64{9} }),
		} {
			assert.ErrorIs(r, err, goarray.ErrInvalid)
			assert.ErrorContains(r, err, message)
		}

		newer, err := os.ReadFile("../goarray/internal/program/testdata/jax-0.12.1/regions.vhlo")
		require.NoError(r, err)
		err = edited(func(e *exported.Export) { e.Module = newer })
		assert.ErrorContains(r, err, "StableHLO 1.25.0, and the plugin reads up to 1.13.3")
		assert.ErrorContains(r, err, "convert FILE NEW_FILE --stablehlo 1.13.3")

		_, err = exported.Load(r.ctx, r.client, filepath.Join(r.TempDir(), "absent"), exported.Options{})
		assert.ErrorIs(r, err, os.ErrNotExist)
	})
}
