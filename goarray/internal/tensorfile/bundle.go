package tensorfile

import (
	"archive/zip"
	"compress/flate"
	"encoding/json"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/cores"
)

// A bundle is a zip archive of these members, in this order. docs/bundles.md specifies it.
const (
	manifestMember = "goarray.json"
	programMember  = "program.jaxexport"
	weightsMember  = "weights.safetensors"

	bundleKind    = "goarray bundle"
	bundleVersion = 1

	zipSignature   = "PK\x03\x04"
	zipHeaderBytes = 30 // of a member's own header, before its name
)

// manifest is the content of manifestMember.
type manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Ties maps each further name of an array to the name that it is stored under.
	Ties map[string]string `json:"ties,omitempty"`
	// DTypes has the types that safetensors lacks. Such an array is stored as U8, with one
	// more axis for the bytes of an element.
	DTypes map[string]string `json:"dtypes,omitempty"`
}

// IsBundle reports whether data is a bundle, though it may be a damaged one.
func IsBundle(data io.ReaderAt, size int64) bool {
	var start [zipHeaderBytes + len(manifestMember)]byte
	if readAt(data, start[:], 0) != nil || string(start[:len(zipSignature)]) != zipSignature {
		return false
	}
	if string(start[zipHeaderBytes:]) == manifestMember {
		return true
	}
	// Another tool may have packed it again, in another order.
	archive, _ := zip.NewReader(boundedReader{data}, size)
	return archive != nil && slices.ContainsFunc(archive.File, func(f *zip.File) bool { return f.Name == manifestMember })
}

func (f *File) parseBundle() error {
	listed, err := listMembers(f.data, f.size)
	if err != nil {
		return err
	}
	members := map[string]*member{}
	for _, m := range listed {
		members[m.name] = m
	}
	text, err := readMember(f.data, members, manifestMember, MaxSafetensorsHeader)
	if err != nil {
		return err
	}
	m, err := decodeManifest(text)
	if err != nil {
		return err
	}
	if f.Program, err = readMember(f.data, members, programMember, math.MaxInt32); err != nil {
		return err
	}
	if f.weights = members[weightsMember]; f.weights == nil {
		return corrupt("the bundle has no %s", weightsMember)
	} else if f.weights.deflated {
		return unsupported("the bundle's %s is compressed; pack it again with zip -0", weightsMember)
	}
	start, length := f.weights.start, f.weights.size
	if f.Entries, f.Metadata, err = parseSafetensors(io.NewSectionReader(f.data, start, length), length); err != nil {
		return inEntry(weightsMember, err)
	}
	for i := range f.Entries {
		f.Entries[i].offset += start
	}
	f.Ties = m.Ties
	f.Entries, err = m.apply(f.Entries)
	return err
}

// readMember returns all of a member, once its checksum agrees.
func readMember(data io.ReaderAt, members map[string]*member, name string, limit int64) ([]byte, error) {
	m := members[name]
	if m == nil {
		return nil, corrupt("the bundle has no %s", name)
	} else if m.size > limit {
		return nil, unsupported("the bundle's %s has %d bytes, want at most %d", name, m.size, limit)
	}
	var stream io.Reader = io.NewSectionReader(data, m.start, m.stored)
	if m.deflated {
		stream = flate.NewReader(stream)
	}
	content := make([]byte, m.size)
	if _, err := io.ReadFull(stream, content); err != nil {
		return nil, readFailure("the bundle's "+name, err)
	}
	return content, m.checkCRC(crc32.ChecksumIEEE(content))
}

func (m *member) checkCRC(crc uint32) error {
	if crc != m.crc {
		return corrupt("the bundle is damaged: its %s has the CRC %08x, but the archive says %08x", m.name, crc, m.crc)
	}
	return nil
}

func decodeManifest(text []byte) (m manifest, err error) {
	// Only the format and the version of a newer manifest can be relied on, and a field of
	// another type does not keep them from being read.
	err = json.Unmarshal(text, &m)
	switch {
	case m.Format == bundleKind && m.Version > bundleVersion:
		return m, unsupported("the bundle has version %d, and this release of goarray reads up to %d; upgrade goarray", m.Version, bundleVersion)
	case err != nil:
		return m, readFailure("the bundle's "+manifestMember, err)
	case m.Format != bundleKind || m.Version < 1:
		return m, corrupt("%s gives the format %.40q and the version %d, want %q and %d", manifestMember, m.Format, m.Version, bundleKind, bundleVersion)
	}
	return m, nil
}

// apply gives the stored entries their own types, and appends one for each tie.
func (m manifest) apply(entries []Entry) ([]Entry, error) {
	stored := make(map[string]int, len(entries))
	for i, e := range entries {
		stored[e.Name] = i
	}
	for _, name := range slices.Sorted(maps.Keys(m.DTypes)) {
		i, found := stored[name]
		t, known := dtype.Parse(m.DTypes[name])
		if !found {
			return nil, inEntry(name, corrupt("%s gives it a type, but it is not stored", manifestMember))
		} else if !known || t == dtype.Token {
			return nil, inEntry(name, unsupported("this release of goarray has no dtype %.40q", m.DTypes[name]))
		}
		e := &entries[i]
		last := len(e.Shape) - 1
		if e.DType != dtype.Uint8 || last < 0 || e.Shape[last] != int64(t.Size()) {
			return nil, inEntry(name, corrupt("it is stored as %v of shape %v, want uint8 with a last axis of %d for %v", e.DType, e.Shape, t.Size(), t))
		}
		e.DType, e.Shape, e.swapped = t, e.Shape[:last], hostIsBigEndian && t.Size() > 1
	}
	for _, name := range slices.Sorted(maps.Keys(m.Ties)) {
		i, found := stored[m.Ties[name]]
		if _, taken := stored[name]; taken || !found {
			return nil, inEntry(name, corrupt("%s ties it to %.200q, want only the second of them to be stored", manifestMember, m.Ties[name]))
		}
		tied := entries[i]
		tied.Name = name
		entries = append(entries, tied)
	}
	return entries, nil
}

// Verify checks a bundle's weights against their checksum, which reads them all. Other formats
// have nothing to check. poll is called on Verify's goroutine, and an error from it is returned as it is.
func (f *File) Verify(poll func() error) error {
	const share = 16 << 20 // what a worker reads between polls
	m := f.weights
	if m == nil {
		return nil
	}
	workers := min(int64(cores.Count()), maxScratch/maxTile, m.size/share+1)
	scratch, sums := make([]byte, workers*maxTile), make([]checksum, workers)
	for round := int64(0); round < m.size; round += workers * share {
		if err := poll(); err != nil {
			return err
		}
		var group errgroup.Group
		for w := range workers {
			group.Go(func() error {
				end := min(round+(w+1)*share, m.size)
				for at := round + w*share; at < end; at += maxTile {
					piece := scratch[w*maxTile:][:min(maxTile, end-at)]
					if err := readAt(f.data, piece, m.start+at); err != nil {
						return err
					}
					sums[w].add(piece, m.size-at-int64(len(piece)))
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return f.inRead(err)
		}
	}
	var total checksum
	for _, sum := range sums {
		total.merge(sum)
	}
	return f.inRead(m.checkCRC(total.crc))
}
