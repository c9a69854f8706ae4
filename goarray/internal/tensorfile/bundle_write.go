package tensorfile

import (
	"archive/zip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"goarray/goarray/dtype"
)

const (
	zipPaddingField = 0xd935   // the extra field with which Android's zipalign aligns a member
	zipVersion      = 20       // what a reader needs for a member below 4 GiB
	zipEpoch        = 1<<5 | 1 // 1 January 1980. A fixed date makes equal models give equal files
)

// WriteBundle is [Write] for a program and its weights. ties maps each further name of an
// array to that of its source.
func WriteBundle(path string, program []byte, weights []Source, ties map[string]string) error {
	encode, err := bundleEncoder(program, weights, ties)
	if err == nil {
		err = replaceFile(path, encode)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

func bundleEncoder(program []byte, weights []Source, ties map[string]string) (func(io.Writer) error, error) {
	m := manifest{Format: bundleKind, Version: bundleVersion, Ties: ties, DTypes: map[string]string{}}
	weights = slices.Clone(weights)
	for i := range weights {
		if s := &weights[i]; s.DType.Valid() && (safetensorsCodes[s.DType] == "" || s.DType.Packed()) {
			m.DTypes[s.Name] = s.DType.String()
			s.DType, s.Shape = dtype.Uint8, append(slices.Clone(s.Shape), int64(s.DType.Size()))
		}
	}
	encodeWeights, err := encoder(Safetensors, weights, Options{})
	if err != nil {
		return nil, err
	}
	text, _ := json.MarshalIndent(m, "", "  ") // strings and integers always marshal
	text = append(text, '\n')
	return func(w io.Writer) error {
		archive, offset := zip.NewWriter(w), 0
		for _, whole := range []struct {
			name    string
			content []byte
		}{{manifestMember, text}, {programMember, program}} {
			h, size := storedHeader(whole.name), uint64(len(whole.content))
			h.CRC32, h.CompressedSize64, h.UncompressedSize64 = crc32.ChecksumIEEE(whole.content), size, size
			stream, err := archive.CreateRaw(h)
			if err == nil {
				_, err = stream.Write(whole.content)
			}
			if err != nil {
				return err
			}
			offset += zipHeaderBytes + len(whole.name) + len(whole.content)
		}
		h := storedHeader(weightsMember)
		h.Extra = zipPadding(offset + zipHeaderBytes + len(h.Name))
		stream, err := archive.CreateHeader(h)
		if err == nil {
			err = encodeWeights(stream)
		}
		if err != nil {
			return err
		}
		return archive.Close()
	}, nil
}

func storedHeader(name string) *zip.FileHeader {
	h := &zip.FileHeader{Name: name, Method: zip.Store, CreatorVersion: zipVersion, ReaderVersion: zipVersion}
	//lint:ignore SA1019 Modified would add an extra field, and CreateRaw ignores it.
	h.ModifiedDate = zipEpoch
	h.SetMode(0o644)
	return h
}

// zipPadding returns an extra field that starts at offset and ends on a multiple of Alignment.
func zipPadding(offset int) []byte {
	const fixed = 6 // its kind, its length and the alignment
	field := make([]byte, fixed+-(offset+fixed)&(Alignment-1))
	binary.LittleEndian.PutUint16(field, zipPaddingField)
	binary.LittleEndian.PutUint16(field[2:], uint16(len(field)-4))
	binary.LittleEndian.PutUint16(field[4:], Alignment)
	return field
}
