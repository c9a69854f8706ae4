package text

import (
	"strconv"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// parser reads types and attributes, seeing through their aliases.
type parser struct {
	scanner
	types      map[string]ir.Type
	attributes map[string]any
	booleans   []booleans // in the order of the text
	depth      int
}

func newParser(code []byte) parser {
	return parser{scanner: newScanner(code), types: map[string]ir.Type{}, attributes: map[string]any{}}
}

// ParseType reads one type.
func ParseType(code []byte) (ir.Type, error) {
	p := newParser(code)
	t := p.readType()
	if p.more() {
		p.want("the end of the type")
	}
	return t, p.err
}

// nest counts a level of recursion, until its result is called.
func (p *parser) nest() (leave func()) {
	if p.depth++; p.depth > ir.MaxNesting {
		p.failAt(p.start, "the text nests more than %d deep", ir.MaxNesting)
	}
	return func() { p.depth-- }
}

// since returns the text from an offset to the last token read.
func (p *parser) since(start int) string { return string(p.code[start:max(start, p.previous)]) }

func (p *parser) readType() ir.Type {
	defer p.nest()()
	start := p.start
	if t, ok := p.types[string(p.token())]; ok {
		p.next()
		return t
	}
	switch {
	case p.is("("):
		p.signature()
	case p.kind != tokenWord:
		p.want("a type")
	case p.accept("!stablehlo.token"):
		return ir.Tensor(dtype.Token)
	case p.accept("!mhlo.token"):
		return ir.Type{DType: dtype.Token, Other: &ir.Other{Spelling: p.since(start)}}
	case p.accept("tuple"):
		t := ir.TupleOf(p.typeList("<", ">"))
		t.Other.Source = span{start, p.previous}
		return t
	case p.is("tensor"):
		return p.readTensor()
	case p.accept("complex"):
		p.expect("<")
		part := p.readType()
		p.expect(">")
		return ir.ForeignType("complex<" + ir.Abridge(part.String()) + ">")
	default:
		if p.hasSigil('!') && !strings.Contains(string(p.token()), ".") && !p.peek().is("<") {
			p.failAt(start, "the type alias %s is not defined", ir.Abridge(string(p.token())))
		}
		if p.next(); p.is("<") {
			p.skip()
		}
	}
	return ir.ForeignType(p.since(start))
}

func (p *parser) typeList(open, close string) (types []ir.Type) {
	p.list(open, close, func() { types = append(types, p.readType()) })
	return types
}

func (p *parser) readTensor() ir.Type {
	start := p.start
	p.expect("tensor", "<")
	unranked := p.is("*")
	t := ir.TensorOf(p.readShape(), ir.Abridge(p.readType().String()))
	encoded := p.accept(",")
	if encoded {
		p.skipValue()
	}
	if p.expect(">"); t.Other != nil {
		t.Other.Spelling = p.since(start)
	} else if encoded || unranked {
		t.Other = &ir.Other{Spelling: p.since(start)}
	}
	return t
}

// readShape reads by the character, since "4x8xf32" is a single token.
func (p *parser) readShape() []int64 {
	var shape []int64
	code, at := p.code, p.start
	for p.err == nil && at < len(code) {
		end, size := at, int64(ir.Dynamic)
		for end < len(code) && isDigit(code[end]) {
			end++
		}
		if end > at {
			var err error
			if size, err = strconv.ParseInt(string(code[at:end]), 10, 64); err != nil {
				p.failAt(at, "the dimension overflows 64 bits")
			}
		} else if code[at] == '?' || code[at] == '*' {
			end++
		} else {
			break
		}
		if end = skipBlank(code, end); end == len(code) || code[end] != 'x' {
			p.failAt(end, `want "x" and an element type after the dimension`)
			break
		}
		if len(shape) == ir.MaxRank {
			p.failAt(at, "the tensor has more than %d dimensions", ir.MaxRank)
		}
		shape, at = append(shape, size), skipBlank(code, end+1)
	}
	p.seek(at)
	return shape
}

// signature reads "(a, b) -> c" or "(a, b) -> (c, d)".
func (p *parser) signature() (s ir.Signature) {
	s.Parameters = p.typeList("(", ")")
	p.expect("->")
	s.Results = p.resultTypes()
	return s
}

func (p *parser) resultTypes() []ir.Type {
	if p.is("(") {
		return p.typeList("(", ")")
	}
	return []ir.Type{p.readType()}
}
