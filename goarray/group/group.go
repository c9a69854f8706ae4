package group

import (
	"context"
	"errors"
	"time"

	"goarray/goarray/internal/fault"
)

const (
	// DefaultTimeout bounds a wait for another process.
	DefaultTimeout = 5 * time.Minute
	// MaxKeySize and MaxValueSize bound a store's entries, in bytes.
	MaxKeySize, MaxValueSize = 4 << 10, 32 << 20
	// AnyProcess as a [Message]'s Peer accepts every sender.
	AnyProcess = -1
)

// ErrInvalid is an argument whose value cannot work.
var ErrInvalid = errors.New("group: invalid argument")

// Member is one process's end of a group. It is safe for concurrent use.
type Member interface {
	ProcessIndex() int
	ProcessCount() int
	// Store returns the store of that name, which all members see. Names that
	// start with "goarray" are the runtime's.
	Store(name string) Store
	// Send returns once the peer has the message. It calls done, unless that is
	// nil, exactly once, when it no longer reads the data: after a failure, that
	// may be after it has returned.
	Send(ctx context.Context, m Message, done func()) error
	// Expect makes room for a message without waiting. The caller must call
	// wait, once; when that returns, nothing writes to the data any more.
	Expect(m Message) (wait func(context.Context) error)
	// Hold keeps the member from leaving its group until release is called, once.
	// It is for a Send that will be made in the background.
	Hold() (release func())
	// Bound derives a context that also ends, with the reason as its cause, at
	// the group's timeout or when the group fails.
	Bound(ctx context.Context) (context.Context, context.CancelFunc)
}

// Message is bytes to send, or the room for them.
type Message struct {
	Peer int
	// Tag pairs a Send with an Expect. Only one of each may be pending for a tag and a peer.
	Tag string
	// Kind describes the data to people. Both ends fail unless they agree on it and on the size.
	Kind string
	Data []byte
	// Expected makes a Send fail at once, with NotFound, if the peer has no room for it yet.
	Expected bool
}

// Store maps keys to values, for as long as its group lasts.
type Store interface {
	// Set fails with AlreadyExists if the key has a value, unless overwrite is true.
	Set(ctx context.Context, key string, value []byte, overwrite bool) error
	// Get waits until the key has a value.
	Get(ctx context.Context, key string) ([]byte, error)
	// TryGet fails with NotFound if the key has no value.
	TryGet(ctx context.Context, key string) ([]byte, error)
	// List returns the entries whose keys start with prefix.
	List(ctx context.Context, prefix string) (map[string][]byte, error)
	// Delete removes a key, if it is there.
	Delete(ctx context.Context, key string) error
}

// CheckEntry refuses a key or a value that no store takes.
func CheckEntry(op, key string, value []byte) error {
	if key == "" || len(key) > MaxKeySize {
		return Invalid("%s: the key has %d bytes; want 1 to %d", op, len(key), MaxKeySize)
	}
	if len(value) > MaxValueSize {
		return Invalid("%s: the value of %q has %d bytes; want at most %d, and send larger data as an array", op, key, len(value), MaxValueSize)
	}
	return nil
}

// Invalid returns an error of the kind [ErrInvalid].
func Invalid(format string, args ...any) error { return fault.Refuse(ErrInvalid, format, args...) }
