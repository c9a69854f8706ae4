package exported

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"goarray/goarray"
)

// Names returns the name of each leaf in a file of arrays: the keys and indices that lead
// to it, joined by dots, as in layers.0.w. A tree that is one leaf has the empty name.
func (t *Tree) Names() []string { return t.names("", true, nil) }

func (t *Tree) names(name string, isRoot bool, all []string) []string {
	if t.Kind == Array {
		return append(all, name)
	}
	if !isRoot {
		name += "."
	}
	for i, child := range t.Children {
		key := strconv.Itoa(i)
		if t.isKeyed() {
			key = t.Keys[i]
		}
		all = child.names(name+key, false, all)
	}
	return all
}

// repeated returns a name that appears twice, as that of {"a.b": x} and {"a": {"b": y}} does.
func repeated(names []string) (string, bool) {
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if seen[name] {
			return name, true
		}
		seen[name] = true
	}
	return "", false
}

// flattenNamed is flatten for a map from the tree's Names to values, whose keys are strings.
// It reports false if the map does not seem to be meant so.
func (t *Tree) flattenNamed(v reflect.Value, leaves []goarray.Value) (_ []goarray.Value, _ *mismatch, meant bool) {
	names := t.Names()
	if _, ambiguous := repeated(names); ambiguous {
		return nil, nil, false
	}
	var missing []string
	var wrong *mismatch
	for _, name := range names {
		item := v.MapIndex(reflect.ValueOf(name).Convert(v.Type().Key()))
		if !item.IsValid() {
			missing = append(missing, name)
			continue
		}
		meant = meant || !slices.Contains(t.Keys, name)
		leaf, isLeaf := item.Interface().(goarray.Value)
		if !isLeaf && item.Interface() != nil && wrong == nil {
			wrong = &mismatch{"['" + name + "']", fmt.Sprintf("a %T", item.Interface()), wantedLeaf}
		}
		leaves = append(leaves, leaf)
	}
	const want = "the dotted name of each array, and no other"
	if missing != nil {
		return nil, &mismatch{got: fmt.Sprintf("a map that lacks %q", missing[0]), want: want}, meant
	} else if v.Len() == len(names) {
		return leaves, wrong, true
	}
	var unknown []string
	for _, key := range v.MapKeys() {
		if !slices.Contains(names, key.String()) {
			unknown = append(unknown, key.String())
		}
	}
	return nil, &mismatch{got: fmt.Sprintf("a map with the unknown %q", slices.Min(unknown)), want: want}, meant
}
