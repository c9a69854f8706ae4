package async

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

var errStop = errors.New("stop")

func stopping(t *testing.T) context.Context {
	return WithPoll(t.Context(), func() error { return errStop })
}

func TestANilFutureHasEndedWell(t *testing.T) {
	var f *Future
	require.True(t, f.IsDone())
	require.NoError(t, errors.Join(f.Err(), f.Wait(stopping(t)), Finish(f)))
}

func TestAnAbandonedWaitLeavesTheWork(t *testing.T) {
	f := New()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, f.Wait(cancelled), context.Canceled)
	require.ErrorIs(t, f.Wait(stopping(t)), errStop)
	require.False(t, f.IsDone() || Idle())
	failure := errors.New("failed")
	f.Complete(failure)
	require.ErrorIs(t, f.Wait(cancelled), failure)
}

func TestADetachedContextDoesNotPoll(t *testing.T) {
	require.True(t, Polls(stopping(t)))
	require.False(t, Polls(Detached(stopping(t))))
	require.NoError(t, Interrupted(Detached(stopping(t))))
}

func TestAPanicBecomesTheOutcome(t *testing.T) {
	require.ErrorContains(t, Finish(Go(func() error { panic("boom") })), "internal error: boom")
}

func TestFinishWaitsForAllAndReturnsTheFirstFailure(t *testing.T) {
	first := Go(func() error { return errStop })
	second := Go(func() error { return errors.Join(Finish(first), errors.New("later")) })
	require.Equal(t, errStop, Finish(first, second))
	require.True(t, second.IsDone())
}

func TestWhatNobodyWaitsForIsDiscarded(t *testing.T) {
	proceed, discarded := make(chan struct{}), make(chan int)
	_, err := Abandonable(stopping(t), func() (int, error) { <-proceed; return 7, nil }, func(n int) { discarded <- n })
	require.ErrorIs(t, err, errStop)
	close(proceed)
	require.Equal(t, 7, <-discarded)
}

func TestInterruptibleReturnsOnlyOnceTheWorkHas(t *testing.T) {
	ended := false
	err := Interruptible(stopping(t), func(ctx context.Context) error {
		<-ctx.Done()
		ended = true
		return ctx.Err()
	})
	require.ErrorIs(t, err, errStop)
	require.True(t, ended)
}

func TestTicketsRunOut(t *testing.T) {
	tickets := NewTickets(1)
	require.NoError(t, tickets.Acquire(stopping(t)))
	require.ErrorIs(t, tickets.Acquire(stopping(t)), errStop)
	tickets.Release()
	require.NoError(t, tickets.Acquire(stopping(t)))
}

func TestASignalMissesNoChange(t *testing.T) {
	var changed Signal
	var turn atomic.Int64
	var all sync.WaitGroup
	for own := range int64(200) {
		all.Go(func() {
			if changed.Until(t.Context(), func() bool { return turn.Load() == own }) == nil {
				turn.Add(1)
				changed.Notify()
			}
		})
	}
	all.Wait()
	require.EqualValues(t, 200, turn.Load())
	require.ErrorIs(t, changed.Until(stopping(t), func() bool { return false }), errStop)
}

func TestOnlyUnfinishedExternalFuturesAreListed(t *testing.T) {
	plain, ended, open := New(), NewExternal(), NewExternal()
	ended.Complete(nil)
	list := Externals(nil).With(nil).With(plain).With(ended).With(open).With(open)
	require.Equal(t, Externals{open}, list)
	after, free := list.Then(), Externals(nil).Then()
	require.Equal(t, Externals{after}, Externals(nil).With(after).With(free))
	for _, f := range []*Future{plain, open, after, free} {
		f.Complete(nil)
	}
}

func TestNoExternalFutureWaitsForItself(t *testing.T) {
	a, b := NewExternal(), NewExternal()
	afterA := Externals{a}.Then()
	require.False(t, a.WaitFor(Externals{a}))
	require.True(t, b.WaitFor(Externals{afterA}))
	require.False(t, a.WaitFor(Externals{b}))
	for _, f := range []*Future{a, b, afterA} {
		f.Complete(nil)
	}
}

func TestATaskThatGivesUpLetsNoOtherOvertake(t *testing.T) {
	var turns Turns
	waitFirst, first := turns.Take("tag")
	waitSecond, second := turns.Take("tag")
	waitThird, third := turns.Take("tag")
	waitOther, other := turns.Take("other")
	require.NoError(t, errors.Join(waitFirst(stopping(t)), waitOther(stopping(t))))
	require.ErrorIs(t, waitSecond(stopping(t)), errStop)
	second()
	require.ErrorIs(t, waitThird(stopping(t)), errStop)
	first()
	require.NoError(t, waitThird(t.Context()))
	third()
	other()
}

func TestASignalClosesEachChannelOnce(t *testing.T) {
	var s Signal
	var stop atomic.Bool
	var takers sync.WaitGroup
	for range 4 {
		takers.Go(func() {
			for !stop.Load() {
				s.Next()
			}
		})
	}
	defer takers.Wait()
	defer stop.Store(true)
	require.NotPanics(t, func() {
		for range 2_000_000 {
			s.Notify()
		}
	})
}

func TestFrequentSignalsDoNotHideAnInterrupt(t *testing.T) {
	var s Signal
	tries := 0
	err := s.Until(stopping(t), func() bool {
		s.Notify()
		tries++
		return tries == 100
	})
	require.ErrorIs(t, err, errStop)
}
