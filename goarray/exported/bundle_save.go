package exported

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"goarray/goarray"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/element"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/strided"
	"goarray/goarray/internal/tensorfile"
)

// SaveBundle writes an export and its weights to one file, whole or not at all, which [Load]
// opens with the weights bound. The weights are the first positional argument, as for [Function.Call].
//
// Those that the program does not read are left out. One Array or one piece of host memory that is
// given twice is stored once. The client only rearranges a Host that is not dense and little-endian.
func SaveBundle(ctx context.Context, c *goarray.Client, path string, export []byte, weights any) error {
	e, err := Read(export)
	if err != nil {
		return err
	}
	names, err := e.weightNames()
	if err != nil {
		return err
	}
	values, wrong := e.Arguments.Children[0].flatten(weights, nil)
	if wrong != nil {
		return fault.Mistyped("%s: args[0]%s is %s; want %s", e.Name, wrong.path, wrong.got, wrong.want)
	}
	donated, err := e.donated(e.Module, 0)
	if err != nil {
		return err
	} else if i := slices.Index(donated[:len(values)], true); i >= 0 {
		return fault.Invalid("%s: %s is donated, so a call would use it up; export it without donating the weights", e.Name, e.Inputs[i].Path)
	}
	shapes := make([][]int64, len(values))
	var sources []tensorfile.Source
	stored, ties := map[any]string{}, map[string]string{}
	for i, value := range values {
		if e.Inputs[i].Unused {
			continue
		}
		source, identity := sourceOf(ctx, c, value)
		if identity == nil {
			return fault.Mistyped("%s: %s: got nil; the program takes %s", e.Name, e.Inputs[i].Path, e.Inputs[i])
		} else if shapes[i], err = e.checkInput(i, &goarray.Host{DType: source.DType, Shape: source.Shape}); err != nil {
			return err
		}
		if first, tied := stored[identity]; tied {
			ties[names[i]] = first
			continue
		}
		source.Name, stored[identity] = names[i], names[i]
		sources = append(sources, source)
	}
	if err := e.checkSizes(shapes); err != nil {
		return err
	}
	err = tensorfile.WriteBundle(path, export, sources, ties)
	if _, system := errors.AsType[syscall.Errno](err); !system && errors.Is(err, tensorfile.ErrUnsupported) {
		return fault.Invalid("%w", err)
	}
	return err
}

// hostIdentity is equal for two Hosts that read the same memory in the same way.
type hostIdentity struct {
	first  *byte
	layout string
}

// sourceOf also returns what is equal for tied weights, or nil if there is no value.
func sourceOf(ctx context.Context, c *goarray.Client, value goarray.Value) (tensorfile.Source, any) {
	if a, _ := value.(*goarray.Array); a != nil {
		return tensorfile.Source{DType: a.DType(), Shape: a.Shape(), WriteTo: func(w io.Writer) error { return a.Stream(ctx, w) }}, a
	}
	h, _ := value.(*goarray.Host)
	if h == nil {
		return tensorfile.Source{}, nil
	}
	source := tensorfile.Source{DType: h.DType, Shape: h.Shape, WriteTo: func(w io.Writer) error { return streamHost(ctx, c, h, w) }}
	if h.Offset < 0 || h.Offset >= int64(len(h.Data)) {
		return source, h
	}
	return source, hostIdentity{&h.Data[h.Offset], fmt.Sprint(h.DType, h.Shape, h.Strides, h.BigEndian)}
}

func streamHost(ctx context.Context, c *goarray.Client, h *goarray.Host, w io.Writer) error {
	const step = 8 << 20
	dense := h.Strides == nil || slices.Equal(h.Strides, strided.Dense(h.Shape, h.DType.Size()))
	if dense && h.Offset == 0 && !h.BigEndian && int64(len(h.Data)) == element.Count(h.Shape)*int64(h.DType.Size()) {
		for piece := range slices.Chunk(h.Data, step) {
			if err := async.Interrupted(ctx); err != nil {
				return err
			}
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	}
	a, err := goarray.Put(ctx, h, c)
	if err != nil {
		return err
	}
	defer a.Delete()
	return a.Stream(ctx, w)
}
