package lanes

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func anyLane(*Lane) bool { return true }

func TestAPreferredLaneIsTakenFirst(t *testing.T) {
	wanted := new(Lane)
	p := Pool{count: 3, free: []*Lane{{}, wanted, {}}}
	taken, err := p.Take(t.Context(), func(l *Lane) bool { return l == wanted }, nil)
	require.NoError(t, err)
	require.Same(t, wanted, taken)
	require.Len(t, p.free, 2)
}

func TestALaneOpensOnlyWhenAllStayBusy(t *testing.T) {
	var p Pool
	var opened int32
	take := func(ctx context.Context) (*Lane, error) {
		return p.Take(ctx, anyLane, func() (*Lane, error) { opened++; return &Lane{LaunchID: opened}, nil })
	}
	first, _ := take(t.Context())
	p.Put(first)
	again, _ := take(t.Context())
	require.Same(t, first, again)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := take(cancelled)
	require.ErrorIs(t, err, context.Canceled)
	second, _ := take(t.Context())
	require.EqualValues(t, 2, second.LaunchID)
}

func TestALaneThatFailedToOpenIsNotWaitedFor(t *testing.T) {
	var p Pool
	failure := errors.New("no threads")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 2 {
		_, err := p.Take(cancelled, anyLane, func() (*Lane, error) { return nil, failure })
		require.ErrorIs(t, err, failure)
	}
}
