package text

import (
	"bytes"
	"slices"
	"sort"
	"strconv"

	"goarray/goarray/internal/ir"
)

type writer struct {
	file
	target        ir.Version
	out           []byte
	names         map[*ir.Value]int
	named         int
	line, counted int // the line that an offset of out is on
	err           error
}

// Write returns a module that was read from text, or built, as a plugin of that version reads it.
// That is the input itself if nothing has to change.
func Write(m *ir.Module, target ir.Version) ([]byte, error) {
	w := &writer{target: target, names: map[*ir.Value]int{}}
	if f, ok := m.Source.(*file); ok {
		w.file = *f
		w.booleans = slices.DeleteFunc(slices.Clone(f.booleans), func(b booleans) bool { return b.suits(target) })
		if !m.Changed && len(w.booleans) == 0 {
			return f.code, nil
		}
		w.out = make([]byte, 0, len(f.code)+len(f.code)/8)
	}
	for _, op := range m.File.Ops {
		if s, ok := op.Source.(*spelling); ok {
			w.asidesBefore(s.start)
		}
		w.operation(op)
	}
	w.asidesBefore(len(w.code))
	return append(w.out, '\n'), w.err
}

func (w *writer) text(pieces ...string) {
	for _, piece := range pieces {
		w.out = append(w.out, piece...)
	}
}

// each writes n things with commas between them.
func (w *writer) each(n int, write func(i int)) {
	for i := range n {
		if i > 0 {
			w.text(", ")
		}
		write(i)
	}
}

// copy writes a part of the input, with its booleans respelled.
func (w *writer) copy(s span) {
	first := sort.Search(len(w.booleans), func(i int) bool { return w.booleans[i].start >= s.start })
	for _, b := range w.booleans[first:] {
		if b.end > s.end {
			break
		}
		w.out = appendBooleans(append(w.out, w.code[s.start:b.start]...), b.value, w.target)
		s.start = b.end
	}
	w.out = append(w.out, w.code[s.start:s.end]...)
}

// moveTo starts a statement on a line of the input, if that is still to come. A module that was
// built has a line for each.
func (w *writer) moveTo(line int) {
	w.line, w.counted = w.line+bytes.Count(w.out[w.counted:], []byte{'\n'}), len(w.out)
	switch {
	case len(w.out) > 0 && w.code == nil:
		w.text("\n")
	case line > w.line:
		w.out = append(w.out, bytes.Repeat([]byte{'\n'}, line-w.line)...)
	case len(w.out) > 0:
		w.text(" ")
	}
}

func (w *writer) asidesBefore(offset int) {
	for ; len(w.asides) > 0 && w.asides[0].start < offset; w.asides = w.asides[1:] {
		w.moveTo(w.asides[0].line)
		w.copy(w.asides[0].span)
	}
}

// value writes a name, which it gives at the first mention.
func (w *writer) value(v *ir.Value) {
	if w.names[v] == 0 {
		w.named++
		w.names[v] = w.named
	}
	w.out = strconv.AppendInt(append(w.out, "%v"...), int64(w.names[v]), 10)
}

func (w *writer) values(values []*ir.Value) { w.each(len(values), func(i int) { w.value(values[i]) }) }

func (w *writer) operation(op *ir.Op) {
	at, _ := op.Location.(*location)
	if at != nil {
		w.moveTo(at.line)
	} else {
		w.moveTo(0)
	}
	if w.values(op.Results); len(op.Results) > 0 {
		w.text(" = ")
	}
	switch s, _ := op.Source.(*spelling); {
	case s != nil && s.stillSpells(op):
		w.respell(op, s)
		return
	case op.Opaque:
		w.err = op.Errorf(ir.ErrUnsupported, "%s has to be rewritten, and its syntax is not known; use the generic form", op.FullName())
	case op.Is("builtin.module") && len(op.Regions) == 1:
		w.module(op)
	case op.Is("func.func") && len(op.Regions) == 1 && len(op.Regions[0].Ops) > 0:
		w.function(op)
	default:
		w.generic(op)
	}
	w.location(op.Location)
}

