package computation

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/program"
)

// Instance is one program to compile.
type Instance struct {
	// Program is StableHLO, as text or bytecode, or a serialized HloModuleProto.
	Program []byte
	// Devices has the device of each replica. The default is the replication devices.
	// Without those it is the first devices, as many as the program declares replicas. One
	// that declares none gets all if it has a collective among several or reads its replica's
	// number, and else the default device.
	// With one replica, the program runs on any device.
	Devices []string
	// Sharded partitions the program over all devices, as Devices = {SPMDDevice} does.
	Sharded bool
	// ReplicateResults keeps the compiler from choosing shardings for the results of a
	// sharded program. Those with no annotation are then replicated.
	ReplicateResults bool
	// TupledArguments and AutoSPMD are those of [goarray.CompileOptions].
	TupledArguments bool
	AutoSPMD        *goarray.AutoSPMD
	// Options are XLA's flags by name, on top of the client's custom ones.
	Options map[string]any
	// Eager counts the program's compilation and runs under the metrics for a
	// framework's single operations.
	Eager bool
}

// Computation is a compiled program.
type Computation struct {
	client              *Client
	executable          *goarray.Executable
	devices             []*goarray.Device
	parameters, results []goarray.Port
	replicated          bool // it has several replicas, so its ports have an axis for them
	sharded, eager      bool

	mu      sync.Mutex                              // guards the fields below
	copies  map[*goarray.Device]*goarray.Executable // of a program for one device, on others; or its replicas
	rounds  []*round                                // oldest first
	deleted bool
}

func (c *Client) newComputation(e *goarray.Executable, sharded, eager bool) *Computation {
	replicas, partitions := e.Counts()
	c.metrics.Add(CounterCompile, 1)
	return &Computation{
		client: c, executable: e, devices: e.Devices(), parameters: e.Parameters(), results: e.Results(),
		replicated: replicas > 1, sharded: sharded || partitions > 1, eager: eager,
		copies: map[*goarray.Device]*goarray.Executable{},
	}
}

// Executable returns the runtime's program, for its signature, fingerprint, optimized
// code and memory analysis. It stays the computation's to delete.
func (p *Computation) Executable() *goarray.Executable { return p.executable }

// Devices returns the device of each replica, or SPMDDevice alone for a sharded program.
func (p *Computation) Devices() []string {
	if p.sharded {
		return []string{SPMDDevice}
	}
	return p.client.namesOf(p.devices)
}

// Delete frees the program once its running calls have ended, and fails the replicas
// that still wait for others. Deleting twice is harmless.
func (p *Computation) Delete() {
	p.mu.Lock()
	copies, rounds := p.copies, p.rounds
	p.copies, p.rounds, p.deleted = nil, nil, true
	p.mu.Unlock()
	for _, r := range rounds {
		r.end(errDeletedComputation)
	}
	for _, e := range copies {
		e.Delete()
	}
	p.executable.Delete()
}

var errDeletedComputation = fault.Refuse(goarray.ErrDeleted, "the computation has been deleted")

// on returns a program for one device, or one independent replica, loaded on d. It does not compile it again.
func (p *Computation) on(ctx context.Context, d *goarray.Device) (*goarray.Executable, error) {
	if d == p.devices[0] && !p.replicated {
		return p.executable, nil
	}
	p.mu.Lock()
	e := p.copies[d]
	p.mu.Unlock()
	if e != nil {
		return e, nil
	}
	e, err := p.load(ctx, d)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	kept := cmp.Or(p.copies[d], e)
	if p.deleted {
		kept, err = nil, errDeletedComputation
	} else {
		p.copies[d] = kept
	}
	p.mu.Unlock()
	if kept != e {
		e.Delete()
	}
	return kept, err
}

func (p *Computation) load(ctx context.Context, d *goarray.Device) (*goarray.Executable, error) {
	if p.replicated {
		return p.executable.Replica(d)
	}
	code, err := p.executable.Serialize()
	if err != nil {
		return nil, err
	}
	return p.client.runtime.Deserialize(ctx, code, d)
}

// SetCompileOptions replaces the custom options, XLA's flags by name, that every later
// compilation gets. That compilation checks them.
func (c *Client) SetCompileOptions(options map[string]any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overrides = maps.Clone(options)
}

func (c *Client) compileOptions() map[string]any {
	c.mu.Lock()
	defer c.mu.Unlock()
	options := map[string]any{}
	maps.Copy(options, c.overrides)
	return options
}

