package program

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUsesReplicasInEveryFormat(t *testing.T) {
	for suffix := range suffixes {
		for _, release := range []string{olderJAX, newerJAX} {
			assert.True(t, read(t, fixture(t, release+"summed"+suffix)).UsesReplicas(), release+suffix)
			assert.False(t, read(t, fixture(t, release+"ranked"+suffix)).UsesReplicas(), release+suffix)
		}
	}
	assert.False(t, read(t, "// stablehlo.all_reduce\nfunc.func @main() { return }").UsesReplicas())
}
