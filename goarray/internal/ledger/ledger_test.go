package ledger

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type entry = Entry[string]

func TestCountsFollowTheEntries(t *testing.T) {
	var l Ledger[string]
	shard, lent, other := &entry{Size: 8}, &entry{Size: 100, Borrowed: true}, &entry{Size: 4, Kind: "shared"}
	require.True(t, l.Add(shard) && l.Add(lent) && l.Add(other))
	require.Equal(t, Totals{Shards: 2, ShardBytes: 108, InUse: 12, Peak: 12, Added: 2, Largest: 8}, l.Totals())
	require.True(t, l.Remove(lent))
	require.False(t, l.Remove(lent))
	require.Equal(t, []*entry{other, shard}, slices.Collect(l.All()))
	l.Remove(shard)
	l.ResetPeak()
	require.Equal(t, Totals{InUse: 4, Peak: 4, Added: 2, Largest: 8, PeakWasReset: true}, l.Totals())
}

func TestTheLimitSparesWhatTakesNoMemory(t *testing.T) {
	var l Ledger[string]
	l.Limit.Store(10)
	require.True(t, l.Add(&entry{Size: 8}) && l.HasRoom(2))
	require.False(t, l.Add(&entry{Size: 3}) || l.HasRoom(3))
	l.Limit.Store(1)
	require.True(t, l.Add(&entry{}) && l.Add(&entry{Size: 3, Borrowed: true}))
}

func TestOnlyWhatIsAliveIsRestoredAndOnlyOnce(t *testing.T) {
	var l Ledger[string]
	l.Limit.Store(1)
	e := &entry{Size: 8}
	l.Restore(e, func() bool { return false })
	require.Zero(t, l.Totals())
	for range 2 {
		l.Restore(e, func() bool { return true })
	}
	require.Equal(t, Totals{Shards: 1, ShardBytes: 8, InUse: 8, Peak: 8}, l.Totals())
}
