// Package tensorfile reads and writes .npy, .npz and .safetensors files, reads
// checkpoints of several such files, and packs a program with its weights. It knows
// regions of arrays and host memory, and nothing of devices or of what a program says.
//
// Invariants:
//
//   - [Open] checks every size that a file claims against the bytes it has, so
//     a caller may allocate by an [Entry]'s shape. A deflated member is held to
//     the most that its compressed bytes could expand to.
//   - Nothing is unpickled or evaluated, and only [File.Map] maps a file: one that
//     shrinks under a read gives an error, not a signal.
//   - An index names only files within its own folder.
//   - [File.Read] uses at most 8 MiB of scratch, whatever the array's size.
//   - [Write] replaces its target whole or not at all. So does a [Joint], which
//     several processes fill, and its file has the same bytes.
//   - In memory every element takes whole bytes, as package dtype says. Only
//     safetensors' F4 is packed on disk: two to a byte, the first in the low bits.
//
// gonpy parses the .npy headers that it reads correctly, decodes small .npy
// files whole, and composes the headers of the types that it has. It can only
// move an array as one Go slice, so all other data is streamed by this package.
package tensorfile
