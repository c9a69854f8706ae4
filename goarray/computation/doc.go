// Package computation is the runtime as a framework's back end wants it: devices
// by name, data handles that can be assigned later, batched transfers and
// compilation, and metrics and traces of all that.
//
// It keeps names, handles and measurements. Package goarray moves every byte and
// checks every type, so its contracts and its kinds of error hold here too.
//
// Each [Data] and [Computation] that a call returns has a lifetime of its own, even
// where it shares memory with another, and the caller deletes it. A batch that
// fails returns nothing and leaves its arguments usable. All types are safe for
// concurrent use.
package computation
