package goarray

import (
	"errors"
	"fmt"
	"sync/atomic"

	"goarray/pjrt"
)

// DMAMapping is host memory that a client's devices reach directly, so that a GPU
// copies to and from it several times faster.
type DMAMapping struct {
	client   *Client
	data     []byte
	byPlugin bool
	closed   atomic.Bool
}

// DMAMap maps memory, which must overlap no other mapping of the client, and stay
// valid until the mapping or the client is closed. [Put], [Array.ReadRaw] and
// [TransferManager.TransferRaw] then copy it without staging. A CPU reaches all host
// memory already, so there the runtime only keeps the list.
func (c *Client) DMAMap(data []byte) (*DMAMapping, error) {
	const op = "dma_map"
	if len(data) == 0 {
		return nil, refuse(ErrInvalid, "%s: the memory is empty", op)
	}
	if err := c.enter(op); err != nil {
		return nil, err
	}
	m := &DMAMapping{client: c, data: data}
	err := m.open(op)
	if err == nil {
		err = c.adopt(op, m)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *DMAMapping) open(op string) error {
	c, start := m.client, addressOf(m.data)
	c.mu.Lock()
	for other := range c.mappings {
		if at := addressOf(other.data); at < start+uintptr(len(m.data)) && start < at+uintptr(len(other.data)) {
			c.mu.Unlock()
			return refuse(ErrInvalid, "%s: the %d bytes at %#x overlap the mapping of %d at %#x", op, len(m.data), start, len(other.data), at)
		}
	}
	c.mappings[m] = struct{}{}
	c.mu.Unlock()
	err := c.handle.DMAMap(m.data)
	m.byPlugin = err == nil
	switch {
	case !errors.Is(err, pjrt.Unimplemented) && err != nil:
		return fmt.Errorf("%s: %w", op, err)
	case err != nil && c.platform != "cpu":
		return fmt.Errorf("%s: %w", op, c.unimplemented("DMA mapping"))
	}
	return nil
}

// Close unmaps the memory. No call may still be copying it. Closing twice is harmless.
func (m *DMAMapping) Close() (err error) {
	if m.closed.Swap(true) {
		return nil
	}
	c := m.client
	if m.byPlugin {
		err = c.handle.DMAUnmap(m.data)
	}
	c.mu.Lock()
	delete(c.mappings, m)
	c.mu.Unlock()
	c.disown(m)
	c.release()
	return err
}

// IsDMAMapped reports whether all of data lies within one mapping.
func (c *Client) IsDMAMapped(data []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for m := range c.mappings {
		if at := addressOf(data) - addressOf(m.data); at < uintptr(len(m.data)) && len(data) <= len(m.data)-int(at) {
			return true
		}
	}
	return false
}
