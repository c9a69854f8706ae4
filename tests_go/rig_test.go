package tests_go_test

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/sharding"
	"goarray/pjrt"
)

// patience bounds a wait that only a bug can make long.
const patience = 10 * time.Second

// compiled is a cache for the tests that run on both paths, so that only the first of
// them compiles a program, and the second loads it.
var compiled string

// scratch is a folder that lasts as long as the process.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "goarray-tests"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	compiled = filepath.Join(scratch, "cache")
	m.Run()
}

var installedPlugins = sync.OnceValues(func() ([]pjrt.Location, error) { return goarray.FindPlugins() })

// cpuPlugin returns the library of XLA's CPU plugin. Without one the test fails.
func cpuPlugin(t testing.TB) string {
	t.Helper()
	all, err := installedPlugins()
	require.NoError(t, err)
	at := slices.IndexFunc(all, func(l pjrt.Location) bool { return l.Name == "cpu" })
	require.GreaterOrEqual(t, at, 0, "no CPU plugin: pip install xla-cpu-pjrt, and set VIRTUAL_ENV to its environment")
	return all[at].Path
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, patience, time.Millisecond, "want: %s", what)
}

// rig is a test with a client. Its methods require success, and what they return
// is deleted at teardown.
type rig struct {
	*testing.T
	ctx     context.Context
	client  *goarray.Client
	devices []*goarray.Device
	fast    bool
}

// eachPath runs a test with host fast paths on and off, and requires that it
// gives back its pooled memory. The pool is the process's, so no test is parallel.
func eachPath(t *testing.T, test func(t *testing.T, slow bool)) {
	t.Helper()
	for _, name := range []string{"fast", "slow"} {
		t.Run(name, func(t *testing.T) {
			before := goarray.HostPool().InUseBytes
			t.Cleanup(func() {
				eventually(t, "the host pool has its memory back", func() bool { return goarray.HostPool().InUseBytes <= before })
			})
			test(t, name == "slow")
		})
	}
}

// onBothPaths is eachPath with a client of the CPU plugin.
func onBothPaths(t *testing.T, devices int, test func(r *rig)) {
	t.Helper()
	eachPath(t, func(t *testing.T, slow bool) {
		test(open(t, goarray.ClientOptions{Platform: cpuPlugin(t), DeviceCount: devices, DisableHostFastPaths: slow, CacheDir: compiled}))
	})
}

// open starts a client, and requires at teardown that it holds nothing. That is
// checked before Close, which would hide a leak by freeing it.
func open(t *testing.T, o goarray.ClientOptions) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 12*patience)
	t.Cleanup(cancel)
	c, err := goarray.NewClient(ctx, o)
	require.NoError(t, err)
	t.Cleanup(func() {
		defer c.Close()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			s := c.Stats()
			s.HostToDevice, s.DeviceToHost, s.DeviceToDevice = 0, 0, 0
			assert.Zero(t, s, "leaked")
		}, patience, time.Millisecond)
	})
	return &rig{T: t, ctx: ctx, client: c, devices: c.Devices(), fast: c.HostAddressable()}
}

// another starts a second client like r's.
func (r *rig) another(devices int) *rig {
	return open(r.T, goarray.ClientOptions{Platform: cpuPlugin(r), DeviceCount: devices, DisableHostFastPaths: !r.fast})
}

// sub runs a subtest on the same client.
func (r *rig) sub(name string, test func(r *rig)) {
	r.Run(name, func(t *testing.T) {
		child := *r
		child.T = t
		test(&child)
	})
}

func (r *rig) own(a *goarray.Array, err error) *goarray.Array {
	r.Helper()
	require.NoError(r, err)
	r.Cleanup(a.Delete)
	return a
}

func (r *rig) ownAll(arrays []*goarray.Array, err error) []*goarray.Array {
	r.Helper()
	require.NoError(r, err)
	for _, a := range arrays {
		r.Cleanup(a.Delete)
	}
	return arrays
}

func (r *rig) put(v goarray.Value, to goarray.Placement) *goarray.Array {
	r.Helper()
	return r.own(goarray.Put(r.ctx, v, to))
}

func (r *rig) transfer(v goarray.Value, to goarray.Placement, mode goarray.Mode) *goarray.Array {
	r.Helper()
	return r.ownAll(goarray.PutAll(r.ctx, goarray.Transfer{Value: v, To: to, Mode: mode}))[0]
}

func (r *rig) ownExecutable(e *goarray.Executable, err error) *goarray.Executable {
	r.Helper()
	require.NoError(r, err)
	r.Cleanup(e.Delete)
	return e
}

func (r *rig) compile(text string, devices ...*goarray.Device) *goarray.Executable {
	r.Helper()
	return r.ownExecutable(r.client.Compile(r.ctx, []byte(text), goarray.CompileOptions{Devices: devices}))
}

// call runs a program that has one result.
func (r *rig) call(e *goarray.Executable, args ...goarray.Value) *goarray.Array {
	r.Helper()
	results := r.ownAll(e.Run(r.ctx, args...))
	require.Len(r, results, 1)
	return results[0]
}

func (r *rig) view(a *goarray.Array) *goarray.View {
	r.Helper()
	v, err := a.View(r.ctx)
	require.NoError(r, err)
	r.Cleanup(v.Release)
	return v
}

// bytes returns a copy of an array's values, never nil, and keeps no view.
func (r *rig) bytes(a *goarray.Array) []byte {
	r.Helper()
	v := r.view(a)
	defer v.Release()
	return append([]byte{}, v.Bytes()...)
}

func (r *rig) shard(a *goarray.Array, position int) goarray.Shard {
	r.Helper()
	s, err := a.Shard(position)
	r.own(s.Data, err)
	return s
}

// addresses waits for an array and returns the address of each shard.
func (r *rig) addresses(a *goarray.Array) []uintptr {
	r.Helper()
	require.NoError(r, a.Wait(r.ctx))
	all := make([]uintptr, a.Sharding().NumDevices())
	for i := range all {
		part := r.shard(a, i).Data
		var err error
		all[i], err = part.UnsafePointer(r.ctx)
		require.NoError(r, err)
		part.Delete()
	}
	return all
}

// pick returns the devices at the given indexes, or nil for none.
func (r *rig) pick(indexes ...int) (devices []*goarray.Device) {
	for _, i := range indexes {
		devices = append(devices, r.devices[i])
	}
	return devices
}

// sharded applies XLA's text for a tiling to the devices at the given indexes, or to all.
func (r *rig) sharded(tiling string, indexes ...int) *goarray.Sharding {
	r.Helper()
	h, err := sharding.Parse(tiling)
	require.NoError(r, err)
	devices := r.pick(indexes...)
	if devices == nil {
		devices = r.devices
	}
	s, err := goarray.NewSharding(devices, h, "")
	require.NoError(r, err)
	return s
}

func (r *rig) memory(device int, kind string) *goarray.Memory {
	r.Helper()
	m, err := r.devices[device].Memory(kind)
	require.NoError(r, err)
	return m
}

func requireValues[T goarray.Element](r *rig, want []T, a *goarray.Array) {
	r.Helper()
	got, err := goarray.Values[T](r.ctx, a)
	require.NoError(r, err)
	require.Equal(r, want, got)
}

func requireRefusal(t testing.TB, err, kind error, message string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	require.ErrorContains(t, err, message)
}

// failure drops the value of a call that is expected to fail.
func failure[T any](_ T, err error) error { return err }

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
