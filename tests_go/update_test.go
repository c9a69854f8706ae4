package tests_go_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
)

func TestUpdateOverwritesOnlyMemoryThatNothingElseReaches(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		r.eachLength(func(r *rig, n int) {
			e, a := r.compile(doubling(strconv.Itoa(n), "", true)), r.put(goarray.HostOf(ramp(n, 1, 1)), r.client)
			address := r.addresses(a)[0]
			require.NoError(r, e.Update(r.ctx, a))
			require.Equal(r, address, r.addresses(a)[0])
			old := r.own(a.Clone())
			require.NoError(r, e.Update(r.ctx, a))
			requireValues(r, ramp(n, 2, 2), old)
			requireValues(r, ramp(n, 4, 4), a)

			for from, want := range map[*goarray.Array]bool{old: false, r.own(a.Clone()): true} {
				replaced, err := r.own(a.Clone()).CompareAndReplace(from, old)
				require.NoError(r, err)
				require.Equal(r, want, replaced)
			}
		})
	})
}

func TestConcurrentUpdatesAllCountAndNeverHideTheArray(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		r.eachLength(func(r *rig, n int) {
			e, a := r.compile(doubling(strconv.Itoa(n), "", true)), r.put(goarray.HostOf(ramp(n, 1, 1)), r.client)
			var all sync.WaitGroup
			for range 4 {
				all.Go(func() {
					for range 5 {
						assert.NoError(r, e.Update(r.ctx, a))
						assert.NoError(r, a.Wait(r.ctx))
					}
				})
			}
			all.Wait()
			requireValues(r, ramp(n, 1<<20, 1<<20), a)
		})
	})
}

func TestARefusedUpdateLeavesTheArray(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		host := goarray.HostOf(ramp(4, 1, 1))
		a := r.put(host, r.client)
		requireRefusal(r, r.compile(doubling("4", "", false)).Update(r.ctx, a), goarray.ErrInvalid, "donates only its first")
		requireRefusal(r, r.compile(doubling("4", "", true)).Update(r.ctx, host), goarray.ErrInvalid, "want an Array")
		require.Error(r, r.compile(doubling("5", "", true)).Update(r.ctx, a))
		requireValues(r, ramp(4, 1, 1), a)
	})
}
