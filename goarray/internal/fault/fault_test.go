package fault

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"goarray/pjrt"
)

func TestARefusalMatchesItsKindAndCauseAndHasOnlyItsOwnText(t *testing.T) {
	err := Invalid("read: %w", io.EOF)
	require.EqualError(t, err, "read: EOF")
	require.ErrorIs(t, err, ErrInvalid)
	require.ErrorIs(t, err, io.EOF)
	require.NotErrorIs(t, err, ErrType)
	require.ErrorIs(t, Mistyped("no"), ErrType)
}

func TestExplainKeepsTheCodeInFront(t *testing.T) {
	require.Equal(t, Status(pjrt.NotFound, "step 2: gone"), Explain(Status(pjrt.NotFound, "gone"), "step %d", 2))
	require.EqualError(t, Explain(io.EOF, "step"), "step: EOF")
	require.NoError(t, Explain(nil, "step"))
}
