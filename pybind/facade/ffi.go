package facade

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"unicode/utf8"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/pybind/internal/bridge"
)

// pythonData names the user data that is Python's key for an ExecuteContext.
const pythonData = "goarray.python"

// callPython passes details as JSON.
func callPython(receiver int64, index int, details map[string]any, operands, results []ffi.Buffer) error {
	text, err := json.Marshal(details)
	if err != nil {
		return err
	}
	return bridge.CallPython(uintptr(receiver), index, text, operands, results)
}

// describeAttribute keeps what JSON would lose: the type and the bits of numbers, and
// the bytes of a string that is not text.
func describeAttribute(value any) any {
	switch v := value.(type) {
	case nil:
		return nil
	case string:
		if !utf8.ValidString(v) {
			return []any{"bytes", true, []byte(v)}
		}
		return v
	case map[string]any:
		described := map[string]any{}
		for name, item := range v {
			described[name] = describeAttribute(item)
		}
		return described
	}
	element := reflect.TypeOf(value)
	isArray := element.Kind() == reflect.Slice
	if isArray {
		element = element.Elem()
	}
	data, _ := binary.Append([]byte{}, binary.NativeEndian, value) // every number has a fixed size
	return []any{element.String(), isArray, data}
}

// RegisterPythonTarget makes a receiver, which is lent for good, the handler of a target.
func RegisterPythonTarget(name string, receiver int64) bool {
	return act(func() error {
		return ffi.RegisterReentrant(name, func(call *ffi.Call) error {
			device, err := call.Device()
			if err != nil {
				return err
			}
			return callPython(receiver, 0, map[string]any{
				"device": device, "context": call.UserData(pythonData), "attributes": describeAttribute(call.Attributes()),
				"results": listOf(call.Results, func(b ffi.Buffer) any { return []any{b.DType, append([]int64{}, b.Shape...)} }),
			}, call.Args, call.Results)
		})
	})
}

// RegisterCTarget makes the C function at an address the handler of a target.
func RegisterCTarget(name, platform string, address int64) bool {
	return act(func() error { return ffi.RegisterPointer(name, platform, uintptr(address)) })
}

// UserDataTypeID returns the number under which C handlers find the user data of a name.
func UserDataTypeID(name string) int64 { return ffi.TypeID(name) }

// SetUserData gives the calling thread's runs Python's key for their user data, and by
// name, the addresses that are for C handlers. With a key of 0 they have none.
func SetUserData(key int64, addresses string) bool {
	return act(func() error {
		var ctx context.Context
		if key != 0 {
			ctx = ffi.WithUserData(bridge.Context, pythonData, key)
			for name, address := range decode[map[string]ffi.Pointer](addresses) {
				ctx = ffi.WithUserData(ctx, name, address)
			}
		}
		bridge.SetRunContext(ctx)
		return nil
	})
}

// BusyInBackground returns 1 if any client has work under way, such as an abandoned run.
func BusyInBackground() int64 {
	if goarray.Idle() {
		return 0
	}
	return 1
}

// SetHostCallbacks gives an executable a table whose entries are served by a receiver,
// which it calls with their indexes. It gives the receiver back exactly once.
func SetHostCallbacks(executable, receiver int64, entries string) bool {
	return act(func() (err error) {
		h := goarray.HostCallbacks{
			Send: map[int64]goarray.SendFunc{}, Receive: map[int64]goarray.ReceiveFunc{},
			Done: func() { bridge.GiveBack(uintptr(receiver)) },
		}
		defer func() {
			if err != nil {
				h.Done()
			}
		}()
		for i, entry := range decode[[]struct {
			Send, Receive     *int64
			Operands, Results []goarray.Channel
		}](entries) {
			switch {
			case entry.Send != nil && h.Send[*entry.Send] == nil:
				h.Send[*entry.Send] = pythonSend(receiver, i)
			case entry.Receive != nil && h.Receive[*entry.Receive] == nil:
				h.Receive[*entry.Receive] = pythonReceive(receiver, i)
			case entry.Send != nil || entry.Receive != nil:
				return fmt.Errorf("host callback %d has the channel of an earlier one; want one for each: %w", i, goarray.ErrInvalid)
			case entry.Operands != nil:
				h.OverChannels = append(h.OverChannels, goarray.ChannelCallback{
					Operands: entry.Operands, Results: entry.Results,
					Func: func(_ context.Context, _ int, operands, results []ffi.Buffer) error {
						return bridge.CallPython(uintptr(receiver), i, nil, operands, results)
					},
				})
			default:
				h.Functions = append(h.Functions, func(call *ffi.Call) error {
					return bridge.CallPython(uintptr(receiver), i, nil, call.Args, call.Results)
				})
			}
		}
		return executableOf(executable).SetHostCallbacks(h)
	})
}

func pythonSend(receiver int64, index int) goarray.SendFunc {
	return func(_ context.Context, c goarray.Chunk) error {
		data := ffi.Buffer{DType: dtype.Uint8, Shape: []int64{int64(len(c.Data))}, Data: c.Data}
		return callPython(receiver, index, map[string]any{"device": c.Device, "total": c.TotalBytes, "done": c.Done}, []ffi.Buffer{data}, nil)
	}
}

func pythonReceive(receiver int64, index int) goarray.ReceiveFunc {
	return func(_ context.Context, s *goarray.Stream) error {
		return callPython(receiver, index, map[string]any{
			"stream": bridge.NewHandle(s), "device": s.Device(), "total": s.TotalBytes(), "granule": s.GranuleSize(),
		}, nil, nil)
	}
}

// AddChunk adds the bytes of a blob to a stream, and returns how many that has.
func AddChunk(stream, blob int64) int64 {
	return bridge.Protect(func() (int64, error) {
		s := bridge.Get[*goarray.Stream](stream)
		err := s.AddChunk(blobOf(blob))
		return s.CurrentBytes(), err
	})
}
