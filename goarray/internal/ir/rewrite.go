package ir

import "slices"

// Rewrite shows a rule the operations of the given names, or with none all. They come in the order of
// the program, each after the operations in its regions. The rule may change one in place, build others
// around it, or replace it. What a rule builds is not shown to it.
func (m *Module) Rewrite(names []string, rule func(b *Builder, op *Op)) {
	m.RewriteIn(m.File, names, rule)
}

// RewriteIn is [Module.Rewrite] for the operations of one region.
func (m *Module) RewriteIn(r *Region, names []string, rule func(b *Builder, op *Op)) {
	w := rewriter{module: m, names: names, rule: rule}
	w.region(r)
	for _, v := range w.replaced {
		v.successor = nil
	}
}

type rewriter struct {
	module   *Module
	names    []string
	rule     func(*Builder, *Op)
	replaced []*Value
	before   []*Value // the operands that the rule was shown
}

func (w *rewriter) region(r *Region) {
	b := Builder{region: r}
	var ops []*Op // nil for as long as they are those of r
	for position, op := range r.Ops {
		for i, v := range op.Operands {
			if len(w.replaced) > 0 && v.successor != nil {
				op.Operands[i] = v.successor
			}
		}
		for _, inner := range op.Regions {
			w.region(inner)
		}
		b.ops, b.op, b.settled, b.results = b.ops[:0], op, false, nil
		if w.names == nil || op.Is(w.names...) {
			w.show(&b, op)
		}
		if b.Keep(); ops == nil && (len(b.ops) != 1 || b.ops[0] != op) {
			ops, w.module.Changed = append(make([]*Op, 0, len(r.Ops)+len(b.ops)), r.Ops[:position]...), true
		}
		if ops != nil {
			ops = append(ops, b.ops...)
		}
	}
	if ops != nil {
		r.Ops = ops
	}
}

func (w *rewriter) show(b *Builder, op *Op) {
	regions := len(op.Regions)
	w.before = append(w.before[:0], op.Operands...)
	w.rule(b, op)
	for i, with := range b.results {
		if v := op.Results[i]; with != v {
			v.successor, w.replaced = with, append(w.replaced, v)
		}
	}
	w.module.Changed = w.module.Changed || op.Edited || len(op.Regions) != regions || !slices.Equal(w.before, op.Operands)
}

// Builder adds operations where a rule's own stands, and gives them its location. They come
// before it, until [Builder.Keep] is called.
type Builder struct {
	region  *Region
	ops     []*Op
	op      *Op
	settled bool     // op has been put in ops, or dropped
	results []*Value // what later operations take for those of op
}

// Before is for a walk of the caller's own: it appends to r what build adds, which has op's location.
func Before(op *Op, r *Region, build func(b *Builder)) {
	b := Builder{region: r, op: op, ops: r.Ops}
	build(&b)
	r.Ops = b.ops
}

// Where returns the region that is being added to.
func (b *Builder) Where() *Region { return b.region }

// Keep puts the rule's operation here, so that what is built next can use its results.
func (b *Builder) Keep() []*Value {
	if !b.settled {
		b.ops, b.settled = append(b.ops, b.op), true
	}
	return b.op.Results
}

// Replace makes later operations take these values for the results of the rule's. That goes, unless
// it was kept, and then a new operation that stands in for it takes over its annotations.
func (b *Builder) Replace(values ...*Value) {
	if n := len(b.ops); !b.settled && n > 0 && slices.Equal(b.ops[n-1].Results, values) {
		for _, a := range b.op.Annotations() {
			if last := b.ops[n-1]; !last.Attributes.Has(a.Name) {
				last.Attributes = append(last.Attributes, a)
			}
		}
	}
	b.settled, b.results = true, values
}

// Add appends an operation.
func (b *Builder) Add(name string, results []Type, operands []*Value, attributes ...Attribute) *Op {
	op := &Op{Name: name, Operands: slices.Clone(operands), Attributes: attributes, Parent: b.region, Location: b.op.Location}
	for _, t := range results {
		op.AddResult(t)
	}
	b.ops = append(b.ops, op)
	return op
}

// Like appends an operation that is op but for its operands and results, and has no annotations.
func (b *Builder) Like(op *Op, results []Type, operands ...*Value) *Op {
	like := b.Add(op.Name, results, operands)
	like.Version = op.Version
	annotations := op.Annotations()
	for _, a := range op.Attributes {
		if !annotations.Has(a.Name) {
			like.Attributes = append(like.Attributes, a)
		}
	}
	copies := map[*Value]*Value{}
	for _, r := range op.Regions {
		copyRegion(like.AddRegion(), r, copies)
	}
	return like
}

// Inline appends copies of a region's operations, and returns what it gives for those arguments.
func (b *Builder) Inline(r *Region, arguments ...*Value) []*Value {
	copies := map[*Value]*Value{}
	for i, p := range r.Parameters {
		copies[p] = arguments[i]
	}
	copied := &Region{}
	copyRegion(copied, &Region{Ops: r.Ops}, copies)
	for _, op := range copied.Ops[:len(copied.Ops)-1] {
		b.Adopt(op)
	}
	return copied.Returned()
}

// Adopt appends an operation that has been taken out of another region.
func (b *Builder) Adopt(op *Op) { op.Parent, b.ops = b.region, append(b.ops, op) }

// Copy is [Region.AppendCopy] for a builder.
func (b *Builder) Copy(op *Op, copies map[*Value]*Value) *Op {
	r := &Region{}
	r.AppendCopy(op, copies)
	b.Adopt(r.Ops[0])
	return r.Ops[0]
}

// AppendCopy appends a copy of op, which takes the copies of its operands where there are any. Those
// of its results are added to them.
func (r *Region) AppendCopy(op *Op, copies map[*Value]*Value) {
	copyRegion(r, &Region{Ops: []*Op{op}}, copies)
}

func copyRegion(to, from *Region, copies map[*Value]*Value) {
	for _, p := range from.Parameters {
		copies[p] = to.AddParameter(p.Type)
		copies[p].Location = p.Location
	}
	for _, op := range from.Ops {
		c := *op
		c.Operands, c.Results, c.Regions = slices.Clone(op.Operands), nil, nil
		for i, v := range c.Operands {
			if with, ok := copies[v]; ok {
				c.Operands[i] = with
			}
		}
		for _, r := range op.Regions {
			copyRegion(c.AddRegion(), r, copies)
		}
		for _, v := range op.Results {
			copies[v] = c.AddResult(v.Type)
		}
		to.Append(&c)
	}
}
