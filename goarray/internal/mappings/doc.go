// Package mappings keeps the process below Linux's limit on memory mappings, vm.max_map_count.
//
// XLA's CPU plugin maps each kernel of a program by itself, so a few hundred programs use up the
// default of 65,530. The Go runtime then dies of its next mmap. So whatever loads a program calls
// [Reserve] first, and every cache of programs calls [Subscribe]:
//
//   - Once three quarters of the limit are in use, the caches are asked to shed. If that leaves
//     many in use, they are next asked half way from there to the ceiling, so that they go on working
//     beside programs that nobody can evict.
//   - The ceiling lies a headroom below the limit. There the caches shed until they are empty, and
//     then the program is refused.
//
// The kernel can only list mappings, which takes long when there are many. Between two counts the
// package adds up what has been reserved and how far the address space has grown, and it counts again
// before it acts on that sum.
//
// Where the limit or the list cannot be read, everything is admitted.
package mappings
