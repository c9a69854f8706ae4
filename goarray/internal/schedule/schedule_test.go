package schedule

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/async"
)

var errStop = errors.New("stop")

func open(devices, capacity int) *Scheduler {
	s := new(Scheduler)
	s.Open(devices, capacity)
	return s
}

func stopping(t *testing.T) context.Context {
	return async.WithPoll(t.Context(), func() error { return errStop })
}

func TestASlotIsKeptUntilTheCallHasRun(t *testing.T) {
	d := open(1, 2).Demand([]int{0}, false)
	for range 2 {
		require.True(t, d.TryAdmit())
		d.Leave(1)
	}
	require.False(t, d.TryAdmit())
	require.ErrorIs(t, d.Admit(stopping(t)), errStop)
	d.Ended(0)
	require.NoError(t, d.Admit(stopping(t)))
}

func TestAFailedTryKeepsNothing(t *testing.T) {
	s := open(2, 3)
	require.True(t, s.Demand([]int{1}, false).TryAdmit())
	require.False(t, s.Demand([]int{1, 0}, true).TryAdmit())
	require.True(t, s.TryIdle(0, func() { require.False(t, s.Demand([]int{0}, false).TryAdmit()) }))
	require.False(t, s.TryIdle(1, t.Fail))
}

func TestOnlyOneCallAcrossDevicesLaunchesAtATime(t *testing.T) {
	s := open(4, 2)
	left, right := s.Demand([]int{0, 1}, false), s.Demand([]int{2, 3}, false)
	require.True(t, left.TryAdmit())
	require.False(t, right.TryAdmit())
	require.True(t, s.Demand([]int{2}, false).TryAdmit())
	left.Leave(2)
	require.ErrorIs(t, left.InOrder(func() error {
		require.False(t, right.TryAdmit())
		return errStop
	}), errStop)
	require.True(t, right.TryAdmit())
}

func TestACallerWhoPollsKeepsNoOtherWaiting(t *testing.T) {
	s := open(1, 2)
	one, all := s.Demand([]int{0}, false), s.Demand([]int{0}, true)
	require.True(t, one.TryAdmit())
	for _, wait := range []func(context.Context) error{all.Admit, all.WaitIdle} {
		require.ErrorIs(t, wait(async.WithPoll(t.Context(), func() error {
			require.True(t, one.TryAdmit())
			one.Leave(0)
			return errStop
		})), errStop)
	}
	go one.Leave(0)
	require.NoError(t, all.WaitIdle(t.Context()))
}

func TestAQueuedCallIsNotOvertaken(t *testing.T) {
	s := open(1, 2)
	one, all := s.Demand([]int{0}, false), s.Demand([]int{0}, true)
	require.True(t, one.TryAdmit())
	admitted := async.Go(func() error { return all.Admit(context.Background()) })
	for one.TryAdmit() { // until the other has joined the queue
		one.Leave(0)
		runtime.Gosched()
	}
	one.Leave(0)
	require.NoError(t, admitted.Wait(t.Context()))
}

func TestTheBacklogIsBoundedForEachCallerButNotForExemptWork(t *testing.T) {
	d := open(1, 1).Demand([]int{0}, false)
	enter := func(ctx context.Context, id uint64, want error) Place {
		place, err := d.EnterBacklog(ctx, Caller{ID: id}, 0)
		require.Equal(t, want, err)
		return place
	}
	first := enter(stopping(t), 1, nil)
	require.Zero(t, enter(stopping(t), 1, errStop))
	require.Zero(t, enter(Exempt, 1, nil))
	enter(stopping(t), 2, nil).Leave()
	first.Leave()
	enter(stopping(t), 1, nil).Leave()
	require.Empty(t, d.backlogs[0].accounts)
}

func TestAnImpatientCallerIsBoundedByCallsAndBytes(t *testing.T) {
	for bytes, extra := range map[int64]int{0: maxExtraCalls, maxExtraBytes / 4: 4, 2 * maxExtraBytes: 0} {
		d, by := open(1, 1).Demand([]int{0}, false), Caller{ID: 1, Impatient: true}
		var places []Place
		for range 1 + extra {
			place, err := d.EnterBacklog(stopping(t), by, bytes)
			require.NoError(t, err)
			places = append(places, place)
		}
		_, err := d.EnterBacklog(stopping(t), by, bytes)
		require.Equal(t, errStop, err)
		for _, place := range places {
			place.Leave()
		}
		require.Empty(t, d.backlogs[0].accounts)
	}
}

func TestACrowdOfCallsEndsAndKeepsTheBounds(t *testing.T) {
	const devices, capacity = 4, 3
	s := open(devices, capacity)
	var busy [devices]atomic.Int64
	var all sync.WaitGroup
	for seed := range uint64(16) {
		all.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 300 {
				on, idle := random.Perm(devices)[:1+random.IntN(devices)], random.IntN(4) == 0
				d := s.Demand(on, idle)
				assert.NoError(t, d.Admit([]context.Context{t.Context(), context.Background()}[random.IntN(2)]))
				for _, device := range on {
					n := busy[device].Add(1)
					assert.True(t, n == 1 || !idle && n <= capacity)
				}
				d.Leave(len(on))
				runtime.Gosched()
				for position, device := range on {
					busy[device].Add(-1)
					d.Ended(position)
				}
			}
		})
	}
	all.Wait()
	require.True(t, s.Demand([]int{0, 1, 2, 3}, true).TryAdmit())
}
