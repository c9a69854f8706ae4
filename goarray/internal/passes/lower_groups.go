package passes

import (
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// meshGroups lists the devices of replica groups that are given as axes of a mesh.
var meshGroups = &pass{rule: func(p *program, op *ir.Op) {
	given, ok := op.Attributes.Get("replica_groups").(ir.MeshGroups)
	if !ok || !p.StableHLO.Lacks(ir.MeshAxesGroups) {
		return
	}
	state := remember[struct {
		ir.GroupLister
		meshes map[string]*ir.Op
	}](p)
	if state.meshes == nil {
		state.meshes = p.module.Body().Symbols("sdy.mesh")
	}
	mesh, ok := given.Mesh.(ir.Mesh)
	name, _ := given.Mesh.(ir.Symbol)
	if definition := state.meshes[string(name)]; !ok && definition != nil {
		mesh, ok = definition.Attributes.Get("mesh").(ir.Mesh)
	}
	if !ok {
		p.fail(op.Errorf(ir.ErrInvalid, "no sdy.mesh is named %q", ir.Abridge(string(name))))
		return
	}
	along := slices.Clone(given.Along)
	for i, name := range given.Names[:min(len(along), ir.MaxRank)] {
		along[i].Axis = mesh.Ref(name).Axis
	}
	groups, err := state.Groups(mesh, along)
	if err != nil {
		p.fail(op.Errorf(ir.ErrInvalid, "%v", err))
		return
	}
	op.Set("replica_groups", ir.DenseInts(ir.Tensor(dtype.Int64, int64(len(groups)), int64(len(groups[0]))), slices.Concat(groups...)...))
}}
