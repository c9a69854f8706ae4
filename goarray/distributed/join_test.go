package distributed

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goarray/goarray/group"
	"goarray/goarray/internal/cenv"
	"goarray/pjrt"
)

func TestAProcessThatIsEarlyForTheNextJobWaitsForIt(t *testing.T) {
	options := optionsFor(t, 3)
	require.Equal(t, make([]error, 3), each(options, func(i int, o Options) error {
		for round := range 3 {
			j, err := Join(t.Context(), o)
			if err != nil {
				return err
			}
			if err := j.Barrier(t.Context(), ""); err != nil {
				return err
			}
			if i == 2*round { // the others find process 0 at work, and then waiting for this one
				time.Sleep(150 * time.Millisecond)
			}
			if err := j.Close(context.Background()); err != nil {
				return err
			}
		}
		return nil
	}))
}

func TestWaitingForTheNextJobHasATimeout(t *testing.T) {
	jobs := start(t, 2)
	require.NoError(t, jobs[1].Close(t.Context()))
	o := jobs[1].options
	o.Timeout = time.Second
	requireFailure(t, failure(Join(t.Context(), o)), pjrt.DeadlineExceeded, "process 1 has left the job that is still running")
	require.NoError(t, jobs[0].Err())
}

func TestEtcdOutlivesAClientThatHangsUp(t *testing.T) {
	j := start(t, 1)[0]
	require.NoError(t, j.embedded.child.Process.Signal(syscall.SIGPIPE)) // as a write to that client does
	for range 20 {
		require.NoError(t, j.Barrier(t.Context(), ""))
	}
}

func TestOnlyTheFolderOfEtcdIsRemoved(t *testing.T) {
	o := optionsFor(t, 1)[0]
	kept := filepath.Join(t.TempDir(), "kept")
	require.NoError(t, os.Mkdir(kept, 0o700))
	require.NoError(t, os.Mkdir(kept+"\nmore", 0o700))
	defer cenv.Override("TMPDIR", kept+"\nmore")()
	o.Timeout = 5 * time.Second
	err := failure(Join(t.Context(), o))
	require.DirExists(t, kept)
	requireFailure(t, err, group.ErrInvalid, "TMPDIR")
}
