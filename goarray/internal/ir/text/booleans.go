package text

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// MLIR changed the meaning of a hexadecimal i1 literal from a bit for each
// element to a byte, and each kind of reader rejects the other's form.
// StableHLO's version only brackets the change, so for a version between these
// two, or an unknown one, the literal becomes a list, which is slower to parse
// but read by all.
var (
	lastWithBits   = ir.Version{1, 13, 3}
	firstWithBytes = ir.Version{1, 17, 0}
)

func readsBits(v ir.Version) bool  { return v != ir.Version{} && !lastWithBits.Before(v) }
func readsBytes(v ir.Version) bool { return !v.Before(firstWithBytes) }

// booleans is a hexadecimal literal that only one kind of reader takes.
type booleans struct {
	span
	value  ir.Dense
	packed bool
}

func (b booleans) suits(v ir.Version) bool {
	return b.packed && readsBits(v) || !b.packed && readsBytes(v)
}

func booleanVector(values []int64) ir.Dense {
	return ir.DenseInts(ir.Tensor(dtype.Bool, int64(len(values))), values...)
}

// noteBooleans decodes d if it is a hexadecimal literal of booleans, and keeps its place for the writer.
func (p *parser) noteBooleans(start int, literal span, d ir.Dense) ir.Dense {
	digits, isHex := bytes.CutPrefix(bytes.TrimSpace(d.Literal), []byte(`"0x`))
	n := d.Type.Count()
	if !isHex || d.Type.DType != dtype.Bool || n <= 0 {
		return d
	}
	data, err := hex.AppendDecode(nil, bytes.TrimSuffix(digits, []byte(`"`)))
	b := booleans{span: literal, value: ir.Dense{Type: d.Type, Data: data}}
	switch size := int64(len(data)); {
	case err != nil:
		p.failAt(start, "the constant is not pairs of hexadecimal digits")
	case size == 1 && (data[0] == 0 || data[0] == 0xff || data[0] == 1 && n == 1): // a splat to both readers
		data[0] &= 1
		return b.value
	case size == 1 && data[0] == 1 && n <= 8:
		p.stop(ir.Unsupported(`%s: "0x01" as a %s is all true to a new MLIR and one true to an old one; `+
			"write dense<true> or list the elements", position(p.code, start), d.Type))
	case size == n || size == 1 && data[0] == 1:
	case size == (n-1)/8+1:
		b.packed, b.value.Data = true, ir.UnpackBits(data, n)
	default:
		p.failAt(start, "the constant has %d bytes; a %s wants %d, or %d if packed", size, d.Type, n, (n-1)/8+1)
	}
	p.booleans = append(p.booleans, b)
	return b.value
}

// appendBooleans spells the elements of d for a reader.
func appendBooleans(out []byte, d ir.Dense, v ir.Version) []byte {
	data := d.Data
	switch {
	case len(data) == 1:
		return appendNested(out, nil, data)
	case readsBits(v) && len(data) > 8:
		data = ir.PackBits(data)
	case !readsBytes(v):
		return appendNested(out, d.Type.Shape, data)
	}
	return append(hex.AppendEncode(append(out, `"0x`...), data), '"')
}

func appendNested(out []byte, shape []int64, data []byte) []byte {
	if len(shape) == 0 {
		return strconv.AppendBool(out, data[0] != 0)
	}
	step := len(data) / int(shape[0])
	out = append(out, '[')
	for at := 0; at < len(data); at += step {
		out = append(appendNested(out, shape[1:], data[at:at+step]), ',')
	}
	out[len(out)-1] = ']'
	return out
}
