package tensorfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"math/rand"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/sharding"
)

func checkProperty(t *testing.T, count int, property func(rng *rand.Rand)) {
	var seed int64
	defer func() {
		if t.Failed() {
			t.Logf("seed %d", seed)
		}
	}()
	require.NoError(t, quick.Check(func(s int64) bool {
		seed = s
		property(rand.New(rand.NewSource(s)))
		return true
	}, &quick.Config{MaxCount: count, Rand: rand.New(rand.NewSource(1))}))
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.Intn(len(choices))] }

// partition cuts r at random, sometimes leaving empty regions.
func partition(rng *rand.Rand, r sharding.Region, depth int) []sharding.Region {
	if depth == 0 || len(r.Extent) == 0 {
		return []sharding.Region{r}
	}
	axis := rng.Intn(len(r.Extent))
	cut := rng.Int63n(r.Extent[axis] + 1)
	low := sharding.Region{Origin: r.Origin, Extent: slices.Clone(r.Extent)}
	high := sharding.Region{Origin: slices.Clone(r.Origin), Extent: slices.Clone(r.Extent)}
	low.Extent[axis] = cut
	high.Origin[axis] += cut
	high.Extent[axis] -= cut
	return append(partition(rng, low, depth-1), partition(rng, high, depth-1)...)
}

func randomShape(rng *rand.Rand) []int64 {
	shape := make([]int64, rng.Intn(5))
	for i := range shape {
		if shape[i] = 1 + rng.Int63n([]int64{0, 900, 50, 13, 7}[len(shape)]); rng.Intn(40) == 0 {
			shape[i] = 0
		}
	}
	return shape
}

func randomTuning(rng *rand.Rand) tuning {
	return tuning{tile: 1 + rng.Int63n(pick[int64](rng, 64, 1000, 20000)), directRun: pick[int64](rng, 1, 32, 1<<20), gap: pick[int64](rng, 1, 32, 1<<20)}
}

func randomFile(t *testing.T, rng *rand.Rand) (array, []byte) {
	shape := randomShape(rng)
	if rng.Intn(4) == 0 {
		d := pick(rng, dtype.BFloat16, dtype.Float8E4M3FN, dtype.Complex64, dtype.Float4E2M1FN)
		if d.Packed() && element.Count(shape)%2 != 0 {
			shape = append([]int64{2}, shape...)
		}
		a := randomArray(rng, d, shape...)
		encode, err := encoder(Safetensors, []Source{sample(dtype.Int64, 3).source("z"), a.source("a")}, Options{})
		require.NoError(t, err)
		var out bytes.Buffer
		require.NoError(t, encode(&out))
		return a, out.Bytes()
	}
	a := randomArray(rng, pick(rng, slices.Sorted(maps.Keys(npyCodes))...), shape...)
	content := a.npy(pick[byte](rng, 1, 2, 3), rng.Intn(2) == 0, rng.Intn(3) == 0)
	if rng.Intn(2) == 0 {
		content = zipBytes(pick(rng, zip.Store, zip.Store, zip.Deflate), zipFile{"a.npy", content})
	}
	return a, content
}

func TestReadMatchesTheOracle(t *testing.T) {
	checkProperty(t, 1000, func(rng *rand.Rand) {
		a, content := randomFile(t, rng)
		f, err := parseBytes(content)
		require.NoError(t, err)
		e := &f.Entries[len(f.Entries)-1]
		require.Equal(t, a.shape, e.Shape)
		require.Equal(t, a.dtype, e.DType)

		regions := partition(rng, a.whole(), rng.Intn(6))
		if rng.Intn(8) == 0 { // regions that overlap
			regions = append(regions, partition(rng, a.whole(), 2)...)
		}
		rng.Shuffle(len(regions), func(i, j int) { regions[i], regions[j] = regions[j], regions[i] })
		if rng.Intn(2) == 0 {
			regions = regions[:rng.Intn(len(regions)+1)]
		}
		var parts []Part
		var left int64
		for _, r := range regions {
			parts = append(parts, newPart(a.dtype, r))
			left += element.Count(r.Extent) * int64(a.dtype.Size())
		}
		require.NoError(t, f.read(e, parts, func(n int64) error { left -= n; return nil }, randomTuning(rng), 1+rng.Intn(4)))
		require.Zero(t, left)
		for _, p := range parts {
			require.Equal(t, a.gather(p.Region, false), p.Data)
		}
	})
}

func TestAFlippedBitFailsTheCRC(t *testing.T) {
	checkProperty(t, 300, func(rng *rand.Rand) {
		a := randomArray(rng, dtype.Int32, 1+rng.Int63n(40), 1+rng.Int63n(40))
		content := zipBytes(zip.Store, zipFile{"a.npy", a.npy(1, rng.Intn(2) == 0, rng.Intn(2) == 0)})
		f, err := parseBytes(content)
		require.NoError(t, err)
		e := &f.Entries[0]
		content[e.member.start+e.offset+rng.Int63n(e.size)] ^= 1 << rng.Intn(8)
		var parts []Part
		for _, r := range partition(rng, a.whole(), 3) {
			parts = append(parts, newPart(a.dtype, r))
		}
		err = f.read(e, parts, nil, randomTuning(rng), 3)
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, `entry "a": the data has CRC`)
	})
}

