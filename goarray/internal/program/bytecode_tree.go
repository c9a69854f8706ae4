package program

// node is an operation with all that it contains, for the rewrites that editing
// the tables cannot do.
//
// An operand is an index into the values in scope. A region appends its own to
// those, all at once, or starts from none if its operation is isolated. So a
// region, or an operation without results, can go without changing any index.
type node struct {
	operation
	isolated bool
	regions  []region
}

type region struct {
	values uint64 // how many its blocks define, nested regions aside
	blocks []block
}

type block struct {
	blockHeader
	nodes []*node
}

func (f *file) readTree() block {
	d := f.section(operationSection)
	return f.readBlock(&d, 0)
}

func (f *file) readBlock(d *decoder, depth int) block {
	b := block{blockHeader: f.readBlockHeader(d, depth)}
	for range d.times(b.operations) {
		n := &node{operation: f.readOperation(d, depth)}
		if n.parts&hasRegions != 0 {
			f.readRegions(d, n)
		}
		b.nodes = append(b.nodes, n)
	}
	return b
}

func (f *file) readRegions(d *decoder, n *node) {
	var regions uint64
	if regions, n.isolated = d.flagged(); n.isolated && f.version >= withNestedSections {
		nested := d.section()
		d = &nested.decoder
	}
	for range d.times(regions) {
		var r region
		blocks := d.varint()
		if blocks > 0 {
			r.values = d.varint()
		}
		var defined uint64
		for range d.times(blocks) {
			b := f.readBlock(d, n.depth+1)
			r.blocks, defined = append(r.blocks, b), defined+b.arguments
			for _, inner := range b.nodes {
				defined += inner.results
			}
		}
		if defined != r.values {
			f.fail("a region claims %d values, and defines %d", r.values, defined)
		}
		n.regions = append(n.regions, r)
	}
}

// appendBlock leaves out the order of each value's uses, which has no meaning
// and would be wrong once a use is gone.
func (f *file) appendBlock(out []byte, b block) []byte {
	out = append(appendFlagged(out, uint64(len(b.nodes)), b.encodedArguments != nil), b.encodedArguments...)
	if b.encodedArguments != nil && f.version >= withUseLists {
		out = append(out, 0)
	}
	for _, n := range b.nodes {
		out = append(append(appendVarint(out, n.nameIndex), n.parts&^hasUseLists), n.body...)
		if n.parts&hasRegions == 0 {
			continue
		}
		if out = appendFlagged(out, uint64(len(n.regions)), n.isolated); n.isolated && f.version >= withNestedSections {
			out = appendSection(out, section{id: operationSection, decoder: decoder{data: f.appendRegions(nil, n)}})
		} else {
			out = f.appendRegions(out, n)
		}
	}
	return out
}

func (f *file) appendRegions(out []byte, n *node) []byte {
	for _, r := range n.regions {
		if out = appendVarint(out, uint64(len(r.blocks))); len(r.blocks) > 0 {
			out = appendVarint(out, r.values)
		}
		for _, b := range r.blocks {
			out = f.appendBlock(out, b)
		}
	}
	return out
}
