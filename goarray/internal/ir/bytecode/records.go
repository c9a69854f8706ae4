package bytecode

import (
	"bytes"
	"strings"

	"goarray/goarray/internal/ir"
)

// kind is a dialect and the code that starts an entry in its encoding. An entry in text has the zero kind.
type kind struct {
	dialect string
	code    uint64
}

// record is an entry, split into the fields of its grammar.
type record struct {
	kind
	fields []field
	text   []byte
}

// field is a number, a list of them, or bytes. An index is a number, and one that may be absent a list.
type field struct {
	n    uint64
	list []uint64
	data []byte
}

func (f field) signed() int64 { return unzigzag(f.n) }

func (f field) signedList() []int64 {
	var values []int64
	for _, n := range f.list {
		values = append(values, unzigzag(n))
	}
	return values
}

// split reads an entry by a grammar, which has a word for each field:
//
//	n        a number
//	a, t, s  the index of an attribute, a type or a string
//	B        bytes
//	i        a number as wide as the type in the field before it
//	*x       a list of x, which may be several letters
//	?a       an index with a flag; va and ba have the flag before it, as a number or a byte
func (r *reader) split(e entry, grammar func(kind) string) record {
	if !e.custom {
		return record{text: bytes.TrimSuffix(e.data, []byte{0})}
	}
	d := &e.decoder
	rec := record{kind: kind{r.dialectName(e.dialect), d.varint()}}
	for word := range strings.FieldsSeq(grammar(rec.kind)) {
		var f field
		switch word[0] {
		case 'B':
			f.data = d.blob().data
		case 'i':
			f.n = r.number(d, rec.fields[0].n)
		case '*':
			for range d.items() {
				for _, letter := range []byte(word[1:]) {
					f.list = append(f.list, r.index(letter, d.varint()))
				}
			}
		case '?':
			if i, present := d.flagged(); present {
				f.list = []uint64{r.index('a', i)}
			}
		case 'v', 'b':
			if word[0] == 'v' && d.varint() != 0 || word[0] == 'b' && d.byte() != 0 {
				f.list = []uint64{r.index('a', d.varint())}
			}
		default:
			if f.n = r.index(word[0], d.varint()); word == "t" && rec.dialect == "vhlo" && !r.typ(f.n).vhlo {
				r.fail("an entry of VHLO has the type %s of another dialect", ir.Abridge(r.typ(f.n).String()))
			}
		}
		rec.fields = append(rec.fields, f)
	}
	return rec
}

// index decodes what i refers to, if anything.
func (r *reader) index(letter byte, i uint64) uint64 {
	switch letter {
	case 'a':
		r.attribute(i)
	case 't':
		r.typ(i)
	case 's':
		r.string(i)
	}
	return i
}

// number reads a value of a scalar type, as a signed field. One of up to 8 bits is a plain byte.
func (r *reader) number(d *decoder, typ uint64) uint64 {
	switch t := r.typ(typ); {
	case t.bits == 0:
		r.fail("a number has the type %s", ir.Abridge(t.String()))
		return 0
	case t.bits <= 8:
		return zigzag(int64(d.byte()))
	}
	return d.varint()
}

// maxChain bounds entries that refer to one another, as the frames of a location do.
const maxChain = 16 * ir.MaxNesting

// memo decodes each entry of a table once.
type memo[T any] struct {
	what   string
	table  []entry
	values []T
	states []byte
}

func newMemo[T any](what string, table []entry) memo[T] {
	return memo[T]{what, table, make([]T, len(table)), make([]byte, len(table))}
}

func (m *memo[T]) get(r *reader, i uint64, decode func(*reader, entry, uint64) T) (zero T) {
	const begun, done = 1, 2
	e, ok := item(r.file, m.table, i, m.what)
	switch {
	case !ok:
		return zero
	case m.states[i] == done:
		return m.values[i]
	case m.states[i] == begun:
		r.fail("%s %d contains itself", m.what, i)
	case r.chain > maxChain:
		r.fail("its entries nest more than %d deep", maxChain)
	}
	if r.err != nil {
		return zero
	}
	m.states[i] = begun
	r.chain++
	m.values[i] = decode(r, e, i)
	r.chain--
	m.states[i] = done
	return m.values[i]
}
