package passes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"goarray/goarray/internal/ir"
)

// additions has the attributes that the newest version of an operation has added, and the form that
// uses one. An old plugin would take them, in text, for attributes that it may ignore.
var additions = map[string]struct {
	names []string
	form  string
}{
	"composite":            {},
	"collective_broadcast": {[]string{"has_dynamic_root"}, "vhlo.collective_broadcast_v2"},
	"custom_call":          {[]string{"result_tilings"}, ir.TiledCall},
	"dot_general":          {[]string{"block_scaling_config", "sparsity_config"}, ir.ScaledProduct},
}

// newerVersions turns an operation into its version before, if it uses nothing that the newer added.
var newerVersions = &pass{on: slices.Collect(maps.Keys(additions)), rule: func(p *program, op *ir.Op) {
	added := additions[op.Name]
	for _, name := range added.names {
		if !p.StableHLO.Lacks(added.form) || !op.Attributes.Has(name) {
			continue
		}
		value := op.Attributes.Get(name)
		if list, isList := value.(ir.List); isList && len(list) > 0 || !isList && value != false && value != (ir.None{}) {
			p.refuse(op, added.form, "")
		}
		op.Delete(name)
	}
	if form := versionedName(op); op.Version > 0 && p.StableHLO.Lacks(form) {
		if op.Version, op.Edited = op.Version-1, true; len(op.Regions) > 0 {
			p.refuse(op, form, "with regions")
		}
	}
}}

func versionedName(op *ir.Op) string {
	return fmt.Sprintf("vhlo.%s_v%d", strings.TrimPrefix(op.Name, "func."), op.Version)
}

// topK drops is_stable: a stable result is right for either value.
var topK = &pass{on: []string{"chlo.top_k"}, rule: func(p *program, op *ir.Op) {
	if p.StableHLO.Lacks(ir.UnstableTopK) {
		op.Delete("is_stable")
	}
}}

// newerOperations refuses those that no other lowering has replaced.
var newerOperations = &pass{rule: func(p *program, op *ir.Op) {
	if name := op.FullName(); p.StableHLO.Lacks(name) {
		p.refuse(op, name, "")
	}
}}
