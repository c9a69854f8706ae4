// Package passes rewrites a program for the plugin that is to compile it: it repairs what the
// plugin gets wrong, and lowers what is newer than the plugin.
//
// A pass is one file, with its reason, the operations that it looks at, and a rule for one of
// them. To add one, write that file, list it in passes.go, and give tests_py/test_repairs.py a
// program that is wrong without it. A pass keeps the program's meaning, NaN and the sign of zero
// included, and its shardings, donations and locations.
package passes
