package goarray

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
)

// check refuses all that the plugin would accept wrongly or hang on: it compares
// only the byte sizes of arguments. It reports whether any is committed.
func (e *Executable) check(ctx context.Context, args []Value) (committed bool, err error) {
	if len(args) != len(e.parameters) {
		hint := ""
		if len(args) > len(e.parameters) && strings.HasPrefix(e.signature.Name, "jit_") {
			hint = " (jax.jit drops unused arguments, unless it has keep_unused=True)"
		}
		return false, fault.Mistyped("run: got %d arguments; the program takes %d%s", len(args), len(e.parameters), hint)
	}
	for i, arg := range args {
		if err := e.checkValue(ctx, &e.parameters[i], arg); err != nil {
			return false, argumentError(i, err)
		}
		if a, ok := arg.(*Array); ok && a.committed {
			committed = true
		}
	}
	return committed, e.checkDonors(args)
}

func (e *Executable) checkValue(ctx context.Context, p *port, arg Value) error {
	if a, _ := arg.(*Array); a != nil {
		return e.checkArray(ctx, p, a)
	}
	if h, _ := arg.(*Host); h != nil {
		return p.checkHost(h)
	}
	return fault.Invalid("it is nil; want an Array or a Host")
}

func (p *port) checkType(d DType, shape []int64) error {
	if p.dtype == dtype.Token && d == dtype.Bool { // how JAX passes a token
		d = dtype.Token
	}
	if d != p.dtype || !slices.Equal(shape, p.geometry.Shape) {
		return fault.Mistyped("got %s; the program takes %s", typeString(d, shape), p.typeString())
	}
	return nil
}

func (p *port) checkHost(h *Host) error {
	if err := p.checkType(h.DType, h.Shape); err != nil {
		return err
	}
	return h.check("host data")
}

func (e *Executable) checkArray(ctx context.Context, p *port, a *Array) error {
	if a.spec == p.spec {
		return nil
	}
	if a.committed && a.client() != p.client() {
		return fault.Invalid("the array belongs to another client than the program; move it there with device_put")
	}
	if err := p.checkType(a.dtype, a.geometry.Shape); err != nil {
		return err
	}
	if !a.committed || a.identical(p.spec) || a.equivalent(p.spec) || p.replicates(a) || e.reshards(ctx, a) {
		return nil
	}
	return fault.Invalid("the array is committed to %s, but the program takes %s; move it there with device_put",
		a.sharding, p.sharding)
}

type reshardingKey struct{}

// WithResharding returns a context under which a run reshards an argument that is committed to
// the executable's own devices in another way than its parameter, instead of refusing it.
func WithResharding(parent context.Context) context.Context {
	return context.WithValue(parent, reshardingKey{}, true)
}

func (e *Executable) reshards(ctx context.Context, a *Array) bool {
	return ctx.Value(reshardingKey{}) != nil && len(a.sharding.memories) == len(e.everywhere) &&
		!slices.ContainsFunc(a.sharding.memories, func(m *Memory) bool { return !slices.Contains(e.everywhere, m.device) })
}

// replicates reports whether p takes an unevenly sharded array by replicating
// it. Shardy drops a parameter's split of an axis that it does not divide, so the
// sharding that the program's author gave is not the one that it was compiled with.
func (p *port) replicates(a *Array) bool {
	if len(a.sharding.memories) != len(p.sharding.memories) || a.geometry.Even() {
		return false
	}
	for axis, n := range a.geometry.Shape {
		if tiles := a.geometry.Grid[axis]; n%tiles == 0 && tiles != p.geometry.Grid[axis] {
			return false
		}
	}
	at := p.sharding.positions()
	return !slices.ContainsFunc(a.sharding.memories, func(m *Memory) bool { _, found := at[m]; return !found })
}

// checkDonors refuses an array that is donated and also passed elsewhere.
func (e *Executable) checkDonors(args []Value) error {
	if len(e.donors) == 0 {
		return nil
	}
	donatedAs := make(map[*Array]int, len(e.donors))
	for _, i := range e.donors {
		if a, ok := args[i].(*Array); ok {
			donatedAs[a] = i
		}
	}
	for j, arg := range args {
		a, _ := arg.(*Array)
		if i, donated := donatedAs[a]; donated && i != j {
			return &ArgumentError{Index: j, Err: ErrInvalid, donatedAs: &i}
		}
	}
	return nil
}

// guard applies the transfer guard to a checked argument.
func (p *port) guard(ctx context.Context, arg Value) error {
	switch a, _ := arg.(*Array); {
	case p.dtype == dtype.Token:
		return nil
	case a == nil:
		return guardTransfer(ctx, hostToDevice, false, p.spec)
	case a.spec == p.spec || a.identical(p.spec) || a.equivalent(p.spec):
		return nil
	case p.only != nil && slices.Equal(a.sharding.memories, p.only.whole.memories):
		return nil
	case a.client() != p.client():
		return cmp.Or(guardTransfer(ctx, deviceToHost, false, a.spec), guardTransfer(ctx, hostToDevice, false, p.spec))
	}
	return guardTransfer(ctx, deviceToDevice, false, p.spec)
}

// bind puts the shards of a checked argument in the list, as the program takes them.
func (p *port) bind(ctx context.Context, arg Value, shards shardList) error {
	if a, _ := arg.(*Array); a != nil && a.order != nil && slices.Equal(a.order, p.order) && a.identical(p.spec) {
		_, err := a.acquire("use", storedShards, shards[:0])
		return err
	}
	var err error
	switch v := arg.(type) {
	case *Host:
		err = scatter(ctx, v, p.spec, shards, nil)
	case *Array:
		if v.identical(p.spec) {
			_, err = v.acquire("use", localShards, shards[:0])
		} else if v.client() != p.client() {
			err = p.bindStranger(ctx, v, shards)
		} else {
			err = v.reshardInto(ctx, "use", p.spec, shards, Alias)
		}
	}
	switch {
	case err != nil:
		return err
	case p.order != nil:
		return p.rearrange(shards)
	case !p.even:
		return pad(ctx, p.spec, shards)
	}
	return nil
}

// bindStranger takes an array of another platform through the host. The array keeps its host copy,
// and the CPU reads that in place, so weights on a GPU are copied once for all calls.
func (p *port) bindStranger(ctx context.Context, a *Array, shards shardList) error {
	if a.dtype == dtype.Token {
		return cmp.Or(a.Wait(ctx), scatter(ctx, Token(), p.spec, shards, nil))
	}
	view, err := a.View(ctx)
	if err != nil {
		return err
	}
	lent := newLoan(func() { go view.Release() }) // not on a thread of the plugin
	defer lent.release()
	return scatter(ctx, &Host{DType: a.dtype, Shape: a.geometry.Shape, Data: view.data}, p.spec, shards, lent)
}

// rearrange replaces row-major shards with ones in the parameter's order.
func (p *port) rearrange(shards shardList) error {
	rowMajor := slices.Clone(shards)
	defer rowMajor.release()
	clear(shards)
	return p.reorder(rowMajor, nil, p.order, shards)
}
