package goarray

import (
	"fmt"
	"slices"
	"sync/atomic"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/sharding"
)

// Placement says where an array goes. A [*Sharding] spreads it, and a [*Device]
// or [*Memory] holds it whole; these commit it to that place. A [*Client] puts
// it on its default device uncommitted, so that a program may move it.
type Placement interface {
	place() (to *Sharding, committed bool)
}

func (s *Sharding) place() (*Sharding, bool) { return s, true }

func (m *Memory) place() (*Sharding, bool) {
	if m == nil {
		return nil, false
	}
	return m.whole, true
}

func (d *Device) place() (*Sharding, bool) {
	if d == nil {
		return nil, false
	}
	return d.standard.whole, true
}

func (c *Client) place() (*Sharding, bool) {
	if c == nil {
		return nil, false
	}
	return c.devices[0].standard.whole, false
}

// Sharding is a tiling of arrays over a list of devices, in one kind of memory.
// It is immutable, and not tied to one shape: sizes need not divide.
type Sharding struct {
	memories   []*Memory
	local      *localPart // nil unless some are other processes'
	hlo        *sharding.HLO
	geometries [32]atomic.Pointer[sharding.Layout] // recent ones, by a hash of the shape
}

// NewSharding tiles arrays over devices, which tiling numbers by their position
// in the list. An empty memoryKind is the default memory.
func NewSharding(devices []*Device, tiling *sharding.HLO, memoryKind string) (*Sharding, error) {
	if err := checkDevices("sharding", devices); err != nil {
		return nil, err
	}
	if tiling == nil {
		return nil, fault.Invalid("sharding: the tiling is nil; want one such as sharding.Replicated()")
	}
	s := &Sharding{hlo: tiling, memories: make([]*Memory, len(devices))}
	for i, d := range devices {
		var err error
		if s.memories[i], err = d.Memory(memoryKind); err != nil {
			return nil, fmt.Errorf("sharding: %w", err)
		}
	}
	s.local = localPartOf(s.memories)
	_, err := s.geometryOf(make([]int64, max(tiling.Rank(), 0)))
	if err != nil {
		return nil, err
	}
	return s, nil
}

func checkDevices(op string, devices []*Device) error {
	if len(devices) == 0 || slices.Contains(devices, nil) {
		return fault.Invalid("%s: the devices are %v; want at least one, and none nil", op, devices)
	}
	seen := make(map[*Device]bool, len(devices))
	for _, d := range devices {
		if d.client != devices[0].client {
			return fault.Invalid("%s: %s and %s belong to different clients; want devices of one", op, devices[0], d)
		}
		if seen[d] {
			return fault.Invalid("%s: device %s appears twice; want distinct devices", op, d)
		}
		seen[d] = true
	}
	return nil
}

// Devices returns the devices, in the order that the tiling numbers them.
func (s *Sharding) Devices() []*Device { return lists.Map(s.memories, (*Memory).Device) }

// NumDevices returns the length of Devices.
func (s *Sharding) NumDevices() int { return len(s.memories) }

// Tiling returns the sharding without its devices.
func (s *Sharding) Tiling() *sharding.HLO { return s.hlo }

// MemoryKind returns the kind of memory that holds the shards.
func (s *Sharding) MemoryKind() string { return s.memories[0].kind }

// String gives the tiling, the devices and the memory kind.
func (s *Sharding) String() string {
	if len(s.memories) == 1 {
		return s.memories[0].String()
	}
	return fmt.Sprintf("%s over %v in %s memory", s.hlo, s.Devices(), s.MemoryKind())
}

func (s *Sharding) client() *Client { return s.memories[0].device.client }

// geometryOf returns where an array of the given shape lies. It does not keep shape.
func (s *Sharding) geometryOf(shape []int64) (*sharding.Layout, error) {
	hash := uint64(len(shape))
	for _, n := range shape {
		hash = (hash + uint64(n)) * 0x9E3779B97F4A7C15
	}
	recent := &s.geometries[hash>>32%uint64(len(s.geometries))]
	if l := recent.Load(); l != nil && slices.Equal(l.Shape, shape) {
		return l, nil
	}
	l, err := s.hlo.Place(slices.Clone(shape), len(s.memories))
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	recent.Store(l)
	return l, nil
}

// positions maps each memory to its position in the device list.
func (s *Sharding) positions() map[*Memory]int {
	at := make(map[*Memory]int, len(s.memories))
	for i, m := range s.memories {
		at[m] = i
	}
	return at
}

// Uncommitted returns a placement that puts an array where p does, and leaves a
// program free to move it.
func Uncommitted(p Placement) Placement {
	to, _ := resolve(p)
	return uncommitted{to}
}

// uncommitted is one pointer, so that it takes no allocation to be a Placement.
type uncommitted struct{ to *Sharding }

func (u uncommitted) place() (*Sharding, bool) { return u.to, false }

// resolve returns nil for any nil placement.
func resolve(p Placement) (to *Sharding, committed bool) {
	if p == nil {
		return nil, false
	}
	return p.place()
}
