package goarray

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/pjrt"
)

// ArrayType describes an array that is yet to be made.
type ArrayType struct {
	DType  DType
	Shape  []int64
	Layout Layout
}

// TransferManager supplies the values of arrays that already exist. Until then they
// can be copied, passed to programs, donated and deleted; only reading them waits.
// Its methods may be called from several goroutines.
type TransferManager struct {
	client *Client
	arrays []*awaited
}

// awaited is the promise of one array's values.
type awaited struct {
	spec
	order axisOrder

	mu      sync.Mutex // guards the fields below; held only around copies that end by themselves
	promise promise
	settled bool
	upload  *rawUpload // once a piece has come
	written spans
}

// NewTransferManager makes an array of each type, with no values yet. The caller
// deletes the arrays and closes the manager, in either order.
func NewTransferManager(to Placement, types ...ArrayType) (*TransferManager, []*Array, error) {
	const op = "transfer_manager"
	target, _ := resolve(to)
	if target == nil {
		return nil, nil, fault.Invalid("%s: the placement is nil", op)
	}
	m, arrays := &TransferManager{client: target.client()}, make([]*Array, len(types))
	var err error
	for i := 0; i < len(types) && err == nil; i++ {
		arrays[i], err = m.add(op, types[i], to)
	}
	if err == nil {
		err = m.client.adopt(op, m)
	}
	if err != nil {
		m.Close()
		for _, a := range arrays[:len(m.arrays)] {
			if a != nil {
				a.Delete()
			}
		}
		return nil, nil, err
	}
	return m, arrays, nil
}

func (m *TransferManager) add(op string, t ArrayType, to Placement) (*Array, error) {
	want, committed, err := placedSpec(op, t.DType, t.Shape, to)
	if err != nil {
		return nil, err
	}
	s := &awaited{spec: want}
	if s.order, err = t.Layout.order(len(t.Shape)); err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	return build(op, want, s.order, committed, func(shards shardList) (err error) {
		if s.promise, err = want.promised(shards, async.NewExternal()); err == nil {
			m.arrays = append(m.arrays, s)
		}
		return err
	})
}

// Len returns the number of arrays.
func (m *TransferManager) Len() int { return len(m.arrays) }

// withAwaited calls use, under the lock of an array that still waits for its values.
func (m *TransferManager) withAwaited(op string, i int, use func(*awaited) error) error {
	if i < 0 || i >= len(m.arrays) {
		return fault.Invalid("%s: the index is %d, and the manager has %d arrays", op, i, len(m.arrays))
	}
	if err := m.client.enter(op); err != nil {
		return err
	}
	defer m.client.release()
	s := m.arrays[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.settled {
		return fault.Invalid("%s: array %d has already been filled or failed", op, i)
	}
	if err := use(s); err != nil {
		return m.client.explain(fmt.Errorf("%s: array %d: %w", op, i, err))
	}
	return nil
}

// Transfer gives array i the values of v, which has its type and shape. It copies a
// Host before it returns, and does not wait for an Array, which must not depend on array i.
func (m *TransferManager) Transfer(ctx context.Context, i int, v Value) error {
	const op = "transfer"
	err := m.withAwaited(op, i, func(s *awaited) error {
		if err := s.checkValue(v); err != nil {
			return err
		}
		s.promise.vacate()
		return nil
	})
	if err != nil {
		return err
	}
	values, err := m.arrays[i].store(ctx, v)
	if err == nil {
		defer values.release()
		err = m.withAwaited(op, i, func(s *awaited) error {
			if !s.promise.launched.WaitFor(values.externals()) {
				return fault.Invalid("it cannot be filled from itself, or from a value that waits for it; want one that does not depend on it")
			}
			s.settle().forward(values)
			return nil
		})
	}
	if err != nil {
		m.arrays[i].recount()
	}
	return err
}

func (s *awaited) checkValue(v Value) error {
	var d DType
	var shape []int64
	if a, _ := v.(*Array); a != nil {
		d, shape = a.dtype, a.geometry.Shape
	} else if h, _ := v.(*Host); h != nil {
		d, shape = h.DType, h.Shape
	} else {
		return fault.Invalid("the value is nil; want an Array or a Host")
	}
	if d != s.dtype || !slices.Equal(shape, s.geometry.Shape) {
		return fault.Mistyped("got %s; want %s", typeString(d, shape), s.typeString())
	}
	return nil
}

// store returns v as the array would hold it.
func (s *awaited) store(ctx context.Context, v Value) (shardList, error) {
	a, err := Put(ctx, v, s.sharding)
	if err != nil {
		return nil, err
	}
	defer a.Delete()
	source, err := a.acquire("transfer", wholeShards, nil)
	if err != nil {
		return nil, err
	}
	defer source.release()
	values := make(shardList, len(source))
	if err := s.reorder(source, nil, s.order, values); err != nil {
		values.release()
		return nil, err
	}
	return values, nil
}

// recount undoes vacate, after a transfer that failed.
func (s *awaited) recount() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.settled && s.upload == nil {
		for _, shard := range s.promise.shards {
			shard.relist()
		}
	}
}

