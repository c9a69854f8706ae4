// Package ir is the one form of a StableHLO program: functions, operations, typed values,
// attributes and regions. Its sub-packages text and bytecode read it and write it back, and
// package passes changes it with [Module.Rewrite].
//
// The form is the same whatever it was read from. An operation has StableHLO's name without
// a version, and its dimension numbers are plain attributes, as in VHLO.
//
// Invariants:
//   - What a reader does not know stays in a Source field, which only the writer of the same
//     format looks at. So a module is written in the format that it was read from.
//   - A module refers to its input, large constants included, and never writes to it.
//   - A value is defined before its uses, and a region is one block.
//   - Every refusal wraps [ErrInvalid] or [ErrUnsupported].
package ir
