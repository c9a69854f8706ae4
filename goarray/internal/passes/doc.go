// Package passes rewrites a program for the plugin that is to compile it: it repairs what the
// plugin gets wrong, and lowers what is newer than the plugin.
//
// A pass has its reason, the operations that it looks at, and a rule for one of them. To add one,
// write it beside its kin, list it in passes.go, and give tests_py/repair_cases.py a program that is
// wrong without it. A pass keeps the program's meaning, NaN and the sign of zero included, and its
// shardings, donations and locations.
package passes
