package pjrt

// A plugin's own transfers between a running program and the host.

import (
	"errors"
	"runtime"
	"structs"
	"unsafe"

	"github.com/ebitengine/purego"
)

// HostTransfers has the functions for a program's send and recv operations, by
// channel. They are called on threads of the plugin, with a number below the launch's count of
// devices. XLA's GPU plugin makes that the replica, for all of its partitions. Their arguments are valid until they return.
type HostTransfers struct {
	// Send takes a value of total bytes in one or more chunks, of which the last is done.
	Send map[int64]func(device int, chunk []byte, total int64, done bool) error
	// Receive has no way to fail, and the program may wait until the stream is full.
	Receive map[int64]func(device int, stream Stream)
}

type chunk struct {
	_          structs.HostLayout
	data       *byte
	size       uintptr
	deleter    uintptr
	deleterArg uintptr
}

type sendCallbackInfo struct {
	_            structs.HostLayout
	channelID    int64
	userArg      uintptr
	sendCallback uintptr
}

type recvCallbackInfo struct {
	_            structs.HostLayout
	channelID    int64
	userArg      uintptr
	recvCallback uintptr
}

type streamArgs struct {
	header
	stream uintptr
}

type streamAddChunkArgs struct {
	header
	stream           uintptr
	chunk            *chunk
	transferComplete uintptr
}

type streamTotalArgs struct {
	header
	stream     uintptr
	totalBytes int64
}

type streamGranuleArgs struct {
	header
	stream             uintptr
	granuleSizeInBytes int64
}

var (
	_              = mirror[sendCallbackInfo]("SendCallbackInfo")
	_              = mirror[recvCallbackInfo]("RecvCallbackInfo")
	streamDestroy  = define[streamArgs]("CopyToDeviceStream_Destroy")
	streamAddChunk = define[streamAddChunkArgs]("CopyToDeviceStream_AddChunk")
	streamTotal    = define[streamTotalArgs]("CopyToDeviceStream_TotalBytes")
	streamGranule  = define[streamGranuleArgs]("CopyToDeviceStream_GranuleSize")
)

// channelEnd is one function on one device.
type channelEnd struct {
	plugin  *Plugin
	device  int
	send    func(int, []byte, int64, bool) error
	receive func(int, Stream)
}

var channelEnds keyTable[channelEnd]

var sendCallback = purego.NewCallback(func(c *chunk, newError *uintptr, total uintptr, done bool, key uintptr) uintptr {
	return serve(newError, "a send function", func() error {
		if c.deleter != 0 {
			defer purego.SyscallN(c.deleter, uintptr(unsafe.Pointer(c.data)), c.deleterArg)
		}
		end := channelEnds.get(key)
		return end.send(end.device, unsafe.Slice(c.data, c.size), int64(total), done)
	})
})

var receiveCallback = purego.NewCallback(func(stream, key uintptr) {
	defer setFloatModes(keepSubnormals())
	defer func() { _ = recover() }()
	end := channelEnds.get(key)
	defer streamDestroy.call(end.plugin, &streamArgs{stream: stream})
	end.receive(end.device, Stream{end.plugin, stream})
})

// SetHostTransfers gives t to the next execution. The caller calls end once that has
// ended on every device.
func (l *Launch) SetHostTransfers(t HostTransfers) (end func()) {
	var keys []uintptr
	key := func(end channelEnd) uintptr {
		keys = append(keys, channelEnds.add(end))
		return keys[len(keys)-1]
	}
	var pins runtime.Pinner
	sends, receives := make([]*sendCallbackInfo, len(l.events)), make([]*recvCallbackInfo, len(l.events))
	for device := range l.events {
		var s []sendCallbackInfo
		var r []recvCallbackInfo
		for channel, f := range t.Send {
			s = append(s, sendCallbackInfo{channelID: channel, userArg: key(channelEnd{l.plugin, device, f, nil}), sendCallback: sendCallback})
		}
		for channel, f := range t.Receive {
			r = append(r, recvCallbackInfo{channelID: channel, userArg: key(channelEnd{l.plugin, device, nil, f}), recvCallback: receiveCallback})
		}
		sends[device], receives[device] = unsafe.SliceData(s), unsafe.SliceData(r)
	}
	pins.Pin(&sends[0])
	pins.Pin(&receives[0])
	o := &l.options
	o.sendCallbacks, o.numSendOps = uintptr(unsafe.Pointer(&sends[0])), uintptr(len(t.Send))
	o.recvCallbacks, o.numRecvOps = uintptr(unsafe.Pointer(&receives[0])), uintptr(len(t.Receive))
	return func() {
		o.sendCallbacks, o.numSendOps, o.recvCallbacks, o.numRecvOps = 0, 0, 0, 0
		pins.Unpin()
		for _, key := range keys {
			channelEnds.take(key)
		}
	}
}

// Stream takes the bytes of a value that a program receives.
type Stream struct {
	plugin *Plugin
	handle uintptr
}

// Sizes returns the bytes that the stream takes in all, and the number of which
// each chunk's size is a multiple.
func (s Stream) Sizes() (total, granule int64, err error) {
	t, g := streamTotalArgs{stream: s.handle}, streamGranuleArgs{stream: s.handle}
	err = errors.Join(streamTotal.call(s.plugin, &t), streamGranule.call(s.plugin, &g))
	return t.totalBytes, g.granuleSizeInBytes, err
}

// AddChunk sends a copy of data to the device, and waits until it is there.
func (s Stream) AddChunk(data []byte) error {
	data = append([]byte{}, data...)
	key := waiters.add(waiter{s.plugin, func(error) { runtime.KeepAlive(data) }})
	args := streamAddChunkArgs{stream: s.handle, chunk: &chunk{
		data: unsafe.SliceData(data), size: uintptr(len(data)), deleter: deleteCallback, deleterArg: key,
	}}
	if err := streamAddChunk.call(s.plugin, &args); err != nil {
		waiters.take(key)
		return err
	}
	arrived := Event{s.plugin, args.transferComplete}
	defer arrived.Destroy()
	return arrived.Await()
}
