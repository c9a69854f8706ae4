package goarray

// CPU programs across processes. The plugin compiles one as if it had all the devices. Package
// collective then takes over the steps that involve other devices, and what is left is loaded onto
// those of this process. The stored code is the plugin's own, so it can be loaded onto any devices.

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/collective"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/mpi"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// openLink starts MPI in every process of a CPU job, or else notes why not.
func (t *team) openLink(ctx context.Context, c *Client) (err error) {
	job, ofProcesses := t.member.(mpi.Job)
	if !ofProcesses || !c.quirks.OnHost || job.ProcessCount() == 1 {
		t.unlinked = errors.New("that takes a job of real processes on the CPU, and goarray's mpi extra")
		return nil
	}
	t.link, err = collective.Open(ctx, job, t.prefix, c.packageFolders)
	if _, absent := errors.AsType[mpi.Absent](err); absent {
		t.unlinked, err = err, nil
	}
	return err
}

// link returns nil unless the client has MPI.
func (c *Client) link() *collective.Link {
	if c.team == nil {
		return nil
	}
	return c.team.link
}

func (c *Client) needsLink(devices []*Device) bool {
	return c.link() != nil && slices.ContainsFunc(devices, isRemote)
}

// storedIDs names devices in a serialized executable. The plugin's ids repeat from process to process.
func storedIDs(devices []*Device) []int {
	if slices.ContainsFunc(devices, isRemote) {
		return lists.Map(devices, (*Device).ID)
	}
	return deviceIDs(devices)
}

func (c *Client) compileAcross(r *request, o CompileOptions, source []byte, devices []*Device) (*Executable, error) {
	r.options.DeviceIDs = deviceIDs(c.devices[:1]) // the plugin aborts on more than it has
	options, err := r.options.Encode()
	if err != nil {
		return nil, err
	}
	whole, err := c.compileInPlugin(r, options)
	if err != nil {
		return nil, c.explainCompileError(err)
	}
	defer whole.Destroy()
	from := provenance{Source: source, Flags: r.flags}
	if from.Summary, err = summarize(whole.OptimizedProgram()); err != nil {
		return nil, err
	}
	code, err := whole.Serialize()
	if err != nil {
		return nil, err
	}
	e, err := c.load(code, r.signature, from, devices, true)
	if err != nil {
		return nil, err
	}
	if err := e.checkLayouts(o); err != nil {
		e.release()
		return nil, err
	}
	return e, nil
}

// planAcross returns nil for a program that the plugin can run by itself.
func (c *Client) planAcross(code []byte, s signature, from provenance, devices []*Device) (*collective.Program, error) {
	if !c.needsLink(devices) {
		return nil, nil
	}
	if from.Source == nil { // format version 1 has none
		from.Source = code
	}
	return c.link().NewProgram(c.plugin, collective.Code{
		Name: s.Name, Executable: code, Source: from.Source, Replicas: s.Replicas, Partitions: s.Partitions,
		Devices: lists.Map(devices, func(d *Device) collective.Device {
			return collective.Device{ID: d.ID(), Process: d.ProcessIndex(), Ordinal: d.info.ID}
		}),
	})
}

// loadOptions is deserializeOptions for the devices that the plugin is to know of.
func loadOptions(s signature, from provenance, devices []*Device, across *collective.Program) ([]byte, error) {
	if across != nil {
		devices = addressableOf(devices)
		s.Replicas, s.Partitions = 1, len(devices)
	}
	return deserializeOptions(s, from, deviceIDs(devices))
}

// meetOthers waits until all the program's processes have called it. If it has collectives, the
// inputs and the devices come first, so that nobody waits for them inside the program.
func (c *call) meetOthers(ctx context.Context, args []Value) error {
	given, err := c.describeGiven(ctx, args)
	if err != nil {
		return err
	}
	err = c.across.Begin(ctx, given, func(ctx context.Context) error {
		if err := c.inputs.wait(ctx); err != nil {
			return err
		}
		return c.plan.demand.WaitIdle(ctx)
	})
	c.begun = err == nil && c.across.Communicates()
	return err
}

// describeGiven sums up the host values that are bound to replicated parameters. Eager operations pass their
// numbers and indexes that way, so x[i] is one program whatever i is, and would mix the processes' answers.
func (c *call) describeGiven(ctx context.Context, args []Value) (g collective.Given, err error) {
	for i, arg := range args {
		h, _ := arg.(*Host)
		if p := &c.parameters[i]; h == nil || p.only != nil || len(p.geometry.Tiles) != 1 || h.DType == dtype.Token || elements(h.Shape) == 0 {
			continue
		}
		whole := sharding.Region{Origin: make([]int64, len(h.Shape)), Extent: h.Shape}
		values, dense := h.window().contiguous(whole)
		if !dense {
			values = make([]byte, elements(h.Shape)*int64(h.DType.Size()))
			if err := runCopies(ctx, copyOf(whole, denseWindow(values, whole, h.DType), h.window())); err != nil {
				return g, err
			}
		}
		g.Parameters = crc32.Update(g.Parameters, crc32.IEEETable, bytesOf([]int64{int64(i)}))
		g.Values = crc32.Update(g.Values, crc32.IEEETable, values)
	}
	return g, nil
}

// passEnd reports whether the call has yet to be ended with endAcross, which is then the caller's to do.
func (c *call) passEnd() (begun bool) {
	begun, c.begun = c.begun, false
	return begun
}

var errNotLaunched = fault.Status(pjrt.Aborted, "the call was not launched")

// endAcross returns the error that the caller is to see for the run's.
func (e *Executable) endAcross(begun bool, err error) error {
	if begun {
		return e.across.End(err)
	}
	return err
}
