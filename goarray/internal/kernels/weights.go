package kernels

import (
	"math"
	"slices"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/strided"
)

// WeightTypes are those that a product reads as they are. The vector code knows them by their indexes.
var WeightTypes = []dtype.DType{dtype.Float32, dtype.BFloat16, dtype.Float16, dtype.Int8, dtype.Uint8}

// Form is the shape in which a batch of matrices, of so many inputs by so many outputs, is stored.
type Form string

// The forms.
const (
	InOut Form = "in-out" // [batch, inputs, outputs]
	OutIn Form = "out-in" // [batch, outputs, inputs]
	// Panels is [batch, panels, inputs, width], with zeros after the last output: the order in which tiles read.
	Panels Form = "panels"
)

// Matrices describes a batch of them. Their buffer may have any shape of the right size, since the
// plugin copies an array of bfloat16 to reshape it.
type Matrices struct {
	Form                   Form
	Batch, Inputs, Outputs int
	Width                  int // of a tile, and so of a panel, in float32s
}

// weights is a checked batch of matrices.
type weights struct {
	data                   []byte
	form                   Form
	kind, size             int // of an element: its index in WeightTypes, and its bytes
	batch, inputs, outputs int
	width                  int
}

func (c *call) weights(b ffi.Buffer, m Matrices) weights {
	count := product(c.sizes(b))
	if b.DType == dtype.Float64 && m.Form != OutIn { // until they are multiplied, each is two float32 outputs
		b.DType, m.Outputs, count = dtype.Float32, 2*m.Outputs, 2*count
	}
	c.require(slices.Contains(WeightTypes, b.DType))
	c.require(min(m.Batch, m.Inputs, m.Outputs, m.Width) > 0 && m.Width <= maxWidth && m.Width%2 == 0 && m.Outputs <= count)
	columns := m.Outputs
	if m.Form == Panels {
		columns = roundUp(columns, m.Width)
	}
	c.require((m.Form == InOut || m.Form == OutIn || m.Form == Panels) && float64(m.Batch)*float64(m.Inputs)*float64(columns) == float64(count))
	return weights{b.Data, m.Form, slices.Index(WeightTypes, b.DType), b.DType.Size(), m.Batch, m.Inputs, m.Outputs, m.Width}
}

func (w *weights) panels() int { return ceilDiv(w.outputs, w.width) }

// at returns the offset of an input's first weight in a panel, and the steps to the next input and output, in bytes.
func (w *weights) at(batch, panel, input int) (offset, down, across int) {
	switch w.form {
	case InOut:
		return ((batch*w.inputs+input)*w.outputs + panel*w.width) * w.size, w.outputs * w.size, w.size
	case OutIn:
		return ((batch*w.outputs+panel*w.width)*w.inputs + input) * w.size, w.size, w.inputs * w.size
	}
	return ((batch*w.panels()+panel)*w.inputs + input) * w.width * w.size, w.width * w.size, w.size
}

// gather copies some inputs of a panel, as rows of its full width.
func (w *weights) gather(to []byte, batch, panel, first, count int) {
	offset, down, across := w.at(batch, panel, first)
	columns := min(w.width, w.outputs-panel*w.width)
	if columns < w.width {
		clear(to[:count*w.width*w.size])
	}
	_ = strided.Run(nil, strided.Copy{ // it is well formed
		Dst: unsafe.Pointer(&to[0]), Src: unsafe.Pointer(&w.data[offset]), ItemSize: w.size, Shape: []int64{int64(count), int64(columns)},
		DstStrides: []int64{int64(w.width * w.size), int64(w.size)}, SrcStrides: []int64{int64(down), int64(across)},
	})
}

// maxInPlace is the most outputs of a matrix whose rows lie close enough for tiles to read them where they are.
const maxInPlace = 256

// isReady reports whether tiles can read the weights as they are.
func (w *weights) isReady() bool {
	return w.kind == 0 && (w.form == Panels || w.form == InOut && w.outputs%lanes == 0 && w.outputs <= maxInPlace)
}

// block returns some inputs of a panel as float32, and the bytes from one to the next. It may use room,
// which has space for them twice.
func (w *weights) block(room []float32, batch, panel, first, count int) ([]float32, int) {
	offset, down, _ := w.at(batch, panel, first)
	if w.isReady() {
		return as[float32](w.data[offset:]), down
	}
	wide, stored := room[:count*w.width], w.data[offset:]
	if w.kind == 0 {
		w.gather(as[byte](wide), batch, panel, first, count)
		return wide, 4 * w.width
	}
	if w.form != Panels {
		stored = as[byte](room[len(wide):])
		w.gather(stored, batch, panel, first, count)
	}
	for i := widenVectors(wide, stored, w.kind); i < len(wide); i++ {
		wide[i] = element(stored, w.kind, i)
	}
	return wide, 4 * w.width
}

// element returns the i-th number of a kind.
func element(data []byte, kind, i int) float32 {
	switch WeightTypes[kind] {
	case dtype.Float32:
		return as[float32](data)[i]
	case dtype.BFloat16:
		return math.Float32frombits(uint32(as[uint16](data)[i]) << 16)
	case dtype.Int8:
		return float32(int8(data[i]))
	case dtype.Uint8:
		return float32(data[i])
	}
	half := uint32(as[uint16](data)[i])
	wide := half&0x8000<<16 | half&0x7fff<<13
	if half&0x7c00 == 0x7c00 {
		return math.Float32frombits(wide | 0x7f800000)
	}
	return math.Float32frombits(wide) * 0x1p112
}

// Pack puts its operand in the form [Panels], for weights that many calls read.
type Pack struct{ From Matrices }

// Target implements [Plan].
func (Pack) Target() string { return Prefix + "pack" }

func (p Pack) run(c *call) {
	c.require(len(c.args) == 1 && len(c.results) == 1 && c.args[0].DType == c.results[0].DType)
	w, to := c.weights(c.args[0], p.From), c.results[0]
	p.From.Form = Panels
	c.weights(to, p.From)
	c.spread(c.workers(len(to.Data)), w.batch*w.panels(), func(_, first, end int) {
		for i := first; i < end; i++ {
			w.gather(to.Data[i*w.inputs*w.width*w.size:], i/w.panels(), i%w.panels(), 0, w.inputs)
		}
	})
}

// Packed does what the call does, for a constant. The result has that shape.
func (p Pack) Packed(from ffi.Buffer, shape []int64) ([]byte, error) {
	to := ffi.Buffer{DType: from.DType, Shape: shape}
	to.Data = make([]byte, to.Len()*to.DType.Size())
	return to.Data, execute(p, &call{args: []ffi.Buffer{from}, results: []ffi.Buffer{to}, threads: alone{}})
}

// alone is a pool with no thread but the caller's.
type alone struct{}

func (alone) Workers() int { return 1 }

func (alone) Parallel(_, tasks int, work func(worker, task int)) {
	for task := range tasks {
		work(0, task)
	}
}
