// Package program reads what a user passes to compile, and rewrites it for a
// plugin that is older than the tool that wrote it.
//
// [Read] finds the signature of main in MLIR text, MLIR bytecode or a
// serialized HloModuleProto. It does not verify operations: that is left to
// the plugin. [Program.Lower] replaces the forms that a given StableHLO version
// lacks with older ones of the same meaning, and refuses those that have none.
// [KeepPlatform] drops from a multi-platform export the code for other platforms.
//
// Invariants:
//   - Input is untrusted. No input panics, recursion has a fixed bound, and a
//     count is checked against the bytes that remain before it sizes anything.
//   - Every refusal wraps [ErrInvalid] or [ErrUnsupported].
//   - Input is never written to. A Program refers to it, and is safe for
//     concurrent use for as long as neither changes.
//   - Lowered text keeps its line numbers, so the plugin's messages point into
//     what the user wrote.
package program
