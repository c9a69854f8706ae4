package ir

// Check refuses a module on which the plugin would crash before its own verifier could.
func (m *Module) Check() error {
	type symbol struct {
		table *Region
		name  string
	}
	defined := map[symbol]bool{}
	for op := range m.File.Walk() {
		if op.Is("func.func") {
			if err := checkFunction(op); err != nil {
				return err
			}
			name := symbol{op.Parent, op.Text("sym_name")}
			if defined[name] {
				return op.Errorf(ErrInvalid, "%s is defined twice", Abridge(name.name))
			}
			defined[name] = true
		}
	}
	return nil
}

func checkFunction(op *Op) error {
	name := Abridge(op.Text("sym_name"))
	s, typed := op.Attributes.Get("function_type").(Signature)
	switch {
	case !typed || len(op.Regions) != 1:
		return op.Errorf(ErrInvalid, "the function %s lacks its function_type or its region", name)
	case len(op.List("arg_attrs")) > len(s.Parameters) || len(op.List("res_attrs")) > len(s.Results):
		return op.Errorf(ErrInvalid, "the function %s has attributes for more values than it has", name)
	}
	return nil
}
