package exported

import (
	"context"

	"goarray/goarray"
	"goarray/goarray/internal/lists"
)

// Callee is a function as a part of another program.
type Callee struct {
	// Code is for [goarray/goarray/stablehlo.Region.Call]. It takes Before, a token for each ordered effect, Weights, and
	// the inputs that are used. It returns the tokens, and then the outputs.
	Code []byte
	// Before has the platform's index, if the export has several.
	Before []*goarray.Host
	// Weights are what [Function.Bind] has kept. The caller deletes them.
	Weights []*goarray.Array
}

// Callee returns the function for inputs of those types, so that what comes before and after it can
// be compiled with it. It takes no notice of buckets.
func (f *Function) Callee(ctx context.Context, inputs ...goarray.ArrayType) (*Callee, error) {
	values := lists.Map(inputs, func(t goarray.ArrayType) goarray.Value { return &goarray.Host{DType: t.DType, Shape: t.Shape} })
	shapes, err := f.export.shapesOf(values)
	if err != nil {
		return nil, err
	}
	callee := &Callee{Code: f.code}
	switch y := f.family; {
	case f.isDeleted():
		return nil, f.export.errDeleted()
	case y != nil && y.boundArguments > 0: // which weights it keeps depends on the sizes
		m, err := y.acquire(ctx, shapes)
		if err != nil {
			return nil, err
		}
		defer m.release()
		return m.Callee(ctx, inputs...)
	case y != nil:
		e, err := y.whole.fixed(y.code, shapes)
		if err != nil {
			return nil, err
		}
		callee.Code = e.Module
	}
	if len(f.export.Platforms) > 1 {
		summary, err := Summarize(callee.Code)
		if err != nil {
			return nil, err
		}
		callee.Before = append(callee.Before, f.indexFor(summary.Parameters))
	}
	if callee.Weights, err = cloneAll(f.weights); err != nil {
		return nil, err
	}
	return callee, nil
}
