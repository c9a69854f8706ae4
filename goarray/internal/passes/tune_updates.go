package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// minInPlace is the fewest elements of an array whose copy is worth avoiding.
const minInPlace = 4 * minTuned

// isSmallRead reports whether op takes a small part of x.
func isSmallRead(op *ir.Op, x *ir.Value) bool {
	return op.Is("slice", "dynamic_slice", "gather") && isRepairable(op) && op.Operands[0] == x &&
		!slices.Contains(op.Operands[1:], x) && op.Results[0].Count() <= x.Count()/64
}

// The plugin copies an array before it updates it, unless every read of it has to come first. So the
// update is made to wait for small reads.
//
//	r = slice(x); y = update(x, u, i)  =>  r, i = fence(slice(x), i); y = update(x, u, i)
var readsBeforeUpdates = &pass{on: []string{"dynamic_update_slice", "scatter"}, rule: func(p *program, op *ir.Op) {
	x := op.Operands[0]
	if p.Partitions > 1 || len(op.Results) != 1 || x.Count() < minInPlace || slices.Contains(op.Operands[1:], x) {
		return
	}
	var reads []*ir.Value
	for _, user := range p.users[x] {
		if user == op {
			continue
		}
		if user.Parent != op.Parent || !isSmallRead(user, x) || p.mayUse(user, op) {
			return
		}
		// A read that only goes into the update comes first already.
		if read := user.Results[0]; !p.onlyFeeds(read, op, 0) {
			reads = append(reads, read)
		}
	}
	if reads == nil {
		return
	}
	index := slices.Index(op.Operands, indexOperands(op)[0])
	fenced := p.fence(append(reads, op.Operands[index])...)
	op.Operands[index] = fenced[len(reads)]
	for i, read := range reads {
		for _, user := range p.users[read] {
			// Whatever the index is computed from has to keep the read itself.
			if !p.mayUse(fenced[0].Op, user) {
				for j, v := range user.Operands {
					if v == read {
						user.Operands[j] = fenced[i]
					}
				}
			}
		}
	}
	p.disordered = append(p.disordered, op.Parent)
}}

// mayUse reports whether op may need a result of another.
func (p *program) mayUse(op, other *ir.Op) bool {
	const most = 2000
	seen, queue := map[*ir.Op]bool{}, []*ir.Op{op}
	for i := 0; i < len(queue); i++ {
		for _, v := range queue[i].Inputs() {
			if v.Op == other || len(queue) > most || v.Op != nil && len(other.Results) > 0 && v.Op.Contains(other.Results[0]) {
				return true
			}
			if v.Op != nil && !seen[v.Op] {
				seen[v.Op], queue = true, append(queue, v.Op)
			}
		}
	}
	return len(other.Results) == 0 && other.Parent != op.Parent // the end of an inner region, which has no value to look for
}

// onlyFeeds reports whether all that is computed from v ends up in op, within a few steps.
func (p *program) onlyFeeds(v *ir.Value, op *ir.Op, depth int) bool {
	return all(p.users[v], depth < 6)(func(user *ir.Op) bool {
		return user == op || len(user.Results) == 1 && p.onlyFeeds(user.Results[0], op, depth+1)
	})
}

// An array that a loop reads gets memory of its own, even if a donated one could hold it. Where
// the loop only takes small parts of an elementwise result, it computes those parts instead.
//
//	e = exponential(x); while { dynamic_slice(e) }  =>  while { exponential(dynamic_slice(x)) }
var readsInLoops = &pass{on: []string{"dynamic_slice"}, rule: func(p *program, op *ir.Op) {
	x, loop := op.Operands[0], enclosingLoop(op)
	if p.Partitions > 1 || loop == nil || loop.Contains(x) || x.Count() < minInPlace || op.Results[0].Count() > 16 || x.Op == nil {
		return
	}
	budget, donated := 8, false
	var read func(v *ir.Value) *ir.Value
	read = func(v *ir.Value) *ir.Value {
		t := op.Results[0].Of(v.DType)
		if source, axes := repeated(v); len(axes) == 0 {
			return p.Broadcast(p.Reshape(source), t.Shape)
		}
		// Narrower floats are not rounded between fused operations, so a part could differ from the whole.
		if budget--; budget < 0 || madeBy(v, elementwise...) == nil || v.IsFloat() && v.DType != dtype.Float32 && v.DType != dtype.Float64 ||
			slices.ContainsFunc(v.Op.Operands, func(operand *ir.Value) bool { return !slices.Equal(operand.Shape, v.Shape) }) {
			donated = donated || p.isDonated(v)
			return p.Like(op, []ir.Type{t}, append([]*ir.Value{v}, op.Operands[1:]...)...).Results[0]
		}
		var parts []*ir.Value
		for _, operand := range v.Op.Operands {
			parts = append(parts, read(operand))
		}
		return p.Like(v.Op, []ir.Type{t}, parts...).Results[0]
	}
	if part := read(x); donated {
		p.offer(op, part)
	}
}}

// The plugin computes a slice of an elementwise result again from its operands, and so keeps those apart from a
// result that could have overwritten them. The slice is made to read the result.
//
//	y = add(e, t); return y, slice(y)  =>  y = fence(add(e, t)); return y, slice(y)
var readsOfResults = &pass{on: elementwise, rule: func(p *program, op *ir.Op) {
	y, body := op.Results[0], p.main.Regions[0]
	if p.Partitions > 1 || op.Parent != body || y.Count() < minInPlace || !slices.Contains(body.Returned(), y) ||
		!slices.ContainsFunc(p.users[y], func(user *ir.Op) bool { return isSmallRead(user, y) }) ||
		!slices.ContainsFunc(body.Parameters, func(v *ir.Value) bool { return v.Equal(y.Type) && p.isDonated(v) }) {
		return
	}
	p.Replace(p.fence(p.Keep()...)...)
}}

func (p *program) isDonated(v *ir.Value) bool {
	if list := p.main.List("arg_attrs"); v.Region == p.main.Regions[0] && v.Index < len(list) {
		d, _ := list[v.Index].Value.(ir.Dictionary)
		return d.Has("tf.aliasing_output") || d.Has("jax.buffer_donor")
	}
	return false
}
