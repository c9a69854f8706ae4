package goarray

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/lists"
	"goarray/goarray/internal/tensorfile"
)

// File is an open .npy, .npz or .safetensors file, a checkpoint of several, or a bundle.
type File struct {
	file     *tensorfile.File
	byName   map[string]int
	read     atomic.Int64
	mapped   bool
	copied   atomic.Int64
	verified atomic.Bool
}

// Entry describes one array of a file. That of a .npy file has an empty name.
type Entry struct {
	Name  string
	DType DType
	Shape []int64
}

// Open reads the headers of a file, whose format it tells from the content, and
// checks them against its size. The caller closes it.
//
// The path may also be that of a model.safetensors.index.json, whose parts must lie within
// its folder, or of a folder with one checkpoint. The arrays of a bundle are its weights.
func Open(path string) (*File, error) { return newFile(tensorfile.Open(path)) }

// OpenBytes is Open for the content of a file, which must not change until that is closed.
func OpenBytes(content []byte) (*File, error) { return newFile(tensorfile.OpenBytes(content)) }

func newFile(file *tensorfile.File, err error) (*File, error) {
	if err != nil {
		return nil, fileError(err)
	}
	f := &File{file: file, byName: make(map[string]int, len(file.Entries))}
	for i, e := range file.Entries {
		f.byName[e.Name] = i
	}
	return f, nil
}

func fileError(err error) error {
	var system syscall.Errno
	if !errors.As(err, &system) && (errors.Is(err, tensorfile.ErrCorrupt) || errors.Is(err, tensorfile.ErrUnsupported)) {
		return fault.Invalid("%w", err)
	}
	return err
}

// Close releases the file. Arrays loaded from it stay valid.
func (f *File) Close() error { return f.file.Close() }

// Name returns the path that was opened, or for a folder that of the checkpoint in it.
func (f *File) Name() string { return f.file.Name() }

// Format returns "npy", "npz", "safetensors" or "bundle".
func (f *File) Format() string { return f.file.Format.String() }

// Entries lists the arrays in the file's order.
func (f *File) Entries() []Entry {
	return lists.Map(f.file.Entries, func(e tensorfile.Entry) Entry { return Entry{e.Name, e.DType, slices.Clone(e.Shape)} })
}

// Metadata returns the text that a safetensors file carries beside its arrays.
func (f *File) Metadata() map[string]string { return maps.Clone(f.file.Metadata) }

// Strings names the entries of a .npz file that hold text. Entries leaves them out.
func (f *File) Strings() []string { return slices.Clone(f.file.Strings) }

// Program returns the export in a bundle, which the caller must not change, or nil.
func (f *File) Program() []byte { return f.file.Program }

// Ties maps each entry of a bundle that is stored as another to the name of that one.
func (f *File) Ties() map[string]string { return maps.Clone(f.file.Ties) }

// Verify checks the weights of a bundle against their checksum, unless it has done so
// already. The first Load does too. Other formats have nothing to check beforehand.
func (f *File) Verify(ctx context.Context) error {
	if f.verified.Load() {
		return nil
	}
	if err := f.file.Verify(func() error { return async.Interrupted(ctx) }); err != nil {
		return fileError(err)
	}
	f.verified.Store(true)
	return nil
}

// BytesLoaded returns the progress of all calls to Load so far, running ones included.
func (f *File) BytesLoaded() int64 { return f.read.Load() }

// Load reads one array. Each shard's bytes go straight to the memory that is
// uploaded, which on the CPU is the shard's own. Of a sharding that spans
// processes it reads only this process's shards, and waits for no other.
func (f *File) Load(ctx context.Context, name string, to Placement) (*Array, error) {
	const op = "load"
	entry, found := f.byName[name]
	if !found {
		return nil, fault.Invalid("%s: the file has no array named %q", op, name)
	}
	want, committed, err := anySpec(op, f.file.Entries[entry].DType, f.file.Entries[entry].Shape, to)
	if err != nil {
		return nil, err
	}
	if err := f.Verify(ctx); err != nil {
		return nil, err
	}
	fill := func(tiles [][]byte) error {
		var parts []tensorfile.Part
		for t, data := range tiles {
			if len(data) > 0 {
				want.client().countBytes(hostToDevice, int64(len(data)))
				parts = append(parts, tensorfile.Part{Region: want.geometry.Tiles[t], Data: data})
			}
		}
		err := f.file.Read(entry, parts, func(bytes int64) error {
			f.read.Add(bytes)
			return async.Interrupted(ctx)
		})
		if err != nil {
			return fileError(err)
		}
		return normalize(ctx, want.dtype, tiles...)
	}
	return build(op, want, nil, committed, func(local shardList) error {
		return byPosition(want, local, func(shards shardList) error { return f.loadShards(ctx, entry, want, shards, fill) })
	})
}

// loadShards makes the shards that are missing from a list of one for each device.
func (f *File) loadShards(ctx context.Context, entry int, want spec, shards shardList, fill func(tiles [][]byte) error) error {
	if f.mapped && want.direct() {
		if err := f.mapShards(entry, want, shards); err != nil {
			return err
		}
	}
	// An archive's member is read in one pass, for its checksum and its compression.
	if want.direct() || f.file.Format == tensorfile.NPZ {
		return stage(ctx, want, shards, fill)
	}
	for t, holders := range want.geometry.Holders { // the host holds one tile at a time
		if want.localHolder(t) < 0 {
			continue
		}
		if err := stageTiles(ctx, want, shards, t, t+1, fill); err != nil {
			return err
		}
		for _, i := range holders {
			if shards[i] == elsewhere {
				continue
			}
			if err := shards[i].wait(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Load reads the array of a .npy file. [Open] reads files of several.
func Load(ctx context.Context, path string, to Placement) (*Array, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if f.file.Format != tensorfile.NPY {
		return nil, fault.Invalid("load: %s holds named arrays; use Open", path)
	}
	return f.Load(ctx, "", to)
}
