package hostmem

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// Pins is the set of spans that one driver has made reachable by a device. Pinning is slow, so a
// span is pinned for its first block, and unpinned only when it goes back to the system or the
// set is closed.
type Pins struct {
	pin func(pages []byte) (io.Closer, error)

	mu    sync.Mutex          // held across the driver's calls, so that none follows Close
	spans map[*span]io.Closer // nil once closed
	bytes atomic.Int64
}

// NewPins returns an empty set, which the caller closes. Pin gets whole pages that overlap no
// others, and returns what unpins them.
func NewPins(pin func(pages []byte) (io.Closer, error)) *Pins {
	return &Pins{pin: pin, spans: map[*span]io.Closer{}}
}

// handover lets one set at a time take a span that is unpinned.
var handover sync.Mutex

// Add pins the memory under a live block. It does nothing if an open set, this or another, has
// done so, since a driver refuses to pin pages twice; nor if this set is closed.
func (p *Pins) Add(b *Block) error {
	s := b.span
	if s.pins.Load() == p {
		return nil
	}
	handover.Lock()
	defer handover.Unlock()
	if holder := s.pins.Load(); holder != nil && holder.isOpen() {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spans == nil {
		return nil
	}
	pinned, err := p.pin(s.bytes())
	if err != nil {
		return err
	}
	p.spans[s] = pinned
	p.bytes.Add(s.size)
	s.pins.Store(p)
	return nil
}

// Bytes returns the size of all the spans in the set.
func (p *Pins) Bytes() int64 { return p.bytes.Load() }

// Close unpins everything. The blocks stay valid as ordinary memory.
func (p *Pins) Close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pinned := range p.spans {
		err = errors.Join(err, pinned.Close())
	}
	p.spans = nil
	p.bytes.Store(0)
	return err
}

func (p *Pins) isOpen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spans != nil
}

// drop unpins a span that is about to be unmapped.
func (p *Pins) drop(s *span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pinned := p.spans[s]; pinned != nil {
		delete(p.spans, s)
		p.bytes.Add(-s.size)
		_ = pinned.Close() // the pages go either way
	}
}
