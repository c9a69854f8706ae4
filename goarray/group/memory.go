package group

import (
	"bytes"
	"context"
	"strings"
	"sync"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/mailbox"
	"goarray/pjrt"
)

// InMemory returns the members of a group whose "processes" all lie in this one.
// Clients that are made with them, each on a goroutine of its own, form one topology.
func InMemory(count int) []Member {
	g := &memoryGroup{boxes: make([]mailbox.Box, max(count, 0)), stores: map[string]*memoryStore{}}
	members := make([]Member, len(g.boxes))
	for i := range members {
		members[i] = memoryMember{g, i}
	}
	return members
}

type memoryGroup struct {
	boxes []mailbox.Box

	mu     sync.Mutex
	stores map[string]*memoryStore
}

type memoryMember struct {
	*memoryGroup
	index int
}

func (m memoryMember) ProcessIndex() int { return m.index }
func (m memoryMember) ProcessCount() int { return len(m.boxes) }

func (m memoryMember) Store(name string) Store {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stores[name] == nil {
		m.stores[name] = &memoryStore{values: map[string][]byte{}}
	}
	return m.stores[name]
}

func (m memoryMember) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := mailbox.WithTimeout(ctx, DefaultTimeout)
	return ctx, func() { cancel(nil) }
}

func (m memoryMember) Hold() func() { return func() {} }

func (m memoryMember) Send(ctx context.Context, message Message, done func()) error {
	if done != nil {
		defer done()
	}
	if message.Peer < 0 || message.Peer >= len(m.boxes) {
		return Invalid("send: there is no process %d; want 0 to %d", message.Peer, len(m.boxes)-1)
	}
	ctx, cancel := m.Bound(ctx)
	defer cancel()
	slot, err := m.boxes[message.Peer].Claim(ctx, mailbox.Envelope{
		From: m.index, Tag: message.Tag, Kind: message.Kind, Size: int64(len(message.Data)), Expected: message.Expected,
	})
	if err == nil {
		err = slot.End(slot.Fill(len(message.Data), func(to []byte) { copy(to, message.Data) }))
	}
	return fault.Explain(err, "sending to process %d", message.Peer)
}

func (m memoryMember) Expect(message Message) func(context.Context) error {
	if message.Peer < AnyProcess || message.Peer >= len(m.boxes) {
		return func(context.Context) error {
			return Invalid("receive: there is no process %d; want 0 to %d", message.Peer, len(m.boxes)-1)
		}
	}
	slot := m.boxes[m.index].Expect(mailbox.Envelope{From: message.Peer, Tag: message.Tag, Kind: message.Kind}, message.Data)
	return func(ctx context.Context) error {
		ctx, cancel := m.Bound(ctx)
		defer cancel()
		if message.Peer == AnyProcess {
			return fault.Explain(slot.Wait(ctx), "receiving from any process")
		}
		return fault.Explain(slot.Wait(ctx), "receiving from process %d", message.Peer)
	}
}

type memoryStore struct {
	mu      sync.Mutex
	values  map[string][]byte
	changed async.Signal // after each Set
}

func (s *memoryStore) Set(_ context.Context, key string, value []byte, overwrite bool) error {
	if err := CheckEntry("set", key, value); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.values[key]; taken && !overwrite {
		return fault.Status(pjrt.AlreadyExists, "set %q: the key has a value; allow overwriting, or delete it first", key)
	}
	s.values[key] = bytes.Clone(value)
	s.changed.Notify()
	return nil
}

func (s *memoryStore) look(key string) (value []byte, found bool, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, found = s.values[key]
	return bytes.Clone(value), found, s.changed.Next()
}

func (s *memoryStore) Get(ctx context.Context, key string) ([]byte, error) {
	if err := CheckEntry("get", key, nil); err != nil {
		return nil, err
	}
	ctx, cancel := mailbox.WithTimeout(ctx, DefaultTimeout)
	defer cancel(nil)
	for {
		value, found, changed := s.look(key)
		if found {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fault.Explain(context.Cause(ctx), "get %q", key)
		}
	}
}

func (s *memoryStore) TryGet(_ context.Context, key string) ([]byte, error) {
	if err := CheckEntry("get", key, nil); err != nil {
		return nil, err
	}
	if value, found, _ := s.look(key); found {
		return value, nil
	}
	return nil, fault.Status(pjrt.NotFound, "get %q: the key has no value", key)
}

func (s *memoryStore) List(_ context.Context, prefix string) (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := map[string][]byte{}
	for key, value := range s.values {
		if strings.HasPrefix(key, prefix) {
			entries[key] = bytes.Clone(value)
		}
	}
	return entries, nil
}

func (s *memoryStore) Delete(_ context.Context, key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.values, key)
	return CheckEntry("delete", key, nil)
}
