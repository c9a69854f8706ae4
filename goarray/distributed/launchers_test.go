package distributed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/cenv"
)

func setVariables(t *testing.T, all map[string]string) {
	for name, value := range all {
		t.Cleanup(cenv.Override(name, value))
	}
}

func TestAStepOfSlurmMeetsOnItsFirstNode(t *testing.T) {
	setVariables(t, map[string]string{"SLURM_JOB_ID": "2", "SLURM_STEP_ID": "3", "SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "5"})
	for nodes, want := range map[string]string{
		"a,b": "a", "node[07-09,12],spare": "node07", "x,node[1-2]": "x", "rack[2,4]-n[10-11].lab": "rack2-n10.lab",
	} {
		setVariables(t, map[string]string{"SLURM_STEP_NODELIST": nodes})
		o, err := FromEnvironment()
		require.NoError(t, err)
		require.NoError(t, o.chooseCoordinator(t.Context()))
		require.Equal(t, Options{Coordinator: want + ":61125", ProcessCount: 8, ProcessIndex: 5}, o)
	}
	setVariables(t, map[string]string{"SLURM_STEP_NUM_NODES": "1"})
	o := Options{ProcessCount: 8}
	require.NoError(t, o.chooseCoordinator(t.Context()))
	require.Equal(t, "127.0.0.1:61125", o.Coordinator)
}

func TestABatchScriptIsNoStep(t *testing.T) {
	setVariables(t, map[string]string{"SLURM_JOB_ID": "2", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"})
	o, err := FromEnvironment()
	require.NoError(t, err)
	require.Equal(t, Options{ProcessCount: -1, ProcessIndex: -1}, o)
}
