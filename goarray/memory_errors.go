package goarray

// Running out of memory, and what the error then says.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// explained is a lack of memory, with what was holding it at the time.
type explained struct {
	error
	holders string
}

func (e *explained) Error() string { return e.error.Error() + e.holders }
func (e *explained) Unwrap() error { return e.error }

// maxExplained is the number of arrays that an error lists.
const maxExplained = 8

// explain adds the largest live arrays to an error for lack of memory. The caller
// holds no array's lock.
func (c *Client) explain(err error) error {
	if err == nil || !errors.Is(err, pjrt.ResourceExhausted) {
		return err
	}
	if _, already := errors.AsType[*explained](err); already {
		return err
	}
	type holder struct {
		*Array
		bytes int64
	}
	var holders []holder
	seen := map[*storage]bool{}
	for _, a := range c.LiveArrays() {
		h := holder{Array: a}
		a.mu.Lock()
		for _, s := range a.shards {
			if failed := s.launched.IsDone() && !s.hasBuffer(); !seen[s] && s.ownership != foreign && !failed {
				seen[s], h.bytes = true, h.bytes+s.Size
			}
		}
		a.mu.Unlock()
		if h.bytes > 0 {
			holders = append(holders, h)
		}
	}
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	var text strings.Builder
	for i, h := range holders[:min(len(holders), maxExplained)] {
		if i == 0 {
			fmt.Fprintf(&text, "\nThe largest of %d live arrays:", len(holders))
		}
		fmt.Fprintf(&text, "\n%12s  %s on %s", byteString(h.bytes), h.typeString(), h.sharding)
		if h.madeAt != nil {
			fmt.Fprintf(&text, ", made at %s", h.madeAt)
		}
	}
	return &explained{err, text.String() + c.largestShared()}
}

func byteString(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/(1<<10), 0
	for ; size >= 1<<10; unit++ {
		size /= 1 << 10
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// checkRoom refuses early what the ledger would refuse once the bytes had been copied.
func (m *Memory) checkRoom(size int64) error {
	if m.ledger.HasRoom(size) {
		return nil
	}
	return m.errOverLimit(size)
}

func (m *Memory) errOverLimit(size int64) error {
	return fault.Status(pjrt.ResourceExhausted, "out of memory: %s has no room for %s: %s of its limit of %s are in use",
		m, byteString(size), byteString(m.ledger.Totals().InUse), byteString(m.ledger.Limit.Load()))
}

// largestShared lists the client's largest shared blocks, for an error for lack of memory.
func (c *Client) largestShared() string {
	type block struct {
		size   int64
		madeAt *Traceback
	}
	var blocks []block
	for _, d := range c.devices {
		for e := range d.sharedMemory().ledger.All() {
			if e.Kind == sharedKind {
				blocks = append(blocks, block{e.Size, e.MadeAt.Load()})
			}
		}
	}
	slices.SortStableFunc(blocks, func(a, b block) int { return cmp.Compare(b.size, a.size) })
	var text strings.Builder
	for i, b := range blocks[:min(len(blocks), maxExplained)] {
		if i == 0 {
			fmt.Fprintf(&text, "\nThe largest of %d blocks of shared memory:", len(blocks))
		}
		fmt.Fprintf(&text, "\n%12s  made at %s", byteString(b.size), b.madeAt)
	}
	return text.String()
}
