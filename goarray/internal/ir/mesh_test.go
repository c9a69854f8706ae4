package ir

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGroupsAlongMeshAxes(t *testing.T) {
	m := Mesh{Axes: []MeshAxis{{"x", 2}, {"y", 4}}}
	x, y, major, minor := m.Ref("x"), m.Ref("y"), AxisRef{1, 1, 2}, AxisRef{1, 2, 2}
	for _, c := range []struct {
		along []AxisRef
		want  [][]int64
	}{
		{nil, [][]int64{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}}},
		{[]AxisRef{x}, [][]int64{{0, 4}, {1, 5}, {2, 6}, {3, 7}}},
		{[]AxisRef{y}, [][]int64{{0, 1, 2, 3}, {4, 5, 6, 7}}},
		{[]AxisRef{y, x}, [][]int64{{0, 4, 1, 5, 2, 6, 3, 7}}},
		{[]AxisRef{major}, [][]int64{{0, 2}, {1, 3}, {4, 6}, {5, 7}}},
		{[]AxisRef{minor, x}, [][]int64{{0, 4, 1, 5}, {2, 6, 3, 7}}},
	} {
		got, err := new(GroupLister).Groups(m, c.along)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	for _, along := range [][]AxisRef{{x, x}, {y, y}, {y, minor}, {m.Ref("z")}, {{1, 1, 3}}, {{1, 0, 2}}, {{1, 4, 2}}} {
		_, err := new(GroupLister).Groups(m, along)
		assert.Error(t, err, "%v", along)
	}
}

func TestListedDevicesAreBoundedAcrossGroups(t *testing.T) {
	l := GroupLister{listed: maxListedDevices - 3}
	m := Mesh{Axes: []MeshAxis{{"x", 2}}}
	_, err := l.Groups(m, nil)
	require.NoError(t, err)
	_, err = l.Groups(m, nil)
	assert.ErrorContains(t, err, "more than")
}
