package tests_go_test

import (
	"math/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/exported"
)

func TestAnArrayIsSavedAndLoadedOnAnotherSharding(t *testing.T) {
	onBothPaths(t, 4, func(r *rig) {
		path := filepath.Join(r.TempDir(), "x.npy")
		host := randomHost(rand.New(rand.NewSource(1)), dtype.Float32, 1501, 1500) // more than one chunk
		require.NoError(r, goarray.Save(r.ctx, path, r.put(host, r.sharded("{devices=[1,4]<=[4]}"))))
		loaded := r.own(goarray.Load(r.ctx, path, r.sharded("{devices=[2,1,2]<=[4] last_tile_dim_replicate}")))
		require.Equal(r, host.Data, r.bytes(loaded))
		require.Equal(r, host.Data[751*1500*4:], r.bytes(r.shard(loaded, 3).Data))
	})
}

func TestNamedArraysKeepTheirOrderAndMetadata(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		path := filepath.Join(r.TempDir(), "x.safetensors")
		arrays := []goarray.Named{
			{Name: "w", Array: r.put(goarray.HostOf(ramp(6, 0, 1), 2, 3), r.client)},
			{Name: "b", Array: r.put(goarray.Scalar(true), r.client)},
		}
		metadata := map[string]string{"step": "7"}
		require.NoError(r, goarray.SaveAll(r.ctx, path, arrays, goarray.SaveOptions{Metadata: metadata}))
		f, err := goarray.Open(path)
		require.NoError(r, err)
		defer f.Close()
		require.Equal(r, goarray.Entry{Name: "w", DType: dtype.Int32, Shape: []int64{2, 3}}, f.Entries()[0])
		require.Equal(r, metadata, f.Metadata())
		requireValues(r, ramp(6, 0, 1), r.own(f.Load(r.ctx, "w", r.client)))
		require.EqualValues(r, 24, f.BytesLoaded())
		requireRefusal(r, failure(f.Load(r.ctx, "v", r.client)), goarray.ErrInvalid, `no array named "v"`)
		requireRefusal(r, failure(goarray.Load(r.ctx, path, r.client)), goarray.ErrInvalid, "use Open")
	})
}

func TestACancelledSaveLeavesNoFile(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		folder := r.TempDir()
		require.Error(r, goarray.Save(cancelled(), filepath.Join(folder, "x.npy"), r.put(goarray.HostOf(ramp(6, 0, 1)), r.client)))
		left, err := os.ReadDir(folder)
		require.NoError(r, err)
		require.Empty(r, left)
	})
}

func TestAFileOfAnotherKindIsToldFromItsStart(t *testing.T) {
	path, weights := filepath.Join(t.TempDir(), "a"), append([]byte("\x93NUMPY\x01\x00"), make([]byte, 1<<16)...)
	require.NoError(t, goarray.WriteFile(path, weights))
	require.NoError(t, os.Truncate(path, 1<<40))
	requireRefusal(t, failure(exported.ReadFile(path)), goarray.ErrInvalid, "this is a NumPy array file")
	requireRefusal(t, exported.CheckStart([]byte(negateFour)), goarray.ErrInvalid, "pass it to compile")
	require.ErrorContains(t, goarray.CheckProgramStart(weights), "this is a NumPy array file")
	for end := range len(negateFour) {
		require.NoError(t, goarray.CheckProgramStart([]byte(negateFour[:end])))
	}
}
