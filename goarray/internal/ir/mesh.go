package ir

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// maxListedDevices bounds the device ids that one lowering writes out, since a
// few bytes can declare a mesh of any size.
const maxListedDevices = 1 << 22

// Mesh is a grid of devices, with its last axis varying fastest.
type Mesh struct {
	Axes    []MeshAxis
	Devices []int64 // empty for 0, 1, 2, ...
}

// MeshAxis is one of a mesh's axes.
type MeshAxis struct {
	Name string
	Size int64
}

// AxisRef is a mesh axis, or one factor of it: the axis split into three, of
// sizes PreSize, Size and what is left. Both are zero for a whole axis.
type AxisRef struct {
	Axis          int
	PreSize, Size int64
}

// Ref names an axis. An unknown name fails when groups are listed.
func (m Mesh) Ref(name string) AxisRef {
	return AxisRef{Axis: slices.IndexFunc(m.Axes, func(a MeshAxis) bool { return a.Name == name })}
}

// Mesh returns the one that an attribute's value is or names, or an empty one.
func (m *Module) Mesh(value any) Mesh {
	if name, ok := value.(Symbol); ok && m.Body().Symbol(string(name)) != nil {
		value = m.Body().Symbol(string(name)).Attributes.Get("mesh")
	}
	mesh, _ := value.(Mesh)
	return mesh
}

// GroupLister turns mesh axes into explicit replica groups.
type GroupLister struct{ listed int64 }

// Groups returns the sets of devices that differ only along the given axes.
// Within a group, the last of those axes varies fastest.
func (l *GroupLister) Groups(m Mesh, along []AxisRef) ([][]int64, error) {
	if len(m.Axes) > MaxRank || len(along) > MaxRank {
		return nil, fmt.Errorf("the mesh has more than %d axes", MaxRank)
	}
	total, strides := int64(1), make([]int64, len(m.Axes))
	for i, axis := range slices.Backward(m.Axes) {
		if axis.Size < 1 {
			return nil, fmt.Errorf("mesh axis %q has size %d", Abridge(axis.Name), axis.Size)
		}
		if axis.Size > (maxListedDevices-l.listed)/total {
			return nil, fmt.Errorf("the replica groups list more than %d devices in all", maxListedDevices)
		}
		strides[i], total = total, total*axis.Size
	}
	l.listed += total
	if len(m.Devices) != 0 && int64(len(m.Devices)) != total {
		return nil, fmt.Errorf("the mesh has %d places and %d device ids", total, len(m.Devices))
	}
	offsets, err := m.offsets(along, strides, total)
	if err != nil {
		return nil, err
	}
	// The lowest place that no group has yet is the first of the next group.
	var groups [][]int64
	taken := make([]bool, total)
	for first := range total {
		if taken[first] {
			continue
		}
		group := make([]int64, len(offsets))
		for i, offset := range offsets {
			place := first + offset
			if place >= total || taken[place] {
				return nil, errOverlap
			}
			if taken[place], group[i] = true, place; len(m.Devices) != 0 {
				group[i] = m.Devices[place]
			}
		}
		groups = append(groups, group)
	}
	return groups, nil
}

var errOverlap = errors.New("the axes of a replica group overlap")

// offsets returns the places of the first group.
func (m Mesh) offsets(along []AxisRef, strides []int64, total int64) ([]int64, error) {
	offsets := []int64{0}
	for _, ref := range along {
		if ref.Axis < 0 || ref.Axis >= len(m.Axes) {
			return nil, errors.New("a replica group names an axis that its mesh lacks")
		}
		axis := m.Axes[ref.Axis]
		if ref.PreSize == 0 && ref.Size == 0 {
			ref.PreSize, ref.Size = 1, axis.Size
		}
		if ref.PreSize < 1 || ref.Size < 1 || axis.Size%ref.PreSize != 0 || axis.Size/ref.PreSize%ref.Size != 0 {
			return nil, fmt.Errorf("(%d)%d is not a part of mesh axis %q, of size %d", ref.PreSize, ref.Size, Abridge(axis.Name), axis.Size)
		}
		if ref.Size == 1 {
			continue
		}
		if int64(len(offsets))*ref.Size > total {
			return nil, errOverlap
		}
		stride := strides[ref.Axis] * (axis.Size / ref.PreSize / ref.Size)
		finer := make([]int64, 0, int64(len(offsets))*ref.Size)
		for _, offset := range offsets {
			for i := range ref.Size {
				finer = append(finer, offset+i*stride)
			}
		}
		offsets = finer
	}
	return offsets, nil
}

// TransposedIota returns 0, 1, 2, ... given a shape, transposed, and flattened.
func (l *GroupLister) TransposedIota(shape, permutation []int64) ([]int64, error) {
	var m Mesh
	for i, size := range shape {
		m.Axes = append(m.Axes, MeshAxis{strconv.Itoa(i), size})
	}
	var along []AxisRef
	for _, axis := range permutation {
		along = append(along, AxisRef{Axis: int(axis)})
	}
	groups, err := l.Groups(m, along)
	if err != nil {
		return nil, err
	}
	if len(groups) != 1 {
		return nil, errors.New("the transposition of a device list leaves out an axis")
	}
	return groups[0], nil
}

// MeshGroups is the attribute that gives replica groups as axes of a mesh.
type MeshGroups struct {
	Mesh any // a [Mesh], or the [Symbol] of one
	// Along has the axes, whose own Axis is not set, and Names their names.
	Along []AxisRef
	Names []string
}
