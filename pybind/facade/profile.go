package facade

import (
	"context"

	"goarray/goarray"
	"goarray/pybind/internal/bridge"
)

// profiled is an executable, or an export's function.
type profiled interface {
	Profile(context.Context, ...goarray.Value) (*goarray.Profile, error)
}

// profiler stands in for a program, so that the extension's Caller converts the arguments
// as it does for a call. It has no results, and keeps the profile instead.
type profiler struct {
	of    profiled
	taken *goarray.Profile
}

func (p *profiler) Start(ctx context.Context, args ...goarray.Value) (_ []*goarray.Array, _ goarray.Completion, err error) {
	p.taken, err = p.of.Profile(ctx, args...)
	return nil, goarray.Completion{}, err
}

// NewProfiler makes a program for one Caller, whose call profiles an executable or a function.
func NewProfiler(of int64) int64 {
	return handle(func() (any, error) { return &bridge.Program{Starter: &profiler{of: bridge.Get[profiled](of)}}, nil })
}

// TakenProfile returns what the call of a profiler measured.
func TakenProfile(program int64) string {
	return reply(func() (any, error) { return bridge.Get[*bridge.Program](program).Starter.(*profiler).taken, nil })
}
