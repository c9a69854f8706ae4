package facade

import (
	"context"

	"goarray/goarray"
	"goarray/pybind/internal/bridge"
)

// Pin pins an array's device memory until the handle is released.
func Pin(array int64) int64 {
	return handle(func() (any, error) { return arrayOf(array).Pin(bridge.Context) })
}

// PinAddress returns where a pin's values are.
func PinAddress(pin int64) uint64 {
	return bridge.Protect(func() (uint64, error) { return uint64(bridge.Get[*goarray.Pin](pin).Address()), nil })
}

// Import makes an array of foreign device memory. owner is a reference to a
// Python object, which it gives back exactly once.
func Import(client, device int64, memory string, mode int64, owner uint64) int64 {
	return handle(func() (any, error) {
		m := decode[goarray.DeviceMemory](memory)
		m.Done = func() { bridge.GiveBack(uintptr(owner)) }
		return goarray.Import(bridge.Context, m, deviceOf(client, device), goarray.Mode(mode))
	})
}

// ready carries the keys of watched arrays to the one Python thread that runs
// their callbacks, so that no thread of Go's or the plugin's needs the GIL.
var ready = make(chan int64)

// Watch makes NextReady return key once the work behind an array has ended.
func Watch(array, key int64) bool {
	return act(func() error {
		completion, err := arrayOf(array).Completion()
		if err == nil {
			go func() {
				_ = completion.Wait(context.Background()) // the callback asks the array for it
				ready <- key
			}()
		}
		return err
	})
}

// NextReady blocks until a watched array is ready, and returns its key.
func NextReady() int64 { return <-ready }
