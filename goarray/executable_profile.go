package goarray

import (
	"cmp"
	"context"
	"slices"
	"time"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/async"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/hlo"
	"goarray/goarray/internal/stopwatch"
	"goarray/pjrt"
)

// A profile takes rounds of one marked and one ordinary run, until it has spent profileTime
// and has minRounds, or has spent maxProfileTime, or has maxRounds.
const (
	profileTime, maxProfileTime = time.Second, 5 * time.Second
	minRounds, maxRounds        = 4, 32
)

var callbackTargets = []string{CallbackTarget, SendTarget, ReceiveTarget, "xla_ffi_python_cpu_callback"}

// Profile runs the program several times, and returns the time of each of its operations.
// It times the executable's own machine code, on the given values, one operation at a time.
//
// It takes the arguments of [Executable.Run], and leaves them usable, donated ones too. The
// handlers of custom calls are called in every run. A program with host callbacks is refused,
// and so is one that spans processes or is not for the CPU.
func (e *Executable) Profile(ctx context.Context, args ...Value) (*Profile, error) {
	if err := e.enter("profile"); err != nil {
		return nil, err
	}
	defer e.release()
	if err := e.checkProfiling(); err != nil {
		return nil, err
	}
	args, placed, err := e.placeArguments(ctx, args)
	defer deleteAll(placed)
	if err != nil {
		return nil, err
	}
	watch := stopwatch.New(len(e.devices))
	defer watch.Close()
	var steps []hlo.Step
	marked, err := e.client.makeExecutable(ctx, "profile", func() (marked *Executable, err error) {
		marked, steps, err = e.mark(watch)
		return marked, err
	})
	if err != nil {
		return nil, err
	}
	defer marked.release()

	var calls []time.Duration
	var rounds [][]stopwatch.Reading
	for begin := time.Now(); ; {
		if _, err := marked.timeOnCopies(ctx, args); err != nil {
			return nil, err
		}
		took, err := e.timeOnCopies(ctx, args)
		if err = cmp.Or(err, async.Interrupted(ctx)); err != nil {
			return nil, err
		}
		calls, rounds = append(calls, took), append(rounds, watch.Take())
		if n, spent := len(rounds), time.Since(begin); n == maxRounds || spent > maxProfileTime || n >= minRounds && spent > profileTime {
			warm := min(1, n-1) // the first round finds memory and caches cold
			return newProfile(e.signature.Name, steps, calls[warm:], rounds[warm:]), nil
		}
	}
}

func (e *Executable) checkProfiling() error {
	switch {
	case !e.client.quirks.OnHost:
		return fault.Status(pjrt.Unimplemented, "profile: the program is for %s; want one for the CPU, or use the device's own profiler", e.client.platform)
	case e.spans():
		return fault.Status(pjrt.Unimplemented, "profile: the program spans processes; want one on the devices of this process")
	case slices.ContainsFunc(e.signature.CustomCalls, func(target string) bool { return slices.Contains(callbackTargets, target) }):
		return fault.Invalid("profile: the program has host callbacks, whose effects each of the profile's runs would repeat; want one without them")
	}
	return nil
}

// mark loads a copy of e that tells the watch of each step.
func (e *Executable) mark(watch *stopwatch.Watch) (*Executable, []hlo.Step, error) {
	if err := e.enter("load"); err != nil { // again, since this outlives a caller who gives up
		return nil, nil, err
	}
	defer e.release()
	c := e.client
	code, err := e.pluginBytes()
	if err != nil {
		return nil, nil, err
	}
	code, steps := watch.Mark(code)
	if code == nil {
		return nil, nil, fault.Status(pjrt.Unimplemented, "the plugin's compiled code does not list its steps; want XLA's CPU plugin")
	}
	options, err := deserializeOptions(e.signature, e.code.provenance, deviceIDs(e.devices))
	if err = cmp.Or(err, stopwatch.Install(c.plugin)); err != nil {
		return nil, nil, err
	}
	handle, _, err := c.deserializeQuickly(code, options, true)
	if err != nil {
		return nil, nil, err
	}
	marked, err := c.newExecutable(handle, nil, e.signature, e.code.provenance, e.devices, e.placed)
	if err != nil {
		return nil, nil, err
	}
	marked.code.stored = code   // which a lane loads
	marked.plan.blocking = true // the markers can make a brief program long
	return marked, steps, nil
}

// placeArguments moves to the devices what each call would have to, and also lists the arrays
// that this makes. It leaves a wrong argument for the call to refuse.
func (e *Executable) placeArguments(ctx context.Context, given []Value) (args []Value, placed []*Array, err error) {
	if args = slices.Clone(given); len(args) != len(e.parameters) {
		_, err = e.check(ctx, args)
		return nil, nil, err
	}
	for i, arg := range args {
		p := &e.parameters[i]
		if a, _ := arg.(*Array); a != nil && (a.identical(p.spec) || a.committed && !e.reshards(ctx, a)) ||
			p.dtype == dtype.Token || e.checkValue(ctx, p, arg) != nil {
			continue
		}
		a, err := Put(ctx, arg, p.sharding)
		if err != nil {
			return nil, placed, argumentError(i, err)
		}
		args[i], placed = a, append(placed, a)
	}
	return args, placed, nil
}

// timeOnCopies times a run that is given copies of the donated arrays, and drops its results.
func (e *Executable) timeOnCopies(ctx context.Context, given []Value) (time.Duration, error) {
	args := slices.Clone(given)
	for _, i := range e.donors {
		if a, _ := args[i].(*Array); a != nil {
			spare, err := put(ctx, &Transfer{Value: a, Mode: ForceCopy})
			if err != nil {
				return 0, argumentError(i, err)
			}
			defer spare.Delete()
			args[i] = spare
		}
	}
	results, took, err := e.Time(ctx, args...)
	deleteAll(results)
	return took, err
}
