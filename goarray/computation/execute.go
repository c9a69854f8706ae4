package computation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/sharding"
)

func (c *Client) checkCall(p *Computation, args []*Data) error {
	switch {
	case p == nil || p.client != c:
		return fault.Invalid("the computation is not one of this computation client's; want one from its Compile or Deserialize")
	case p.executable.IsDeleted():
		return errDeletedComputation
	case len(args) != len(p.parameters):
		return fault.Mistyped("got %d arguments; the program takes %d", len(args), len(p.parameters))
	}
	return nil
}

// Execute starts a program on one device of this process, where its arguments lie,
// and returns its results, which may not be ready yet. "" is the device of the first
// argument, or else the default one. The argument of a donated parameter loses its value.
//
// Of a program with several replicas it starts that device's. If they have a collective, they
// run together once each in this process has been started, from any goroutine; see [Options.ReplicaTimeout].
func (c *Client) Execute(ctx context.Context, p *Computation, args []*Data, device string) (_ []*Data, err error) {
	defer c.call("ExecuteComputation", "execute", &err)()
	begin := time.Now()
	if err := c.checkCall(p, args); err != nil {
		return nil, err
	}
	if !p.replicated && len(p.devices) > 1 {
		return nil, fault.Invalid("the program is partitioned over %d devices; execute it replicated", len(p.devices))
	}
	arrays := make([]*goarray.Array, len(args))
	for i, arg := range args {
		if arrays[i], err = c.onRealDevice(arg); err != nil {
			return nil, fmt.Errorf("argument %d: %w", i, err)
		}
	}
	if device == "" && len(args) > 0 {
		device = args[0].device
	}
	d, err := c.localDevice(device)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(args, func(arg *Data) bool { return arg.device != device }); i >= 0 {
		return nil, fault.Invalid("argument %d is on %s; want it on %s, where the program runs", i, args[i].device, device)
	}
	op := &operation{name: "ExecuteComputation", metric: MetricExecute, begin: begin, devices: []*goarray.Device{d}}
	if p.eager {
		op.metric = MetricEagerExecute
	}
	var results []*goarray.Array
	switch {
	case p.replicated && !slices.Contains(p.devices, d):
		err = fault.Invalid("the program has no replica on %s; want one of %v", c.names[d], p.Devices())
	case p.replicated && !p.executable.HasIndependentReplicas():
		results, err = p.join(ctx, op, arrays)
	default:
		var e *goarray.Executable
		if e, err = p.on(ctx, d); err == nil {
			results, err = c.start(ctx, op, e, arrays)
		}
	}
	if err != nil {
		return nil, err
	}
	return lists.Map(results, func(a *goarray.Array) *Data { return c.own(a, nil) }), nil
}

// start runs a program as the given operation.
func (c *Client) start(ctx context.Context, op *operation, e *goarray.Executable, arrays []*goarray.Array) ([]*goarray.Array, error) {
	values := lists.Map(arrays, func(a *goarray.Array) goarray.Value { return a })
	results, completion, err := e.Start(ctx, values...)
	if err == nil {
		op.program, op.work = e.Name(), []goarray.Completion{completion}
		c.track(op)
	}
	return results, err
}

// ExecuteReplicated starts a program on all of its devices, and returns sharded results,
// which may not be ready yet. The argument of a donated parameter loses its value.
//
// A sharded program takes data with the shardings of its parameters. A replicated one
// takes any sharded data each shard of which has the parameter's shape, and returns
// data with the sharding [Manual].
func (c *Client) ExecuteReplicated(ctx context.Context, p *Computation, args []*Data) (_ []*Data, err error) {
	defer c.call("ExecuteReplicated", "execute replicated", &err)()
	op := &operation{name: "ExecuteReplicated", metric: MetricExecuteReplicated, begin: time.Now()}
	if err := c.checkCall(p, args); err != nil {
		return nil, err
	}
	op.devices = p.devices
	for i, arg := range args {
		a, tiling, err := c.value(arg)
		switch {
		case err != nil:
			return nil, fmt.Errorf("argument %d: %w", i, err)
		case tiling == nil:
			return nil, fault.Invalid("argument %d is %s; want sharded data, on %s", i, arg, SPMDDevice)
		case !p.sharded && !p.runsOn(a.Sharding().Devices()):
			return nil, fault.Invalid("argument %d has shards on %v; want them on %v, where the replicas run, wrapped under %s",
				i, c.namesOf(a.Sharding().Devices()), p.Devices(), manual)
		}
	}
	if p.replicated {
		return p.startReplicas(ctx, op, args)
	}
	arrays := make([]*goarray.Array, len(args))
	for i, arg := range args {
		if len(p.devices) == 1 { // a lone replica has none to differ from
			arrays[i], _, err = c.value(arg)
		} else {
			arrays[i], err = c.whole(arg)
		}
		if err != nil {
			return nil, fmt.Errorf("argument %d: %w", i, err)
		}
	}
	results, err := c.start(ctx, op, p.executable, arrays)
	if err != nil {
		return nil, err
	}
	return lists.Map(results, func(a *goarray.Array) *Data { return c.own(a, c.tilingOf(a)) }), nil
}

