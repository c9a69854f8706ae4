// Package distributed makes several processes one job, coordinated by etcd.
//
// Each process calls [Join], and passes its [Job] as the Group of a client's
// options. The job has key-value stores, barriers and a preemption sync point on
// etcd, and moves messages straight between processes on gRPC streams.
//
// Every process holds a lease. When one runs out, or a process aborts, the job
// has failed for good: each wait, in every process, ends with an error that names
// the cause. A process that closes its Job fails only those who wait for it.
//
// Only this package depends on etcd's client and gRPC. The server is the
// executable goarray-etcd, a module of its own in the folder etcd.
package distributed
