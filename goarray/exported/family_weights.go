package exported

// The bound arguments of a family, and what its members make of them.

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
)

// bind binds the leaves of so many more arguments.
func (y *family) bind(ctx context.Context, arguments int, values []goarray.Value) (*Function, error) {
	arrays, err := y.cloneBound()
	for i := 0; i < len(values) && err == nil; i++ {
		var to goarray.Placement = y.firstDevice()
		if a, ok := values[i].(*goarray.Array); ok && a.Client() == y.client {
			to = a.Sharding()
		}
		var kept *goarray.Array
		if y.donated[len(arrays)] {
			err = y.export.errDonated(y.export.Inputs[i])
		} else if kept, err = goarray.Put(ctx, values[i], goarray.Uncommitted(to)); err == nil {
			arrays = append(arrays, kept)
		} else {
			err = fault.Explain(err, "%s: bind: %s", y.export.Name, y.export.Inputs[i].Path)
		}
	}
	if err == nil {
		err = y.whole.checkSizes(lists.Map(arrays, (*goarray.Array).Shape))
	}
	if err != nil {
		deleteAll(arrays)
		return nil, err
	}
	f := newFamily(y, y.boundArguments+arguments, arrays)
	if f.export.Variables() != nil {
		return f, nil
	}
	defer f.Delete()
	return f.family.compile(ctx, lists.Map(f.export.Inputs, func(l Leaf) []int64 { return l.Shape }))
}

func (y *family) cloneBound() ([]*goarray.Array, error) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.members == nil {
		return nil, y.export.errDeleted()
	}
	return cloneAll(y.bound)
}

func cloneAll(arrays []*goarray.Array) (clones []*goarray.Array, err error) {
	for _, a := range arrays {
		clone, err := a.Clone()
		if err != nil {
			deleteAll(clones)
			return nil, err
		}
		clones = append(clones, clone)
	}
	return clones, nil
}

// shareWeights has a new member take another's array for each that is equal, or every one
// would have a packed copy of the weights.
func (y *family) shareWeights(m *member) error {
	digests := make([][sha256.Size]byte, len(m.weights))
	for i, w := range m.weights {
		if i < len(m.kept) {
			binary.LittleEndian.PutUint64(digests[i][:], uint64(m.kept[i]))
			continue
		}
		hash := sha256.New()
		if err := w.Stream(context.Background(), hash); err != nil {
			return err
		}
		hash.Sum(digests[i][:0])
	}
	var spare []*goarray.Array
	defer func() { deleteAll(spare) }()
	y.mu.Lock()
	defer y.mu.Unlock()
	others := map[[sha256.Size]byte][]*goarray.Array{}
	for _, other := range y.members {
		for i, digest := range other.digests {
			others[digest] = append(others[digest], other.weights[i])
		}
	}
	for i, w := range m.weights {
		at := slices.IndexFunc(others[digests[i]], func(other *goarray.Array) bool {
			return other.DType() == w.DType() && slices.Equal(other.Shape(), w.Shape()) && other.Sharding().String() == w.Sharding().String()
		})
		if at >= 0 {
			clone, err := others[digests[i]][at].Clone()
			if err != nil {
				return err
			}
			spare, m.weights[i], m.prefix[len(m.prefix)-len(m.weights)+i] = append(spare, w), clone, clone
		}
	}
	m.digests = digests
	return nil
}
