package facade

import (
	"fmt"

	"goarray/goarray"
	"goarray/pybind/internal/bridge"
)

// Paths cross as blobs, since they need not be UTF-8.
func pathOf(blob int64) string { return string(blobOf(blob)) }

func fileOf(file int64) *goarray.File { return bridge.Get[*goarray.File](file) }

// OpenFile opens a file of arrays. Releasing the handle closes it.
func OpenFile(path int64, mapped bool) int64 {
	return handle(func() (any, error) {
		if mapped {
			return goarray.OpenMapped(pathOf(path))
		}
		return goarray.Open(pathOf(path))
	})
}

// OpenFileBytes is OpenFile for the content of a file.
func OpenFileBytes(blob int64) int64 {
	return handle(func() (any, error) { return goarray.OpenBytes(blobOf(blob)) })
}

// DescribeFile returns a file's format and entries.
func DescribeFile(file int64) string {
	return reply(func() (any, error) {
		f := fileOf(file)
		return map[string]any{"format": f.Format(), "entries": f.Entries(), "strings": f.Strings(), "ties": f.Ties()}, nil
	})
}

// BytesLoaded returns the progress of the loads from a file.
func BytesLoaded(file int64) int64 {
	return bridge.Protect(func() (int64, error) { return fileOf(file).BytesLoaded(), nil })
}

// BytesUnshared returns how much of that could not use the file's pages.
func BytesUnshared(file int64) int64 {
	return bridge.Protect(func() (int64, error) { return fileOf(file).BytesUnshared(), nil })
}

// LoadEntry reads the array of a file whose name is given in JSON.
func LoadEntry(file int64, name string, placement int64, committed bool) int64 {
	return handle(func() (any, error) {
		return fileOf(file).Load(bridge.Context, decode[string](name), placementOf(placement, committed))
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

// CheckProgramStart refuses the first bytes of a file that cannot be a program.
func CheckProgramStart(origin string, blob int64) bool {
	return checkStart(origin, blob, goarray.CheckProgramStart)
}

// checkStart puts the origin, which is given in JSON, before a refusal.
func checkStart(origin string, blob int64, check func([]byte) error) bool {
	return act(func() error {
		if err := check(blobOf(blob)); err != nil {
			return fmt.Errorf("%s: %w", decode[string](origin), err)
		}
		return nil
	})
}

// WriteFile replaces a file with a blob.
func WriteFile(path, blob int64) bool {
	return act(func() error { return goarray.WriteFile(pathOf(path), blobOf(blob)) })
}