// runsOn reports whether the program's devices in this process are those among the given ones.
func (p *Computation) runsOn(devices []*goarray.Device) bool {
	differs := func(d *goarray.Device) bool { return slices.Contains(devices, d) != slices.Contains(p.devices, d) }
	return !slices.ContainsFunc(p.client.local, differs)
}

// tilingOf returns the sharding, by ordinals, of a result of a program with one replica.
func (c *Client) tilingOf(a *goarray.Array) *sharding.HLO {
	s := a.Sharding()
	if s.NumDevices() == len(c.all) {
		return s.Tiling()
	}
	maximal, _ := sharding.Maximal(slices.Index(c.all, s.Devices()[0])) // fails only for no device
	return maximal
}

// replicaShape returns the shape that one replica sees at a port. The runtime stacks
// the replicas' values, but not their tokens.
func replicaShape(port goarray.Port) []int64 {
	if port.DType == dtype.Token {
		return port.Shape
	}
	return port.Shape[1:]
}

// startReplicas runs a replicated program on sharded arguments.
func (p *Computation) startReplicas(ctx context.Context, op *operation, args []*Data) (_ []*Data, err error) {
	c := p.client
	sources, tilings := make([]*goarray.Array, len(args)), make([]*sharding.HLO, len(args))
	stacked, err := batch("argument", len(args), func(i int) (a *goarray.Array, err error) {
		if sources[i], tilings[i], err = c.value(args[i]); err != nil {
			return nil, err
		}
		return stack(sources[i], p.parameters[i])
	})
	if err != nil {
		return nil, err
	}
	defer deleteAll(stacked)
	if err := p.checkDonors(sources); err != nil {
		return nil, err
	}
	// A program reuses only memory that nothing else refers to.
	p.eachDonor(func(i int) { sources[i].Delete() })
	results, err := c.start(ctx, op, p.executable, stacked)
	if err != nil {
		p.eachDonor(func(i int) {
			if back, err := stacked[i].Rewrap(args[i].shape, sources[i].Sharding()); err == nil {
				args[i].replace(back, tilings[i])
			}
		})
		return nil, err
	}
	defer deleteAll(results)
	return batch("result", len(results), func(i int) (*Data, error) {
		to, err := goarray.NewSharding(byOrdinal(p.devices), sharding.Replicated(), results[i].Sharding().MemoryKind())
		if err != nil {
			return nil, err
		}
		a, err := results[i].Rewrap(replicaShape(p.results[i]), to)
		if err != nil {
			return nil, err
		}
		return c.own(a, manual), nil
	})
}

// stack returns a's shards as the one array that the runtime takes for all replicas.
func stack(a *goarray.Array, port goarray.Port) (*goarray.Array, error) {
	layout, err := a.Sharding().Tiling().Place(a.Shape(), a.Sharding().NumDevices())
	if err != nil {
		return nil, err
	}
	if !layout.Even() {
		return nil, fault.Invalid("the shards of %s differ in shape; want %v for each replica", a, replicaShape(port))
	}
	if err := checkReplica(a.DType(), layout.Padded, port); err != nil {
		return nil, err
	}
	return a.Rewrap(port.Shape, port.Sharding)
}

func checkReplica(d goarray.DType, shape []int64, port goarray.Port) error {
	if d != port.DType && (d != dtype.Bool || port.DType != dtype.Token) || !slices.Equal(shape, replicaShape(port)) {
		return fault.Mistyped("a replica gets %s%v; the program takes %s%v", d, shape, port.DType, replicaShape(port))
	}
	return nil
}

func (p *Computation) eachDonor(visit func(i int)) {
	for i, port := range p.parameters {
		if port.Donated {
			visit(i)
		}
	}
}

// checkDonors refuses what the runtime cannot see once the arguments are stacked.
func (p *Computation) checkDonors(arrays []*goarray.Array) (err error) {
	uses := make(map[*goarray.Array]int, len(arrays))
	for _, a := range arrays {
		uses[a]++
	}
	p.eachDonor(func(i int) {
		if uses[arrays[i]] > 1 {
			err = fault.Invalid("argument %d is donated and also passed as another; want other data for one of them", i)
		}
	})
	return err
}
