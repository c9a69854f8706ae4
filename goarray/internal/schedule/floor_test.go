package schedule

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/cores"
)

// where lines a turn up, and returns a function that says where it is.
func where(f *Floor, t *Turn) func() string {
	f.Line(t)
	return func() string {
		select {
		case <-t.started:
		default:
			return "waiting"
		}
		if t.isAside {
			return "aside"
		}
		return "queued"
	}
}

// floor ends at teardown the turns that a test has left.
func floor(t *testing.T) *Floor {
	f := new(Floor)
	t.Cleanup(func() {
		for len(f.aside) > 0 {
			f.End(f.aside[0])
		}
		for len(f.queued) > 0 {
			f.End(f.queued[0])
		}
		require.True(t, f.isEmpty() && f.IsClear())
		require.Equal(t, cores.Count(), cores.Share())
	})
	return f
}

func TestACallersPeersRunOneAtATimeAndInOrder(t *testing.T) {
	f := floor(t)
	turns := []*Turn{{Size: 100, Long: true, Caller: 1}, {Size: 100, Long: true, Caller: 1}, {Size: 60, Long: true, Caller: 1}}
	require.True(t, f.TryJoin(turns[0]))
	require.False(t, f.IsClear())
	require.False(t, f.TryJoin(turns[1]))
	second, third := where(f, turns[1]), where(f, turns[2])
	small := &Turn{Size: 10, Caller: 1}
	require.Equal(t, []string{"waiting", "waiting", "aside"}, []string{second(), third(), where(f, small)()})
	f.End(small)
	require.Equal(t, "aside", where(f, &Turn{Size: 100, Caller: 2})())
	f.End(turns[0])
	require.Equal(t, []string{"queued", "waiting"}, []string{second(), third()})
}

func TestACallDoesNotWaitForItsCallersLaterOnes(t *testing.T) {
	f := floor(t)
	earlier, later := &Turn{Size: 100, Long: true, Caller: 1}, &Turn{Size: 100, Long: true, Caller: 1}
	f.Join(earlier)
	between := where(f, &Turn{Size: 100, Long: true, Caller: 1})
	f.Join(later)
	require.Equal(t, "waiting", between())
	f.End(earlier)
	require.Equal(t, "aside", between())
}

func TestLargeCallsLeaveRoomForSmallerOnes(t *testing.T) {
	f := floor(t)
	f.Join(&Turn{Size: 1000, Long: true})
	for _, size := range []float64{1000, 100} {
		for range maxPeersAside {
			require.Equal(t, "aside", where(f, &Turn{Size: size})())
		}
		require.Equal(t, "waiting", where(f, &Turn{Size: size})())
	}
	require.Equal(t, "aside", where(f, &Turn{Size: 10})())
	require.Equal(t, "waiting", where(f, &Turn{Size: 1})())
	require.Equal(t, max((cores.Count()+maxAside)/(maxAside+1), 1), cores.Share())
}

func TestAPatientCallTakesTheQueueIfItCanAndElseStepsAside(t *testing.T) {
	f := floor(t)
	long, first, second := &Turn{Size: 100, Long: true}, &Turn{Patient: true}, &Turn{Patient: true}
	f.Join(long)
	require.Equal(t, "waiting", where(f, first)())
	f.End(long)
	require.False(t, f.Wait(first))
	f.Line(second)
	require.True(t, f.Wait(second))
	require.Equal(t, 1, f.sharers)
	f.End(first)
	require.Zero(t, f.sharers, "a call that is left alone has all the threads")
}
