package passes

import "goarray/goarray/internal/ir"

// When the plugin folds a comparison of constants that does not state its order, it takes signed
// integers for unsigned.
var signedComparison = &pass{name: "signed-comparison", on: []string{"compare"}, fixedIn: ir.Version{1, 25, 0},
	rule: func(_ *program, op *ir.Op) {
		if order := op.Text("compare_type"); op.Operands[0].IsSigned() && (order == "" || order == "NOTYPE") {
			op.Set("compare_type", ir.Enum{Kind: "comparison_type", Case: "SIGNED"})
		}
	}}
