// Package stablehlo writes StableHLO programs as text.
//
// It builds the form that the runtime reads every program into, and writes that. Operations
// take MLIR's generic form, which every plugin reads and which needs no syntax
// for each operation.
//
// [Region.Build] checks an operation and infers the types of its results.
// [Region.Add] and [Region.Apply] check nothing, and so take any operation.
// Neither converts or broadcasts an operand. A function and its nested regions
// are for one goroutine at a time.
package stablehlo
