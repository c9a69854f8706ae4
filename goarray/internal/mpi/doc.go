// Package mpi calls an MPI library through the standard ABI of MPI 5, without cgo.
//
// A process loads one library and starts it once. Under mpiexec the launcher introduces the
// processes to each other. Anywhere else a job's store does, behind the protocol that MPICH
// expects of a launcher (pmi.go).
//
// Operations only start work, and [Await] drives it, so a wait can end when the job fails. MPI has
// no way to take a collective back. After a failure the library is therefore never entered again,
// which keeps it from the memory of the operations that were left.
package mpi
