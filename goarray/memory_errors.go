package goarray

// Running out of memory, and what the error then says.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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

// explain adds the largest live arrays to an error for lack of memory.
func (c *Client) explain(err error) error {
	if err == nil || !errors.Is(err, pjrt.ResourceExhausted) {
		return err
	}
	if _, already := errors.AsType[*explained](err); already {
		return err
	}
	var holders []holder
	seen := map[*storage]bool{}
	for _, a := range c.LiveArrays() {
		h := holder{describe: a.withTraceback}
		if !a.mu.TryLock() { // it may be the launch of an update that has failed
			continue
		}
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
	return &explained{err, listLargest("live arrays", holders) + c.largestShared()}
}

// holder is something that takes memory.
type holder struct {
	bytes    int64
	describe func() string
}

func listLargest(what string, holders []holder) (text string) {
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	if len(holders) > 0 {
		text = fmt.Sprintf("\nThe largest of %d %s:", len(holders), what)
	}
	for _, h := range holders[:min(len(holders), maxExplained)] {
		text += fmt.Sprintf("\n%12s  %s", byteString(h.bytes), h.describe())
	}
	return text
}

func (a *Array) withTraceback() string {
	if a.madeAt == nil {
		return fmt.Sprintf("%s on %s", a.typeString(), a.sharding)
	}
	return fmt.Sprintf("%s on %s, made at %s", a.typeString(), a.sharding, a.madeAt)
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
	var blocks []holder
	for _, d := range c.devices {
		for e := range d.sharedMemory().ledger.All() {
			if e.Kind == sharedKind {
				blocks = append(blocks, holder{e.Size, func() string { return fmt.Sprint("made at ", e.MadeAt.Load()) }})
			}
		}
	}
	return listLargest("blocks of shared memory", blocks)
}
