// Package program takes what a user passes to compile, and gives what the plugin is to get.
//
// [Read] recognises MLIR text, MLIR bytecode or a serialized HloModuleProto, and finds the
// signature of main. [Program.Prepare] takes StableHLO through package ir's form and the passes.
// An HLO module is only lowered, and gets no repairs.
//
// Invariants:
//   - Input is untrusted. No input panics, recursion has a fixed bound, and a
//     count is checked against the bytes that remain before it sizes anything.
//   - Every refusal wraps [ErrInvalid] or [ErrUnsupported].
//   - Input is never written to. A Program refers to it, and is for one goroutine at a time.
package program
