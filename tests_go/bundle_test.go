package tests_go_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/exported"
)

// storedBundle holds x * w["a"][0] + w["a"][1] + w["b"], with the first two tied, and b of int4.
const storedBundle = "../tests_py/stored/bundle_v1.goarray"

func (r *rig) openFile(f *goarray.File, err error) *goarray.File {
	r.Helper()
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, f.Close()) })
	return f
}

func (r *rig) ownFunction(f *exported.Function, err error) *exported.Function {
	r.Helper()
	require.NoError(r, err)
	r.Cleanup(f.Delete)
	return f
}

func (r *rig) requireCall(want []float32, f *exported.Function, args ...any) {
	r.Helper()
	y, err := f.Call(r.ctx, args...)
	require.NoError(r, err)
	require.Equal(r, want, r.exportedFloats(y))
}

func TestABundleOpensWithItsWeightsBound(t *testing.T) {
	content, err := os.ReadFile(storedBundle)
	require.NoError(t, err)
	require.True(t, exported.IsBundle(content))
	onBothPaths(t, 2, func(r *rig) {
		x, want := goarray.HostOf([]float32{1, 1, 2, 2}), []float32{-2, 3, 9, 19}
		r.requireCall(want, r.ownFunction(exported.Load(r.ctx, r.client, storedBundle, exported.Options{})), x)
		r.requireCall(want, r.ownFunction(exported.Load(r.ctx, r.client, storedBundle, exported.Options{Devices: r.pick(1), Bind: []any{x}})))
		for _, file := range []*goarray.File{r.openFile(goarray.OpenBytes(content)), r.openFile(goarray.OpenMapped(storedBundle))} {
			b, err := exported.ReadBundle(file)
			require.NoError(r, err)
			require.Equal(r, []string{"a.0", "a.0", "b"}, b.Weights)
			f := r.ownFunction(b.Compile(r.ctx, r.client, exported.Options{}))
			require.NoError(r, file.Close())
			r.requireCall(want, f, x)
		}
		require.Error(r, failure(exported.Load(cancelled(), r.client, storedBundle, exported.Options{})))
	})
}

func TestABundleIsWrittenFromAnyFormOfItsWeights(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		file, path := r.openFile(goarray.Open(storedBundle)), filepath.Join(r.TempDir(), "model")
		a, b := r.own(file.Load(r.ctx, "a.1", r.client)), r.own(file.Load(r.ctx, "b", r.client))
		host, backwards := goarray.HostOf([]float32{1, 2, 3, 4}), goarray.HostOf([]float32{4, 3, 2, 1})
		backwards.Strides, backwards.Offset = []int64{-4}, 12
		want, err := os.ReadFile(storedBundle)
		require.NoError(r, err)
		for _, weights := range []any{
			map[string]*goarray.Array{"a.0": a, "a.1": a, "b": b},
			map[string]any{"a": []any{host, host}, "b": b},
			map[string]any{"a": map[string]*goarray.Host{"0": backwards, "1": backwards}, "b": b},
		} {
			require.NoError(r, exported.SaveBundle(r.ctx, r.client, path, file.Program(), weights))
			got, err := os.ReadFile(path)
			require.NoError(r, err)
			require.Equal(r, want, got)
		}

		save := func(second any) error {
			return exported.SaveBundle(r.ctx, r.client, path, file.Program(), map[string]any{"a.0": a, "a.1": second, "b": b})
		}
		requireRefusal(r, save(b), goarray.ErrType, "args[0]['a'][1]: got int4[4]; the program takes float32[4]")
		requireRefusal(r, save(nil), goarray.ErrType, "args[0]['a'][1]: got nil")
		requireRefusal(r, save(3), goarray.ErrType, "args[0]['a.1'] is a int")
		requireRefusal(r, save(goarray.HostOf([]float32{1}, 4)), goarray.ErrInvalid, "the data has 4")

		at := strings.Index(string(want), string(host.Data))
		want[at]++
		require.NoError(r, os.WriteFile(path, want, 0o600))
		requireRefusal(r, failure(exported.Load(r.ctx, r.client, path, exported.Options{})), goarray.ErrInvalid, path+": the bundle is damaged")
	})
}

func TestAnExportTakesDottedNames(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		file := r.openFile(goarray.Open(storedBundle))
		weights := map[string]*goarray.Array{}
		for _, entry := range file.Entries() {
			weights[entry.Name] = r.own(file.Load(r.ctx, entry.Name, r.client))
		}
		e, err := exported.Read(file.Program())
		require.NoError(r, err)
		require.Equal(r, []string{"a.0", "a.1", "b"}, e.Arguments.Children[0].Names())
		f := r.ownFunction(e.Compile(r.ctx, r.client, exported.Options{}))
		x, want := goarray.HostOf([]float32{1, 1, 2, 2}), []float32{-2, 3, 9, 19}
		r.requireCall(want, f, weights, x)
		r.requireCall(want, r.ownFunction(f.Bind(r.ctx, weights)), x)

		weights["c"] = weights["b"]
		requireRefusal(r, failure(f.Call(r.ctx, weights, x)), goarray.ErrType, `args[0] is a map with the unknown "c"`)
		delete(weights, "a.1")
		requireRefusal(r, failure(f.Bind(r.ctx, weights)), goarray.ErrType, `args[0] is a map that lacks "a.1"`)
	})
}

func TestAFolderOfPartsIsMapped(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		folder, values := r.TempDir(), ramp(64, 0, 1)
		for _, name := range []string{"a", "b"} {
			part := []goarray.Named{{Name: name, Array: r.put(goarray.HostOf(values), r.client)}}
			require.NoError(r, goarray.SaveAll(r.ctx, filepath.Join(folder, name+".safetensors"), part, goarray.SaveOptions{}))
		}
		index := `{"weight_map": {"b": "b.safetensors", "a": "a.safetensors"}}`
		require.NoError(r, os.WriteFile(filepath.Join(folder, "model.safetensors.index.json"), []byte(index), 0o600))
		file := r.openFile(goarray.OpenMapped(folder))
		require.Len(r, file.Entries(), 2)
		first, second := r.own(file.Load(r.ctx, "b", r.client)), r.own(file.Load(r.ctx, "b", r.client))
		split := r.own(file.Load(r.ctx, "a", r.sharded("{devices=[2]<=[2]}")))
		require.NoError(r, file.Close())
		requireValues(r, values, first)
		requireValues(r, values, split)
		require.Equal(r, [2]int64{3 * 256, 0}, [2]int64{file.BytesLoaded(), file.BytesUnshared()})
		if first.ViewsInPlace() {
			require.Equal(r, r.addresses(first), r.addresses(second))
		}
		requireRefusal(r, failure(exported.ReadBundle(file)), goarray.ErrInvalid, "want a bundle")
	})
}
