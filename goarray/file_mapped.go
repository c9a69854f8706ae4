package goarray

import (
	"goarray/goarray/internal/quirks"
	"goarray/goarray/sharding"
)

// OpenMapped is [Open] for arrays that use the file's own pages, so that all processes which
// load it hold one copy. That takes a CPU device, and a shard that lies in a .npy file, a
// .safetensors file or a bundle as it would in memory, at a multiple of 64 bytes. Other shards are read as usual.
//
// Nothing ever writes to the file. It may be renamed, removed, or replaced as [Save] does, but
// it must not be written in place while the arrays live: that changes their values, and
// truncating it ends the process with SIGBUS when they are next read.
func OpenMapped(path string) (*File, error) {
	f, err := Open(path)
	if err == nil {
		f.mapped = true
	}
	return f, err
}

// BytesUnshared returns how many of [File.BytesLoaded] a file from [OpenMapped] has
// had to copy to a CPU device because it does not hold the array as a device would.
func (f *File) BytesUnshared() int64 { return f.copied.Load() }

// mapShards makes the shards that can lie in the file's pages.
func (f *File) mapShards(entry int, want spec, shards shardList) error {
	data, release, err := f.file.Map(entry)
	if err != nil {
		return fileError(err)
	} else if data == nil {
		f.copied.Add(want.hostBytes(want.geometry.Shape))
		return nil
	}
	pages := newLoan(release)
	defer pages.release()
	whole := denseWindow(data, sharding.Region{Extent: want.geometry.Shape}, want.dtype)
	for t, region := range want.geometry.Tiles {
		if region.Size() == 0 || want.localHolder(t) < 0 {
			continue
		}
		tile, dense := whole.contiguous(region)
		if !dense || addressOf(tile)%quirks.ZeroCopyAlignment != 0 || !isNormal(want.dtype, tile) {
			continue
		}
		for _, i := range want.geometry.Holders[t] {
			if shards[i] == elsewhere {
				continue
			}
			pages.refs.Add(1)
			// A transfer would copy foreign storage. Neither kind is ever overwritten.
			if shards[i], err = want.lend(i, tile, shared, pages.release); err != nil {
				return err
			}
		}
		f.read.Add(int64(len(tile)))
	}
	return nil
}
