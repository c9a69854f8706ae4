package ir

// maxMeshSize is far above any real mesh. The plugin allocates a list of a mesh's devices.
const maxMeshSize = 1 << 20

// Check refuses a module on which the plugin would crash before its own verifier could refuse it.
// All else is left to that.
func (m *Module) Check() error {
	functions := map[string]*Op{}
	for _, op := range m.Body().Ops {
		var err error
		if op.Is("sdy.mesh") {
			err = checkMesh(op)
		} else if op.Is("func.func") {
			err = checkFunction(op, functions)
		}
		if err != nil {
			return err
		}
	}
	for op := range m.Body().Walk() {
		name := op.Text("callee") + op.Text("decomposition")
		if callee := functions[name]; op.Is("func.call", "composite") && callee != nil && len(callee.Regions[0].Ops) == 0 {
			return op.Errorf(ErrInvalid, "it calls %s, which has no body", Abridge(name))
		}
	}
	return nil
}

func checkFunction(op *Op, functions map[string]*Op) error {
	name := op.Text("sym_name")
	s, typed := op.Attributes.Get("function_type").(Signature)
	switch {
	case functions[name] != nil:
		return op.Errorf(ErrInvalid, "%s is defined twice", Abridge(name))
	case !typed || len(op.Regions) != 1:
		return op.Errorf(ErrInvalid, "%s lacks its function_type or its region", Abridge(name))
	case len(op.List("arg_attrs")) > len(s.Parameters) || len(op.List("res_attrs")) > len(s.Results):
		return op.Errorf(ErrInvalid, "%s has attributes for more values than it has", Abridge(name))
	}
	functions[name] = op
	return nil
}

func checkMesh(op *Op) error {
	mesh, _ := op.Attributes.Get("mesh").(Mesh)
	room := int64(maxMeshSize)
	for _, axis := range mesh.Axes {
		if axis.Size < 1 || axis.Size > room {
			return op.Errorf(ErrInvalid, "the mesh axis %q has the size %d", Abridge(axis.Name), axis.Size)
		}
		room /= axis.Size
	}
	return nil
}
