package exported

// Buckets: a call pads its inputs to sizes that other calls share, and trims its results. Both go through
// the host, since a program for each would cost the compilations that buckets are there to save.

import (
	"context"
	"maps"
	"slices"
	"unsafe"

	"goarray/goarray"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/strided"
)

// checkBuckets returns a copy with each list in order.
func (e *Export) checkBuckets(given map[string][]int64) (map[string][]int64, error) {
	if err := e.checkNames("buckets", slices.Sorted(maps.Keys(given))); err != nil {
		return nil, err
	}
	buckets := map[string][]int64{}
	for name, sizes := range given {
		if len(sizes) == 0 || slices.Min(sizes) < 1 || slices.Max(sizes) > maxSize {
			return nil, fault.Invalid("buckets: those of %s are %v; want at least one size, each from 1 to %d", name, sizes, maxSize)
		}
		buckets[name] = slices.Sorted(slices.Values(sizes))
	}
	return buckets, nil
}

// bucketed returns the shapes to pad inputs to, and the values that the variables have without that. They
// are nil if the shapes are to stay, as do those that disagree: the program's own check then says how.
func (y *family) bucketed(shapes [][]int64) (padded [][]int64, sizes Sizes) {
	if len(y.buckets) == 0 {
		return nil, nil
	}
	sizes = solve(y.export.Inputs, shapes, y.fixed)
	larger := maps.Clone(sizes)
	for name, buckets := range y.buckets {
		if i, _ := slices.BinarySearch(buckets, sizes[name]); i < len(buckets) && y.fixed[name] == 0 {
			larger[name] = buckets[i]
		}
	}
	if maps.Equal(sizes, larger) {
		return nil, nil
	}
	for i, in := range y.export.Inputs {
		have, ok := in.shapeFor(sizes)
		want, _ := in.shapeFor(larger)
		if !ok || !slices.Equal(have, shapes[i]) || !contains(want, have) {
			return nil, nil
		}
		padded = append(padded, want)
	}
	for _, out := range y.export.Outputs {
		want, ok := out.shapeFor(sizes)
		if have, _ := out.shapeFor(larger); !ok || !contains(have, want) {
			return nil, nil
		}
	}
	return padded, sizes
}

func contains(outer, inner []int64) bool {
	return slices.EqualFunc(outer, inner, func(o, i int64) bool { return o >= i })
}

// pad returns the inputs in larger shapes. The caller deletes the arrays that it has made, even after an error.
func (y *family) pad(ctx context.Context, inputs []goarray.Value, shapes, padded [][]int64) (_ []goarray.Value, made []*goarray.Array, err error) {
	inputs = slices.Clone(inputs)
	ctx = goarray.WithTransferGuard(ctx, func() (none goarray.TransferGuard) { return }) // these transfers are not the user's
	for i, value := range inputs {
		if value == nil || slices.Equal(shapes[i], padded[i]) {
			continue
		}
		inputs[i], err = y.withZeros(ctx, value, padded[i])
		if a, isArray := value.(*goarray.Array); isArray && err == nil {
			if a, err = goarray.Put(ctx, inputs[i], placementOf(a)); err == nil {
				inputs[i], made = a, append(made, a)
			}
		}
		if err != nil {
			return nil, made, fault.Explain(err, "%s: %s", y.export.Name, y.export.Inputs[i].Path)
		}
	}
	return inputs, made, nil
}

func placementOf(a *goarray.Array) goarray.Placement {
	if a.Committed() {
		return a.Sharding()
	}
	return goarray.Uncommitted(a.Sharding())
}

// maxPadded is far above any request, and below what would make Go's allocator end the process.
const maxPadded = 1 << 32

// withZeros returns a value at the start of a larger one. A Host is put first, which checks it and makes it dense.
func (y *family) withZeros(ctx context.Context, value goarray.Value, shape []int64) (*goarray.Host, error) {
	a, isArray := value.(*goarray.Array)
	if !isArray {
		var err error
		if a, err = goarray.Put(ctx, value, y.firstDevice()); err != nil {
			return nil, err
		}
		defer a.Delete()
	}
	d, bytes := a.DType(), float64(a.DType().Size())
	for _, n := range shape {
		bytes *= float64(n)
	}
	if bytes > maxPadded {
		return nil, fault.Invalid("its bucket has the shape %v, of more than 4 GiB; want smaller buckets", shape)
	}
	view, err := a.View(ctx)
	if err != nil {
		return nil, err
	}
	defer view.Release()
	host := &goarray.Host{DType: d, Shape: shape, Data: make([]byte, int(bytes))}
	if a.Size() == 0 {
		return host, nil
	}
	return host, strided.Run(nil, strided.Copy{
		Dst: unsafe.Pointer(&host.Data[0]), Src: unsafe.Pointer(&view.Bytes()[0]), ItemSize: d.Size(),
		Shape: a.Shape(), DstStrides: strided.Dense(shape, d.Size()), SrcStrides: strided.Dense(a.Shape(), d.Size()),
	})
}

// trim replaces each result that has padding with one that gets its values once the program has run.
func (y *family) trim(results []*goarray.Array, sizes Sizes) error {
	for i, whole := range results {
		shape, _ := y.export.Outputs[i].shapeFor(sizes)
		if slices.Equal(shape, whole.Shape()) {
			continue
		}
		filler, parts, err := goarray.NewTransferManager(placementOf(whole), goarray.ArrayType{DType: whole.DType(), Shape: shape})
		if err != nil {
			return err
		}
		results[i] = parts[0]
		async.Go(func() error {
			defer filler.Close()
			host := &goarray.Host{DType: whole.DType(), Shape: shape, Strides: strided.Dense(whole.Shape(), whole.DType().Size())}
			view, err := whole.View(context.Background())
			if whole.Delete(); err == nil {
				defer view.Release()
				host.Data = view.Bytes()
				err = filler.Transfer(context.Background(), 0, host)
			}
			if err != nil {
				return filler.Fail(0, err)
			}
			return nil
		})
	}
	return nil
}
