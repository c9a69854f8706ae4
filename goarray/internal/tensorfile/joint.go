package tensorfile

import (
	"archive/zip"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// Joint is a file whose elements several processes write, each through a [Share] of its
// own. The process that has begun it writes all else, and puts it in place.
type Joint struct {
	// Offsets has the position in the file of each source's first element.
	Offsets []int64

	draft    *draft
	format   Format
	sources  []Source
	metadata map[string]string
}

// BeginJoint checks a request as [Write] does, and makes the draft of its file. It never
// asks a source for its elements. The caller must call Discard, after Commit too.
func BeginJoint(path string, format Format, sources []Source, o Options) (*Joint, error) {
	j := &Joint{format: format, sources: sources, metadata: o.Metadata}
	if err := j.begin(path, o); err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	return j, nil
}

func (j *Joint) begin(path string, o Options) (err error) {
	if _, err := encoder(j.format, j.sources, o); err != nil {
		return err
	}
	if o.Compress {
		return unsupported("several processes cannot compress one file, want it without compression")
	}
	dry, err := j.frame(nil, make([]checksum, len(j.sources)))
	if err != nil {
		return err
	}
	j.Offsets = dry.holes
	if j.draft, err = newDraft(path, true); err != nil {
		return err
	}
	if err := j.draft.file.Truncate(dry.at); err != nil {
		j.draft.discard()
		return j.draft.explain("truncate", err)
	}
	return nil
}

// Draft returns the name that [OpenShare] takes.
func (j *Joint) Draft() string { return j.draft.name }

// Discard removes the draft, unless it has been committed.
func (j *Joint) Discard() { j.draft.discard() }

// Commit completes the file from the receipts of all shares, and puts it in place.
func (j *Joint) Commit(receipts []Receipt) error {
	if err := j.commit(receipts); err != nil {
		return fmt.Errorf("write %s: %w", j.draft.target, err)
	}
	return nil
}

func (j *Joint) commit(receipts []Receipt) error {
	sums, halves := make([]checksum, len(j.sources)), map[int64]byte{}
	for i, r := range receipts {
		if len(r.Written) != len(sums) || len(r.CRCs) != len(sums) {
			return unsupported("share %d has %d arrays, want %d", i, len(r.Written), len(sums))
		}
		for entry := range sums {
			sums[entry].merge(checksum{r.CRCs[entry], r.Written[entry]})
		}
		for offset, bits := range r.Halves {
			halves[offset] |= bits
		}
	}
	for i, sum := range sums {
		if s := &j.sources[i]; sum.bytes != s.size() {
			return inEntry(s.Name, unsupported("the shares have %d bytes, want %d", sum.bytes, s.size()))
		}
	}
	if err := j.checkSamples(receipts); err != nil {
		return err
	}
	for offset, bits := range halves {
		if _, err := j.draft.file.WriteAt([]byte{bits}, offset); err != nil {
			return j.draft.explain("write", err)
		}
	}
	if _, err := j.frame(j.draft.file, sums); err != nil {
		return j.draft.explain("write", err)
	}
	return j.draft.commit()
}

// checkSamples notices a file system on which the last writer to close a file wins, as on some
// mounts of object stores. It opens the file anew, which is when NFS drops what it has cached.
func (j *Joint) checkSamples(receipts []Receipt) error {
	file, err := os.Open(j.draft.folder + j.draft.name)
	if err != nil {
		return err
	}
	defer file.Close()
	for i, r := range receipts {
		found := make([]byte, len(r.Sample))
		if _, err := file.ReadAt(found, r.SampleAt); err != nil && err != io.EOF {
			return err
		}
		if !bytes.Equal(found, r.Sample) {
			return unsupported("what process %d wrote is not in the file, want a file system on which several processes can write parts of one", i)
		}
	}
	return nil
}

// frame writes all but the elements, whose checksums it is given. With a nil file it only measures.
func (j *Joint) frame(file *os.File, sums []checksum) (*frameWriter, error) {
	f := &frameWriter{file: file, holes: make([]int64, len(j.sources))}
	if j.format == NPZ {
		return f, j.frameNpz(f, sums)
	}
	var header []byte
	var err error
	order := []int{0}
	if j.format == NPY {
		header, err = encodeNpyHeader(j.sources[0].DType, j.sources[0].Shape)
	} else {
		header, order, err = planSafetensors(j.sources, j.metadata)
	}
	if err == nil {
		_, err = f.Write(header)
	}
	for _, i := range order {
		size, _ := packedSize(j.sources[i].DType, j.sources[i].size(), unsupported)
		f.holes[i] = f.at
		f.at += size
	}
	return f, err
}

func (j *Joint) frameNpz(f *frameWriter, sums []checksum) error {
	archive, filler := zip.NewWriter(f), make([]byte, writeBuffer)
	for i := range j.sources {
		s := &j.sources[i]
		header, err := encodeNpyHeader(s.DType, s.Shape)
		if err != nil {
			return err
		}
		// Only CreateHeader fills in the flags and the date, and only CreateRaw takes a checksum.
		h := memberHeader(s, false)
		if _, err := zip.NewWriter(io.Discard).CreateHeader(h); err != nil {
			return err
		}
		h.CRC32 = crcShift(crc32.ChecksumIEEE(header), s.size()) ^ sums[i].crc
		h.UncompressedSize64 = uint64(len(header)) + uint64(s.size())
		if h.CompressedSize64 = h.UncompressedSize64; h.CompressedSize64 >= zip64Size {
			h.ReaderVersion = zip64Version
		}
		member, err := archive.CreateRaw(h)
		if err == nil {
			_, err = member.Write(header)
		}
		if err == nil {
			err = archive.Flush()
		}
		// The archive counts what passes through it, so the elements have stand-ins.
		f.holes[i], f.skip = f.at, s.size()
		for left := s.size(); left > 0 && err == nil; left -= writeBuffer {
			_, err = member.Write(filler[:min(left, writeBuffer)])
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// A member of zip64Size bytes or more needs a reader of zip64Version.
const zip64Size, zip64Version = 1<<32 - 1, 45

// frameWriter writes a file from its start, and leaves holes in it as they are.
type frameWriter struct {
	file  *os.File
	at    int64
	skip  int64   // how many of the next bytes to drop
	holes []int64 // where that of each source starts
}

func (f *frameWriter) Write(data []byte) (int, error) {
	dropped := min(f.skip, int64(len(data)))
	if f.file != nil {
		if _, err := f.file.WriteAt(data[dropped:], f.at+dropped); err != nil {
			return 0, err
		}
	}
	f.skip -= dropped
	f.at += int64(len(data))
	return len(data), nil
}
