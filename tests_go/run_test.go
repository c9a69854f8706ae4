package tests_go_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/pjrt"
)

func TestAnExecutableDescribesItsProgram(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		e := r.compile(accumulate, r.devices[1])
		require.Equal(r, "accumulate", e.Name())
		require.Same(r, r.client, e.Client())
		require.Equal(r, r.pick(1), e.Devices())
		there := r.put(goarray.Scalar(true), r.devices[1]).Sharding()
		read := goarray.Port{DType: dtype.Int32, Shape: []int64{4}, Sharding: there}
		donated := read
		donated.Donated = true
		require.Equal(r, []goarray.Port{donated, read}, e.Parameters())
		require.Equal(r, []goarray.Port{read}, e.Results())
	})
}

func TestResultsAreCommittedWhenAnythingWasPlaced(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		h := goarray.HostOf(ramp(4, 1, 1))
		anywhere, placed := r.compile(doubling("4", "", false)), r.compile(doubling("4", "", false), r.devices[1])
		for _, c := range []struct {
			program   *goarray.Executable
			arg       goarray.Value
			committed bool
		}{
			{anywhere, h, false},
			{anywhere, r.put(h, goarray.Uncommitted(r.devices[1])), false},
			{anywhere, r.put(h, goarray.Uncommitted(r.sharded("{devices=[2]<=[2]}"))), false},
			{anywhere, r.put(h, r.devices[0]), true},
			{placed, r.put(h, r.client), true},
		} {
			a := r.call(c.program, c.arg)
			require.Equal(r, c.committed, a.Committed())
			require.Equal(r, c.program.Devices(), a.Sharding().Devices())
			requireValues(r, ramp(4, 2, 2), a)
		}
	})
}

func TestProgramsWithoutParametersOrResults(t *testing.T) {
	onBothPaths(t, 1, func(r *rig) {
		pair := r.ownAll(r.compile(`func.func @main() -> (tensor<2xi64>, tensor<2xi64>) {
  %i = stablehlo.iota dim = 0 : tensor<2xi64>
  return %i, %i : tensor<2xi64>, tensor<2xi64>
}`).Run(r.ctx))
		pair[0].Delete()
		requireValues(r, []int64{0, 1}, pair[1])

		results, ran, err := r.compile("func.func @main(%x: tensor<f32>) { return }").Start(r.ctx, goarray.Scalar[float32](1))
		require.NoError(r, err)
		require.Empty(r, results)
		require.NoError(r, ran.Wait(r.ctx))
		require.True(r, ran.IsReady())
	})
}

