package bytecode

import (
	"strings"

	"goarray/goarray/internal/ir"
)

// An operation's properties are the indices of its own attributes, in the order of their names, and
// without them. A layout lists those names. Outside VHLO, one with "?" may be absent.

const (
	convolutionAxes = "input_batch_dimension input_feature_dimension input_spatial_dimensions kernel_input_feature_dimension " +
		"kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation output_batch_dimension " +
		"output_feature_dimension output_spatial_dimensions "
	productSides = "lhs_batching_dimensions lhs_component_count lhs_contracting_dimensions lhs_precision_type " +
		"num_primitive_operations precision_config rhs_batching_dimensions rhs_component_count " +
		"rhs_contracting_dimensions rhs_precision_type"
	customCall = "?api_version ?backend_config call_target_name ?called_computations ?has_side_effect ?operand_layouts " +
		"?output_operand_aliases ?result_layouts"
	accuracy = "?result_accuracy"
)

// sharedLayouts are those of StableHLO, and of VHLO's versions of it that are not in vhloLayouts. They
// are separated by "|" where releases differ in the number of properties.
var sharedLayouts = map[string]string{
	"all_gather":               "all_gather_dim ?channel_handle replica_groups ?use_global_device_ids",
	"all_reduce":               "?channel_handle replica_groups ?use_global_device_ids",
	"all_to_all":               "?channel_handle concat_dimension replica_groups split_count split_dimension",
	"broadcast":                "broadcast_sizes",
	"broadcast_in_dim":         "broadcast_dimensions",
	"cholesky":                 "?lower",
	"collective_broadcast":     "?channel_handle replica_groups | ?channel_handle ?has_dynamic_root replica_groups",
	"collective_permute":       "?channel_handle source_target_pairs",
	"compare":                  "?compare_type comparison_direction",
	"composite":                "?composite_attributes decomposition name ?version",
	"concatenate":              "dimension",
	"constant":                 "value",
	"cross-replica-sum":        "replica_groups",
	"custom_call":              customCall + " | " + customCall + " ?result_tilings",
	"dot":                      "?precision_config",
	"dynamic_broadcast_in_dim": "broadcast_dimensions ?known_expanding_dimensions ?known_nonexpanding_dimensions",
	"dynamic_iota":             "iota_dimension",
	"dynamic_slice":            "slice_sizes",
	"fft":                      "fft_length fft_type",
	"gather":                   "dimension_numbers ?indices_are_sorted slice_sizes",
	"get_dimension_size":       "dimension",
	"get_tuple_element":        "index",
	"iota":                     "iota_dimension",
	"map":                      "dimensions",
	"pad":                      "edge_padding_high edge_padding_low interior_padding",
	"reduce":                   "dimensions",
	"reduce_precision":         "exponent_bits mantissa_bits",
	"reduce_scatter":           "?channel_handle replica_groups scatter_dimension ?use_global_device_ids",
	"reduce_window":            "?base_dilations ?padding ?window_dilations window_dimensions ?window_strides",
	"rng":                      "rng_distribution",
	"rng_bit_generator":        "rng_algorithm",
	"reverse":                  "dimensions",
	"scatter":                  "?indices_are_sorted scatter_dimension_numbers ?unique_indices",
	"select_and_scatter":       "?padding ?window_dimensions ?window_strides",
	"set_dimension_size":       "dimension",
	"slice":                    "limit_indices start_indices strides",
	"sort":                     "?dimension ?is_stable",
	"transpose":                "permutation",
	"triangular_solve":         "left_side lower transpose_a unit_diagonal",
	"dot_general": "dot_dimension_numbers ?precision_config | ?algorithm dot_dimension_numbers ?precision_config | " +
		"?algorithm ?block_scaling_config dot_dimension_numbers ?precision_config ?sparsity_config",
	"convolution": "batch_group_count dimension_numbers feature_group_count ?lhs_dilation ?padding ?precision_config " +
		"?rhs_dilation ?window_reversal ?window_strides",

	"cbrt": accuracy, "cosine": accuracy, "exp2": accuracy, "exponential": accuracy, "exponential_minus_one": accuracy,
	"log": accuracy, "log2": accuracy, "log_plus_one": accuracy, "logistic": accuracy, "rsqrt": accuracy,
	"sine": accuracy, "sqrt": accuracy, "tan": accuracy, "tanh": accuracy,

	"builtin.module": "?sym_name ?sym_visibility",
	"func.call":      "callee | ?arg_attrs callee ?res_attrs | ?arg_attrs callee ?no_inline ?res_attrs",
	"func.func": "?arg_attrs function_type ?res_attrs sym_name ?sym_visibility | " +
		"?arg_attrs function_type ?no_inline ?res_attrs sym_name ?sym_visibility",
	"chlo.constant":           "value",
	"chlo.top_k":              "k | ?is_stable k",
	"mhlo.custom_call":        "?api_version ?backend_config call_target_name",
	"sdy.constant":            "value",
	"sdy.manual_computation":  "in_shardings manual_axes out_shardings",
	"sdy.mesh":                "mesh sym_name",
	"sdy.sharding_constraint": "sharding",
}

