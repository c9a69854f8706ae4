package goarray

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/pjrt"
)

func TestDividingGPUs(t *testing.T) {
	sees := func(process, gpus string) gpuClaim { return gpuClaim{Process: process, GPUs: strings.Split(gpus, "")} }
	prefers := func(c gpuClaim, ordinal int) gpuClaim { c.Preferred = ordinal; return c }
	names := func(c gpuClaim, ordinals ...int64) gpuClaim { c.Named = ordinals; return c }
	for name, c := range map[string]struct {
		claims []gpuClaim
		want   [][]int64
	}{
		"a machine each":          {[]gpuClaim{sees("p", "ab"), sees("q", "cd")}, [][]int64{nil, nil}},
		"two machines of two":     {[]gpuClaim{sees("p", "ab"), sees("q", "cd"), sees("r", "ab"), sees("s", "cd")}, [][]int64{{0}, {0}, {1}, {1}}},
		"by local rank":           {[]gpuClaim{prefers(sees("p", "abc"), 2), sees("q", "abc")}, [][]int64{{2}, {0}}},
		"given out by a launcher": {[]gpuClaim{sees("p", "a"), prefers(sees("q", "b"), 1)}, [][]int64{nil, nil}},
		"in another order":        {[]gpuClaim{sees("p", "ab"), sees("q", "ba")}, [][]int64{{0}, {0}}},
		"one names its own":       {[]gpuClaim{sees("p", "abc"), names(sees("q", "abc"), 0, 1)}, [][]int64{{2}, {0, 1}}},
		"shared on purpose":       {[]gpuClaim{names(sees("p", "a"), 0), names(sees("q", "a"), 0)}, [][]int64{{0}, {0}}},
		"within one process":      {[]gpuClaim{sees("p", "a"), sees("p", "a")}, [][]int64{nil, nil}},
		"an earlier release":      {[]gpuClaim{{}, sees("q", "a")}, [][]int64{nil, nil}},
	} {
		shares, err := divideGPUs(c.claims)
		require.NoError(t, err, name)
		require.Equal(t, c.want, shares, name)
	}
	_, err := divideGPUs([]gpuClaim{sees("p", "ab"), sees("q", "c"), sees("r", "ab"), sees("s", "ab")})
	require.ErrorIs(t, err, pjrt.FailedPrecondition)
	require.ErrorContains(t, err, "no GPU is left for process 3: it sees 2, which the processes [0 2 3] share")
}
