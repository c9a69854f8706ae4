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

	mu        sync.Mutex          // held while the driver pins, so that it does not after Close
	spans     map[*span]io.Closer // nil once closed
	unpinning sync.WaitGroup      // outside mu, since a driver may first wait for the device
	bytes     atomic.Int64
}

// NewPins returns an empty set, which the caller closes. Pin gets whole pages that overlap no
// others, and returns what unpins them.
func NewPins(pin func(pages []byte) (io.Closer, error)) *Pins {
	return &Pins{pin: pin, spans: map[*span]io.Closer{}}
}

// handover lets one set at a time take a span that is unpinned.
var handover sync.Mutex

// Add pins the memory under a live block that no transfer is using, unless this set is closed. A
// driver refuses to pin pages twice, so another set that has them lets go first. If other blocks
// lie in the same pages, it keeps them.
func (p *Pins) Add(b *Block) error {
	s := b.span
	if s.pins.Load() == p {
		return nil
	}
	if holder := s.pins.Load(); holder != nil && s.class.size > maxShared {
		holder.drop(s)
	}
	handover.Lock()
	defer handover.Unlock()
	if holder := s.pins.Load(); holder != nil && holder.has(s) {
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
	p.unpinning.Wait()
	p.spans = nil
	p.bytes.Store(0)
	return err
}

func (p *Pins) has(s *span) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spans[s] != nil
}

// drop unpins a span that no transfer is using.
func (p *Pins) drop(s *span) {
	p.mu.Lock()
	pinned := p.spans[s]
	if pinned == nil {
		p.mu.Unlock()
		return
	}
	delete(p.spans, s)
	p.bytes.Add(-s.size)
	p.unpinning.Add(1)
	p.mu.Unlock()
	defer p.unpinning.Done()
	_ = pinned.Close() // the pages go either way
}
