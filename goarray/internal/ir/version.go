package ir

import (
	"fmt"
	"math"
	"slices"
)

// Version is a StableHLO version: major, minor and patch. The zero value stands for a plugin that
// does not tell its own, and is older than every form.
type Version [3]int

// Newest lacks no form.
var Newest = Version{math.MaxInt}

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// Before reports whether v is the older.
func (v Version) Before(w Version) bool { return slices.Compare(v[:], w[:]) < 0 }

// The forms that are not operations.
const (
	MeshAxesGroups  = "stablehlo.replica_group_mesh_axes"
	ScaledProduct   = "stablehlo.dot_general with block scaling or sparsity"
	TiledCall       = "stablehlo.custom_call with result_tilings"
	NewerProperties = "bytecode with room for newer attributes"
	UnstableTopK    = "chlo.top_k with is_stable"
	SmallFloatCodes = "bytecode for the small float types"
	DialectVersions = "bytecode that versions the builtin dialect"
	GammaCalls      = "a call of jaxlib's gamma functions"
	NewHLO          = "HLO"
)

// introduced gives the first version to have each form that XLA's CPU plugin
// lacks.
var introduced = map[string]Version{
	"vhlo.composite_v2":            {1, 14, 0},
	"stablehlo.async_start":        {1, 15, 0},
	"stablehlo.async_done":         {1, 15, 0},
	MeshAxesGroups:                 {1, 16, 0},
	"vhlo.custom_call_v2":          {1, 18, 0},
	TiledCall:                      {1, 18, 0},
	"stablehlo.collective_reduce":  {1, 19, 0},
	"vhlo.collective_broadcast_v2": {1, 20, 0},
	"stablehlo.exp2":               {1, 23, 0},
	"stablehlo.log2":               {1, 23, 0},
	"vhlo.dot_general_v3":          {1, 26, 0},
	ScaledProduct:                  {1, 26, 0},
	"stablehlo.fma":                {1, 24, 0},

	// StableHLO's version does not govern these. Each has the version of the
	// oldest jaxlib known to write it, and a rewrite that newer readers accept.
	"chlo.mulhi":    {1, 17, 0},
	SmallFloatCodes: {1, 17, 0},
	NewerProperties: {1, 26, 0},
	UnstableTopK:    {1, 25, 0},
	DialectVersions: {1, 25, 0},
	GammaCalls:      {1, 25, 0},
	NewHLO:          {1, 25, 0},
	"hlo.sinh":      {1, 25, 0},
	"hlo.cosh":      {1, 25, 0},
}

// Lacks reports whether form is known to be newer than v.
func (v Version) Lacks(form string) bool { return v.Before(introduced[form]) }

// TooNew says that v lacks a form. The detail, which may be empty, tells what
// keeps this use of it from being rewritten.
func (v Version) TooNew(form, detail string) string {
	subject := form
	if detail != "" {
		subject += " " + detail
	}
	return fmt.Sprintf("%s needs StableHLO %v, and the plugin has %v", subject, introduced[form], v)
}
