// Package text reads MLIR text, in the pretty and the generic form, and writes it.
//
// An operation that no pass has edited is written as it was spelled, with its values renamed, so
// syntax that the reader does not know survives. Any other takes the generic form. Each stays on
// its line, so that a plugin's messages point into what the user wrote.
package text
