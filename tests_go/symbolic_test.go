package tests_go_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/exported"
	"goarray/goarray/stablehlo"
)

// ravel is an export that flattens a float32[batch,2*n].
func (r *rig) ravel(o exported.Options) *exported.Function {
	f, err := r.readExport("jax-0.12.1", "symbolic").Compile(r.ctx, r.client, o)
	require.NoError(r, err)
	r.Cleanup(f.Delete)
	return f
}

func counting(n int64) (values []float32) {
	for i := range n {
		values = append(values, float32(i))
	}
	return values
}

func (r *rig) requireRavels(f *exported.Function, rows, columns int64) {
	result, err := f.Call(r.ctx, goarray.HostOf(counting(rows*columns), rows, columns))
	if assert.NoError(r, err) {
		defer result.(*goarray.Array).Delete()
		values, err := goarray.Values[float32](r.ctx, result.(*goarray.Array))
		assert.NoError(r, err)
		assert.Equal(r, counting(rows*columns), values)
	}
}

func TestSymbolicExportsOfEveryReleaseRunAndCanBeFixed(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(storedExports, "jax-*", "symbolic.jaxexport"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	onBothPaths(t, 1, func(r *rig) {
		for _, path := range files {
			f := r.loadExport(filepath.Base(filepath.Dir(path)), "symbolic")
			r.requireRavels(f, 3, 2)
			_, err := f.Call(r.ctx, goarray.HostOf(counting(3), 1, 3))
			requireRefusal(r, err, goarray.ErrInvalid, "Division had remainder 1 when computing the value of 'n'")

			data, err := os.ReadFile(path)
			require.NoError(r, err)
			data, err = exported.FixSizes(data, exported.Sizes{"batch": 2, "n": 3})
			require.NoError(r, err)
			e, err := exported.Read(data)
			require.NoError(r, err)
			require.Equal(r, "float32[2,6] float32[12]", e.Inputs[0].String()+" "+e.Outputs[0].String())
			fixed, err := e.Compile(r.ctx, r.client, exported.Options{})
			require.NoError(r, err)
			r.requireRavels(fixed, 2, 6)
			fixed.Delete()
		}
	})
}

func TestTheSizesThatWereUsedLastStayCompiled(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		f := r.ravel(exported.Options{MaxPrograms: 2})
		var compiled []bool
		for _, rows := range []int64{1, 2, 1, 3, 1, 2} {
			before := r.client.LiveExecutables()
			r.requireRavels(f, rows, 2)
			after := r.client.LiveExecutables()
			compiled = append(compiled, slices.ContainsFunc(after, func(e *goarray.Executable) bool { return !slices.Contains(before, e) }))
			require.LessOrEqual(r, len(after), 2)
		}
		require.Equal(r, []bool{true, true, false, true, false, true}, compiled)
	})
}

func TestGoroutinesShareASymbolicExport(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		f := r.ravel(exported.Options{MaxPrograms: 1, Buckets: map[string][]int64{"batch": {2, 4}}})
		var all sync.WaitGroup
		for first := range int64(4) {
			all.Go(func() {
				for i := range int64(6) {
					r.requireRavels(f, 1+(first+i)%4, 4)
				}
			})
		}
		all.Wait()
	})
}

func TestACallerCanGiveUpOnACompilation(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		f := r.ravel(exported.Options{})
		_, err := f.Specialize(cancelled(), exported.Sizes{"batch": 5, "n": 1})
		require.ErrorIs(r, err, cancelled().Err())
		r.requireRavels(f, 5, 2)
		_, _ = f.Specialize(cancelled(), exported.Sizes{"batch": 6, "n": 1})
		f.Delete() // with that compilation under way
		_, err = f.Call(r.ctx, goarray.HostOf(counting(10), 5, 2))
		requireRefusal(r, err, goarray.ErrDeleted, "ravel: the function has been deleted")
		eventually(r, "the program is freed", func() bool { return goarray.Idle() && len(r.client.LiveExecutables()) == 0 })
	})
}

func TestAnExportJoinsABuiltProgram(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		callee, err := r.ravel(exported.Options{}).Callee(r.ctx, goarray.ArrayType{DType: dtype.Float32, Shape: []int64{2, 2}})
		require.NoError(r, err)
		body := stablehlo.NewFunction()
		x := body.Parameter(stablehlo.Type{DType: dtype.Float32, Shape: []int64{2, 2}})
		flat, err := body.Call(callee.Code, body.Apply("negate", x.Type, x))
		require.NoError(r, err)
		_, err = body.Call(callee.Code, flat...)
		requireRefusal(r, err, stablehlo.ErrType, "got (float32[4]); the program takes (float32[2,2])")
		e := r.compile(body.Module("both", stablehlo.Result{Value: flat[0]}))
		requireValues(r, []float32{-1, -2, -3, -4}, r.call(e, goarray.HostOf([]float32{1, 2, 3, 4}, 2, 2)))
	})
}
