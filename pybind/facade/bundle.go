package facade

import (
	"context"
	"fmt"

	"goarray/goarray"
	"goarray/goarray/exported"
	"goarray/pybind/internal/bridge"
)

// IsBundle tells whether a blob, or the file whose path that is, holds a bundle.
func IsBundle(blob int64, isPath bool) bool {
	return bridge.Protect(func() (bool, error) {
		if isPath {
			return exported.IsBundleFile(pathOf(blob)), nil
		}
		return exported.IsBundle(blobOf(blob)), nil
	})
}

// BundleWeights checks a bundle, and names the array for each leaf of its program's first argument.
func BundleWeights(op string, file int64) string {
	return reply(func() (any, error) {
		b, err := exported.ReadBundle(fileOf(file))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", op, err)
		}
		return b.Weights, nil
	})
}

// VerifyFile checks a bundle's weights against their checksum.
func VerifyFile(file int64) bool {
	return act(func() error { return fileOf(file).Verify(bridge.Context) })
}

// BundleProgram returns a blob with the export in a bundle.
func BundleProgram(file int64) int64 {
	return handle(func() (any, error) { return fileOf(file).Program(), nil })
}

// saver stands in for a program, so that the extension's Caller converts weights as it does for a call.
type saver func(ctx context.Context, leaves []goarray.Value) error

func (s saver) Start(ctx context.Context, leaves ...goarray.Value) ([]*goarray.Array, goarray.Completion, error) {
	return nil, goarray.Completion{}, s(ctx, leaves)
}

// NewBundleSaver makes a program for one Caller, whose call writes a bundle of the export in a blob.
// It takes those leaves of the first argument that the export uses.
func NewBundleSaver(client, path, export int64) int64 {
	return handle(func() (any, error) {
		c, target, data := clientOf(client), pathOf(path), blobOf(export)
		e, err := exported.Read(data)
		if err != nil {
			return nil, err
		}
		return &bridge.Program{Starter: saver(func(ctx context.Context, used []goarray.Value) error {
			leaves := make([]goarray.Value, len(e.Inputs))
			for i := 0; len(used) > 0; i++ {
				if !e.Inputs[i].Unused {
					leaves[i], used = used[0], used[1:]
				}
			}
			if err := exported.SaveBundle(ctx, c, target, data, nest(e.Arguments.Children[0], &leaves)); err != nil {
				return fmt.Errorf("save_model: %w", err)
			}
			return nil
		})}, nil
	})
}
