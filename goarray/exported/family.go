package exported

// A function with symbolic sizes is a family of compiled ones, which calls add to.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"goarray/goarray"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/mappings"
)

const defaultMaxPrograms = 32

type family struct {
	source
	whole   *Export // with the inputs that are bound too
	export  *Export // without them
	donated []bool  // for each input of whole
	effects *effects
	buckets map[string][]int64 // each in order
	limit   int

	boundArguments int
	fixed          Sizes // by the bound arguments

	mu          sync.Mutex
	bound       []*goarray.Array
	members     map[string]*member // by the shapes of the inputs; nil once it is deleted
	clock       int64
	unsubscribe func()
}

// member is the function for one set of shapes.
type member struct {
	*Function // once made has ended well
	made      *async.Future
	digests   [][sha256.Size]byte // of the weights; guarded by the family's mu, as lastUse is
	lastUse   int64
	refs      atomic.Int64 // the family's, its maker's, and one for each call that is starting
}

func (m *member) release() {
	if m.refs.Add(-1) == 0 && m.Function != nil {
		m.effects = nil // which are the family's
		m.Delete()
	}
}

// Specialize compiles a function with symbolic sizes for those, unless it has already, and keeps the program for
// its calls. With buckets that is the program which serves such a call. The result is a function of just
// that program's sizes, which the caller deletes.
func (f *Function) Specialize(ctx context.Context, sizes Sizes) (*Function, error) {
	const op = "specialize"
	if f.family == nil {
		if _, err := f.export.shapesFor(op, sizes, nil); err != nil {
			return nil, err
		}
		return f.clone(ctx)
	}
	shapes, err := f.export.shapesFor(op, sizes, f.family.fixed)
	if err != nil {
		return nil, err
	}
	if padded, _ := f.family.bucketed(shapes); padded != nil {
		shapes = padded
	}
	m, err := f.family.acquire(ctx, shapes)
	if err != nil {
		return nil, err
	}
	defer m.release()
	return m.clone(ctx)
}

// newFamily returns the function of what is left when so many arguments are bound to arrays, which it takes over.
func newFamily(like *family, arguments int, bound []*goarray.Array) *Function {
	y := &family{
		source: like.source, whole: like.whole, export: like.whole.without(arguments, len(bound)), donated: like.donated, effects: new(effects),
		buckets: like.buckets, limit: like.limit, boundArguments: arguments, bound: bound, members: map[string]*member{},
		fixed: solve(like.whole.Inputs, lists.Map(bound, (*goarray.Array).Shape), nil),
	}
	if arguments == 0 {
		y.export = y.whole
	}
	held := weak.Make(y) // since closing its client is enough
	y.unsubscribe = mappings.Subscribe(func() bool {
		y := held.Value()
		return y != nil && y.shrink(func(have int) int { return have / 2 })
	})
	runtime.AddCleanup(y, func(cancel func()) { cancel() }, y.unsubscribe)
	return &Function{source: y.source, export: y.export, family: y}
}

func (s *source) firstDevice() *goarray.Device {
	if len(s.options.Devices) > 0 {
		return s.options.Devices[0]
	}
	return s.client.AddressableDevices()[0]
}

func (e *Export) errDeleted() error {
	return fault.Refuse(goarray.ErrDeleted, "%s: the function has been deleted", e.Name)
}

// compile makes the function for inputs of those shapes.
func (y *family) compile(ctx context.Context, shapes [][]int64) (*Function, error) {
	bound, err := y.cloneBound()
	if err != nil {
		return nil, err
	}
	defer deleteAll(bound)
	e, err := y.whole.fixed(y.code, append(lists.Map(bound, (*goarray.Array).Shape), shapes...))
	if err != nil {
		return nil, err
	}
	f := &Function{export: e, source: y.source}
	if f.code = e.Module; y.boundArguments > 0 {
		return f.bindLeaves(ctx, y.boundArguments, asValues(bound))
	}
	return f.finish(ctx)
}

