package exported

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"goarray/goarray"
	"goarray/goarray/internal/fault"
)

// Kind is the type of a node in a Tree.
type Kind int

// The kinds, numbered as in the file.
const (
	Array  Kind = iota // a leaf
	None               // Python's None, which holds no array
	Tuple              // a tuple
	List               // a list
	Dict               // a dict
	Custom             // a type that was registered with jax.export, such as a named tuple
)

// Tree is the nesting of arguments or results. Its leaves are counted depth first.
type Tree struct {
	Kind     Kind
	Children []*Tree
	// Keys names the children of a Dict, and those of a Custom node whose Data
	// lists their names, as a named tuple's and an OrderedDict's do.
	Keys []string
	// TypeName and Data are what a Custom node was serialized as.
	TypeName string
	Data     []byte
}

const maxDepth = 200

func readTree(t table, depth int) *Tree {
	tree := &Tree{Kind: Kind(t.number(treeKind, 1))}
	if !t.present() || depth > maxDepth {
		t.fail("a container is missing, or they nest more than %d deep", maxDepth)
		return tree
	}
	tree.Children = each(t, treeChildren, func(child table) *Tree { return readTree(child, depth+1) })
	switch tree.Kind {
	case Array, None:
		if tree.Children != nil {
			t.fail("a leaf has children")
		}
	case Tuple, List:
	case Dict:
		if tree.Keys = t.texts(treeKeys); !tree.hasOneKeyEach() {
			t.fail("a dict of %d has %d keys, or one twice", len(tree.Children), len(tree.Keys))
		}
	case Custom:
		tree.TypeName, tree.Data = t.text(treeTypeName), slices.Clone(t.bytes(treeData))
		if json.Unmarshal(tree.Data, &tree.Keys) != nil || !tree.hasOneKeyEach() {
			tree.Keys = nil
		}
	default:
		t.stop(fault.Invalid("the export has a container of kind %d, which this release of goarray does not know; upgrade goarray", tree.Kind))
	}
	return tree
}

func (t *Tree) hasOneKeyEach() bool {
	return len(t.Keys) == len(t.Children) && len(slices.Compact(slices.Sorted(slices.Values(t.Keys)))) == len(t.Keys)
}

func (t *Tree) isKeyed() bool { return t.Kind == Dict || t.Keys != nil }

// step spells the way to a child.
func (t *Tree) step(i int) string {
	switch {
	case !t.isKeyed():
		return "[" + strconv.Itoa(i) + "]"
	case t.Kind == Custom && t.TypeName != "collections.OrderedDict":
		return "." + t.Keys[i]
	}
	return "['" + t.Keys[i] + "']"
}

// paths appends the path of each leaf.
func (t *Tree) paths(b *buffer, path string, all []string) []string {
	if b.spend(len(path)); b.err != nil {
		return nil
	}
	if t.Kind == Array {
		return append(all, path)
	}
	for i, child := range t.Children {
		all = child.paths(b, path+t.step(i), all)
	}
	return all
}

const wantedLeaf = "an *Array or a *Host"

// mismatch is a value that does not have a tree's nesting.
type mismatch struct{ path, got, want string }

// flatten appends the leaves of value, which may be any map with string keys
// where the tree has keys, and any slice where it has other children. In place of
// any container it may be a map from that container's Names to values.
func (t *Tree) flatten(value any, leaves []goarray.Value) ([]goarray.Value, *mismatch) {
	all, wrong := t.flattenNested(value, leaves)
	if wrong == nil || t.Kind == Array || t.Kind == None {
		return all, wrong
	}
	if _, isKeywords := value.(Keywords); !isKeywords {
		if v := reflect.ValueOf(value); v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String {
			if all, wrong, meant := t.flattenNamed(v, leaves); meant {
				return all, wrong
			}
		}
	}
	return nil, wrong
}

func (t *Tree) flattenNested(value any, leaves []goarray.Value) ([]goarray.Value, *mismatch) {
	leaf, isLeaf := value.(goarray.Value)
	v := reflect.ValueOf(value)
	var child func(i int) reflect.Value
	switch {
	case t.Kind == Array && (isLeaf || value == nil):
		return append(leaves, leaf), nil
	case t.Kind == Array:
	case value == nil && len(t.Children) == 0:
		return leaves, nil
	case t.Kind == None:
	case t.isKeyed() && v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		child = func(i int) reflect.Value { return v.MapIndex(reflect.ValueOf(t.Keys[i]).Convert(v.Type().Key())) }
	case t.Kind != Dict && v.Kind() == reflect.Slice:
		child = v.Index
	}
	if child == nil || v.Len() != len(t.Children) {
		return nil, t.mismatch(v)
	}
	for i, subtree := range t.Children {
		item := child(i)
		if !item.IsValid() {
			return nil, t.mismatch(v)
		}
		var wrong *mismatch
		if leaves, wrong = subtree.flatten(item.Interface(), leaves); wrong != nil {
			wrong.path = t.step(i) + wrong.path
			return nil, wrong
		}
	}
	return leaves, nil
}

func (t *Tree) mismatch(v reflect.Value) *mismatch {
	m := &mismatch{got: "nil", want: fmt.Sprintf("a slice of %d", len(t.Children))}
	switch {
	case t.Kind == Array:
		m.want = wantedLeaf
	case t.Kind == None:
		m.want = "nil"
	case t.isKeyed():
		m.want = "a map with the keys [" + strings.Join(t.Keys, " ") + "]"
	}
	switch v.Kind() {
	case reflect.Invalid:
	case reflect.Slice:
		m.got = fmt.Sprintf("a %s of %d", v.Type(), v.Len())
	case reflect.Map:
		var keys []string
		for _, key := range v.MapKeys() {
			keys = append(keys, fmt.Sprint(key))
		}
		slices.Sort(keys)
		m.got = fmt.Sprintf("a map with the keys %v", keys)
	default:
		m.got = "a " + v.Type().String()
	}
	return m
}

// build nests the first of leaves, and returns the rest too.
func (t *Tree) build(leaves []*goarray.Array) (any, []*goarray.Array) { return nest(t, leaves) }

func nest[T any](t *Tree, leaves []T) (any, []T) {
	switch {
	case t.Kind == Array:
		return leaves[0], leaves[1:]
	case t.Kind == None:
		return nil, leaves
	case t.isKeyed():
		named := make(map[string]any, len(t.Keys))
		for i, child := range t.Children {
			named[t.Keys[i]], leaves = nest(child, leaves)
		}
		return named, leaves
	}
	list := make([]any, len(t.Children))
	for i, child := range t.Children {
		list[i], leaves = nest(child, leaves)
	}
	return list, leaves
}
