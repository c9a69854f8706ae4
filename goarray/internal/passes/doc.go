// Package passes rewrites a program for the plugin that is to compile it: it lowers what is
// newer than the plugin, tunes what the plugin runs slowly, and repairs what it gets wrong.
//
// A pass has its reason, the operations that it looks at, and a rule for one of them. To add one,
// write it beside its kin, list it in passes.go, and give tests_py/repair_cases.py a program that is
// wrong without it, or for a tuning tests_py/test_tuned_*.py one that it rewrites. A pass keeps the program's meaning, NaN and the sign of zero included, and its
// shardings, donations and locations.
package passes
