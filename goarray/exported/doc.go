// Package exported runs the files that JAX's jax.export writes, with no Python.
//
// [Load] opens and compiles one. The [Function] that it returns takes the
// arguments of the function that was exported, nested ([Function.Call]) or flat
// ([Function.Run]), and supplies what the program wants besides: the index of the
// platform, and a token for each ordered effect. [Read] only describes a file,
// and needs no plugin.
//
// Invariants:
//   - No input makes Read panic, or work for more than a fixed multiple of its
//     size. Running a file is running a program, so it has to be trusted.
//   - A file that cannot be read, or cannot run where it is asked to, is a
//     [goarray.ErrInvalid]; arguments that do not fit are a [goarray.ErrType].
package exported
