package hostmem

import (
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// driver holds the pages that are pinned, and touches them when they are unpinned.
type driver struct {
	pinned  map[*byte]int
	calls   int
	refusal error
}

type closer func() error

func (c closer) Close() error { return c() }

func (d *driver) open(t *testing.T) *Pins {
	d.pinned = map[*byte]int{}
	return NewPins(func(pages []byte) (io.Closer, error) {
		if d.refusal != nil {
			return nil, d.refusal
		}
		assert.Zero(t, int64(len(pages))%pageSize)
		assert.Zero(t, d.pinned[&pages[0]], "pinned twice")
		d.pinned[&pages[0]] = len(pages)
		d.calls++
		return closer(func() error {
			pages[0]++
			delete(d.pinned, &pages[0])
			return nil
		}), nil
	})
}

func pinAll(t *testing.T, pins *Pins, blocks []*Block) {
	for _, b := range blocks {
		require.NoError(t, pins.Add(b))
	}
}

func TestASpanIsPinnedOnceAndUnpinnedBeforeItIsUnmapped(t *testing.T) {
	p, d := testPool(t, gib), new(driver)
	pins := d.open(t)
	for range 3 {
		blocks := allocAll(t, p, 100, 100, 100, 8*mib)
		pinAll(t, pins, blocks)
		releaseAll(blocks)
	}
	assert.Equal(t, 2, d.calls)
	assert.Empty(t, p.divisible, "a pinned span is not split")
	p.trim()
	assert.Empty(t, d.pinned)
}

func TestAnotherSetPinsASharedSpanOnlyAfterTheFirstHasClosed(t *testing.T) {
	p, first, second := testPool(t, gib), new(driver), new(driver)
	old, next := first.open(t), second.open(t)
	blocks := allocAll(t, p, kib)
	defer releaseAll(blocks)
	pinAll(t, old, blocks)
	pinAll(t, next, blocks)
	assert.Empty(t, second.pinned)

	require.NoError(t, old.Close())
	pinAll(t, old, blocks)
	assert.Empty(t, first.pinned)
	second.refusal = errors.New("no more")
	require.ErrorIs(t, next.Add(blocks[0]), second.refusal)
	second.refusal = nil
	pinAll(t, next, blocks)
	assert.Len(t, second.pinned, 1)
}

func TestASpanOfOneBlockGoesToTheSetThatAsks(t *testing.T) {
	p, first, second := testPool(t, gib), new(driver), new(driver)
	blocks := allocAll(t, p, mib)
	defer releaseAll(blocks)
	pinAll(t, first.open(t), blocks)
	pinAll(t, second.open(t), blocks)
	assert.Empty(t, first.pinned)
	assert.Len(t, second.pinned, 1)
}

func TestPinningDoesNotWaitForAnUnpinning(t *testing.T) {
	p, begun, end := testPool(t, gib), make(chan bool, 2), make(chan bool)
	pins := NewPins(func([]byte) (io.Closer, error) {
		return closer(func() error { begun <- true; <-end; return nil }), nil
	})
	blocks := allocAll(t, p, mib, mib)
	pinAll(t, pins, blocks[:1])
	blocks[0].Release()
	var trimming sync.WaitGroup
	trimming.Go(func() { p.trim() })
	<-begun
	pinAll(t, pins, blocks[1:])
	close(end)
	trimming.Wait()
	assert.Equal(t, mib, pins.Bytes())
	blocks[1].Release()
}

func TestOnlyUntouchedMemoryIsCalledZeroed(t *testing.T) {
	p := testPool(t, gib)
	for round, size := range []int64{8 * mib, 8 * mib, 2 * mib, 6 * mib} {
		b := allocAll(t, p, size)[0]
		assert.Equal(t, round == 0, b.Zeroed())
		assert.Equal(t, b.Zeroed(), !slices.Contains(b.Bytes(), 1))
		b.Bytes()[0], b.Bytes()[size-1] = 1, 1
		b.Release()
	}
}
