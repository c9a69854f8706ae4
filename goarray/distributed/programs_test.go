package distributed

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/pjrt"
)

// Each of four replicas adds up the values of its half, and then gets the sum of the replica before it.
const sumAndShift = `module attributes {mhlo.num_replicas = 4 : i32} {
  func.func @main(%x: tensor<i8>) -> tensor<i8> {
    %sum = "stablehlo.all_reduce"(%x) ({ ^bb0(%a: tensor<i8>, %b: tensor<i8>):
      %c = stablehlo.add %a, %b : tensor<i8>
      stablehlo.return %c : tensor<i8>
    }) {replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<i8>) -> tensor<i8>
    %y = "stablehlo.collective_permute"(%sum) {source_target_pairs = dense<[[0, 1], [1, 2], [2, 3]]> : tensor<3x2xi64>}
      : (tensor<i8>) -> tensor<i8>
    return %y : tensor<i8>
  }
}`

// MPI needs real processes, so the test starts itself twice.
func TestAProgramSpansTwoProcesses(t *testing.T) {
	const variable = "TEST_JOB_OPTIONS"
	var own Options
	if json.Unmarshal([]byte(os.Getenv(variable)), &own) != nil {
		require.Equal(t, make([]error, 2), each(optionsFor(t, 2), func(_ int, o Options) error {
			text, _ := json.Marshal(o)
			child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+string(text))
			printed, err := child.CombinedOutput()
			t.Logf("%s", printed)
			return err
		}))
		return
	}
	ctx := t.Context()
	job, err := Join(ctx, own)
	require.NoError(t, err)
	client, err := goarray.NewClient(ctx, goarray.ClientOptions{Platform: "cpu", DeviceCount: 2, Group: job})
	require.NoError(t, err)
	defer client.Close()
	run, err := client.Compile(ctx, []byte(sumAndShift), goarray.CompileOptions{})
	require.NoError(t, err)
	for round := range byte(100) {
		results, err := run.Run(ctx, &goarray.Host{DType: dtype.Int8, Shape: []int64{4}, Data: []byte{1, 2, round, 4}})
		require.NoError(t, err)
		for _, d := range client.AddressableDevices() {
			shard, err := results[0].Shard(d.ID())
			require.NoError(t, err)
			view, err := shard.Data.View(ctx)
			require.NoError(t, err)
			require.Equal(t, []byte{0, 1 + round, 6, 1 + round}[d.ID():][:1], view.Bytes())
			view.Release()
		}
	}
	require.NoError(t, job.Close(ctx))
}

func TestMembersInOneProcessGoWithoutMPI(t *testing.T) {
	for _, err := range each(start(t, 2), func(_ int, job *Job) error {
		client, err := goarray.NewClient(t.Context(), goarray.ClientOptions{Platform: "cpu", DeviceCount: 2, Group: job})
		if err == nil {
			defer client.Close()
			_, err = client.Compile(t.Context(), []byte(sumAndShift), goarray.CompileOptions{Devices: client.Devices()})
		}
		return err
	}) {
		requireFailure(t, err, pjrt.Unimplemented, "share a process")
	}
}