func TestChecksumTakesPiecesInAnyOrder(t *testing.T) {
	data := sample(dtype.Uint8, 100_003).data
	var sum checksum
	for _, cut := range [][2]int{{70_000, len(data)}, {0, 1}, {1, 70_000}} {
		sum.add(data[cut[0]:cut[1]], int64(len(data)-cut[1]))
	}
	require.Equal(t, checksum{crc32.ChecksumIEEE(data), int64(len(data))}, sum)
}

// watched calls before with the size of each read.
type watched struct {
	io.ReaderAt
	before func(size int)
}

func (w watched) ReadAt(dst []byte, offset int64) (int, error) {
	w.before(len(dst))
	return w.ReaderAt.ReadAt(dst, offset)
}

func TestReadsAreFewAndSkipWhatIsUnwanted(t *testing.T) {
	const total = 4 << 20
	data := make([]byte, total)
	for name, c := range map[string]struct {
		shape, origin, extent []int64
		maxReads, maxBytes    int64
	}{
		"rows":          {[]int64{64, 65536}, []int64{8, 0}, []int64{8, 65536}, 4, total / 8},
		"wide columns":  {[]int64{64, 65536}, []int64{0, 100}, []int64{64, 32768}, 64, total / 2},
		"thin columns":  {[]int64{64, 65536}, []int64{0, 100}, []int64{64, 10}, 64, 640},
		"tiny tiles":    {[]int64{total / 4, 4}, []int64{0, 1}, []int64{total / 4, 1}, 32, total},
		"one long row":  {[]int64{1, total}, []int64{0, 1000}, []int64{1, 1 << 20}, 9, 1 << 20},
		"nothing":       {[]int64{total}, []int64{5}, []int64{0}, 0, 0},
		"inner columns": {[]int64{16, 65536, 4}, []int64{0, 0, 1}, []int64{16, 100, 2}, 16, 6400},
	} {
		t.Run(name, func(t *testing.T) {
			f, err := parseBytes(array{dtype.Uint8, c.shape, data}.npy(1, false, false))
			require.NoError(t, err)
			var reads, size atomic.Int64
			f.data = watched{f.data, func(n int) { reads.Add(1); size.Add(int64(n)) }}
			require.NoError(t, f.Read(0, []Part{newPart(dtype.Uint8, sharding.Region{Origin: c.origin, Extent: c.extent})}, nil))
			require.LessOrEqual(t, reads.Load(), c.maxReads)
			require.LessOrEqual(t, size.Load(), c.maxBytes)
		})
	}
}

func TestProgressStopsAReadThatIsStalled(t *testing.T) {
	a := array{dtype.Uint8, []int64{2 * maxTile}, make([]byte, 2*maxTile)}
	npy := a.npy(1, false, false)
	for _, content := range [][]byte{npy, zipBytes(zip.Deflate, zipFile{"a.npy", npy})} {
		f, err := parseBytes(content)
		require.NoError(t, err)
		resume, interrupted := make(chan struct{}), errors.New("interrupted")
		f.data = watched{f.data, func(int) { <-resume }}
		calls := 0
		err = f.Read(0, []Part{newPart(a.dtype, a.whole())}, func(n int64) error {
			require.Zero(t, n)
			if calls++; calls < 3 {
				return nil
			}
			close(resume)
			return interrupted
		})
		require.Same(t, interrupted, err)
		require.Equal(t, 3, calls)
	}
}

func TestAFileThatShrinksGivesAnError(t *testing.T) {
	npy := sample(dtype.Float32, 370, 370).npy(1, false, false)
	for _, content := range [][]byte{npy, zipBytes(zip.Store, zipFile{"a.npy", npy}), zipBytes(zip.Deflate, zipFile{"a.npy", npy})} {
		path := tempFile(t, content)
		f := mustOpen(t, path)
		require.NoError(t, os.Truncate(path, int64(len(content)/2)))
		_, err := readWhole(f, 0)
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, path)
	}
}

func TestReadRefusesBadArguments(t *testing.T) {
	f := mustOpen(t, tempFile(t, sample(dtype.Int16, 4, 6).npy(1, false, false)))
	part := func(origin, extent []int64, size int) []Part {
		return []Part{{sharding.Region{Origin: origin, Extent: extent}, make([]byte, size)}}
	}
	for _, parts := range [][]Part{
		part([]int64{0}, []int64{4}, 8),
		part([]int64{0, 0}, []int64{4}, 8),
		part([]int64{-1, 0}, []int64{1, 1}, 2),
		part([]int64{3, 0}, []int64{2, 1}, 4),
		part([]int64{0, 0}, []int64{-1, -1}, 2),
		part([]int64{1<<63 - 1, 0}, []int64{2, 1}, 4),
		part([]int64{0, 0}, []int64{2, 2}, 7),
		part([]int64{0, 0}, []int64{2, 2}, 0),
	} {
		require.ErrorIs(t, f.Read(0, parts, nil), ErrUnsupported)
	}
	require.ErrorIs(t, f.Read(1, nil, nil), ErrUnsupported)
	require.ErrorIs(t, f.Read(-1, nil, nil), ErrUnsupported)
	require.NoError(t, f.Close())
	require.ErrorIs(t, f.Read(0, nil, nil), fs.ErrClosed)
}
