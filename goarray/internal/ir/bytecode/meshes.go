package bytecode

import (
	"slices"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/lists"
)

// namedAxis is a reference to an axis of a mesh that is not yet known.
type namedAxis struct {
	name string
	ir.AxisRef
}

func subAxis(_ *reader, f []field) any {
	return ir.AxisRef{PreSize: f[0].signed(), Size: f[1].signed()}
}

func (r *reader) axisRef(name string, part field) any {
	ref := namedAxis{name: name}
	for _, i := range part.list {
		ref.AxisRef = as[ir.AxisRef](r, r.attribute(i), "a part of an axis")
	}
	return ref
}

func (r *reader) meshAxis(f []field) any {
	return ir.MeshAxis{Name: r.string(f[0].n), Size: f[1].signed()}
}

func (r *reader) meshAxes(list ir.List) (axes []ir.MeshAxis) {
	for _, axis := range list {
		axes = append(axes, as[ir.MeshAxis](r, axis.Value, "a mesh axis"))
	}
	return axes
}

func (r *reader) shardyMesh(f []field) any {
	return ir.Mesh{Axes: r.meshAxes(r.list(f).(ir.List)), Devices: f[1].signedList()}
}

func (r *reader) mesh(f []field) any {
	m := ir.Mesh{Axes: r.meshAxes(r.elements(f[0].n))}
	for _, i := range f[1].list {
		m.Devices, _ = as[ir.Dense](r, r.attribute(i), "a list of devices").Ints()
	}
	return m
}

func (r *reader) meshGroups(mesh field, refs ir.List) any {
	g := ir.MeshGroups{Mesh: r.attribute(mesh.n)}
	if name, ok := g.Mesh.(string); ok { // VHLO has no symbols
		g.Mesh = ir.Symbol(name)
	}
	for _, ref := range refs {
		axis := as[namedAxis](r, ref.Value, "a reference to an axis")
		g.Names, g.Along = append(g.Names, axis.name), append(g.Along, axis.AxisRef)
	}
	return g
}

// sharding tells only whether it splits a value.
func (r *reader) sharding(f []field) any {
	switch r.attribute(f[0].n).(type) {
	case ir.Symbol, ir.Mesh:
	default:
		r.fail("a sharding has no mesh")
	}
	return ir.Splits(slices.ContainsFunc(f[1].list, func(dimension uint64) bool {
		axes, isList := r.attribute(dimension).(ir.List)
		return !isList || len(axes) > 0
	}))
}

// Sharding is one of Shardy's.
type Sharding struct {
	Mesh any        // an [ir.Mesh] or an [ir.Symbol]
	Axes [][]string // of the mesh, for each of the value's
}

// Shardings decodes an attribute of an operation that has one for each value. It is nil for a module that is not bytecode.
func Shardings(m *ir.Module, op *ir.Op, name string) []Sharding {
	r, ok := m.Source.(*reader)
	if !ok {
		return nil
	}
	all := op.Attributes[slices.IndexFunc(op.Attributes, func(a ir.Attribute) bool { return a.Name == name })]
	return lists.Map(r.record(all.Source.(uint64)).fields[0].list, func(i uint64) Sharding {
		f := r.record(i).fields
		return Sharding{r.attribute(f[0].n), lists.Map(f[1].list, func(dimension uint64) []string {
			return lists.Map(r.elements(dimension), func(ref ir.Attribute) string { return as[namedAxis](r, ref.Value, "a reference to an axis").name })
		})}
	})
}
