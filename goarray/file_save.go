package goarray

import (
	"context"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/tensorfile"
	"goarray/goarray/sharding"
)

// saveChunk bounds the host memory that saving an array takes.
const saveChunk = 8 << 20

// Named is an array with its name in a file.
type Named struct {
	Name  string
	Array *Array
}

// SaveOptions holds what only some formats have; the others refuse it.
type SaveOptions struct {
	Compress bool              // .npz
	Metadata map[string]string // .safetensors
}

// Save writes an array to a .npy file. It streams the shards, and replaces the
// file whole or not at all.
//
// If part of the array lies only in other processes, every process of the group makes the
// call, with a path in a folder that they share. Each writes its own shards, and returns
// once the file is in place. If one fails, all do.
func Save(ctx context.Context, path string, a *Array) error {
	if suffix(path) != ".npy" {
		return fault.Invalid("save: one array goes in a .npy file, not %q; name it to use .npz or .safetensors", path)
	}
	return save(ctx, path, tensorfile.NPY, []Named{{Array: a}}, SaveOptions{})
}

// SaveAll is Save for named arrays, in the format that the path's suffix names:
// .npz or .safetensors.
func SaveAll(ctx context.Context, path string, arrays []Named, o SaveOptions) error {
	switch suffix(path) {
	case ".npz":
		return save(ctx, path, tensorfile.NPZ, arrays, o)
	case ".safetensors":
		return save(ctx, path, tensorfile.Safetensors, arrays, o)
	}
	return fault.Invalid("save: named arrays go in a .npz or .safetensors file, not %q", path)
}

func suffix(path string) string { return strings.ToLower(filepath.Ext(path)) }

func save(ctx context.Context, path string, format tensorfile.Format, arrays []Named, o SaveOptions) error {
	if i := slices.IndexFunc(arrays, func(n Named) bool { return n.Array == nil }); i >= 0 {
		return fault.Invalid("save: array %d is nil", i)
	}
	if team, err := savingTeam(arrays); err != nil {
		return err
	} else if team != nil {
		return team.save(ctx, path, format, arrays, o)
	}
	sources := make([]tensorfile.Source, len(arrays))
	for i, named := range arrays {
		a := named.Array
		shards, err := a.acquire("save", wholeShards, nil)
		if err != nil {
			return err
		}
		defer shards.release()
		sources[i] = tensorfile.Source{
			Name: named.Name, DType: a.dtype, Shape: a.geometry.Shape,
			WriteTo: func(w io.Writer) error { return stream(ctx, a.spec, shards, w) },
		}
	}
	return fileError(tensorfile.Write(path, format, sources, tensorfile.Options(o)))
}

// Stream waits for the array and writes its elements to w, row-major and as [Array.View]
// has them. It reads a few megabytes at a time, and keeps no host copy.
func (a *Array) Stream(ctx context.Context, w io.Writer) error {
	shards, err := a.acquire("save", wholeShards, nil)
	if err != nil {
		return err
	}
	defer shards.release()
	return stream(ctx, a.spec, shards, w)
}

// stream writes an array's values in row-major order.
func stream(ctx context.Context, s spec, shards shardList, w io.Writer) error {
	size := s.hostBytes(s.geometry.Shape)
	if size == 0 {
		return shards.wait(ctx)
	}
	if !s.dtype.Packed() { // packed shards can only be read whole
		size = min(size, saveChunk)
	}
	scratch, err := s.client().allocateMapped(size)
	if err != nil {
		return err
	}
	defer scratch.Release()
	for region := range chunks(s.geometry.Shape, size/int64(s.dtype.Size())) {
		data := scratch.Bytes()[:s.hostBytes(region.Extent)]
		if err := async.Interrupted(ctx); err != nil {
			return err
		}
		if err := readRegion(ctx, s, shards, region, data); err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// chunks cuts a shape that is not empty into regions of at most limit elements
// that follow each other in row-major order. It reuses the region's slices.
func chunks(shape []int64, limit int64) iter.Seq[sharding.Region] {
	return func(yield func(sharding.Region) bool) {
		r := sharding.Region{Origin: make([]int64, len(shape)), Extent: slices.Clone(shape)}
		var cut func(axis int) bool
		cut = func(axis int) bool {
			if elements(shape[axis:]) <= limit {
				return yield(r)
			}
			step := max(limit/elements(shape[axis+1:]), 1)
			for at := int64(0); at < shape[axis]; at += step {
				r.Origin[axis], r.Extent[axis] = at, min(step, shape[axis]-at)
				if !cut(axis + 1) {
					return false
				}
			}
			return true
		}
		cut(0)
	}
}
