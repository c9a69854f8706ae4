// Package ffi gives programs the targets of their custom calls, through XLA's
// foreign function interface (api_version = 4).
//
// A target is a Go function ([Register], [RegisterReentrant]), a C function
// ([RegisterPointer]), or one that is supplied when a program first needs it
// ([Provide]). Targets belong to the process: they serve every client, and stay
// registered. Registering a name again replaces its handler, in programs that are
// already compiled too.
//
// A Go handler always sees host memory. On a CUDA device its operands and results
// are staged through the host.
package ffi
