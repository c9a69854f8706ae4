// Package bytecode reads MLIR bytecode, a portable artifact or plain StableHLO, and writes it.
//
// The writer keeps the file's tables and appends to them, so an attribute, a type or an operation
// that the reader does not know survives under its index.
//
// MLIR's own reader trusts much of a file, and crashes on a damaged one. So this one decodes every
// entry of a kind that it knows, used or not.
package bytecode
