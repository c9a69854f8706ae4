package computation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type deviceID int

func (d deviceID) ID() int { return int(d) }

func TestOrdinalsAreDenseOverSparseIDs(t *testing.T) {
	assert.Equal(t, []deviceID{0, 7, 2048, 131072}, byOrdinal([]deviceID{2048, 0, 131072, 7}))
}

func TestSpansThatCrossOnAThreadBecomeAsynchronous(t *testing.T) {
	at := func(name string, thread int, begin, end int64) span {
		return span{name: name, thread: thread, begin: time.UnixMicro(begin), end: time.UnixMicro(end)}
	}
	var got []string
	for _, e := range traceEvents([]span{
		at("inner", 1, 0, 4), at("crossing", 1, 8, 12), at("outer", 1, 0, 10), at("next", 1, 11, 20), at("device", 0, 30, 40),
	}, 0)[1:] {
		got = append(got, e.Phase+" "+e.Name)
	}
	assert.Equal(t, []string{"X outer", "X inner", "b crossing", "e crossing", "X next", "b device", "e device"}, got)
}

func TestPercentilesCoverRecentSamplesAndTotalsAll(t *testing.T) {
	var m Metrics
	for i := range 2 * recentSamples {
		require.NoError(t, m.AddSample("size", Bytes, float64(i)))
	}
	assert.Equal(t, Metric{Bytes, 2048, 2047 * 1024, 0, 2047, 1535, 1945, 2037}, m.Snapshot()["size"])
	m.Reset()
	m.Add("steps", 2)
	require.NoError(t, m.AddSample("wait", Seconds, 0.0015))
	assert.Equal(t, `Metric  Samples  Total   Mean    Min     50%     90%     99%     Max
wait    1        1.5 ms  1.5 ms  1.5 ms  1.5 ms  1.5 ms  1.5 ms  1.5 ms

Counter  Value
steps    2
`, m.Report())
}
