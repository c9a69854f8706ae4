package tensorfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"goarray/goarray/dtype"
)

// Limits on what a file may claim.
const (
	MaxRank              = 64          // axes of one array, as in NumPy
	MaxNpyHeader         = 1 << 20     // bytes
	MaxSafetensorsHeader = 100_000_000 // bytes, as in the safetensors library
)

// Format is a kind of file.
type Format int

// The formats.
const (
	NPY Format = iota
	NPZ
	Safetensors
	Bundle // a program and its weights
)

// String returns the format's name, which for all but a bundle is its usual suffix.
func (f Format) String() string {
	switch f {
	case NPY:
		return "npy"
	case NPZ:
		return "npz"
	case Safetensors:
		return "safetensors"
	case Bundle:
		return "bundle"
	}
	return fmt.Sprintf("format(%d)", int(f))
}

// Entry describes one array of a file.
type Entry struct {
	Name  string // empty in a .npy file; without ".npy" in a .npz file
	DType dtype.DType
	Shape []int64

	fortran bool
	nibbles bool    // the file has two elements to a byte
	swapped bool    // the file's byte order is not the host's
	size    int64   // of the array in memory
	offset  int64   // of the first element, in the member if there is one
	member  *member // set in a .npz file
	decoded []byte  // all elements, if Open has read them
	part    *File   // the file that has it, if an index lists it
}

// File is an open file. Its fields are read-only, and its methods may be
// called concurrently.
type File struct {
	Format   Format
	Entries  []Entry           // in the order in which the file lists them
	Metadata map[string]string // safetensors' __metadata__, or nil
	Strings  []string          // the entries of a .npz file that hold text, which Entries leaves out
	Program  []byte            // a bundle's
	Ties     map[string]string // the Entries of a bundle that are another's data, and that other's name

	path    string
	data    io.ReaderAt
	size    int64
	closer  io.Closer // nil for bytes
	closed  atomic.Bool
	mapping mapping

	index   map[string][]string // the names in each part, if the file is an index
	parts   []*File
	weights *member // a bundle's
}

// Open reads and checks the headers of the file at path, whose format it tells
// from the content. One entry that cannot be loaded refuses the whole file.
//
// The index of a safetensors checkpoint opens as one file of all that it lists,
// and a folder as the checkpoint in it.
func Open(path string) (f *File, err error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if path, err = findCheckpoint(path); err != nil {
			return nil, err
		}
	}
	if f, err = openOne(path); err != nil {
		return nil, err
	}
	if err := f.openParts(); err != nil {
		f.Close()
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return f, nil
}

// OpenBytes is Open for the content of a file, which must not change while it is open.
func OpenBytes(content []byte) (*File, error) {
	const name = "the bytes"
	f, err := parse(bytes.NewReader(content), int64(len(content)))
	if err == nil && f.index != nil {
		err = unsupported("an index has its parts beside it, want its path")
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	f.path = name
	return f, nil
}

// openOne leaves the parts of an index unopened.
func openOne(path string) (*File, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	f, err := parseHandle(handle)
	if err != nil {
		handle.Close()
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	f.path, f.closer = path, handle
	return f, nil
}

// Name returns what errors call the file: its path, if it has one.
func (f *File) Name() string { return f.path }

// Close releases the file and fails the reads in progress. Closing twice is
// harmless.
func (f *File) Close() error {
	if f.closed.Swap(true) || f.closer == nil {
		return nil
	}
	err := f.closer.Close()
	for _, part := range f.parts {
		err = errors.Join(err, part.Close())
	}
	return err
}

// inRead names the file in the failure of a read. Nil stays nil.
func (f *File) inRead(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read %s: %w", f.path, err)
}

func parseHandle(handle *os.File) (*File, error) {
	info, err := handle.Stat()
	if err != nil {
		return nil, err
	}
	if err := checkRegular(info); err != nil {
		return nil, err
	}
	return parse(handle, info.Size())
}

func checkRegular(info os.FileInfo) error {
	switch {
	case info.IsDir():
		return fmt.Errorf("%w, want a regular file: %w", syscall.EISDIR, ErrUnsupported)
	case !info.Mode().IsRegular():
		return unsupported("is a pipe, socket or device, want a regular file")
	}
	return nil
}

func parse(data io.ReaderAt, size int64) (*File, error) {
	start := make([]byte, min(size, lengthBytes+1))
	if len(start) == 0 {
		return nil, corrupt("the file is empty")
	}
	if err := readAt(data, start, 0); err != nil {
		return nil, err
	}
	f := &File{data: data, size: size}
	var err error
	switch {
	case isIndex(start):
		f.Format = Safetensors
		f.index, err = f.parseIndex()
	case IsBundle(data, size):
		f.Format, err = Bundle, f.parseBundle()
	default:
		err = f.parseArrays(start)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) parseArrays(start []byte) (err error) {
	if f.Format, err = detect(start); err != nil {
		return err
	}
	switch f.Format {
	case NPY:
		f.Entries, err = parseNpy(f.data, f.size)
	case NPZ:
		f.Entries, f.Strings, err = parseNpz(f.data, f.size)
	case Safetensors:
		f.Entries, f.Metadata, err = parseSafetensors(f.data, f.size)
	}
	return err
}

// detect tells the format from a file's first bytes. Safetensors has no magic
// number: it starts with a length, which may spell a zip signature, then JSON.
func detect(start []byte) (Format, error) {
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	jsonStarts := func(set string) bool {
		return len(start) > lengthBytes && strings.IndexByte(set, start[lengthBytes]) >= 0
	}
	switch {
	case has(npyMagic):
		return NPY, nil
	case jsonStarts("{"):
		return Safetensors, nil
	case has(zipSignature), has("PK\x05\x06"):
		return NPZ, nil
	case jsonStarts(" \t\r\n") && start[lengthBytes-1] == 0:
		return Safetensors, nil
	case len(start) > 1 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5:
		return 0, unsupported("the file is a pickle, which is never loaded; want .npy, .npz or .safetensors")
	}
	return 0, corrupt("the file starts with %q, want the start of a .npy, .npz or .safetensors file", start)
}

// readAt fills dst from bytes that the file had when it was opened.
func readAt(data io.ReaderAt, dst []byte, offset int64) error {
	n, err := data.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case err == io.EOF:
		return corrupt("byte %d is missing: the file has shrunk since it was opened", offset+int64(n))
	}
	return err
}

// byteSize returns the bytes that an array takes in memory. It refuses a shape
// whose strides would overflow even if the array is empty, as NumPy does.
// refuse makes the error for a shape that no array can have.
func byteSize(t dtype.DType, shape []int64, refuse func(string, ...any) error) (int64, error) {
	if len(shape) > MaxRank {
		return 0, unsupported("the shape has %d axes, want at most %d", len(shape), MaxRank)
	}
	size, empty := int64(t.Size()), false
	for _, n := range shape {
		switch {
		case n < 0:
			return 0, refuse("shape %v has a negative length", shape)
		case n == 0:
			empty = true
		case size > math.MaxInt64/n:
			return 0, refuse("shape %v of %v overflows, want fewer than 2^63 bytes", shape, t)
		default:
			size *= n
		}
	}
	if empty {
		return 0, nil
	}
	return size, nil
}
