package exported

import (
	"context"

	"goarray/goarray"
)

// Load reads a file and compiles it. The caller deletes the result, or closes the client.
func Load(ctx context.Context, c *goarray.Client, path string, o Options) (*Function, error) {
	e, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return e.Compile(ctx, c, o)
}
