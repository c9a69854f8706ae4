package passes

// Weights that many products read are packed once: by the compiler if they are constants, by
// [Stage]'s first program if they are bound, and before a loop that does not change them.

import (
	"slices"
	"unsafe"

	"goarray/goarray/dtype"
	"goarray/goarray/ffi"
	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/kernels"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/strided"
)

// constancy says how often a value changes.
type constancy int

const (
	literal constancy = iota // never: it comes from constants alone
	bound                    // with the parameters that are bound
	varying
)

func (p *program) constancyOf(v *ir.Value) constancy {
	c, known := p.constancies[v]
	if known {
		return c
	}
	if p.constancies == nil || v.Op == nil || !isPure(v.Op) || !isRepairable(v.Op) {
		return varying
	}
	for _, input := range v.Op.Inputs() {
		c = max(c, p.constancyOf(input))
	}
	p.constancies[v] = c
	return c
}

// maxCached is the bytes of weights that stay in a core's cache from one product to the next.
const maxCached = 512 << 10

// weights returns those of a product of so many rows, as its kernel is to read them.
func (p *program) weights(op *ir.Op, w side, rows int64) (*ir.Value, kernels.Product) {
	m := kernels.Matrices{Form: kernels.InOut, Batch: int(w.size(w.batch)), Inputs: int(w.size(w.summed)), Outputs: int(w.size(w.free)), Width: kernels.Width}
	groups := [][]int64{w.batch, w.summed, w.free}
	width := m.Width
	if w.base.DType == dtype.Float64 {
		width /= 2
	} else if !w.isInOrder(groups...) && w.isInOrder(w.batch, w.free, w.summed) {
		m.Form, groups[1], groups[2] = kernels.OutIn, w.free, w.summed
	}
	v, loop := w.base, enclosingLoop(op)
	for madeBy(v, "reshape") != nil && w.isInOrder(groups...) {
		v = v.Op.Operands[0]
	}
	stored := v
	if !w.isInOrder(groups...) {
		v = p.permuted(w.view, groups...)
		p.forWeights[v.Op] = true
	}
	panels := v.Shaped(int64(m.Batch), int64((m.Outputs+width-1)/width), int64(m.Inputs), int64(width))
	// Few rows spend their time in reading the weights, wherever those lie. A narrow matrix would be mostly padding.
	if rows <= kernels.FewRows && (v.DType != dtype.Float32 || 4*v.Count() > maxCached) || panels.Count() > 4*v.Count() {
		return v, kernels.Product{Weights: m}
	}
	if data := elementsOf(v); data != nil {
		packed, err := kernels.Pack{From: m}.Packed(ffi.Buffer{DType: v.DType, Shape: v.Shape, Data: data}, panels.Shape)
		if err != nil {
			p.fail(op.Errorf(ir.ErrInvalid, "its constant does not have the size of its type"))
		}
		v, m.Form = p.Constant(ir.Dense{Type: panels, Data: packed}), kernels.Panels
	} else if p.constancyOf(stored) == bound || loop != nil && !loop.Contains(stored) {
		v, m.Form = p.kernel(kernels.Pack{From: m}, []ir.Type{panels}, v)[0], kernels.Panels
		p.forWeights[v.Op] = true
	}
	return v, kernels.Product{Weights: m}
}

// elementsOf returns those of a constant, which may be reshaped and transposed, or nil.
func elementsOf(v *ir.Value) []byte {
	if d, ok := v.Op.Constant(); ok {
		if data := d.Bytes(); d.Type.Equal(v.Type) && int64(len(data)) == v.Count()*int64(v.DType.Size()) {
			return data
		}
		return nil
	}
	op := madeBy(v, "reshape", "transpose")
	if op == nil || op.Operands[0].Count() != v.Count() || op.Operands[0].DType != v.DType {
		return nil
	}
	from := elementsOf(op.Operands[0])
	if from == nil || op.Is("reshape") {
		return from
	}
	order, size := op.Ints("permutation"), v.DType.Size()
	if !slices.Equal(slices.Sorted(slices.Values(order)), ir.Axes(v.Rank())) || !slices.Equal(lists.Pick(op.Operands[0].Shape, order), v.Shape) {
		return nil
	}
	to := make([]byte, len(from))
	_ = strided.Run(nil, strided.Copy{ // it is well formed
		Dst: unsafe.Pointer(&to[0]), Src: unsafe.Pointer(&from[0]), ItemSize: size, Shape: v.Shape,
		DstStrides: strided.Dense(v.Shape, size), SrcStrides: lists.Pick(strided.Dense(op.Operands[0].Shape, size), order),
	})
	return to
}

// The plugin moves nothing out of a loop.
var weightsBeforeLoops = &pass{on: []string{"while"}, rule: func(p *program, op *ir.Op) {
	var lift func(r *ir.Region)
	lift = func(r *ir.Region) {
		r.Ops = slices.DeleteFunc(r.Ops, func(inner *ir.Op) bool {
			if inner.Is("case", "if") {
				for _, branch := range inner.Regions {
					lift(branch)
				}
			}
			moves := p.forWeights[inner] && !slices.ContainsFunc(inner.Operands, op.Contains)
			if moves {
				p.Adopt(inner)
			}
			return moves
		})
	}
	lift(op.Regions[1])
}}
