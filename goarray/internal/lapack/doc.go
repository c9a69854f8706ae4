// Package lapack handles the custom calls that JAX lowers linear algebra to on a CPU,
// such as lapack_sgetrf_ffi, and for CUDA, such as cusolver_getrf_ffi, with the OpenBLAS of
// the scipy-openblas32 wheel. Importing it adds a provider to package ffi. The library is
// loaded when a program first needs it, and stays.
//
// Every operand and result is a batch: the same leading dimensions, then a column-major
// matrix, a vector or a number for each of its members.
//
// # Invariants
//
//   - LAPACK sees only arguments that have been checked: types, shapes and attributes,
//     and that every size, index and workspace fits its 32-bit integers.
//   - The routines that iterate see only finite numbers.
//   - No operand is written, unless the program has aliased it to a result.
//   - Workspaces come from the host pool, and go back before the handler returns.
package lapack
