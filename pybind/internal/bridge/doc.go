// Package bridge is the Go side of the extension's boundary: the table of
// handles, the route by which errors reach Python, and the calls that C makes
// without gopy.
//
// Every call arrives on the caller's own thread, without the GIL, and runs under
// [Protect], so that no panic crosses into C.
package bridge
