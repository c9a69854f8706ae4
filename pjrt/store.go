package pjrt

// The key-value callbacks, through which the clients of several processes agree on
// a topology, share autotuning results and set up their collectives.

import (
	"fmt"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Store is a key-value store that the clients of one topology share. Its methods
// are called on any thread. An error keeps its [Code].
type Store interface {
	// Get waits for a value. A timeout of zero is the store's own.
	Get(key string, timeout time.Duration) ([]byte, error)
	// TryGet fails with NotFound instead of waiting.
	TryGet(key string) ([]byte, error)
	Put(key string, value []byte) error
}

// storeValue ends the arguments of both getters.
type storeValue struct {
	value                *byte
	valueSize            uintptr
	valueDeleterCallback uintptr
}

type storeGetArgs struct {
	header
	key           *byte
	keySize       uintptr
	timeoutInMs   int32
	callbackError *uintptr
	userArg       uintptr
	storeValue
}

type storeTryGetArgs struct {
	header
	key           *byte
	keySize       uintptr
	callbackError *uintptr
	userArg       uintptr
	storeValue
}

type storePutArgs struct {
	header
	key           *byte
	keySize       uintptr
	value         *byte
	valueSize     uintptr
	callbackError *uintptr
	userArg       uintptr
}

var (
	stores     keyTable[Store]
	lentValues sync.Map // by address, until the plugin has copied them
)

type storeCallbacks struct{ get, tryGet, put uintptr }

// sharedStoreCallbacks serve every store: purego can make only 2,000 and frees none.
var sharedStoreCallbacks = sync.OnceValue(func() storeCallbacks {
	deleter := purego.NewCallback(func(value uintptr) { lentValues.Delete(value) })
	lend := func(to *storeValue, value []byte, err error) error {
		if err == nil {
			kept := make([]byte, len(value)+1) // so that an empty one has an address of its own
			copy(kept, value)
			lentValues.Store(uintptr(unsafe.Pointer(&kept[0])), kept)
			// The plugin's memory may hold anything, which the collector must not see as a pointer.
			*(*[3]uintptr)(unsafe.Pointer(to)) = [3]uintptr{uintptr(unsafe.Pointer(&kept[0])), uintptr(len(value)), deleter}
		}
		return err
	}
	return storeCallbacks{
		get: purego.NewCallback(func(args *storeGetArgs) uintptr {
			return serveStore(args.userArg, args.callbackError, func(s Store) error {
				value, err := s.Get(goString(args.key, args.keySize), time.Duration(max(args.timeoutInMs, 0))*time.Millisecond)
				return lend(&args.storeValue, value, err)
			})
		}),
		tryGet: purego.NewCallback(func(args *storeTryGetArgs) uintptr {
			return serveStore(args.userArg, args.callbackError, func(s Store) error {
				value, err := s.TryGet(goString(args.key, args.keySize))
				return lend(&args.storeValue, value, err)
			})
		}),
		put: purego.NewCallback(func(args *storePutArgs) uintptr {
			return serveStore(args.userArg, args.callbackError, func(s Store) error {
				return s.Put(goString(args.key, args.keySize), append([]byte{}, unsafe.Slice(args.value, args.valueSize)...))
			})
		}),
	}
})

// serveStore returns null, or a PJRT_Error that the plugin's own function has made.
func serveStore(id uintptr, makeError *uintptr, request func(Store) error) (failure uintptr) {
	err := errorf(FailedPrecondition, "the key-value store has been closed")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the key-value store panicked: %v", cause)
		}
		failure = callbackError(makeError, err)
	}()
	if s := stores.get(id); s != nil {
		err = request(s)
	}
	return 0
}

// NewClientWithStore is NewClient for one of several clients that form a topology.
// The caller calls forget once the client has been destroyed, unless there is an error.
func (p *Plugin) NewClientWithStore(options NamedValues, store Store) (c Client, forget func(), err error) {
	encoded, backing, err := options.encode()
	if err != nil {
		return Client{}, nil, err
	}
	id, callbacks := stores.add(store), sharedStoreCallbacks()
	args := clientCreateArgs{
		createOptions: unsafe.SliceData(encoded), numOptions: uintptr(len(encoded)),
		kvGetCallback: callbacks.get, kvTryGetCallback: callbacks.tryGet, kvPutCallback: callbacks.put,
		kvGetUserArg: id, kvTryGetUserArg: id, kvPutUserArg: id,
	}
	err = clientCreate.call(p, &args)
	runtime.KeepAlive(backing)
	if forget = func() { stores.take(id) }; err != nil {
		forget()
	}
	return Client{p, args.client}, forget, err
}
