// Package hostmem is the process's pool of aligned memory outside Go's heap.
//
// Touching fresh memory costs more than copying into it, so the pool keeps what is released and
// hands it out again. It serves blocks from spans, which are runs of whole pages:
//
//   - Blocks up to 16 KiB share a span with others of their size class.
//   - Larger blocks have a span each. Below 2 MiB, spans are cut from shared mappings, so that
//     many blocks need few of the kernel's limited memory maps.
//   - From 2 MiB, a span starts on a huge page and asks for huge pages. Cached spans made of whole
//     huge pages are split and joined to serve other sizes.
//
// A span with no live block is cached. Free slots beside a live block are reused first, but are
// not counted as cached and cannot be trimmed.
//
// A span can be pinned for a device ([Pins]). It stays so while it is cached, and is no longer
// split or joined.
//
// # Invariants
//
//   - Rounding adds less than 6% to a block over 1 MiB, reckoned on what it occupies.
//   - The cache never exceeds its limit, and drops what lies unused for a few seconds. No timer
//     stays armed for an empty cache.
//   - New demand displaces cached memory instead of piling on top of it. Demand that recurs may
//     grow the cache, so a steady loop stops mapping memory.
//   - Blocks in use never add up to more than the machine, or the control group, could hold.
//   - A Block is never reused, and the pool keeps no records in block memory, so a stale Block
//     cannot disturb the pool or free another owner's memory.
//   - Mappings are private and survive fork: a child reads what the parent had written.
//
// Every function and method is safe for concurrent use.
package hostmem