// EnvironmentHash is for the keys of a cache of serialized computations. It changes
// with the plugin's version, the processor, the devices and the custom options.
func (c *Client) EnvironmentHash() [sha256.Size]byte {
	return c.runtime.EnvironmentDigest(c.compileOptions())
}

// Compile compiles a batch of programs.
func (c *Client) Compile(ctx context.Context, instances ...Instance) (_ []*Computation, err error) {
	defer c.call("Compile", "compile batch", &err)()
	return batch("program", len(instances), func(i int) (*Computation, error) { return c.compile(ctx, instances[i]) })
}

func (c *Client) compile(ctx context.Context, in Instance) (*Computation, error) {
	begin := time.Now()
	o := goarray.CompileOptions{Overrides: c.compileOptions(), TupledArguments: in.TupledArguments, AutoSPMD: in.AutoSPMD}
	maps.Copy(o.Overrides, in.Options)
	virtual := slices.Equal(in.Devices, []string{SPMDDevice})
	sharded, guessed := in.Sharded || virtual, false
	switch {
	case !sharded && in.AutoSPMD != nil:
		return nil, fault.Invalid("automatic partitioning is set for a replicated program; want a sharded one")
	case !sharded:
		names := in.Devices
		if len(names) == 0 {
			names = c.ReplicationDevices()
		}
		if len(names) == 0 {
			names = c.devicesFor(in.Program)
			guessed = len(names) > 1
		}
		var err error
		if o.Devices, err = c.distinct(names); err != nil {
			return nil, err
		}
		o.Replicas, o.Partitions = len(names), 1
	case !virtual && len(in.Devices) > 0 && !slices.Equal(in.Devices, c.AllDevices()):
		return nil, fault.Invalid("a sharded program is given %v; want no devices, or all in their order", in.Devices)
	default:
		o.Devices, o.Replicas, o.Partitions = c.all, 1, len(c.all)
		if in.ReplicateResults {
			o.PropagateToResults = []bool{false}
		}
	}
	e, err := c.runtime.Compile(ctx, in.Program, o)
	if err != nil && guessed {
		return nil, fmt.Errorf("with a replica on each of %v, since it names no devices: %w", c.namesOf(o.Devices), err)
	} else if err != nil {
		return nil, err
	}
	if in.Eager {
		c.metrics.since(MetricEagerCompile, begin)
	} else {
		c.metrics.since(MetricCompile, begin)
	}
	return c.newComputation(e, sharded, in.Eager), nil
}

// needsSeveral is false for a program whose groups list only replica 0.
func needsSeveral(c program.Collectives) bool { return c.Present && c.Devices != 1 }

// devicesFor chooses the replicas of a program that was given none. On one device its
// collectives would return their inputs, and no error would tell.
func (c *Client) devicesFor(code []byte) []string {
	if len(c.all) > 1 {
		switch p, err := program.Read(code); {
		case err != nil: // compiling reports it
		case p.Replicas > 1:
			return c.namesOf(c.all[:min(p.Replicas, len(c.all))])
		case p.Replicas == 0 && needsSeveral(p.Collectives()):
			return c.AllDevices()
		}
	}
	return []string{c.DefaultDevice()}
}

// Serialize returns the compiled program in the runtime's format.
func (p *Computation) Serialize() ([]byte, error) { return p.executable.Serialize() }

// Deserialize loads what [Computation.Serialize] returned, onto the given devices or
// those that it had. It runs the machine code in data, so data must be trusted.
func (c *Client) Deserialize(ctx context.Context, data []byte, devices ...string) (_ *Computation, err error) {
	defer c.call("DeserializeComputation", "load computation", &err)()
	onto, virtual := c.all, slices.Equal(devices, []string{SPMDDevice})
	if !virtual {
		if onto, err = c.distinct(devices); err != nil {
			return nil, err
		}
	}
	e, err := c.runtime.Deserialize(ctx, data, onto...)
	if err != nil {
		return nil, err
	}
	replicas, partitions := e.Counts()
	if (virtual || partitions > 1) && (replicas > 1 || !slices.Equal(e.Devices(), c.all)) {
		e.Delete()
		return nil, fault.Invalid("the program has %d replicas of %d partitions, on %v; want a sharded one to have one replica, on all devices in their order",
			replicas, partitions, c.namesOf(e.Devices()))
	}
	return c.newComputation(e, virtual, false), nil
}
