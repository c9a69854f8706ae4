package text

import "goarray/goarray/internal/ir"

// fields reads "<key = value, ...>" after an optional name. The function reads each value that it knows.
func (p *parser) fields(field func(key string)) {
	defer p.nest()()
	if p.hasSigil('#') {
		p.next()
	}
	p.list("<", ">", func() {
		key := p.name()
		p.expect("=")
		field(key)
		p.skipValue()
	})
}

// shardyMesh reads `<["x"=2, "y"=4], device_ids=[...]>`.
func (p *parser) shardyMesh() (m ir.Mesh) {
	p.expect("<")
	p.list("[", "]", func() {
		name := p.name()
		p.expect("=")
		m.Axes = append(m.Axes, ir.MeshAxis{Name: name, Size: p.integer()})
	})
	if p.accept(",") {
		p.expect("device_ids", "=")
		m.Devices = p.integers()
	}
	p.expect(">")
	return m
}

// mesh reads StableHLO's spelling of one.
func (p *parser) mesh() (m ir.Mesh) {
	p.fields(func(key string) {
		switch key {
		case "axes":
			p.list("[", "]", func() { m.Axes = append(m.Axes, p.meshAxis()) })
		case "device_ids":
			value, _ := p.value()
			ids, _ := value.(ir.Dense)
			m.Devices, _ = ids.Ints()
		}
	})
	return m
}

func (p *parser) meshAxis() (axis ir.MeshAxis) {
	p.fields(func(key string) {
		switch key {
		case "name":
			axis.Name = p.name()
		case "size":
			axis.Size = p.integer()
		}
	})
	return axis
}

func (p *parser) meshGroups() (g ir.MeshGroups) {
	p.fields(func(key string) {
		switch key {
		case "mesh":
			g.Mesh, _ = p.value()
		case "axes":
			p.list("[", "]", func() {
				name, ref := p.axisRef()
				g.Names, g.Along = append(g.Names, name), append(g.Along, ref)
			})
		}
	})
	return g
}

func (p *parser) axisRef() (name string, ref ir.AxisRef) {
	p.fields(func(key string) {
		switch key {
		case "name":
			name = p.name()
		case "sub_axis_info":
			p.expect("(")
			ref.PreSize = p.integer()
			p.expect(")")
			ref.Size = p.integer()
		}
	})
	return name, ref
}

// axisNames reads `{"x", "y"}`.
func (p *parser) axisNames() (names ir.List) {
	p.list("{", "}", func() { names = append(names, ir.Attr("", p.name())) })
	return names
}
