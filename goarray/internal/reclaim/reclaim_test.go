package reclaim

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOneSweepFollowsMuchGarbageAndNoneALittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		swept := make(chan int64, 10)
		s := &sweeper{delay: delay, sweep: func(garbage int64) { swept <- garbage }}
		s.note(minGarbage - 1)
		time.Sleep(time.Hour)
		require.Empty(t, swept)
		s.note(1)
		s.note(minGarbage)
		time.Sleep(time.Hour)
		require.EqualValues(t, 2*minGarbage, <-swept)
		require.Empty(t, swept)
	})
}

func TestASlowSweepIsFollowedByARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const took = 100 * time.Millisecond
		ended := make(chan time.Time)
		s := &sweeper{delay: delay, sweep: func(int64) { time.Sleep(took); ended <- time.Now() }}
		s.note(minGarbage)
		first := <-ended
		synctest.Wait()
		s.note(minGarbage)
		require.Equal(t, (restFactor+1)*took, (<-ended).Sub(first))
	})
}

func TestASweepReturnsGosHeap(t *testing.T) {
	runtime.KeepAlive(make([]byte, 2*minGarbage))
	sweep(2 * minGarbage)
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	require.Less(t, stats.HeapSys-stats.HeapReleased, uint64(minGarbage))
}
