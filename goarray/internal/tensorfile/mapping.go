package tensorfile

import (
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Alignment is what the offset of an array must be a multiple of for XLA to use it in place.
const Alignment = 64

// mapping is a whole file in memory, for as long as it has users. One for each array would
// soon use up what the kernel allows a process.
type mapping struct {
	mu    sync.Mutex // guards the fields below
	data  []byte
	users int
}

// Mappable reports whether the file holds the array just as a CPU device would.
func (e *Entry) Mappable() bool {
	return e.size > 0 && e.offset%Alignment == 0 && e.member == nil && e.decoded == nil && !e.swapped && !e.DType.Packed() && (!e.fortran || len(e.Shape) < 2)
}

// Map returns the elements of Entries[entry] in the file's own pages, or nil if the array is not
// [Entry.Mappable] or is not in a file. They are valid until release is called, once, even after Close.
// A write to them changes a private copy of the page, never the file.
func (f *File) Map(entry int) (data []byte, release func(), err error) {
	e := &f.Entries[entry]
	if e.part != nil {
		f = e.part
	}
	handle, isFile := f.data.(*os.File)
	if !isFile || !e.Mappable() {
		return nil, nil, nil
	}
	if f.closed.Load() {
		return nil, nil, f.inRead(fs.ErrClosed)
	}
	// Touching a page beyond the file's end is fatal, so look once more.
	if err := readAt(handle, make([]byte, 1), e.offset+e.size-1); err != nil {
		return nil, nil, f.inRead(err)
	}
	m := &f.mapping
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.users == 0 {
		if m.data, err = mapWhole(handle, f.size); err != nil {
			return nil, nil, &fs.PathError{Op: "mmap", Path: f.path, Err: err}
		}
	}
	m.users++
	return m.data[e.offset:][:e.size:e.size], m.release, nil
}

func mapWhole(handle *os.File, size int64) (data []byte, err error) {
	raw, err := handle.SyscallConn()
	if err != nil {
		return nil, err
	}
	// The pages are writable because those who import a view of them may ignore that it is read-only.
	if closed := raw.Control(func(fd uintptr) {
		data, err = unix.Mmap(int(fd), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_NORESERVE)
	}); closed != nil {
		return nil, closed
	}
	return data, err
}

func (m *mapping) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.users--; m.users == 0 {
		_ = unix.Munmap(m.data) // which fails only for what is not a mapping
		m.data = nil
	}
}
