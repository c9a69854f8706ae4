package mappings

import (
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goarray/pjrt"
)

const limit, ceiling, each = 16000, 15000, 100

// machine has programs of one size, of which some are in a cache.
type machine struct {
	budget
	pinned, cached, counts, sheds atomic.Int64
}

func newMachine() *machine {
	m := new(machine)
	m.measure = func() (int, int) {
		m.counts.Add(1)
		return m.inUse(), limit
	}
	m.pages = m.inUse
	m.subscribe(func() bool {
		m.sheds.Add(1)
		n := m.cached.Load()
		m.cached.Store(n / 2)
		return n > 0
	})
	return m
}

func (m *machine) inUse() int { return int(m.pinned.Load()+m.cached.Load()) * each }

func (m *machine) load(into *atomic.Int64) error {
	done, err := m.reserve(Need{Count: each})
	if err == nil {
		into.Add(1)
		done()
	}
	return err
}

func TestACacheStaysBelowThreeQuarters(t *testing.T) {
	m := newMachine()
	for range 1000 {
		require.NoError(t, m.load(&m.cached))
		require.LessOrEqual(t, m.inUse(), limit/4*3)
	}
	require.Greater(t, m.inUse(), limit/4)
}

func TestCachesAreEmptiedBeforeAProgramIsRefused(t *testing.T) {
	m := newMachine()
	m.cached.Store(50)
	var err error
	for err == nil {
		err = m.load(&m.pinned)
	}
	require.ErrorIs(t, err, pjrt.ResourceExhausted)
	require.ErrorContains(t, err, "15000 of the 16000 memory mappings that vm.max_map_count allows")
	require.Zero(t, m.cached.Load())
	m.pinned.Add(-1)
	require.NoError(t, m.load(&m.pinned))
}

func TestACacheStillWorksBesideManyOtherPrograms(t *testing.T) {
	m := newMachine()
	m.pinned.Store(125)
	for range 100 {
		require.NoError(t, m.load(&m.cached))
	}
	require.Less(t, m.sheds.Load(), int64(20))
	m.pinned.Store(0)
	for range 300 {
		require.NoError(t, m.load(&m.cached))
		require.LessOrEqual(t, m.inUse(), limit/4*3)
	}
}

func TestACountIsTrustedUnlessOthersMapMuch(t *testing.T) {
	m := newMachine()
	require.NoError(t, m.load(&m.cached))
	m.trusted = time.Now().Add(time.Hour)
	for range 50 {
		require.NoError(t, m.load(&m.cached))
	}
	require.EqualValues(t, 1, m.counts.Load())
	m.pinned.Store(ceiling / each)
	require.Error(t, m.load(&m.cached), "the address space has grown")
}

func TestProgramsThatLoadAtOnceCannotPassTheCeiling(t *testing.T) {
	m := newMachine()
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for m.load(&m.pinned) == nil {
			}
		})
	}
	all.Wait()
	require.LessOrEqual(t, m.inUse(), ceiling)
}

func TestAProgramThatIsBeingDestroyedIsAwaited(t *testing.T) {
	m := newMachine()
	m.pinned.Store(ceiling / each)
	done := m.freeing.start()
	m.subscribe(sync.OnceValue(func() bool {
		go func() {
			m.pinned.Add(-1)
			done()
		}()
		return false
	}))
	require.NoError(t, m.load(&m.pinned))
}

func TestACancelledSubscriberIsNotAsked(t *testing.T) {
	m := newMachine()
	m.subscribe(func() bool { panic("asked") })()
	m.pinned.Store(limit / each)
	require.Error(t, m.load(&m.pinned))
}

func TestAnUnknownLimitAdmitsAll(t *testing.T) {
	b := budget{measure: func() (int, int) { return 0, 0 }, pages: pages}
	done, err := b.reserve(Need{Count: 1 << 30})
	require.NoError(t, err)
	done()
	require.Equal(t, io.EOF, b.explain(io.EOF, Need{}))
}

func TestTheKernelIsAsked(t *testing.T) {
	used, limit := measure()
	require.Positive(t, used)
	require.Greater(t, pages(), used)
	require.Greater(t, limit, used)
}

func TestOnlyAKnownNeedRefusesAProgramInAnEmptyProcess(t *testing.T) {
	m := newMachine()
	_, err := m.reserve(Need{Count: limit})
	require.ErrorIs(t, err, pjrt.ResourceExhausted)
	_, err = m.reserve(Need{Count: limit, Guessed: true})
	require.NoError(t, err)
}

func TestAFailureIsBlamedOnTheLimitOnlyNearIt(t *testing.T) {
	m := newMachine()
	far, near := m.explain(io.EOF, Need{Count: each}), m.explain(io.EOF, Need{Count: limit, Guessed: true})
	require.ErrorIs(t, far, io.EOF)
	require.NotErrorIs(t, far, pjrt.ResourceExhausted)
	require.ErrorIs(t, near, pjrt.ResourceExhausted)
	require.ErrorContains(t, near, "vm.max_map_count")
}