func (s *spelling) stillSpells(op *ir.Op) bool {
	return !op.Edited && ir.HaveTypes(op.Operands, s.operands) && ir.HaveTypes(op.Results, s.results) &&
		slices.Equal(op.Regions, s.regions) &&
		(s.implied == nil || slices.Equal(op.Regions[0].Ops, s.implied) && !s.implied[0].Edited)
}

// respell copies an operation, with its holes filled.
func (w *writer) respell(op *ir.Op, s *spelling) {
	at := s.start
	for _, h := range s.holes {
		w.copy(span{at, h.start})
		switch at = h.end; {
		case h.region < 0:
			w.value(op.Operands[h.index])
		case h.index < 0:
			w.body(op.Regions[h.region])
		default:
			v := op.Regions[h.region].Parameters[h.index]
			if w.value(v); s.sharesParameters {
				w.names[op.Regions[1].Parameters[h.index]] = w.names[v]
			}
		}
	}
	w.copy(span{at, s.end})
}

func (w *writer) body(r *ir.Region) {
	for _, op := range r.Ops {
		w.operation(op)
	}
	w.moveTo(0)
}

func (w *writer) generic(op *ir.Op) {
	w.text(Quote(op.FullName()), "(")
	w.values(op.Operands)
	if w.text(")"); len(op.Regions) > 0 {
		w.text(" (")
		w.each(len(op.Regions), func(i int) {
			r := op.Regions[i]
			if w.text("{"); len(r.Ops) > 0 {
				w.moveTo(0)
				w.text("^entry")
				w.parameters(r, nil)
				w.text(":")
			}
			w.body(r)
			w.text("}")
		})
		w.text(")")
	}
	w.attributes(" ", op.Grouped())
	w.text(" : ")
	w.signature(ir.Signature{Parameters: ir.TypesOf(op.Operands), Results: ir.TypesOf(op.Results)})
}

func (w *writer) parameters(r *ir.Region, attributes ir.List) {
	w.text("(")
	w.each(len(r.Parameters), func(i int) {
		w.value(r.Parameters[i])
		w.text(": ")
		w.annotated(r.Parameters[i].Type, attributes, i)
		w.location(r.Parameters[i].Location)
	})
	w.text(")")
}

// annotated writes the type of a function's parameter or result, with its attributes.
func (w *writer) annotated(t ir.Type, attributes ir.List, i int) {
	if w.typ(t); i < len(attributes) {
		d, _ := attributes[i].Value.(ir.Dictionary)
		w.attributes(" ", d)
	}
}

// headed writes the end of a module or a function, whose head has said the given attributes.
func (w *writer) headed(op *ir.Op, said ...string) {
	w.attributes(" attributes ", slices.DeleteFunc(slices.Clone(op.Attributes), func(a ir.Attribute) bool { return slices.Contains(said, a.Name) }))
	w.text(" {")
	w.body(op.Regions[0])
	w.text("}")
}

func (w *writer) module(op *ir.Op) {
	if w.text("module"); op.Attributes.Has("sym_name") {
		w.text(" @", Quote(op.Text("sym_name")))
	}
	w.headed(op, "sym_name")
}

func (w *writer) function(op *ir.Op) {
	if w.text("func.func "); op.Text("sym_visibility") != "" {
		w.text(op.Text("sym_visibility"), " ")
	}
	w.text("@", identifier(op.Text("sym_name")))
	w.parameters(op.Regions[0], op.List("arg_attrs"))
	results := op.Signature().Results
	w.text(" -> (")
	w.each(len(results), func(i int) { w.annotated(results[i], op.List("res_attrs"), i) })
	w.text(")")
	w.headed(op, "sym_visibility", "sym_name", "function_type", "arg_attrs", "res_attrs")
}

func (w *writer) location(at any) {
	switch at := at.(type) {
	case ir.Line:
		w.text(" loc(", Quote(at.File), ":", strconv.Itoa(at.Number), ":0)")
	case *location:
		if at.written.end > 0 {
			w.text(" ")
			w.copy(at.written)
		}
	}
}
