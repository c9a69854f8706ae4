package bytecode

// VHLO's operations take any attribute and any type, and the code that turns them into StableHLO's
// assumes that they have the right ones.

import (
	"slices"
	"strings"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// wanted is the codes of VHLO that an attribute may have, and those of its elements if it is an array.
type wanted struct{ codes, elements []uint64 }

// wantedAttributes has the kind of every attribute in a layout that is not a tensor of integers.
var wantedAttributes = func() map[string]wanted {
	const array, boolean, dictionary, integer, str, tensor, typ = 1, 2, 6, 9, 14, 15, 17
	one := func(codes ...uint64) wanted { return wanted{codes: codes} }
	arrayOf := func(codes ...uint64) wanted { return wanted{[]uint64{array}, codes} }
	byName := map[string]wanted{}
	for names, w := range map[string]wanted{
		"all_gather_dim batch_group_count channel_id concat_dimension dimension exponent_bits feature_group_count index " +
			"index_vector_dim input_batch_dimension input_feature_dimension iota_dimension kernel_input_feature_dimension " +
			"kernel_output_feature_dimension mantissa_bits output_batch_dimension output_feature_dimension " +
			"scatter_dimension split_count split_dimension version": one(integer),
		"has_dynamic_root has_side_effect indices_are_sorted is_stable left_side lower unique_indices unit_diagonal " +
			"use_global_device_ids": one(boolean),
		"call_target_name callee decomposition name sym_name sym_visibility":    one(str),
		"accumulation_type function_type lhs_precision_type rhs_precision_type": one(typ),
		"lhs_component_count num_primitive_operations rhs_component_count":      one(integer, typ),
		"allow_imprecise_accumulation":                                          one(boolean, typ),
		"value window_reversal":                                                 one(tensor),
		"backend_config":                                                        one(str, dictionary),
		"composite_attributes":                                                  one(dictionary),
		"replica_groups":                                                        one(tensor, 23),
		"arg_attrs res_attrs":                                                   arrayOf(dictionary),
		"called_computations":                                                   arrayOf(str),
		"operand_layouts result_layouts":                                        arrayOf(tensor),
		"output_operand_aliases":                                                arrayOf(10),
		"precision_config":                                                      arrayOf(11),
		"block_scaling_config result_tilings sparsity_config":                   {},
		"comparison_direction":                                                  one(3), "compare_type": one(4), "api_version": one(5), "fft_type": one(7),
		"rng_algorithm": one(12), "rng_distribution": one(13), "transpose_a": one(16), "result_accuracy": one(20),
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = w
		}
	}
	return byName
}()

// checkVHLO refuses an operation that lacks an attribute, or has one or a type of the wrong kind.
func (r *reader) checkVHLO(op *ir.Op, layouts [][]string) {
	for _, name := range layouts[0] {
		if !op.Attributes.Has(name) && (name != "result_accuracy" || op.Version > 1) {
			r.fail("%s lacks its %s", op.FullName(), name)
		}
	}
	for _, a := range op.Attributes {
		if slices.Contains(layouts[len(layouts)-1], a.Name) && !r.isAsWanted(a) {
			r.fail("the %s of %s is of the wrong kind", a.Name, op.FullName())
		}
	}
}

func (r *reader) isAsWanted(a ir.Attribute) bool {
	w, listed := wantedAttributes[a.Name]
	if d, ok := a.Value.(ir.Dense); !listed {
		rank := 1
		if a.Name == "padding" || a.Name == "source_target_pairs" {
			rank = 2
		}
		return ok && d.Type.DType == dtype.Int64 && d.Type.Rank() == rank
	}
	has := func(a ir.Attribute, codes []uint64) bool {
		k := r.kinds[a.Source.(uint64)]
		return codes == nil || k == kind{} || k.dialect == "vhlo" && slices.Contains(codes, k.code)
	}
	elements, _ := a.Value.(ir.List)
	return has(a, w.codes) && !slices.ContainsFunc(elements, func(e ir.Attribute) bool {
		_, isEntry := e.Source.(uint64)
		return isEntry && !has(e, w.elements)
	})
}

// lastTypeCode is the highest that VHLO is known to have.
const lastTypeCode = 42

// isValueType reports whether a value of VHLO can have the type.
func (t typeEntry) isValueType() bool {
	class := typeClasses[t.kind]
	return t.kind == kind{} ||
		t.vhlo && t.kind.code <= lastTypeCode && scalarNames["vhlo"][t.kind.code] == "" && class != complexType && class != functionType
}
