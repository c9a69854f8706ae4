package program

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/text"
	"goarray/goarray/internal/specialise"
)

func FuzzSpecialise(f *testing.F) {
	for _, release := range []string{olderJAX, newerJAX} {
		module := exportedModule(f, release+"symbolic")
		fixed, err := Specialise(module, [][]int64{{3, 4}})
		require.NoError(f, err)
		p, err := Read(fixed)
		require.NoError(f, err)
		require.Equal(f, []int64{12}, p.Results[0].Shape)
		require.Empty(f, p.CustomCalls)
		f.Add(module, int64(3), int64(4))
		f.Add(module, int64(1<<40), int64(-1))
	}
	for _, name := range fixtures(f, "varied.vhlo", "ranked.vhlo") {
		f.Add(fixture(f, name), int64(1), int64(2))
	}
	f.Fuzz(func(t *testing.T, code []byte, rows, columns int64) {
		if functions, err := Functions(code, 0); err == nil {
			_, _ = text.Write(&ir.Module{File: &ir.Region{Ops: functions}}, Version{})
		}
		_, err := Specialise(code, [][]int64{{rows, columns}})
		if _, asserted := errors.AsType[specialise.Assertion](err); err != nil && !asserted {
			require.NotEqual(t, errors.Is(err, ErrInvalid), errors.Is(err, ErrUnsupported), "want one kind: %v", err)
		}
	})
}
