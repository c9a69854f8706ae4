package goarray

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"goarray/goarray/internal/cache"
	"goarray/goarray/internal/cenv"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/passes"
	"goarray/pjrt"
)

const (
	// cacheVersion is part of every key. An entry is a serialized executable. Raise
	// it when programs come to give other code, or to be refused, by a change outside
	// package passes, whose digest is part of the key too.
	cacheVersion = 3

	defaultCacheBytes = 1 << 30
)

// diskCache returns the compilation cache that the options ask for, or nil.
func (o ClientOptions) diskCache() (*cache.Cache, error) {
	root := cmp.Or(o.CacheDir, cenv.Get("GOARRAY_CACHE_DIR"))
	if root == "" {
		return nil, nil
	}
	limit := int64(defaultCacheBytes)
	if text := cenv.Get("GOARRAY_CACHE_BYTES"); text != "" {
		var err error
		if limit, err = strconv.ParseInt(text, 10, 64); err != nil || limit < 0 {
			return nil, fault.Invalid("client: GOARRAY_CACHE_BYTES is %q; want a number of bytes", text)
		}
	}
	root, err := filepath.Abs(root)
	return cache.New(root, limit), err
}

// libraryIdentity tells one build of a plugin from another without reading it.
func libraryIdentity(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return path
	}
	return fmt.Sprint(path, info.Size(), info.ModTime().UnixNano())
}

// compileThroughCache is compileNow, unless the cache has the result.
func (c *Client) compileThroughCache(code []byte, o CompileOptions) (*Executable, error) {
	source := c.sourceDigest(code, o)
	if c.cache == nil || o.Devices != nil && checkDevices("", o.Devices) != nil ||
		slices.ContainsFunc(o.Devices, isRemote) && !c.needsLink(o.Devices) { // a process that found it would leave the others to autotune alone
		return c.compileNow(code, o, source)
	}
	key := c.cacheKey(source, o.Devices)
	if data := c.cache.Get(key); data != nil {
		if e, err := c.deserialize(data, o.Devices); err == nil || errors.Is(err, pjrt.ResourceExhausted) {
			return e, err
		}
	}
	e, err := c.compileNow(code, o, source)
	if err == nil {
		if data, err := e.serialize(); err == nil {
			c.cache.Put(key, data)
		}
	}
	return e, err
}

// sourceDigest covers all that decides what code a compilation gives, on any devices.
func (c *Client) sourceDigest(code []byte, o CompileOptions) []byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%d %x %q %q %q %d\n",
		cacheVersion, passes.Digest(), c.quirks.Build, c.platformVersion, c.quirks.Features, max(len(o.Devices), 1))
	for _, name := range slices.Sorted(maps.Keys(o.Overrides)) {
		fmt.Fprintf(hash, "%q %T %#[2]v ", name, o.Overrides[name]) // JSON cannot tell 1 from 1.0
	}
	o.Devices, o.Overrides = nil, nil
	if err := json.NewEncoder(hash).Encode(o); err != nil {
		panic(err) // every other option is plain data
	}
	hash.Write(code)
	return hash.Sum(nil)
}

// EnvironmentDigest covers what decides the code of a compilation, other than the
// program and its own options: the plugin's version, the processor, the devices,
// and the given [CompileOptions.Overrides] with those that the runtime adds.
func (c *Client) EnvironmentDigest(overrides map[string]any) [sha256.Size]byte {
	hash := sha256.New()
	hash.Write(c.sourceDigest(nil, c.settle(CompileOptions{Overrides: overrides})))
	for _, d := range c.Devices() {
		fmt.Fprintf(hash, "%d %d %q ", d.ID(), d.ProcessIndex(), d.Kind())
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

func (c *Client) cacheKey(source []byte, devices []*Device) cache.Key {
	hash := sha256.New()
	fmt.Fprintf(hash, "%x %d %q %t %v\n", source, executableVersion, c.library, devices != nil, storedIDs(devices))
	for _, d := range c.devices {
		fmt.Fprintf(hash, "%d %q ", d.ID(), d.Kind())
	}
	return cache.Key(hash.Sum(nil))
}
