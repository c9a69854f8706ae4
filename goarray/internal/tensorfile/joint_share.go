package tensorfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"goarray/goarray/internal/strided"
	"goarray/goarray/sharding"
)

const sampleBytes = 32

// Receipt is what a [Joint] must know of a share that has been written.
type Receipt struct {
	Written []int64  // for each source, how many of its bytes
	CRCs    []uint32 // what those add to its checksum, in a .npz file
	// Halves has the bytes of packed elements that two regions meet in, by their
	// offset. They are not written, since each would overwrite the other's half.
	Halves map[int64]byte
	// Sample is some bytes that were written at SampleAt, the first of which is not zero.
	Sample   []byte
	SampleAt int64
}

// Share writes one process's regions into the draft of a [Joint].
type Share struct {
	draft   draft
	format  Format
	offsets []int64
	receipt Receipt
}

// OpenShare opens the draft that lies beside the file that path leads to. The
// caller must call Finish or Close.
func OpenShare(path, draftName string, format Format, offsets []int64) (*Share, error) {
	if !isDraftName(draftName) {
		return nil, unsupported("%.200q is not the name of a draft", draftName)
	}
	target, _, err := followLinks(path)
	if err != nil {
		return nil, err
	}
	s := &Share{draft: draft{target: target, name: draftName}, format: format, offsets: offsets}
	s.receipt = Receipt{Written: make([]int64, len(offsets)), CRCs: make([]uint32, len(offsets)), Halves: map[int64]byte{}}
	s.draft.folder, _ = filepath.Split(target)
	// If it could read too, NFS might write whole pages, with the parts of others in them.
	s.draft.file, err = os.OpenFile(s.draft.folder+draftName, os.O_WRONLY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("write %s: %w", path, unsupported("the folder lacks the file that process 0 has begun, want one folder that all processes share"))
	} else if err != nil {
		return nil, s.draft.explain("open", err)
	}
	return s, nil
}

// Write stores a region of the joint's source number entry. The WriteTo of
// whole supplies only the elements of that region.
func (s *Share) Write(entry int, whole Source, r sharding.Region) error {
	w := &regionWriter{share: s, entry: entry, region: r, size: whole.size(), packed: whole.DType.Packed()}
	w.strides, w.run = strided.Dense(whole.Shape, whole.DType.Size()), int64(whole.DType.Size())
	for w.outer = len(r.Extent); w.outer > 0; {
		w.outer--
		if w.run *= r.Extent[w.outer]; r.Extent[w.outer] != whole.Shape[w.outer] {
			break
		}
	}
	part := Source{DType: whole.DType, Shape: r.Extent, WriteTo: whole.WriteTo}
	return part.stream(w)
}

// Finish makes what has been written durable, and closes the share.
func (s *Share) Finish() (Receipt, error) {
	return s.receipt, s.draft.explain("sync", errors.Join(s.draft.file.Sync(), s.draft.file.Close()))
}

// Close gives the share up.
func (s *Share) Close() { s.draft.file.Close() }

// Discard removes the draft, if that still is one. From then on the joint cannot be committed.
func (s *Share) Discard() { s.draft.discard() }

func (s *Share) writeAt(data []byte, offset int64) error {
	if s.receipt.Sample == nil {
		if rest := bytes.TrimLeft(data, "\x00"); len(rest) > 0 {
			s.receipt.Sample, s.receipt.SampleAt = slices.Clone(rest[:min(len(rest), sampleBytes)]), offset+int64(len(data)-len(rest))
		}
	}
	_, err := s.draft.file.WriteAt(data, offset)
	return s.draft.explain("write", err)
}

// regionWriter takes a region's elements in row-major order. They form
// runs of bytes in the array, one for each index of the outer axes.
type regionWriter struct {
	share   *Share
	entry   int
	region  sharding.Region
	size    int64   // of the array
	strides []int64 // of the array
	outer   int
	run     int64
	packed  bool
	taken   int64
	pairs   []byte
}

func (w *regionWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		index, within := w.taken/w.run, w.taken%w.run
		at := dot(w.region.Origin, w.strides) + within
		for axis := w.outer - 1; axis >= 0; axis-- {
			at += index % w.region.Extent[axis] * w.strides[axis]
			index /= w.region.Extent[axis]
		}
		piece := rest[:min(int64(len(rest)), w.run-within)]
		if err := w.store(piece, at); err != nil {
			return len(data) - len(rest), err
		}
		rest, w.taken = rest[len(piece):], w.taken+int64(len(piece))
	}
	return len(data), nil
}

// store writes the array's bytes from at on.
func (w *regionWriter) store(piece []byte, at int64) error {
	s, start := w.share, w.share.offsets[w.entry]
	s.receipt.Written[w.entry] += int64(len(piece))
	if s.format == NPZ {
		var sum checksum
		sum.add(piece, w.size-at-int64(len(piece)))
		s.receipt.CRCs[w.entry] ^= sum.crc
	}
	if !w.packed {
		return s.writeAt(piece, start+at)
	}
	if at%2 != 0 {
		s.receipt.Halves[start+at/2] |= piece[0] << 4
		piece, at = piece[1:], at+1
	}
	if last := len(piece) - 1; last%2 == 0 {
		s.receipt.Halves[start+(at+int64(last))/2] |= piece[last] & 0xf
	}
	w.pairs = w.pairs[:0]
	for i := 0; i+1 < len(piece); i += 2 {
		w.pairs = append(w.pairs, piece[i]&0xf|piece[i+1]<<4)
	}
	return s.writeAt(w.pairs, start+at/2)
}
