package exported

// From an export with symbolic sizes to one without.

import (
	"errors"
	"slices"

	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/program"
	"goarray/goarray/internal/specialise"
)

// fixed returns the export for inputs of those shapes, with code in the place of its module. The inputs'
// shapes are nil if they are fixed already, since it may still call an export that has symbolic ones.
func (e *Export) fixed(code []byte, shapes [][]int64) (*Export, error) {
	made := *e
	made.Inputs, made.Outputs = slices.Clone(e.Inputs), slices.Clone(e.Outputs)
	var used [][]int64
	for i, shape := range shapes {
		if made.Inputs[i].Shape, made.Inputs[i].Symbols = shape, nil; !e.Inputs[i].Unused {
			used = append(used, shape)
		}
	}
	var err error
	if made.Module, err = program.Specialise(code, used); err != nil {
		if failed, ok := errors.AsType[specialise.Assertion](err); ok {
			return nil, fault.Invalid("%s", failed)
		}
		return nil, fault.Invalid("%s: %v", e.Name, err)
	}
	if shapes == nil {
		return &made, nil
	}
	p, err := program.Read(made.Module)
	if err != nil {
		return nil, fault.Invalid("%s: %v", e.Name, err)
	}
	if want := len(e.OrderedEffects) + len(e.Outputs); len(p.Results) != want {
		return nil, damaged("result", want, len(p.Results))
	}
	for i, t := range p.Results[len(e.OrderedEffects):] {
		if out := &made.Outputs[i]; out.fits(t.Shape) {
			out.Shape, out.Symbols = t.Shape, nil
		}
	}
	return &made, nil
}

// fits reports whether a shape has the leaf's rank, and its sizes that are not symbolic.
func (l *Leaf) fits(shape []int64) bool {
	return slices.EqualFunc(l.Shape, shape, func(want, n int64) bool { return n == want || want < 0 && n >= 0 })
}

// FixSizes returns the content of an export's file with those values for its symbolic sizes. JAX reads it too.
// It has none of the gradients that the file may hold.
func FixSizes(data []byte, sizes Sizes) ([]byte, error) {
	e, err := Read(data)
	if err != nil {
		return nil, err
	}
	shapes, err := e.shapesFor("convert", sizes, nil)
	if err != nil {
		return nil, err
	}
	made, err := e.fixed(e.Module, shapes)
	if err != nil {
		return nil, err
	}
	return rewrite(data, made.Module, sizes, len(e.Platforms) > 1)
}
