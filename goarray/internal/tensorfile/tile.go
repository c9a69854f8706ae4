package tensorfile

import (
	"cmp"
	"slices"
	"unsafe"

	"goarray/goarray/internal/element"
	"goarray/goarray/internal/hostmem"
	"goarray/goarray/internal/strided"
)

// tuning holds the sizes, in bytes, that decide how a read is carried out.
type tuning struct {
	tile      int64 // the most that one tile holds
	directRun int64 // the shortest run that is worth a read of its own
	gap       int64 // the shortest unwanted stretch that is worth skipping
}

// fewPieces is how many reads a tile may take however short they are.
const fewPieces = 16

// piece is what one target wants of one tile.
type piece struct {
	box
	target *target
}

// span is one read: size bytes from an offset of the elements into buffer[at:].
type span struct {
	offset, at, size int64
	buffer           []byte
}

// tileReader is one goroutine's share of a read.
type tileReader struct {
	*plan
	tuning  tuning
	source  source
	sumUpTo int64 // the size of the elements, if they are to be summed
	sum     checksum

	scratch *hostmem.Block // allocated by the first tile that needs it
	pieces  []piece
	spans   []span
	copies  []strided.Copy
}

func (r *tileReader) release() {
	if r.scratch != nil {
		r.scratch.Release()
	}
}

// read gives the targets what they want of a tile, and returns its size.
func (r *tileReader) read(tile box) (wanted int64, err error) {
	r.pieces = r.pieces[:0]
	for i := range r.targets {
		if b, ok := tile.intersect(r.targets[i].box); ok {
			r.pieces = append(r.pieces, piece{b, &r.targets[i]})
			wanted += element.Count(b.extent) * r.itemSize
		}
	}
	switch {
	case wanted == 0:
		return 0, nil
	case r.planDirect():
		return wanted, r.fillSpans()
	}
	return wanted, r.readStaged(tile, wanted)
}

// planDirect lists spans that lead straight into the targets, and reports
// whether the tile can and should be read so.
func (r *tileReader) planDirect() bool {
	if r.swap != 0 {
		return false
	}
	r.spans = r.spans[:0]
	for _, p := range r.pieces {
		outer, size := r.longestRun(p.extent, p.target.strides, 1)
		if size < r.tuning.directRun && (outer > 0 || len(r.pieces) > fewPieces) {
			return false
		}
		first := span{dot(p.origin, r.strides), p.offsetIn(p.target.box, p.target.strides), size, p.target.data}
		r.addSpans(first, p.extent[:outer], r.strides, p.target.strides)
	}
	r.sortSpans()
	// Each byte must be read once, for the checksum and for a sequential source.
	for i := 1; i < len(r.spans); i++ {
		if before := r.spans[i-1]; before.offset+before.size > r.spans[i].offset {
			return false
		}
	}
	return true
}

// readStaged reads the wanted stretches of a tile into scratch, which is laid
// out as the whole tile, and scatters them.
func (r *tileReader) readStaged(tile box, wanted int64) (err error) {
	if r.scratch == nil {
		if r.scratch, err = hostmem.Alloc(element.Count(r.tile) * r.itemSize); err != nil {
			return err
		}
	}
	scratch, strides := r.scratch.Bytes(), strided.Dense(tile.extent, int(r.itemSize))
	stage := func(b box) {
		outer, size := r.longestRun(b.extent, strides, r.tuning.gap)
		r.addSpans(span{dot(b.origin, r.strides), b.offsetIn(tile, strides), size, scratch}, b.extent[:outer], r.strides, strides)
	}
	r.spans = r.spans[:0]
	if wanted >= element.Count(tile.extent)*r.itemSize {
		stage(tile)
	} else {
		for _, p := range r.pieces {
			stage(p.box)
		}
		r.sortSpans()
		r.joinSpans()
	}
	if err := r.fillSpans(); err != nil {
		return err
	}
	r.copies = r.copies[:0]
	for _, p := range r.pieces {
		r.copies = append(r.copies, strided.Copy{
			Dst:        unsafe.Pointer(&p.target.data[p.offsetIn(p.target.box, p.target.strides)]),
			Src:        unsafe.Pointer(&scratch[p.offsetIn(tile, strides)]),
			Shape:      p.extent,
			DstStrides: p.target.strides,
			SrcStrides: strides,
			ItemSize:   int(r.itemSize),
			Swap:       r.swap,
		})
	}
	return strided.Run(nil, r.copies...)
}

// longestRun finds the inner axes of a box that one read can cover: they step
// alike in the file and in memory, and leave only holes shorter than gap. It
// returns how many axes remain outside, and the size of the read.
func (r *tileReader) longestRun(extent, strides []int64, gap int64) (outer int, size int64) {
	size = r.itemSize
	for outer = len(extent); outer > 0; outer-- {
		n, stride := extent[outer-1], r.strides[outer-1]
		if n > 1 && (stride != strides[outer-1] || stride-size >= gap) {
			break
		}
		size += (n - 1) * stride
	}
	return outer, size
}

// addSpans repeats s at each index of extent.
func (r *tileReader) addSpans(s span, extent, fileStrides, strides []int64) {
	if len(extent) == 0 {
		r.spans = append(r.spans, s)
		return
	}
	for range extent[0] {
		r.addSpans(s, extent[1:], fileStrides[1:], strides[1:])
		s.offset += fileStrides[0]
		s.at += strides[0]
	}
}

func (r *tileReader) sortSpans() {
	slices.SortFunc(r.spans, func(a, b span) int { return cmp.Compare(a.offset, b.offset) })
}

// joinSpans merges sorted spans into scratch that overlap or nearly touch.
func (r *tileReader) joinSpans() {
	joined := r.spans[:1]
	for _, s := range r.spans[1:] {
		last := &joined[len(joined)-1]
		if ahead := s.offset - last.offset; ahead == s.at-last.at && ahead-last.size < r.tuning.gap {
			last.size = max(last.size, ahead+s.size)
		} else {
			joined = append(joined, s)
		}
	}
	r.spans = joined
}

func (r *tileReader) fillSpans() error {
	for _, s := range r.spans {
		dst := s.buffer[s.at : s.at+s.size]
		if err := r.source.fill(dst, s.offset); err != nil {
			return err
		}
		if r.sumUpTo > 0 {
			r.sum.add(dst, r.sumUpTo-s.offset-s.size)
		}
	}
	return nil
}
