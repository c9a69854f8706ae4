package tensorfile

import (
	"archive/zip"
	"cmp"
	"compress/flate"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	memberSuffix  = ".npy"
	maxMemberName = math.MaxUint16 - len(memberSuffix)
	// maxInflation is deflate's best ratio: a match of 258 bytes in two bits.
	maxInflation = 1032
	// zipEncrypted is a bit of a member's flags.
	zipEncrypted = 1
)

// member is a file inside a zip archive.
type member struct {
	name      string
	start     int64 // of its bytes in the file
	stored    int64 // bytes in the file
	size      int64 // bytes of the stream
	deflated  bool
	crc       uint32 // of the stream, as the archive states it
	headerCRC uint32 // of the stream before the first element
}

// parseNpz returns the arrays, and the names of the members that hold text.
func parseNpz(data io.ReaderAt, size int64) (entries []Entry, texts []string, err error) {
	members, err := listMembers(data, size)
	if err != nil {
		return nil, nil, err
	}
	var inflater io.ReadCloser // reused: its window outweighs a small array
	for _, m := range members {
		var stream io.Reader = io.NewSectionReader(data, m.start, m.stored)
		if m.deflated {
			if inflater == nil {
				inflater = flate.NewReader(stream)
			} else if err := inflater.(flate.Resetter).Reset(stream, nil); err != nil {
				return nil, nil, err
			}
			stream = inflater
		}
		h, err := readNpyHeader(stream, m.size)
		if h.text {
			texts = append(texts, m.name)
			continue
		} else if err != nil {
			return nil, nil, inEntry(m.name, err)
		}
		e := h.entry
		if have := m.size - e.offset; have != e.size {
			return nil, nil, inEntry(m.name, corrupt("shape %v of %v needs %d bytes, but %d follow the header", e.Shape, e.DType, e.size, have))
		}
		m.headerCRC = h.crc
		e.Name, e.member = m.name, m
		entries = append(entries, e)
	}
	return entries, texts, nil
}

// listMembers returns the archive's files, which lie within it and apart.
func listMembers(data io.ReaderAt, size int64) ([]*member, error) {
	archive, err := zip.NewReader(boundedReader{data}, size)
	// Names are only keys here, so one that is unsafe as a path does no harm.
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, readFailure("the zip directory (is the file cut short?)", err)
	}
	var members []*member
	seen := map[string]bool{}
	for _, file := range archive.File {
		if strings.HasSuffix(file.Name, "/") && file.UncompressedSize64 == 0 {
			continue
		}
		name := strings.TrimSuffix(file.Name, memberSuffix)
		if seen[name] {
			return nil, inEntry(name, corrupt("the name appears twice"))
		}
		seen[name] = true
		m, err := locateMember(name, file, size)
		if err != nil {
			return nil, inEntry(name, err)
		}
		members = append(members, m)
	}
	// Members that shared bytes would multiply what a small file can claim.
	byStart := slices.SortedFunc(slices.Values(members), func(a, b *member) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(byStart); i++ {
		if a, b := byStart[i-1], byStart[i]; a.start+a.stored > b.start {
			return nil, inEntry(b.name, corrupt("it starts at byte %d, inside entry %.200q", b.start, a.name))
		}
	}
	return members, nil
}

// boundedReader keeps a negative offset, which archive/zip takes unchecked
// from the directory, from being reported as the operating system's fault.
type boundedReader struct{ io.ReaderAt }

func (r boundedReader) ReadAt(dst []byte, offset int64) (int, error) {
	if offset < 0 || offset > math.MaxInt64-int64(len(dst)) {
		return 0, zip.ErrFormat
	}
	return r.ReaderAt.ReadAt(dst, offset)
}

func locateMember(name string, file *zip.File, fileSize int64) (*member, error) {
	switch {
	case !utf8.ValidString(name):
		return nil, unsupported("the name is not UTF-8")
	case file.Flags&zipEncrypted != 0:
		return nil, unsupported("it is encrypted")
	case file.Method != zip.Store && file.Method != zip.Deflate:
		return nil, unsupported("zip method %d, want 0 (stored) or 8 (deflate)", file.Method)
	}
	start, err := file.DataOffset()
	if err != nil {
		return nil, readFailure("the zip header", err)
	}
	stored, size, deflated := file.CompressedSize64, file.UncompressedSize64, file.Method == zip.Deflate
	switch {
	case start > fileSize || stored > uint64(fileSize-start):
		return nil, corrupt("it claims %d bytes from byte %d, but the file has %d", stored, start, fileSize)
	case !deflated && size != stored:
		return nil, corrupt("it claims %d bytes, but stores %d", size, stored)
	case size > math.MaxInt64 || size/maxInflation > stored:
		return nil, corrupt("it claims %d bytes, more than its %d deflated bytes can hold", size, stored)
	}
	return &member{name: name, start: start, stored: int64(stored), size: int64(size), deflated: deflated, crc: file.CRC32}, nil
}

// checkMemberName refuses a name that NumPy would not find again among names,
// or that unzip would place outside its directory.
func checkMemberName(name string, names map[string]bool) error {
	switch stem, suffixed := strings.CutSuffix(name, memberSuffix); {
	case len(name) > maxMemberName:
		return unsupported("the name has %d bytes, want at most %d", len(name), maxMemberName)
	case strings.HasPrefix(name, "/") || strings.Contains("/"+name, "/../"):
		return unsupported(`the name leads out of the archive, want no leading "/" and no "../"`)
	case suffixed && names[stem]:
		return unsupported("NumPy takes the name for that of entry %.200q, want another", stem)
	}
	return nil
}

func memberHeader(s *Source, compress bool) *zip.FileHeader {
	// A fixed date makes equal arrays give equal files.
	header := &zip.FileHeader{Name: s.Name + memberSuffix, Method: zip.Store, Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)}
	header.SetMode(0o644)
	if compress {
		header.Method = zip.Deflate
	}
	return header
}

func writeNpz(w io.Writer, sources []Source, compress bool) error {
	archive := zip.NewWriter(w)
	for i := range sources {
		s := &sources[i]
		stream, err := archive.CreateHeader(memberHeader(s, compress))
		if err == nil {
			err = writeNpy(stream, s)
		}
		if err != nil {
			return inEntry(s.Name, err)
		}
	}
	return archive.Close()
}
