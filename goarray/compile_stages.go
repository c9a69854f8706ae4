package goarray

import (
	"bytes"
	"context"
	"slices"

	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/program"
	"goarray/goarray/internal/reclaim"
)

// Stages is a program in two parts, for calls in which some arguments never change.
type Stages struct {
	// Once takes those arguments, and computes what depends on them alone.
	Once []byte
	// Rest has the program's results. In the place of those arguments it takes the ones
	// that Kept lists, counted from the first of them, and then the results of Once.
	Rest []byte
	Kept []int
}

// Stage splits a StableHLO program whose parameters from first up to end get the same arguments at
// every call, as a model's weights do. The parts are for this client, and the options that it
// was given. It returns nil if nothing is worth computing once.
func (c *Client) Stage(ctx context.Context, code []byte, first, end int, o CompileOptions) (*Stages, error) {
	code, o = bytes.Clone(code), c.settle(o) // an abandoned call goes on
	return async.Abandonable(ctx, func() (*Stages, error) {
		defer reclaim.Note(copiesToCompile * int64(len(code)))
		p, err := program.Read(code)
		if err != nil {
			return nil, programError(err)
		}
		if first < 0 || end < first || end > len(p.Parameters) {
			return nil, fault.Invalid("stage: got the parameters from %d up to %d; the program has %d", first, end, len(p.Parameters))
		}
		if i := slices.Index(p.Donated[first:end], true); i >= 0 {
			return nil, fault.Invalid("stage: parameter %d is donated, so its argument cannot be the same at every call", first+i)
		}
		_, partitions, err := counts(p, o)
		if err != nil {
			return nil, err
		}
		profile, err := c.passesFor(partitions, o.Overrides)
		if err != nil {
			return nil, err
		}
		parts, kept, err := p.Stage(profile, first, end)
		if err != nil {
			return nil, programError(err)
		} else if parts == nil {
			return nil, nil
		}
		return &Stages{parts[0], parts[1], kept}, nil
	}, func(*Stages) {})
}
