package bridge

import (
	"context"
	"sync/atomic"

	"goarray/goarray"
)

// Starter is an executable, or an export's function.
type Starter interface {
	Start(context.Context, ...goarray.Value) ([]*goarray.Array, goarray.Completion, error)
}

// Updater is a Starter whose result replaces its first argument.
type Updater struct{ Of *goarray.Executable }

// Start returns no array.
func (u Updater) Start(ctx context.Context, args ...goarray.Value) ([]*goarray.Array, goarray.Completion, error) {
	return nil, goarray.Completion{}, u.Of.Update(ctx, args...)
}

// Program is a Starter with what its result handlers ask for. It does not own that.
type Program struct {
	Starter Starter
	// Dynamic says that the shape of some result is known only once it has run.
	Dynamic bool
	// Outputs is nil, or has an entry for each result.
	Outputs []Output

	spare atomic.Pointer[arguments] // those of a call that has returned, to use again
}

// arguments is room for the arguments of one call. Each value may point to its host.
type arguments struct {
	values []goarray.Value
	hosts  []goarray.Host
}

func (p *Program) takeArguments(count int) *arguments {
	if a := p.spare.Swap(nil); a != nil && len(a.values) == count {
		return a
	}
	return &arguments{make([]goarray.Value, count), make([]goarray.Host, count)}
}

func (p *Program) keepArguments(a *arguments) {
	for i, value := range a.values {
		if host, ok := value.(*goarray.Host); ok {
			*host = goarray.Host{}
		}
		a.values[i] = nil
	}
	p.spare.Store(a)
}

// Output is the shape and placement under which Python receives a result.
type Output struct {
	Shape []int64
	To    goarray.Placement
}

func (p *Program) start(args []goarray.Value) ([]*goarray.Array, goarray.Completion, error) {
	results, completion, err := p.Starter.Start(RunContext(), args...)
	for i := 0; i < len(p.Outputs) && err == nil; i++ {
		var rewrapped *goarray.Array
		if rewrapped, err = results[i].Rewrap(p.Outputs[i].Shape, p.Outputs[i].To); err == nil {
			results[i].Delete()
			results[i] = rewrapped
		}
	}
	if err != nil {
		for _, a := range results {
			a.Delete()
		}
	}
	return results, completion, err
}
