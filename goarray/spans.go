package goarray

import (
	"slices"
	"sort"
)

// span is the bytes from start up to end.
type span struct{ start, end int64 }

// spans is a set of bytes, as spans in order that do not touch.
type spans []span

// with returns the set with more bytes, and leaves s as it is.
func (s spans) with(added span) spans {
	if added.start == added.end {
		return s
	}
	first := sort.Search(len(s), func(i int) bool { return s[i].end >= added.start })
	end := sort.Search(len(s), func(i int) bool { return s[i].start > added.end })
	if first < end {
		added = span{min(added.start, s[first].start), max(added.end, s[end-1].end)}
	}
	return slices.Concat(s[:first], spans{added}, s[end:])
}

func (s spans) covers(size int64) bool { return len(s) == 1 && s[0] == span{0, size} }

// gaps returns the bytes below size that s lacks.
func (s spans) gaps(size int64) (gaps spans) {
	var at int64
	for _, next := range append(slices.Clip(s), span{size, size}) {
		if next.start > at {
			gaps = append(gaps, span{at, next.start})
		}
		at = next.end
	}
	return gaps
}
