package tensorfile

import (
	"bufio"
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"sync/atomic"
)

// inflateStep bounds the input and the output of one step of inflation, and so
// the time until it notices a stop.
const inflateStep = 64 << 10

var errStopped = errors.New("stopped")

// source supplies an array's elements, in the file's order.
type source interface {
	// fill fills dst, which is not empty, from a byte offset into the elements.
	fill(dst []byte, offset int64) error
}

// newSource returns e's elements. If e is sequential, the source serves one
// goroutine and ascending offsets only, and fails once stop is set.
func newSource(data io.ReaderAt, e *Entry, stop *atomic.Bool) source {
	switch m := e.member; {
	case e.decoded != nil:
		return seekSource{bytes.NewReader(e.decoded), 0}
	case e.sequential():
		compressed := stoppable{io.NewSectionReader(data, m.start, m.stored), stop}
		inflater := flate.NewReader(bufio.NewReaderSize(compressed, int(min(m.stored, inflateStep))))
		return &inflateSource{stream: stoppable{inflater, stop}, next: -e.offset}
	case m != nil:
		return seekSource{data, m.start + e.offset}
	case e.nibbles:
		return nibbleSource{seekSource{data, e.offset}}
	}
	return seekSource{data, e.offset}
}

func (e *Entry) sequential() bool { return e.member != nil && e.member.deflated }

type seekSource struct {
	data io.ReaderAt
	base int64
}

func (s seekSource) fill(dst []byte, offset int64) error { return readAt(s.data, dst, s.base+offset) }

type inflateSource struct {
	stream io.Reader
	next   int64 // offset of the stream's next byte; negative within the header
}

func (s *inflateSource) fill(dst []byte, offset int64) error {
	_, err := io.CopyN(io.Discard, s.stream, offset-s.next)
	if err == nil {
		_, err = io.ReadFull(s.stream, dst)
	}
	if err != nil {
		return readFailure("the deflated data", err)
	}
	s.next = offset + int64(len(dst))
	return nil
}

type stoppable struct {
	r    io.Reader
	stop *atomic.Bool
}

func (s stoppable) Read(dst []byte) (int, error) {
	if s.stop.Load() {
		return 0, errStopped
	}
	return s.r.Read(dst)
}
