package exported

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/tensorfile"
	"goarray/goarray/sharding"
)

// Bundle is an export with the values of its first positional argument, as [SaveBundle] writes it.
type Bundle struct {
	// Export describes the whole function, with that argument.
	Export *Export
	// Weights has, for each of the first Inputs, the name of the file's array that holds
	// it. Tied weights have the same. That of an unused input is empty.
	Weights []string

	file *goarray.File
}

// IsBundle reports whether data is a bundle, though it may be a damaged one.
func IsBundle(data []byte) bool { return tensorfile.IsBundle(bytes.NewReader(data), int64(len(data))) }

// IsBundleFile is IsBundle on the content of a file, and false if there is none to read.
func IsBundleFile(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return tensorfile.IsBundle(file, info.Size())
}

// ReadBundle reads the export in a file from [goarray.Open], [goarray.OpenMapped] or
// [goarray.OpenBytes], and checks that the weights fit it. It needs no plugin. The caller
// closes the file once it has no more to compile.
func ReadBundle(file *goarray.File) (*Bundle, error) {
	if file.Format() != tensorfile.Bundle.String() {
		return nil, fault.Invalid("%s is a .%s file; want a bundle, which also has a program", file.Name(), file.Format())
	}
	e, err := Read(file.Program())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	b := &Bundle{Export: e, file: file}
	if err := b.matchWeights(); err != nil {
		return nil, fault.Invalid("%s: the weights do not fit the program: %v", file.Name(), err)
	}
	return b, nil
}

func (b *Bundle) matchWeights() error {
	e := b.Export
	names, err := e.weightNames()
	if err != nil {
		return err
	}
	entries, ties := map[string]goarray.Entry{}, b.file.Ties()
	for _, entry := range b.file.Entries() {
		entries[entry.Name] = entry
	}
	b.Weights = make([]string, len(names))
	shapes := make([][]int64, len(names))
	for i, name := range names {
		entry, found := entries[name]
		delete(entries, name)
		if e.Inputs[i].Unused {
			continue
		} else if !found {
			return fmt.Errorf("%s: %s: no array is named %q", e.Name, e.Inputs[i].Path, name)
		} else if _, err := e.checkInput(i, &goarray.Host{DType: entry.DType, Shape: entry.Shape}); err != nil {
			return err
		}
		if b.Weights[i], shapes[i] = name, entry.Shape; ties[name] != "" {
			b.Weights[i] = ties[name]
		}
	}
	for _, entry := range b.file.Entries() {
		if _, left := entries[entry.Name]; left {
			return fmt.Errorf("%s: args[0] has no array named %q", e.Name, entry.Name)
		}
	}
	return e.checkSizes(shapes)
}

// soleWeight is the name of a first argument that is one array.
const soleWeight = "weights"

// weightNames returns what a bundle calls each leaf of the first argument.
func (e *Export) weightNames() ([]string, error) {
	if len(e.Arguments.Children) == 0 {
		return nil, fault.Mistyped("%s has no positional argument; want the weights as its first", e.Name)
	}
	tree := e.Arguments.Children[0]
	if tree.Kind == Array {
		return []string{soleWeight}, nil
	}
	names := tree.Names()
	if name, found := repeated(names); found {
		return nil, fault.Invalid("%s: two arrays of args[0] have the dotted name %q; export it with other keys", e.Name, name)
	}
	return names, nil
}

// Compile is [Export.Compile] with the weights bound, before any arguments in o.Bind.
// The function does not depend on the file staying open.
func (b *Bundle) Compile(ctx context.Context, c *goarray.Client, o Options) (*Function, error) {
	if err := b.file.Verify(ctx); err != nil {
		return nil, err
	}
	loaded := map[string]*goarray.Array{}
	defer func() {
		for _, a := range loaded {
			a.Delete()
		}
	}()
	leaves := make([]goarray.Value, len(b.Weights))
	for i, name := range b.Weights {
		if name == "" {
			continue
		}
		if loaded[name] == nil {
			a, err := b.file.Load(ctx, name, b.Export.placeOf(i, c, o.Devices))
			if err != nil {
				return nil, err
			}
			loaded[name] = a
		}
		leaves[i] = loaded[name]
	}
	weights, _ := nest(b.Export.Arguments.Children[0], leaves)
	o.Bind = append([]any{weights}, o.Bind...)
	return b.Export.Compile(ctx, c, o)
}

// placeOf returns where the i-th input is best loaded: split as its author split it, so that
// no device has to hold all of a model. Compile refuses devices that do not suit.
func (e *Export) placeOf(i int, c *goarray.Client, devices []*goarray.Device) goarray.Placement {
	if devices == nil {
		devices = c.AddressableDevices()
	}
	if len(devices) < e.Devices || slices.ContainsFunc(devices, func(d *goarray.Device) bool { return d == nil || !d.IsAddressable() }) {
		return c
	}
	if s := e.Inputs[i].Sharding; s != nil && e.Devices > 1 {
		axes := make([][]int, max(len(e.Inputs[i].Shape), len(s.Spec)))
		for axis, names := range s.Spec {
			axes[axis] = lists.Map(names, func(name string) int { return slices.Index(s.AxisNames, name) })
		}
		if tiling, err := sharding.FromMesh(s.AxisSizes, axes); err == nil {
			if split, err := goarray.NewSharding(devices[:e.Devices], tiling, ""); err == nil {
				return split
			}
		}
	}
	return devices[0]
}
