package tensorfile

import (
	"fmt"
	"math/rand"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/element"
	"goarray/goarray/sharding"
)

func beginJoint(t *testing.T, path string, format Format, sources ...Source) *Joint {
	j, err := BeginJoint(path, format, sources, Options{})
	require.NoError(t, err)
	t.Cleanup(j.Discard)
	return j
}

// writeShare writes some regions of each array.
func writeShare(t *testing.T, path string, j *Joint, arrays []array, regions ...[]sharding.Region) Receipt {
	share, err := OpenShare(path, j.Draft(), j.format, j.Offsets)
	require.NoError(t, err)
	for entry, a := range arrays {
		for _, r := range regions[entry] {
			source := array{a.dtype, r.Extent, a.gather(r, false)}.source("")
			source.Shape = a.shape
			require.NoError(t, share.Write(entry, source, r))
		}
	}
	receipt, err := share.Finish()
	require.NoError(t, err)
	return receipt
}

func content(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestAJointFileHasTheBytesThatOneWriterGivesIt(t *testing.T) {
	dir := t.TempDir()
	alone, together := filepath.Join(dir, "alone"), filepath.Join(dir, "together")
	checkProperty(t, 150, func(rng *rand.Rand) {
		format, count := pick(rng, NPY, NPZ, Safetensors), 1
		if format != NPY {
			count += rng.Intn(3)
		}
		var arrays []array
		var sources []Source
		shares := make([][][]sharding.Region, 3)
		for i := range count {
			kind, shape := pick(rng, dtype.Uint8, dtype.Float16, dtype.Complex64), randomShape(rng)
			if format == Safetensors && element.Count(shape)%2 == 0 && rng.Intn(2) == 0 {
				kind = dtype.Float4E2M1FN
			}
			a := randomArray(rng, kind, shape...)
			arrays, sources = append(arrays, a), append(sources, a.source(fmt.Sprint("é", i)))
			for p := range shares {
				shares[p] = append(shares[p], nil)
			}
			for _, r := range partition(rng, a.whole(), 4) {
				p := rng.Intn(len(shares))
				shares[p][i] = append(shares[p][i], r)
			}
		}
		require.NoError(t, Write(alone, format, sources, Options{}))
		j := beginJoint(t, together, format, sources...)
		var receipts []Receipt
		for _, regions := range shares {
			receipts = append(receipts, writeShare(t, together, j, arrays, regions...))
		}
		require.NoError(t, j.Commit(receipts))
		require.Equal(t, content(t, alone), content(t, together))
	})
	requireFiles(t, dir, "alone", "together")
}

func TestAJointArchiveMayPassFourGiB(t *testing.T) {
	const size = 5 << 30 // of zeros, which stay a hole
	path, small := filepath.Join(t.TempDir(), "x"), sample(dtype.Int32, 7)
	large := small.source("large")
	large.DType, large.Shape = dtype.Uint8, []int64{size}
	j := beginJoint(t, path, NPZ, large, small.source("small"))
	receipt := writeShare(t, path, j, []array{{}, small}, nil, []sharding.Region{small.whole()})
	receipt.Written[0] = size
	require.NoError(t, j.Commit([]Receipt{receipt}))
	f := mustOpen(t, path)
	require.Equal(t, []int64{size}, f.Entries[0].Shape)
	requireEntry(t, f, 1, small)
}

func TestAJointFileThatLacksAPartIsNotCommitted(t *testing.T) {
	dir, a := t.TempDir(), sample(dtype.Int32, 8)
	path := filepath.Join(dir, "x")
	j := beginJoint(t, path, NPY, a.source(""))
	half := func(origin int64) Receipt {
		return writeShare(t, path, j, []array{a}, []sharding.Region{{Origin: []int64{origin}, Extent: []int64{4}}})
	}
	first := half(0)
	require.ErrorContains(t, j.Commit([]Receipt{first}), "the shares have 16 bytes, want 32")

	// On some file systems the last writer's copy of the whole file wins.
	draft := filepath.Join(dir, j.Draft())
	before, second := content(t, draft), half(4)
	require.NoError(t, os.WriteFile(draft, before, 0))
	require.ErrorContains(t, j.Commit([]Receipt{first, second}), "what process 1 wrote is not in the file")
	j.Discard()
	requireFiles(t, dir)
}

func TestAWriteSweepsAwayOnlyAbandonedDrafts(t *testing.T) {
	dir := t.TempDir()
	leave := func(name string, age time.Duration) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		require.NoError(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age)))
		return name
	}
	live := beginJoint(t, filepath.Join(dir, "other"), NPY, sample(dtype.Int8).source("")).Draft()
	leave(live, 2*foreignDraftLife)
	leave(newDraftName(), 0)
	leave(".goarray-OLD.tmp", 2*foreignDraftLife)
	recent, unrelated := leave(".goarray-zzzzzzzz-RECENT.tmp", 0), leave("mine.tmp", 2*foreignDraftLife)
	require.NoError(t, WriteBytes(filepath.Join(dir, "x"), nil))
	requireFiles(t, dir, live, recent, unrelated, "x")
}
