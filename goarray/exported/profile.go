package exported

import (
	"context"

	"goarray/goarray"
)

// Profile is [goarray.Executable.Profile], with the inputs of [Function.Run].
func (f *Function) Profile(ctx context.Context, inputs ...goarray.Value) (*goarray.Profile, error) {
	if f.family != nil {
		var profile *goarray.Profile
		err := f.family.serve(ctx, inputs, func(f *Function, inputs []goarray.Value, _ Sizes) (err error) {
			profile, err = f.Profile(ctx, inputs...)
			return err
		})
		return profile, err
	}
	args, err := f.arguments(inputs)
	if err != nil {
		return nil, err
	}
	if f.export.Devices > 1 {
		ctx = goarray.WithResharding(ctx)
	}
	profile, err := f.executable.Profile(ctx, args...)
	if err != nil {
		return nil, f.locate(err)
	}
	profile.Name = f.export.Name
	return profile, nil
}
