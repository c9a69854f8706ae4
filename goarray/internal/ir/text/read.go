package text

import (
	"bytes"
	"slices"
	"strconv"

	"goarray/goarray/internal/ir"
)

// file is the Source of a module.
type file struct {
	code     []byte
	asides   []aside // in the order of the text
	booleans []booleans
}

// aside is a definition of an alias, or the resources.
type aside struct {
	span
	line int
}

// spelling is the Source of an operation: its text after the results, and what to fill in.
type spelling struct {
	span
	holes             []hole // in the order of the text
	operands, results []ir.Type
	regions           []*ir.Region
	implied           []*ir.Op // those of a region that the text only names
	sharesParameters  bool     // its second region has the names of the first
}

// hole is an operand, the name of a region's parameter, or the operations of a region.
type hole struct {
	span
	region, index int // -1 where one does not apply
}

// location is where an operation or a parameter is, and what it says of that itself.
type location struct {
	code     []byte
	at, line int
	written  span // "loc(...)", if it has that
}

func (l *location) String() string { return position(l.code, l.at) }

type reader struct {
	parser
	file          *file
	scopes        []map[string][]*ir.Value
	line, counted int // the line that an offset is on, from 0
}

// Read returns the module that the text spells.
func Read(code []byte) (*ir.Module, error) {
	r := &reader{parser: newParser(code), file: &file{code: code}, scopes: []map[string][]*ir.Value{{}}}
	m := &ir.Module{File: &ir.Region{}, Source: r.file}
	if !r.startsAside() && !r.startsOperation() {
		r.want("a module or a func.func")
	}
	for r.more() {
		if r.startsAside() {
			r.aside()
		} else if r.bracket(closers) >= 0 {
			r.skip() // which says that it closes nothing
		} else {
			r.operation(m.File)
		}
	}
	r.file.booleans = r.booleans
	return m, r.err
}

// lineOf takes offsets in their order.
func (r *reader) lineOf(offset int) int {
	r.line, r.counted = r.line+bytes.Count(r.code[r.counted:offset], []byte{'\n'}), offset
	return r.line
}

func (r *reader) startsAside() bool {
	return (r.hasSigil('#') || r.hasSigil('!')) && r.peek().is("=") || r.startsResources()
}

func (r *reader) startsResources() bool { return bytes.HasPrefix(r.code[r.start:], []byte("{-#")) }

func (r *reader) aside() {
	start, name := r.start, string(r.token())
	if r.startsResources() {
		r.skip()
	} else if r.expect(name, "="); name[0] == '!' {
		r.types[name] = r.readType()
	} else {
		r.attributes[name], _ = r.value()
	}
	r.file.asides = append(r.file.asides, aside{span{start, r.previous}, r.lineOf(start)})
}

// startsOperation tells the start of a statement from more of the one before it.
func (r *reader) startsOperation() bool {
	if r.kind == tokenString {
		return r.peek().is("(")
	}
	if r.hasSigil('%') {
		ahead := r.peek()
		for {
			if ahead.accept(":") {
				ahead.next()
			}
			if !ahead.accept(",") || !ahead.hasSigil('%') {
				return ahead.is("=")
			}
			ahead.next()
		}
	}
	word := r.token()
	return r.is("return") || r.is("call") || r.is("module") ||
		r.kind == tokenWord && 'a' <= word[0]|0x20 && word[0]|0x20 <= 'z' && bytes.IndexByte(word, '.') > 0
}

// statement is an operation that is being read.
type statement struct {
	*reader
	op       *ir.Op
	spelling *spelling
	count    int       // of its results
	types    []ir.Type // of its results
}

func (r *reader) operation(parent *ir.Region) {
	defer r.nest()()
	at := &location{code: r.code, at: r.start, line: r.lineOf(r.start)}
	s := &statement{reader: r, op: &ir.Op{Location: at}, spelling: &spelling{}}
	var names []string
	var counts []int
	for more := r.hasSigil('%'); more; more = r.accept(",") {
		name, count := r.valueName(), int64(1)
		if r.accept(":") {
			if count = r.integer(); count < 1 || count > int64(len(r.code)-r.start-s.count) {
				r.failAt(at.at, "%s names %d results", ir.Abridge(name), count)
				return
			}
		}
		names, counts, s.count = append(names, name), append(counts, int(count)), s.count+int(count)
	}
	if names != nil {
		r.expect("=")
	}
	if s.spelling.start = r.start; !r.startsOperation() || r.hasSigil('%') {
		r.want("an operation")
		return
	}
	parent.Append(s.op)
	if r.kind == tokenString {
		s.op.Name = ir.ShortName(r.name())
		s.generic()
	} else {
		s.pretty(r.name())
	}
	at.written = r.writtenLocation()
	if names != nil && len(s.types) != s.count {
		r.failAt(at.at, "%s has %d results, and types for %d", ir.Abridge(s.op.FullName()), s.count, len(s.types))
	}
	if r.err != nil {
		return
	}
	for _, t := range s.types {
		s.op.AddResult(t)
	}
	results := s.op.Results
	for i, name := range names {
		r.define(at.at, name, results[:counts[i]]...)
		results = results[counts[i]:]
	}
	s.op.Ungroup()
	s.spelling.end, s.spelling.regions = r.previous, slices.Clone(s.op.Regions)
	s.spelling.operands, s.spelling.results = ir.TypesOf(s.op.Operands), s.types
	s.op.Source = s.spelling
}

