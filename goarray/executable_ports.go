package goarray

import (
	"fmt"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/collective"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/program"
	"goarray/goarray/internal/quirks"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// newExecutable describes compiled code. It takes over the handle and across, even when it fails.
func (c *Client) newExecutable(handle pjrt.LoadedExecutable, across *collective.Program, s signature, from provenance, devices []*Device, placed bool) (*Executable, error) {
	c.retain()
	e := &Executable{
		client: c, code: code{provenance: from, handle: handle, features: c.quirks.Features}, signature: s,
		devices: addressableOf(devices), everywhere: devices, placed: placed || len(devices) > 1, across: across,
	}
	e.refs.Store(1)
	if err := e.describe(); err != nil {
		e.release()
		return nil, err
	}
	return e, nil
}

func (e *Executable) describe() error {
	assigned, err := e.devicesIn(e.code.handle)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(assigned, e.devices, func(h pjrt.Device, d *Device) bool { return h == d.handle }) {
		return fault.Status(pjrt.Unimplemented, "the plugin did not put the program on the devices %v", e.everywhere)
	}
	if e.code.Summary == nil {
		if e.code.Summary, err = summarize(e.code.handle.OptimizedProgram()); err != nil {
			return err
		}
	}
	module, err := e.code.Summary.Module(e.signature.Tupled)
	if err != nil {
		return fault.Status(pjrt.Unimplemented, "cannot use the compiled program: %v", err)
	}
	habits, indexes := &e.client.quirks, lists.Map(e.devices, func(d *Device) int { return d.index })
	e.plan.assigned = assigned
	e.plan.blocking = habits.MayBlockInExecute(&module.Summary, e.callsHost(), e.spans())
	if len(assigned) > 1 && habits.LaunchesInTurn(&module.Summary) {
		e.plan.inTurn = assigned
	}
	e.plan.needsIdleDevices = len(assigned) > 1 && habits.AbortsIfLate(&module.Summary)
	e.plan.demand = e.client.scheduler.Demand(indexes, e.plan.needsIdleDevices)
	shardings := map[string]*Sharding{}
	if e.parameters, err = e.ports("parameter", e.signature.Parameters, inKinds(module.Parameters, e.signature.MemoryKinds.Parameters), shardings); err != nil {
		return err
	}
	for i := range e.parameters {
		if e.signature.Donated[i] || module.Parameters[i].Aliased {
			e.parameters[i].donated = true
			e.donors = append(e.donors, i)
		}
		e.parameters[i].inlet = e.parameters[i].takesInlet()
	}
	e.results, err = e.ports("result", e.signature.Results, inKinds(module.Results, e.signature.MemoryKinds.Results), shardings)
	e.plan.uneven = slices.ContainsFunc(e.results, func(p port) bool { return !p.even })
	if err != nil {
		return err
	}
	e.plan.overlap = e.planOverlap(&module.Summary)
	e.plan.mayBeBrief = e.plan.blocking && e.plan.overlap.movable && quirks.EndsSoon(e.plan.overlap.size)
	return e.checkPortsAcross()
}

// inKinds gives the values the kinds of memory that the compiler does not keep apart.
func inKinds(values []hlo.Value, kinds map[int]string) []hlo.Value {
	for i := range values {
		values[i].Kind = kinds[i]
	}
	return values
}

// summarize reads what a plugin's OptimizedProgram returns.
func summarize(code []byte, format pjrt.ProgramFormat, err error) (*hlo.Summary, error) {
	if err == nil {
		err = checkHLO(format)
	}
	if err != nil {
		return nil, err
	}
	summary := hlo.Summarize(code, format == pjrt.HLOWithConfig)
	return &summary, nil
}

func checkHLO(format pjrt.ProgramFormat) error {
	if format != pjrt.HLO && format != pjrt.HLOWithConfig {
		return fault.Status(pjrt.Unimplemented, "the plugin describes its programs as %q; want HLO", format)
	}
	return nil
}

// ports joins the program's global types with the compiler's choices for them.
func (e *Executable) ports(role string, types []program.Type, compiled []hlo.Value, shardings map[string]*Sharding) ([]port, error) {
	if len(types) != len(compiled) {
		return nil, fault.Status(pjrt.Unimplemented, "the program has %d %ss, but the compiled code has %d", len(types), role, len(compiled))
	}
	ports := make([]port, len(types))
	for i, t := range types {
		var err error
		if ports[i], err = e.port(t, compiled[i], shardings); err != nil {
			return nil, fmt.Errorf("%s %d: %w", role, i, err)
		}
	}
	return ports, nil
}

func (e *Executable) port(t program.Type, v hlo.Value, shardings map[string]*Sharding) (p port, err error) {
	if !v.Plain {
		return p, fault.Status(pjrt.Unimplemented, "%s has a tiled layout; want a dense array", typeString(t.DType, v.Shape))
	}
	if v.Dynamic && (len(e.everywhere) > 1 || v.Order != nil || t.DType.Packed()) {
		return p, fault.Status(pjrt.Unimplemented, "its shape is dynamic; want one device, row-major order and elements of whole bytes for that")
	}
	shape, seen, tiling := t.Shape, v.Shape, v.Sharding
	if slices.ContainsFunc(shape, func(size int64) bool { return size < 0 }) {
		shape = seen
	}
	p.order, p.dynamic, e.plan.dynamic = e.stacked(v.Order), v.Dynamic, e.plan.dynamic || v.Dynamic
	if e.signature.Partitions == 1 {
		tiling = sharding.Replicated()
	} else if tiling.Kind() == sharding.KindMaximal {
		if p.only, err = e.soleMemory(tiling, v.MemoryKind()); err != nil {
			return p, err
		}
		tiling, e.plan.maximal = sharding.Replicated(), true
	}
	if t.DType == dtype.Token {
		shape, seen, tiling = tokenShape, tokenShape, sharding.Replicated()
	} else if replicas := e.signature.Replicas; replicas > 1 {
		if tiling, err = tiling.Stacked(replicas, e.signature.Partitions, len(shape)); err != nil {
			return p, err
		}
		shape, seen = slices.Concat([]int64{int64(replicas)}, shape), slices.Concat([]int64{1}, seen)
	}
	kind := v.MemoryKind()
	key := kind + tiling.Key()
	if shardings[key] == nil {
		if shardings[key], err = NewSharding(e.everywhere, tiling, kind); err != nil {
			return p, err
		}
		if len(e.everywhere) == 1 { // the one that arrays there have, which compares by pointer
			shardings[key] = shardings[key].memories[0].whole
		}
	}
	if p.spec, err = newSpec("signature", t.DType, shape, shardings[key]); err != nil {
		return p, err
	}
	if !slices.Equal(p.geometry.Padded, seen) {
		return p, fault.Status(pjrt.Unimplemented, "the compiled code has shards of %v; want %v for %s as %s",
			seen, p.geometry.Padded, p.typeString(), tiling)
	}
	if p.even = p.geometry.Even(); !p.even && p.order != nil {
		return p, fault.Status(pjrt.Unimplemented, "%s has a custom layout, and %s does not divide it evenly; want only one of the two", p.typeString(), tiling)
	}
	return p, nil
}
