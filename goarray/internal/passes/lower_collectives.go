package passes

// The collectives that the CPU plugin lacks, in terms of those that it has.

import (
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// hasCombiner reports whether an operation combines in one of the few ways that the CPU's collectives have.
func hasCombiner(op *ir.Op) bool {
	name := combiner(op.Regions[0])
	return slices.Contains([]string{"add", "multiply", "maximum", "minimum"}, name) ||
		op.Operands[0].DType == dtype.Bool && (name == "and" || name == "or")
}

// A reduction of the program's own is made by each device, of the values of all in the group's order:
//
//	all_reduce(x, f)  ->  g = all_gather(x); map(f, ... map(f, g[0], g[1]) ..., g[n-1])
var ownReductions = &pass{on: []string{"all_reduce", "reduce_scatter"},
	rule: func(p *program, op *ir.Op) {
		if p.Platform != "cpu" || !isRepairable(op) || hasCombiner(op) {
			return
		}
		n, results := p.groupSize(op), slices.Clone(op.Operands)
		for i, x := range results {
			x = p.Reshape(p.Convert(x, op.Results[i].DType), x.Count())
			all := p.among(op, "all_gather", x.Shaped(n*x.Count()), x, ir.Attr("all_gather_dim", int64(0))).Results[0]
			of := func(member int64) *ir.Value {
				return p.Slice(all, []int64{member * x.Count()}, []int64{(member + 1) * x.Count()})
			}
			total, scalar := of(0), ir.Tensor(x.DType)
			for member := int64(1); member < n; member++ {
				step := p.Add("map", []ir.Type{x.Type}, []*ir.Value{total, of(member)}, ir.Attr("dimensions", []int64{0}))
				p.Region(step, []ir.Type{scalar, scalar}, func(b *ir.Builder, pair []*ir.Value) []*ir.Value { return b.Inline(op.Regions[0], pair...) })
				total = step.Results[0]
			}
			if results[i] = p.Reshape(total, op.Operands[i].Shape...); op.Is("reduce_scatter") {
				results[i] = p.ownPart(op, results[i], n)
			}
		}
		p.Replace(results...)
	}}

// groupSize returns the number of devices in each group of a reduction.
func (p *program) groupSize(op *ir.Op) int64 {
	n := int64(max(p.Replicas, 1))
	if groups := groupsOf(op); len(groups) > 0 {
		n = int64(len(groups[0]))
	}
	global := op.Attributes.Has("use_global_device_ids") && op.Attributes.Get("use_global_device_ids") != false // in text it has no value
	if op.Channel() > 0 && !global {
		n *= int64(max(p.Partitions, 1))
	}
	return n
}

// among adds a collective with the groups of another.
func (p *program) among(op *ir.Op, name string, result ir.Type, x *ir.Value, attributes ...ir.Attribute) *ir.Op {
	for _, a := range op.Attributes {
		if strings.HasPrefix(a.Name, "channel_") || a.Name == "use_global_device_ids" || a.Name == "replica_groups" && name != "collective_permute" {
			attributes = append(attributes, a)
		}
	}
	return p.Add(name, []ir.Type{result}, []*ir.Value{x}, attributes...)
}

// groupsOf returns a collective's replica_groups, of which there are none if all devices form one.
func groupsOf(op *ir.Op) [][]int64 {
	table, _ := op.Attributes.Get("replica_groups").(ir.Dense)
	if ids := op.Ints("replica_groups"); len(ids) > 0 {
		return slices.Collect(slices.Chunk(ids, int(table.Type.Shape[1])))
	}
	return nil
}

// ownPart returns this device's part of a reduce_scatter's total. Scattering 0, 1, 2... tells a device its place.
func (p *program) ownPart(op *ir.Op, total *ir.Value, n int64) *ir.Value {
	index, axis, part := ir.Tensor(dtype.Int64), op.Int("scatter_dimension"), op.Results[0].Type
	place := p.among(op, "reduce_scatter", index.Shaped(1), p.Iota(index.Shaped(n), 0), ir.Attr("scatter_dimension", int64(0)))
	p.Region(place, []ir.Type{index, index}, func(b *ir.Builder, pair []*ir.Value) []*ir.Value {
		return []*ir.Value{b.Apply("maximum", pair...)}
	})
	starts := slices.Repeat([]*ir.Value{p.Int(index, 0)}, part.Rank())
	starts[axis] = p.Apply("multiply", p.Reshape(place.Results[0]), p.Int(index, part.Shape[axis]))
	return p.One("dynamic_slice", part, append([]*ir.Value{total}, starts...), ir.Attr("slice_sizes", part.Shape))
}

// A broadcast is a few permutations, each of which doubles the devices that have the value.
// Devices in no group are left with the zeros of the first.
var broadcasts = &pass{on: []string{"collective_broadcast"},
	rule: func(p *program, op *ir.Op) {
		groups := groupsOf(op)
		if p.Platform != "cpu" || !isRepairable(op) || len(op.Operands) != 1 {
			return
		}
		if len(groups) == 0 {
			count := p.Replicas
			if groups = make([][]int64, 1); op.Channel() > 0 {
				count = p.Partitions
			}
			for id := range max(count, 1) {
				groups[0] = append(groups[0], int64(id))
			}
		}
		permute := func(x *ir.Value, senders, distance int) *ir.Value {
			var pairs []int64
			for _, group := range groups {
				for i := range min(senders, len(group)-distance) {
					pairs = append(pairs, group[i], group[i+distance])
				}
			}
			table := ir.DenseInts(ir.Tensor(dtype.Int64, int64(len(pairs)/2), 2), pairs...)
			return p.among(op, "collective_permute", x.Type, x, ir.Attr("source_target_pairs", table)).Results[0]
		}
		x := permute(op.Operands[0], 1, 0)
		for have := 1; have < len(groups[0]); have *= 2 {
			x = p.Select(permute(p.Int(ir.Tensor(dtype.Bool), 1), have, have), permute(x, have, have), x)
		}
		p.Replace(x)
	}}
