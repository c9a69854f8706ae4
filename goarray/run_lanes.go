package goarray

// Running a program in a lane, which reads the arguments where they lie. Package lanes says why.

import (
	"context"
	"slices"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lanes"
	"goarray/goarray/internal/quirks"
	"goarray/pjrt"
)

// newLaunch makes room for an execution in the user's client.
func (e *Executable) newLaunch() *pjrt.Launch {
	launch := e.launchIn(e.code.handle, e.plan.assigned)
	if id := &e.client.calls.launchID; e.plan.needsIdleDevices && !e.spans() {
		if id.Load() == 0 {
			id.CompareAndSwap(0, quirks.NewLaunchID())
		}
		launch.SetLaunchID(id.Load())
	}
	return launch
}

// takeLane returns a lane for the caller alone, if possible one that has loaded e.
func (e *Executable) takeLane(ctx context.Context) (*lanes.Lane, error) {
	c := e.client
	return c.calls.lanes.Take(ctx, e.hasProgram, func() (*lanes.Lane, error) {
		if err := checkPools(len(c.devices), c.threads); err != nil {
			return nil, fault.Explain(err, "a program that calls the host runs on devices of its own")
		}
		defer quirks.SizePools(c.threads)() // as the user's client has, since sums are split by thread
		return lanes.Open(c.plugin, len(c.devices), quirks.NewLaunchID())
	})
}

// laneProgram is an executable's code in one lane.
type laneProgram struct {
	handle pjrt.LoadedExecutable
	launch *pjrt.Launch
}

func (e *Executable) hasProgram(l *lanes.Lane) bool { return e.programIn(l) != nil }

// programIn returns e's code in a lane, or nil.
func (e *Executable) programIn(l *lanes.Lane) *laneProgram {
	found, _ := e.calls.inLanes.Load(l)
	p, _ := found.(*laneProgram)
	return p
}

func (e *Executable) deserializeIn(l *lanes.Lane) (*laneProgram, error) {
	if p := e.programIn(l); p != nil {
		return p, nil
	}
	handle, err := e.reload(l.Client)
	if err != nil {
		return nil, err
	}
	devices, err := e.devicesIn(handle)
	if err != nil {
		handle.Destroy()
		return nil, err
	}
	p := &laneProgram{handle, e.launchIn(handle, devices)}
	p.launch.SetLaunchID(l.LaunchID)
	e.calls.inLanes.Store(l, p)
	e.calls.inSomeLane.Store(true)
	return p, nil
}

// run runs the program to its end on ready inputs, under s unless that is nil. It returns the results,
// result-major, as buffers of the user's client. The caller destroys them, after an error too.
func (p *laneProgram) run(e *Executable, l *lanes.Lane, inputs shardList, s *supervisor) (_ []pjrt.Buffer, err error) {
	n, borrowed := len(e.devices), make([]pjrt.Buffer, len(inputs))
	defer destroyAll(borrowed)
	for k, input := range inputs {
		if borrowed[k], err = borrow(l, &e.parameters[k/n], input); err != nil {
			return nil, err
		}
		p.launch.SetArgument(k%n, k/n, borrowed[k])
	}
	results, err := e.launchAndWait(p.launch, s, func() error { return p.launch.Execute(nil) })
	for k := 0; k < len(results) && err == nil; k++ {
		port := &e.results[k/n]
		results[k], err = e.client.adoptResult(port, results[k], port.sharding.addressable()[k%n])
	}
	return results, err
}

// borrow gives the lane a buffer of an argument's shard. The caller keeps the shard
// until the run has ended. A program that donates the buffer works on a copy.
func borrow(l *lanes.Lane, p *port, s *storage) (pjrt.Buffer, error) {
	host, err := hostBuffer(p, s.buffer)
	if err != nil {
		return pjrt.Buffer{}, err
	}
	semantics := pjrt.ImmutableZeroCopy
	if p.dtype.Packed() {
		semantics = pjrt.ImmutableOnlyDuringCall
	}
	d := s.memory.device
	buffer, done, err := l.Client.BufferFromHost(host, l.Memories[d.index][slices.Index(d.memories, s.memory)], semantics)
	if err == nil {
		done.Destroy()
	}
	return buffer, err
}

// adoptResult turns a lane's finished buffer into one of the user's client, in memory
// m. It takes over the lane's, even when it fails.
func (c *Client) adoptResult(p *port, made pjrt.Buffer, m *Memory) (pjrt.Buffer, error) {
	host, err := hostBuffer(p, made)
	if err != nil {
		made.Destroy()
		return pjrt.Buffer{}, err
	}
	semantics := pjrt.MutableZeroCopy
	if p.dtype.Packed() || p.hostBytes(p.geometry.Padded) <= quirks.MaxPluginCopy {
		semantics = pjrt.ImmutableOnlyDuringCall
	}
	buffer, done, err := c.handle.BufferFromHost(host, m.handle, semantics)
	switch {
	case err != nil:
		made.Destroy()
	case semantics == pjrt.MutableZeroCopy:
		c.watch(done, func(error) { made.Destroy() })
	default:
		done.Destroy()
		made.Destroy()
	}
	return buffer, err
}

// hostBuffer describes a finished CPU buffer as an upload takes it: in place, unless
// its elements are packed.
func hostBuffer(p *port, b pjrt.Buffer) (host pjrt.HostBuffer, err error) {
	host = pjrt.HostBuffer{Data: unsafe.Pointer(unsafe.SliceData(nothing)), Type: quirks.UploadType(p.dtype), Dims: p.geometry.Padded}
	switch {
	case p.dtype == dtype.Token || slices.Contains(host.Dims, 0):
	case p.dtype.Packed():
		unpacked := make([]byte, elements(host.Dims))
		var read pjrt.Event
		if read, err = b.ToHost(unpacked); err == nil {
			host.Data, err = unsafe.Pointer(&unpacked[0]), read.Await()
			read.Destroy()
		}
	default:
		host.Data, err = b.Pointer()
	}
	return host, err
}
