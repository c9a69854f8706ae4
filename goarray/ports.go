package goarray

import (
	"fmt"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/program"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// load describes compiled code. It takes over loaded, even when it fails.
func (c *Client) load(loaded pjrt.LoadedExecutable, s signature, from origin, devices []*Device, placed bool) (*Executable, error) {
	c.retain()
	e := &Executable{client: c, loaded: loaded, signature: s, origin: from, devices: devices, placed: placed || len(devices) > 1}
	e.everywhere = devices
	e.features = c.processorFeatures()
	e.refs.Store(1)
	if err := e.describe(); err != nil {
		e.release()
		return nil, err
	}
	return e, nil
}

func (e *Executable) describe() error {
	assigned, err := e.loaded.AddressableDevices()
	if err != nil {
		return err
	}
	if !slices.EqualFunc(assigned, addressableOf(e.devices), func(h pjrt.Device, d *Device) bool { return h == d.handle }) {
		return status(pjrt.Unimplemented, "the plugin did not put the program on the devices %v", e.devices)
	}
	if e.origin.Summary == nil {
		if e.origin.Summary, err = summarize(e.loaded.OptimizedProgram()); err != nil {
			return err
		}
	}
	module, err := e.origin.Summary.Module(e.signature.Tupled)
	if err != nil {
		return status(pjrt.Unimplemented, "cannot use the compiled program: %v", err)
	}
	e.blocking = e.client.mayBlockInExecute(e, module)
	if len(assigned) > 1 && e.client.launchesInTurn(module) {
		e.inTurn = assigned
	}
	e.needsIdleDevices = len(assigned) > 1 && e.client.abortsIfLate(module)
	e.queueOrder = slices.SortedFunc(slices.Values(e.devices), func(a, b *Device) int { return a.ID() - b.ID() })
	shardings := map[string]*Sharding{}
	if e.parameters, err = e.ports("parameter", e.signature.Parameters, module.Parameters, shardings); err != nil {
		return err
	}
	for i := range e.parameters {
		if e.signature.Donated[i] || module.Parameters[i].Aliased {
			e.parameters[i].donated = true
			e.donors = append(e.donors, i)
		}
		e.parameters[i].inlet = e.parameters[i].takesInlet()
	}
	e.results, err = e.ports("result", e.signature.Results, module.Results, shardings)
	e.uneven = slices.ContainsFunc(e.results, func(p port) bool { return !p.even })
	if err != nil {
		return err
	}
	return e.narrow()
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
		return status(pjrt.Unimplemented, "the plugin describes its programs as %q; want HLO", format)
	}
	return nil
}

// ports joins the program's global types with the compiler's choices for them.
func (e *Executable) ports(role string, types []program.Type, compiled []hlo.Value, shardings map[string]*Sharding) ([]port, error) {
	if len(types) != len(compiled) {
		return nil, status(pjrt.Unimplemented, "the program has %d %ss, but the compiled code has %d", len(types), role, len(compiled))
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
		return p, status(pjrt.Unimplemented, "%s has a tiled layout; want a dense array", typeString(t.DType, v.Shape))
	}
	if v.Dynamic && (len(e.devices) > 1 || v.Order != nil || t.DType.Packed()) {
		return p, status(pjrt.Unimplemented, "its shape is dynamic; want one device, row-major order and elements of whole bytes for that")
	}
	shape, seen, tiling := t.Shape, v.Shape, v.Sharding
	if slices.ContainsFunc(shape, func(size int64) bool { return size < 0 }) {
		shape = seen
	}
	p.order, p.dynamic, e.dynamic = e.stacked(v.Order), v.Dynamic, e.dynamic || v.Dynamic
	if e.signature.Partitions == 1 {
		tiling = sharding.Replicated()
	} else if tiling.Kind() == sharding.KindMaximal {
		if p.only, err = e.soleMemory(tiling, v.MemoryKind()); err != nil {
			return p, err
		}
		tiling, e.maximal = sharding.Replicated(), true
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
		if shardings[key], err = NewSharding(e.devices, tiling, kind); err != nil {
			return p, err
		}
		if len(e.devices) == 1 { // the one that arrays there have, which compares by pointer
			shardings[key] = shardings[key].memories[0].whole
		}
	}
	if p.spec, err = newSpec("signature", t.DType, shape, shardings[key]); err != nil {
		return p, err
	}
	if !slices.Equal(p.layout.Padded, seen) {
		return p, status(pjrt.Unimplemented, "the compiled code has shards of %v; want %v for %s as %s",
			seen, p.layout.Padded, p.typeString(), tiling)
	}
	if p.even = p.layout.Even(); !p.even && p.order != nil {
		return p, status(pjrt.Unimplemented, "%s has a custom layout, and %s does not divide it evenly; want only one of the two", p.typeString(), tiling)
	}
	return p, nil
}
