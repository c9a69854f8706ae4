// Package hlo writes the protocol buffer that configures XLA's compiler, and
// reads what the runtime needs of the one that describes its output.
//
// No input panics: what is malformed reads as absent.
package hlo
