// Package alias names the custom calls that goarray serves in place of JAX.
//
// goarray and JAX share the CUDA plugin when they run in one process, and it takes only one
// handler for a name. So a program's calls to such a target are renamed before it is compiled.
// The names are part of serialized executables.
package alias

import "strings"

const prefix = "goarray_as_"

// For returns the name under which the plugin knows goarray's handler of a target.
func For(target string) string { return prefix + target }

// Target undoes For. Any other name is its own target.
func Target(name string) (target string, aliased bool) { return strings.CutPrefix(name, prefix) }
