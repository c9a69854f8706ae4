package exported

import (
	"context"

	"goarray/goarray"
)

// Load reads an export or a bundle, and compiles it. A bundle's weights are bound, before
// any arguments in o.Bind. The caller deletes the result, or closes the client.
func Load(ctx context.Context, c *goarray.Client, path string, o Options) (*Function, error) {
	if IsBundleFile(path) {
		return loadBundle(ctx, c, path, o)
	}
	e, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return e.Compile(ctx, c, o)
}

func loadBundle(ctx context.Context, c *goarray.Client, path string, o Options) (*Function, error) {
	file, err := goarray.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b, err := ReadBundle(file)
	if err != nil {
		return nil, err
	}
	return b.Compile(ctx, c, o)
}