func (r *reader) writtenLocation() span {
	start := r.start
	if !r.is("loc") || !r.peek().is("(") {
		return span{}
	}
	r.next()
	r.skip()
	return span{start, r.previous}
}

func (s *statement) generic() {
	s.list("(", ")", s.operand)
	if s.is("[") {
		s.refuseBlocks()
	}
	if s.accept("<") {
		s.addAttributes()
		s.expect(">")
	}
	if s.is("(") {
		s.list("(", ")", func() { s.region(nil) })
	}
	if s.is("{") {
		s.addAttributes()
	}
	s.expect(":")
	s.functionalTypes()
}

func (s *statement) functionalTypes() {
	at := s.start
	s.typed(at, s.signature())
}

// typed takes the types of the operands and the results. An edited operation is written with those
// of its values, so a wrong one has to be found here.
func (s *statement) typed(at int, signature ir.Signature) {
	if s.types = signature.Results; s.err == nil && len(signature.Parameters) != len(s.op.Operands) {
		s.failAt(at, "%s has %d operands, and types for %d", ir.Abridge(s.op.FullName()), len(s.op.Operands), len(signature.Parameters))
	}
	for i, t := range signature.Parameters {
		if s.err == nil && t.Other == nil && s.op.Operands[i].Other == nil && !t.Equal(s.op.Operands[i].Type) {
			s.failAt(at, "operand %d of %s is a %s, not a %s", i, ir.Abridge(s.op.FullName()), s.op.Operands[i].Type, t)
		}
	}
}

func (s *statement) addAttributes() { s.op.Attributes = append(s.op.Attributes, s.dictionary()...) }
func (s *statement) add(name string, value any) {
	s.op.Attributes = append(s.op.Attributes, ir.Attr(name, value))
}

func (s *statement) refuseBlocks() {
	s.stop(ir.Unsupported("%s: a region has several blocks, and StableHLO's have one", position(s.code, s.start)))
}

func (r *reader) valueName() string {
	name := string(r.token())
	if !r.hasSigil('%') {
		r.want("a value, such as %0")
	}
	r.next()
	return name
}

func (r *reader) define(at int, name string, values ...*ir.Value) {
	scope := r.scopes[len(r.scopes)-1]
	if scope[name] != nil {
		r.failAt(at, "%s is defined twice", ir.Abridge(name))
	}
	scope[name] = values
}

// operand reads "%name" or "%name#1".
func (s *statement) operand() {
	start := s.start
	name, index := s.valueName(), 0
	if s.hasSigil('#') && s.end > s.start+1 && isDigit(s.code[s.start+1]) {
		index, _ = strconv.Atoi(string(s.token()[1:]))
		s.next()
	}
	for _, scope := range slices.Backward(s.scopes) {
		if values := scope[name]; index < len(values) {
			s.spelling.holes = append(s.spelling.holes, hole{span{start, s.previous}, -1, len(s.op.Operands)})
			s.op.Operands = append(s.op.Operands, values[index])
			return
		}
	}
	s.failAt(start, "%s is not defined", ir.Abridge(s.since(start)))
}

// parameter is one of a region that is still to be read.
type parameter struct {
	name       string
	t          ir.Type
	location   *location
	attributes ir.Attribute
}

// parameterName reads the name of the parameter with that index in the next region.
func (s *statement) parameterName(index int) parameter {
	at := span{s.start, s.end}
	s.spelling.holes = append(s.spelling.holes, hole{at, len(s.op.Regions), index})
	return parameter{name: s.valueName(), location: &location{code: s.code, at: at.start}}
}

// parameter reads "%name: type", and any attributes and location.
func (s *statement) parameter(index int) parameter {
	p := s.parameterName(index)
	s.expect(":")
	p.t, p.attributes = s.readType(), s.optionalDictionary()
	p.location.written = s.writtenLocation()
	return p
}

func (s *statement) optionalDictionary() ir.Attribute {
	if s.is("{") {
		return s.attribute("")
	}
	return ir.Attr("", ir.Dictionary{})
}

func (s *statement) parameters() (all []parameter) {
	s.list("(", ")", func() { all = append(all, s.parameter(len(all))) })
	return all
}

// region reads one in braces, whose parameters are given, or come after a label.
func (s *statement) region(parameters []parameter) {
	open := s.start
	if s.expect("{"); s.hasSigil('^') {
		if s.next(); s.is("(") {
			parameters = s.parameters()
		}
		s.expect(":")
	}
	body := hole{span{s.previous, 0}, len(s.op.Regions), -1}
	region := s.op.AddRegion()
	s.scopes = append(s.scopes, map[string][]*ir.Value{})
	for _, p := range parameters {
		v := region.AddParameter(p.t)
		v.Location = p.location
		s.define(p.location.at, p.name, v)
	}
	for s.more() && !s.is("}") {
		if s.hasSigil('^') {
			s.refuseBlocks()
		}
		s.operation(region)
	}
	s.scopes = s.scopes[:len(s.scopes)-1]
	body.end = s.start
	if s.spelling.holes = append(s.spelling.holes, body); !s.accept("}") {
		s.failAt(open, `"{" is never closed`)
	}
}