// vhloLayouts are those in which VHLO spells out what StableHLO groups.
var vhloLayouts = map[string]string{
	"convolution": "batch_group_count feature_group_count " + convolutionAxes + "padding precision_config rhs_dilation window_reversal window_strides",
	"dynamic_conv": "batch_group_count feature_group_count " + convolutionAxes + "precision_config rhs_dilation window_reversal window_strides | " +
		"batch_group_count feature_group_count " + convolutionAxes + "padding precision_config rhs_dilation window_reversal window_strides",
	"dynamic_gather": "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map | " +
		"collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims start_index_map start_indices_batching_dims",
	"dot_general": "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions rhs_contracting_dimensions | " +
		"accumulation_type allow_imprecise_accumulation " + productSides + " | " +
		"accumulation_type allow_imprecise_accumulation block_scaling_config " + productSides + " sparsity_config",
	"gather": "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes start_index_map | " +
		"collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims slice_sizes " +
		"start_index_map start_indices_batching_dims",
	"scatter": "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims unique_indices update_window_dims | " +
		"index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims scatter_dims_to_operand_dims " +
		"scatter_indices_batching_dims unique_indices update_window_dims",
}

// layoutsOf returns an operation's, shortest first.
func layoutsOf(name string, vhlo bool) (layouts [][]string) {
	text := sharedLayouts[name]
	if collective, ok := strings.CutPrefix(name, "mhlo."); ok && strings.Contains(sharedLayouts[collective], "channel_handle") {
		text = sharedLayouts[collective]
	}
	if own, ok := vhloLayouts[name]; vhlo && ok {
		text = own
	} else if vhlo {
		text = strings.NewReplacer("?", "", "channel_handle", "channel_id").Replace(text)
	}
	for layout := range strings.SplitSeq(text, "|") {
		layouts = append(layouts, strings.Fields(layout))
	}
	return layouts
}

// readProperties adds them to the attributes. A newer release may append some, which leaves op opaque.
func (r *reader) readProperties(op *ir.Op, name *nameEntry, index uint64) {
	const most = 32
	d, ok := item(r.file, r.properties, index, "property list")
	if !ok || len(name.layouts[0]) == 0 && !name.vhlo {
		op.Opaque = true // they need not even be numbers
		return
	}
	var values []uint64
	for d.more() && len(values) < most {
		values = append(values, d.varint())
	}
	var layout []string
	for _, candidate := range name.layouts {
		if len(candidate) <= len(values) {
			layout = candidate
		}
	}
	if len(values) < len(name.layouts[0]) {
		r.fail("%s has %d properties, want %d", op.FullName(), len(values), len(name.layouts[0]))
	}
	op.Opaque = len(layout) != len(values)
	for i, key := range layout {
		switch {
		case key[0] != '?':
			op.Attributes = append(op.Attributes, r.named(key, values[i]))
		case values[i]&1 == 1:
			op.Attributes = append(op.Attributes, r.named(key[1:], values[i]>>1))
		case key == "?is_stable" && op.Is("chlo.top_k") || key == "?block_scaling_config":
			op.Source.(*encoding).newerRoom, r.hasNewerRoom = true, true
		}
	}
}
