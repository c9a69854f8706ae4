package ir

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"math"
	"strconv"

	"goarray/goarray/dtype"
)

// Dense is a constant tensor: all of its elements in row-major order, or one that fills it.
// Those that were read stay in the input until something asks for them.
type Dense struct {
	Type Type
	// Data has the elements as the host stores them, unless Literal is set.
	Data []byte
	// Literal is what MLIR text has between "dense<" and ">".
	Literal []byte
}

// DenseInts returns a constant of integers or booleans.
func DenseInts(t Type, values ...int64) Dense {
	d := Dense{Type: t}
	for _, n := range values {
		if t.DType.Packed() {
			n &= 1<<t.DType.Bits() - 1
		}
		d.Data = binary.LittleEndian.AppendUint64(d.Data, uint64(n))[:len(d.Data)+t.DType.Size()]
	}
	return d
}

// DenseFloat returns a constant of float32 or float64 that one value fills.
func DenseFloat(t Type, value float64) Dense {
	if t.DType == dtype.Float32 {
		return Dense{Type: t, Data: binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(value)))}
	}
	return Dense{Type: t, Data: binary.LittleEndian.AppendUint64(nil, math.Float64bits(value))}
}

// Size is the length of the constant's encoding. It tells what decoding would cost.
func (d Dense) Size() int { return len(d.Data) + len(d.Literal) }

// Ints decodes the stored elements of a constant of integers or booleans. Those of uint64 may wrap.
func (d Dense) Ints() (values []int64, ok bool) {
	if !d.Type.IsInteger() && d.Type.DType != dtype.Bool {
		return nil, false
	}
	spare := 64 - d.Type.DType.Bits()
	for bits, word := range d.elements() {
		if word != "" {
			n, err := parseInteger(word)
			if err != nil {
				return nil, false
			}
			bits = uint64(n)
		}
		if d.Type.IsSigned() {
			values = append(values, int64(bits<<spare)>>spare)
		} else {
			values = append(values, int64(bits<<spare>>spare))
		}
	}
	return values, true
}

func parseInteger(word string) (int64, error) {
	switch word {
	case "true":
		return 1, nil
	case "false":
		return 0, nil
	}
	if word[0] == '-' {
		n, err := parseInteger("0" + word[1:])
		return -n, err
	}
	n, err := strconv.ParseUint(word, 10, 64)
	return int64(n), err
}

// Floats decodes the stored elements of a constant of float16, bfloat16, float32 or float64.
// A decimal literal is not rounded to the type.
func (d Dense) Floats() (values []float64, ok bool) {
	fromBits := floatDecoders[d.Type.DType]
	if fromBits == nil {
		return nil, false
	}
	for bits, word := range d.elements() {
		value, err := fromBits(bits), error(nil)
		if word != "" {
			if value, err = strconv.ParseFloat(word, 64); err != nil {
				return nil, false
			}
		}
		values = append(values, value)
	}
	return values, true
}

var floatDecoders = map[dtype.DType]func(uint64) float64{
	dtype.Float64:  math.Float64frombits,
	dtype.Float32:  func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) },
	dtype.BFloat16: func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) },
	dtype.Float16: func(bits uint64) float64 {
		wide := uint32(bits&0x8000)<<16 | uint32(bits&0x7fff)<<13
		if bits&0x7c00 == 0x7c00 {
			return float64(math.Float32frombits(wide | 0x7f800000))
		}
		return float64(math.Float32frombits(wide)) * 0x1p112
	},
}

// Bytes returns the stored elements as the host has them, or nil if they are written as numbers.
func (d Dense) Bytes() []byte {
	if digits, isHex := bytes.CutPrefix(bytes.TrimSpace(d.Literal), []byte(`"0x`)); isHex {
		data, _ := hex.AppendDecode([]byte{}, bytes.TrimSuffix(digits, []byte(`"`)))
		return data
	}
	return d.Data
}

// elements yields each as its bits, or else as a word that is not hexadecimal.
func (d Dense) elements() iter.Seq2[uint64, string] {
	return func(yield func(uint64, string) bool) {
		data, literal := d.Bytes(), d.Literal
		if data != nil {
			literal = nil
		}
		for size := d.Type.DType.Size(); len(data) >= size; data = data[size:] {
			var word [8]byte
			if copy(word[:], data[:size]); !yield(binary.LittleEndian.Uint64(word[:]), "") {
				return
			}
		}
		for field := range bytes.FieldsFuncSeq(literal, func(r rune) bool { return r <= ' ' || r == ',' || r == '[' || r == ']' }) {
			bits, word := uint64(0), string(field)
			if digits, isHex := bytes.CutPrefix(field, []byte("0x")); isHex {
				if n, err := strconv.ParseUint(string(digits), 16, 64); err == nil {
					bits, word = n, ""
				}
			}
			if !yield(bits, word) {
				return
			}
		}
	}
}

// PackBits returns booleans at a bit each, as some encodings of MLIR have them.
func PackBits(booleans []byte) []byte {
	packed := make([]byte, (len(booleans)+7)/8)
	for i, b := range booleans {
		packed[i/8] |= min(b, 1) << (i % 8)
	}
	return packed
}

// UnpackBits undoes [PackBits] for n booleans.
func UnpackBits(packed []byte, n int64) []byte {
	booleans := make([]byte, n)
	for i := range booleans {
		booleans[i] = packed[i/8] >> (i % 8) & 1
	}
	return booleans
}
