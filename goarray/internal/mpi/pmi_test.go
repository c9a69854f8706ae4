package mpi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheMappingSaysWhichProcessesShareAMachine(t *testing.T) {
	for machines, want := range map[string]string{
		"aaaa":   "(vector,(0,1,4))",
		"aabbcc": "(vector,(0,3,2))",
		"aab":    "(vector,(0,1,2),(1,1,1))",
		"abab":   "(vector,(0,2,1),(0,2,1))",
	} {
		require.Equal(t, want, mapping(strings.Split(machines, "")))
	}
}