// settle ends any raw upload, and returns the promise for the caller to keep.
func (s *awaited) settle() promise {
	if s.upload != nil {
		s.upload.abandon()
	}
	s.settled, s.upload, s.written = true, nil, nil
	return s.promise
}

// TransferRaw copies one piece of array i's stored bytes, of any size and alignment,
// to an offset. The array must lie on one device. It is ready once every byte has been
// written, or after a piece marked last, when the bytes left out are zero.
func (m *TransferManager) TransferRaw(ctx context.Context, i int, offset int64, data []byte, last bool) error {
	return m.withAwaited("transfer_raw", i, func(s *awaited) error {
		if err := s.checkRaw(ctx, hostToDevice, offset, data); err != nil {
			return err
		}
		m.client.countBytes(hostToDevice, int64(len(data)))
		return s.writeRaw(offset, data, last)
	})
}

func (s *awaited) writeRaw(offset int64, data []byte, last bool) (err error) {
	size := s.promise.shards[0].Size
	if size == 0 {
		empty := make(shardList, 1)
		if err = stage(context.Background(), s.spec, empty, func([][]byte) error { return nil }); err == nil {
			s.settle().keep(empty, nil)
		}
		return err
	}
	if s.upload == nil {
		s.promise.vacate()
		if s.upload, err = beginRawUpload(s.sharding.memories[0], s.dtype, s.order.stored(s.geometry.Shape)); err != nil {
			s.promise.shards[0].relist()
			return err
		}
		s.upload.shard.MadeAt.Store(s.promise.shards[0].MadeAt.Load())
	}
	written := s.written.with(span{offset, offset + int64(len(data))})
	if !last && !written.covers(size) {
		if err = s.upload.write(data, offset, false); err == nil {
			s.written = written
		}
		return err
	}
	if err := s.zero(written.gaps(size)); err != nil {
		return err
	}
	upload := s.upload
	s.upload = nil
	shard, err := upload.finish(data, offset)
	s.settle().keep(shardList{shard}, err)
	return err
}

// zeroChunk bounds the memory that it takes to fill a gap.
const zeroChunk = 1 << 20

func (s *awaited) zero(gaps spans) error {
	var zeros []byte
	for _, gap := range gaps {
		for at := gap.start; at < gap.end; at += zeroChunk {
			n := min(gap.end-at, zeroChunk)
			zeros = slices.Grow(zeros[:0], int(n))[:n]
			if err := s.upload.write(zeros, at, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// Fail gives array i an error in place of values, as [NewErrorArray] does.
func (m *TransferManager) Fail(i int, cause error) error {
	return m.withAwaited("fail", i, func(s *awaited) error {
		if cause == nil {
			return fault.Invalid("the error is nil")
		}
		s.settle().keep(nil, carried{cause})
		return nil
	})
}

// Close fails the arrays that are still unfilled, with [pjrt.Aborted], so that nothing
// waits for them for ever. Closing twice is harmless. The error is always nil.
func (m *TransferManager) Close() error {
	for i, s := range m.arrays {
		s.mu.Lock()
		if !s.settled {
			s.settle().keep(nil, carried{fault.Status(pjrt.Aborted, "the transfer manager was closed before array %d was filled", i)})
		}
		s.mu.Unlock()
	}
	m.client.disown(m)
	return nil
}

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
