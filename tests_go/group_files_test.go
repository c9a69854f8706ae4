package tests_go_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/pjrt"
)

func TestProcessesSaveTogetherAndAnyNumberLoads(t *testing.T) {
	inGroup(t, []int{2, 1, 3}, func(rigs []*rig) {
		path := filepath.Join(rigs[0].TempDir(), "x.npy")
		host := goarray.HostOf(counted(35, 0), 7, 5)
		for _, tiling := range []string{"{devices=[6,1]<=[6]}", "{devices=[1,6]<=[6]}", "{devices=[1,3,2]<=[6] last_tile_dim_replicate}"} {
			for _, err := range eachProcess(3, func(p int) error {
				return goarray.Save(rigs[p].ctx, path, rigs[p].put(host, rigs[p].sharded(tiling)))
			}) {
				require.NoError(rigs[0], err)
			}
			requireValues(rigs[0], counted(35, 0), rigs[0].own(goarray.Load(rigs[0].ctx, path, rigs[0].client)))
			for _, r := range rigs {
				requireLocalShards(r, r.own(goarray.Load(r.ctx, path, r.sharded("{devices=[2,3]<=[6]}"))))
			}
			require.NoError(rigs[0], os.Remove(path))
		}
	})
}

func TestAProcessLoadsOnlyItsOwnShards(t *testing.T) {
	inGroup(t, []int{1, 3}, func(rigs []*rig) {
		r := rigs[0]
		path := filepath.Join(r.TempDir(), "x.npy")
		require.NoError(r, goarray.Save(r.ctx, path, r.put(goarray.HostOf(counted(8<<10, 0), 8, 1<<10), r.client)))
		for _, open := range []func(string) (*goarray.File, error){goarray.Open, goarray.OpenMapped} {
			f, err := open(path)
			require.NoError(r, err)
			requireLocalShards(r, r.own(f.Load(r.ctx, "", r.sharded("{devices=[4,1]<=[4]}"))))
			require.EqualValues(r, 8<<10, f.BytesLoaded())
			require.NoError(r, f.Close())
		}
	})
}

func TestALateProcessNeverJoinsTheNextSave(t *testing.T) {
	inGroup(t, []int{1, 1}, func(rigs []*rig) {
		dir := rigs[0].TempDir()
		path := filepath.Join(dir, "x.npy")
		save := func(ctx context.Context, r *rig, step int32) error {
			return goarray.Save(ctx, path, r.put(goarray.HostOf(counted(4, step), 4), r.sharded("{devices=[2]<=[2]}")))
		}
		brief, cancel := context.WithTimeout(rigs[0].ctx, 20*time.Millisecond)
		defer cancel()
		require.Error(rigs[0], save(brief, rigs[0], 10))
		left, _ := os.ReadDir(dir)
		require.Empty(rigs[0], left)

		var late error
		for _, err := range eachProcess(2, func(p int) error {
			if p == 1 {
				late = save(rigs[p].ctx, rigs[p], 10)
			}
			return save(rigs[p].ctx, rigs[p], 20)
		}) {
			require.NoError(rigs[0], err)
		}
		requireRefusal(rigs[1], late, pjrt.Aborted, "process 0 gave up")
		requireValues(rigs[0], counted(4, 20), rigs[0].own(goarray.Load(rigs[0].ctx, path, rigs[0].client)))
	})
}
