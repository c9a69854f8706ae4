package goarray

import (
	"runtime"
	"unsafe"

	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// maxInlet is the size up to which a host argument goes through an inlet.
const maxInlet = 4 << 10

// inlet is a CPU buffer that an executable keeps for one parameter. Making and
// destroying a buffer costs as much as running a small program, so a small host
// argument is copied into the same one each time.
type inlet struct {
	shard *storage // the executable's own, so not in the client's counts
	data  []byte
}

// takesInlet reports whether the program only reads the argument, whole, in place.
func (p *port) takesInlet() bool {
	size := p.hostBytes(p.geometry.Shape)
	return p.direct() && !p.donated && p.order == nil && len(p.sharding.memories) == 1 && size > 0 && size <= maxInlet
}

// fill copies h into the inlet and returns a reference to its shard, or nil if h
// is not dense and normal, or the plugin will not read the inlet in place.
func (in *inlet) fill(p *port, h *Host) *storage {
	values, fits := h.asShard()
	if !fits || in.shard == nil && !in.open(p) {
		return nil
	}
	p.client().countBytes(hostToDevice, int64(copy(in.data, values)))
	return in.shard.retain()
}

func (in *inlet) open(p *port) bool {
	size := p.hostBytes(p.geometry.Shape)
	room := make([]byte, size+quirks.ZeroCopyAlignment)
	data := room[-addressOf(room)%quirks.ZeroCopyAlignment:][:size]
	buffer, done, err := p.hostBuffer(0, data, pjrt.ImmutableZeroCopy)
	if err != nil {
		return false
	}
	p.client().watch(done, func(error) { runtime.KeepAlive(data) })
	if address, _ := buffer.Pointer(); address != unsafe.Pointer(&data[0]) {
		buffer.Destroy()
		return false
	}
	in.data, in.shard = data, &storage{memory: p.sharding.memories[0], ownership: shared, buffer: buffer}
	in.shard.refs.Store(1) // never released: close destroys the buffer
	return true
}

// close lets go of the buffer. A run that still reads it keeps its memory.
func (in *inlet) close() {
	if in.shard != nil {
		in.shard.buffer.Destroy()
	}
	*in = inlet{}
}

func (c *call) closeInlets() {
	if c != nil {
		for i := range c.inlets {
			c.inlets[i].close()
		}
	}
}