// acquire returns the member for inputs of those shapes, which the caller releases. Calls that miss
// the same one wait for one compilation, which goes on if they give up.
func (y *family) acquire(ctx context.Context, shapes [][]int64) (*member, error) {
	key := make([]byte, 0, 64)
	for i, shape := range shapes {
		for axis := range y.export.Inputs[i].Symbols {
			key = binary.AppendVarint(key, shape[axis])
		}
	}
	y.mu.Lock()
	m := y.members[string(key)]
	if y.members == nil {
		y.mu.Unlock()
		return nil, y.export.errDeleted()
	} else if m == nil {
		m = y.add(string(key), lists.Map(shapes, slices.Clone))
	}
	y.clock++
	m.lastUse = y.clock
	m.refs.Add(1)
	y.mu.Unlock()
	if err := m.made.Wait(ctx); err != nil {
		m.release()
		return nil, err
	}
	return m, nil
}

// add starts a member. The caller holds mu.
func (y *family) add(key string, shapes [][]int64) *member {
	m := &member{made: async.New()}
	m.refs.Store(2)
	y.members[key] = m
	go m.made.Run(func() error {
		defer m.release()
		err := async.Protect(func() (err error) {
			if m.Function, err = y.compile(context.Background(), shapes); err != nil {
				return err
			}
			m.effects = y.effects
			return y.shareWeights(m)
		})
		if err != nil {
			y.forget(key, m)
		}
		y.shrink(func(int) int { return y.limit })
		return err
	})
	return m
}

// shrink drops the members that were used longest ago, down to the number that keep gives for those
// that have been made. It reports whether there was any to drop.
func (y *family) shrink(keep func(have int) int) bool {
	y.mu.Lock()
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(y.members)), func(key string) bool { return y.members[key].digests == nil })
	slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(y.members[b].lastUse, y.members[a].lastUse) })
	var dropped []*member
	for _, key := range keys[min(keep(len(keys)), len(keys)):] {
		dropped = append(dropped, y.members[key])
		delete(y.members, key)
	}
	y.mu.Unlock()
	for _, m := range dropped {
		m.release()
	}
	return dropped != nil
}

// forget drops a member that could not be made, so that a later call tries again.
func (y *family) forget(key string, m *member) {
	y.mu.Lock()
	had := y.members[key] == m
	delete(y.members, key)
	y.mu.Unlock()
	if had {
		m.release()
	}
}

func (y *family) delete() {
	y.mu.Lock()
	members, bound := y.members, y.bound
	y.members, y.bound = nil, nil
	y.mu.Unlock()
	if members == nil {
		return
	}
	y.unsubscribe()
	y.effects.close()
	for _, m := range members {
		m.release()
	}
	deleteAll(bound)
}

// serve calls use with the member for some inputs, and with those as it takes them. If they had to
// be padded, it also passes the values that the variables really have.
func (y *family) serve(ctx context.Context, inputs []goarray.Value, use func(f *Function, inputs []goarray.Value, sizes Sizes) error) error {
	shapes, err := y.export.shapesOf(inputs)
	if err != nil {
		return err
	}
	padded, sizes := y.bucketed(shapes)
	if padded != nil {
		larger, made, err := y.pad(ctx, inputs, shapes, padded)
		defer deleteAll(made)
		if err != nil {
			return err
		}
		inputs, shapes = larger, padded
	}
	m, err := y.acquire(ctx, shapes)
	if err != nil {
		return err
	}
	defer m.release()
	return use(m.Function, inputs, sizes)
}

func (y *family) start(ctx context.Context, inputs []goarray.Value) (results []*goarray.Array, ran goarray.Completion, err error) {
	err = y.serve(ctx, inputs, func(f *Function, taken []goarray.Value, sizes Sizes) (err error) {
		if results, ran, err = f.Start(ctx, taken...); err != nil || sizes == nil {
			return err
		}
		if err = y.trim(results, sizes); err != nil {
			deleteAll(results)
			results = nil
			return err
		}
		for i, donated := range y.donated[len(y.donated)-len(inputs):] {
			if a, ok := inputs[i].(*goarray.Array); ok && donated && taken[i] != inputs[i] {
				a.Delete()
			}
		}
		return nil
	})
	return results, ran, err
}
