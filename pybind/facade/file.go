package facade

import (
	"goarray/goarray"
	"goarray/pybind/internal/bridge"
)

// Paths cross as blobs, since they need not be UTF-8.
func pathOf(blob int64) string { return string(blobOf(blob)) }

// OpenFile opens a file of arrays. Releasing the handle closes it.
func OpenFile(path int64) int64 {
	return handle(func() (any, error) { return goarray.Open(pathOf(path)) })
}

// DescribeFile returns a file's format and entries.
func DescribeFile(file int64) string {
	return reply(func() (any, error) {
		f := bridge.Get[*goarray.File](file)
		return map[string]any{"format": f.Format(), "entries": f.Entries()}, nil
	})
}

// BytesLoaded returns the progress of the loads from a file.
func BytesLoaded(file int64) int64 {
	return bridge.Protect(func() (int64, error) { return bridge.Get[*goarray.File](file).BytesLoaded(), nil })
}

// LoadEntry reads the array of a file whose name is given in JSON.
func LoadEntry(file int64, name string, placement int64, committed bool) int64 {
	return handle(func() (any, error) {
		return bridge.Get[*goarray.File](file).Load(bridge.Context, decode[string](name), placementOf(placement, committed))
	})
}

// Save writes one array.
func Save(path, array int64) bool {
	return act(func() error { return goarray.Save(bridge.Context, pathOf(path), arrayOf(array)) })
}

// SaveAll writes a list of named arrays.
func SaveAll(path int64, arrays, options string) bool {
	type named struct {
		Name  string
		Array int64
	}
	return act(func() error {
		list := listOf(decode[[]named](arrays), func(n named) goarray.Named {
			return goarray.Named{Name: n.Name, Array: arrayOf(n.Array)}
		})
		return goarray.SaveAll(bridge.Context, pathOf(path), list, decode[goarray.SaveOptions](options))
	})
}