func TestRunRefusalsLeaveEverythingUsable(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		e, h := r.compile(accumulate), goarray.HostOf(ramp(4, 1, 1))
		deleted, donated := r.put(h, r.client), r.put(h, r.client)
		deleted.Delete()
		r.call(e, donated, h)
		other := r.another(1)
		stranger := other.put(h, other.devices[0])
		sum := r.put(h, r.client)
		for name, c := range map[string]struct {
			rest    []goarray.Value
			kind    error
			message string
		}{
			"too few":          {nil, goarray.ErrType, "got 1 arguments; the program takes 2"},
			"too many":         {[]goarray.Value{h, h}, goarray.ErrType, "got 3 arguments"},
			"nil":              {[]goarray.Value{nil}, goarray.ErrInvalid, "argument 1: it is nil"},
			"nil Array":        {[]goarray.Value{(*goarray.Array)(nil)}, goarray.ErrInvalid, "argument 1: it is nil"},
			"nil Host":         {[]goarray.Value{(*goarray.Host)(nil)}, goarray.ErrInvalid, "argument 1: it is nil"},
			"dtype of a Host":  {[]goarray.Value{goarray.HostOf(make([]float32, 4))}, goarray.ErrType, "got float32[4]; the program takes int32[4]"},
			"dtype":            {[]goarray.Value{r.put(goarray.HostOf(make([]uint32, 4)), r.client)}, goarray.ErrType, "got uint32[4]"},
			"shape of a Host":  {[]goarray.Value{goarray.HostOf(make([]int32, 5))}, goarray.ErrType, "got int32[5]"},
			"shape":            {[]goarray.Value{r.put(goarray.HostOf(make([]int32, 4), 2, 2), r.client)}, goarray.ErrType, "got int32[2,2]"},
			"token":            {[]goarray.Value{goarray.Token()}, goarray.ErrType, "got token"},
			"short data":       {[]goarray.Value{goarray.HostOf(make([]int32, 3), 4)}, goarray.ErrInvalid, "takes 16 bytes"},
			"device":           {[]goarray.Value{r.put(h, r.devices[1])}, goarray.ErrInvalid, "committed to cpu:1/device, but the program takes cpu:0/device"},
			"memory":           {[]goarray.Value{r.put(h, r.memory(0, "pinned_host"))}, goarray.ErrInvalid, "committed to cpu:0/pinned_host"},
			"sharding":         {[]goarray.Value{r.put(h, r.sharded("{replicated}"))}, goarray.ErrInvalid, "committed to {replicated}"},
			"client":           {[]goarray.Value{stranger}, goarray.ErrInvalid, "another client"},
			"deleted":          {[]goarray.Value{deleted}, goarray.ErrDeleted, "argument 1"},
			"donated":          {[]goarray.Value{donated}, goarray.ErrDeleted, "donating"},
			"donated and read": {[]goarray.Value{sum}, goarray.ErrInvalid, "donated as argument 0 and also passed as argument 1"},
		} {
			r.sub(name, func(r *rig) {
				before := r.client.Stats()
				requireRefusal(r, failure(e.Run(r.ctx, append([]goarray.Value{sum}, c.rest...)...)), c.kind, c.message)
				require.Equal(r, before, r.client.Stats())
				requireValues(r, ramp(4, 1, 1), sum)
			})
		}
		address := r.addresses(sum)
		total := r.call(e, sum, h)
		require.Equal(r, address, r.addresses(total), "a refused call kept a reference")

		e.Delete()
		e.Delete()
		require.True(r, e.IsDeleted())
		requireRefusal(r, failure(e.Run(r.ctx, total, h)), goarray.ErrDeleted, "the executable has been deleted")
		requireValues(r, ramp(4, 2, 2), total)
	})
}

func TestCompileRefusals(t *testing.T) {
	onBothPaths(t, 2, func(r *rig) {
		type options = goarray.CompileOptions
		declared := "module attributes {mhlo.num_partitions = 3 : i32} {" + doubling("3", "", false) + "}"
		for name, c := range map[string]struct {
			code    string
			options options
			kind    error
			message string
		}{
			"empty":            {"", options{}, pjrt.InvalidArgument, "compile"},
			"junk":             {"\x00\xff\x01", options{}, pjrt.InvalidArgument, "compile"},
			"no main":          {"func.func @other() { return }", options{}, pjrt.InvalidArgument, "main"},
			"undefined value":  {"func.func @main() -> tensor<f32> {\n  return %x : tensor<f32>\n}", options{}, nil, "line 2, column 10"},
			"unbounded":        {doubling("?", "", false), options{}, pjrt.Unimplemented, "compile"},
			"too few devices":  {declared, options{}, goarray.ErrInvalid, "needs 3 devices"},
			"too few given":    {declared, options{Devices: r.devices}, goarray.ErrInvalid, "2 were given"},
			"counts disagree":  {declared, options{Partitions: 2}, goarray.ErrInvalid, "declares 3"},
			"negative count":   {accumulate, options{Replicas: -1}, goarray.ErrInvalid, "-1 replicas"},
			"no devices":       {accumulate, options{Devices: []*goarray.Device{}}, goarray.ErrInvalid, "at least one"},
			"nil device":       {accumulate, options{Devices: []*goarray.Device{nil}}, goarray.ErrInvalid, "none nil"},
			"duplicate device": {accumulate, options{Devices: r.pick(1, 1)}, goarray.ErrInvalid, "cpu:1 appears twice"},
			"foreign device":   {accumulate, options{Devices: r.another(1).devices}, goarray.ErrInvalid, "another client"},
			"unknown flag":     {accumulate, options{Overrides: map[string]any{"xla_warp": true}}, pjrt.InvalidArgument, "xla_warp"},
			"type of a flag":   {accumulate, options{Overrides: map[string]any{"xla_warp": nil}}, goarray.ErrType, "xla_warp"},
		} {
			r.sub(name, func(r *rig) {
				err := failure(r.client.Compile(r.ctx, []byte(c.code), c.options))
				require.ErrorContains(r, err, c.message)
				if c.kind != nil {
					require.ErrorIs(r, err, c.kind)
				}
			})
		}
		requireWorking(r, "cpu")
	})
}
