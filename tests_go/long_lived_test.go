package tests_go_test

import (
	"bytes"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goarray/goarray"
	"goarray/pjrt"
)

// leaveMappings takes all of the process's memory mappings but so many, until the test ends.
func leaveMappings(t *testing.T, limit, room int) {
	list, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	page, count := os.Getpagesize(), limit-room-bytes.Count(list, []byte("\n"))
	region, err := unix.Mmap(-1, 0, count*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Munmap(region) })
	for i := 1; i < count; i += 2 {
		require.NoError(t, unix.Mprotect(region[i*page:][:page], unix.PROT_READ))
	}
}

func TestACacheShedsBeforeAProgramIsRefusedForLackOfMappings(t *testing.T) {
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count")
	limit, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	if limit == 0 || limit > 300_000 {
		t.Skip("vm.max_map_count is unknown, or too high to reach quickly")
	}
	if os.Getenv("GOARRAY_TEST_ALONE") == "" { // it would starve the other tests
		alone := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		alone.Env = append(os.Environ(), "GOARRAY_TEST_ALONE=1")
		output, err := alone.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	r := open(t, goarray.ClientOptions{Platform: cpuPlugin(t)})
	original := r.compile(`func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
	  %y = stablehlo.add %x, %x : tensor<2xf32>
	  return %y : tensor<2xf32> }`)
	data, err := original.Serialize()
	require.NoError(t, err)
	var cache []*goarray.Executable
	for range 8 {
		cache = append(cache, r.ownExecutable(r.client.Deserialize(r.ctx, data)))
	}
	defer goarray.OnMappingShortage(func() bool {
		n := (len(cache) + 1) / 2
		for _, e := range cache[:n] {
			e.Delete()
		}
		cache = cache[n:]
		return n > 0
	})()

	r.sub("at the limit", func(r *rig) {
		leaveMappings(r.T, limit, min(limit/16, 4096)+40)
		for err == nil {
			var e *goarray.Executable
			if e, err = r.client.Deserialize(r.ctx, data); err == nil {
				r.Cleanup(e.Delete)
			}
		}
		requireRefusal(r, err, pjrt.ResourceExhausted, "vm.max_map_count")
		require.Empty(r, cache)
		requireValues(r, []float32{2, 4}, r.call(original, goarray.HostOf([]float32{1, 2}, 2)))
	})
	r.ownExecutable(r.client.Deserialize(r.ctx, data))
}
