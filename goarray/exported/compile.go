package exported

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"goarray/goarray"
	"goarray/goarray/dtype"
	"goarray/goarray/internal/fault"
	"goarray/goarray/internal/passes"
	"goarray/goarray/internal/program"
	"goarray/pjrt"
)

// Options says where and how an export runs.
type Options struct {
	// Devices are as many as it was exported for, in the order of its mesh. By
	// default they are the client's first.
	Devices []*goarray.Device
	// Overrides sets XLA's flags, as in [goarray.CompileOptions].
	Overrides map[string]any
	// Bind has arguments for [Function.Bind]. Given here, they spare compiling the whole function too.
	Bind []any
	// Buckets has, for some symbolic sizes, the values to compile for. A call pads its inputs with zeros up to the
	// next, and trims its results. That is right only for a function whose other results the padding does not change.
	Buckets map[string][]int64
	// MaxPrograms is how many compiled programs a function with symbolic sizes keeps. The default is 32.
	MaxPrograms int
}

// source is what a function is compiled from.
type source struct {
	client        *goarray.Client
	code          []byte
	options       goarray.CompileOptions
	platformIndex int
}

// Compile compiles the export for a client's platform. The caller deletes the result, or closes the
// client. With symbolic sizes it compiles nothing yet: the first call with each set of sizes does.
func (e *Export) Compile(ctx context.Context, c *goarray.Client, o Options) (*Function, error) {
	index, err := e.checkFor(c, o)
	if err != nil {
		return nil, err
	}
	code := e.Module
	if len(e.Platforms) > 1 {
		code, err = program.KeepPlatform(code, index)
	} else if e.globalConstants {
		code, err = program.KeepPlatform(code, passes.NoIndex)
	}
	if err != nil {
		return nil, fault.Invalid("%s: %v", e.Name, err)
	}
	f := &Function{export: e, source: source{c, code, goarray.CompileOptions{Devices: slices.Clone(o.Devices), Overrides: maps.Clone(o.Overrides)}, index}}
	buckets, err := e.checkBuckets(o.Buckets)
	if err != nil {
		return nil, err
	}
	if e.Variables() != nil {
		donated, err := e.donated(code, 0)
		if err != nil {
			return nil, err
		}
		f = newFamily(&family{source: f.source, whole: e, donated: donated, buckets: buckets, limit: cmp.Or(o.MaxPrograms, defaultMaxPrograms)}, 0, nil)
		if len(o.Bind) == 0 {
			return f, nil
		}
		defer f.Delete()
	} else if e.globalConstants {
		inner, err := e.fixed(code, nil)
		if err != nil {
			return nil, err
		}
		f.code = inner.Module
	}
	if len(o.Bind) > 0 {
		return f.Bind(ctx, o.Bind...)
	}
	return f.finish(ctx)
}

// finish compiles a function that has only its export and its source, and returns it.
func (f *Function) finish(ctx context.Context) (_ *Function, err error) {
	if err = f.compile(ctx); err == nil {
		err = f.connect(ctx)
	}
	if err != nil {
		f.Delete()
		return nil, err
	}
	return f, nil
}

func (f *Function) compile(ctx context.Context) (err error) {
	if f.executable, err = f.client.Compile(ctx, f.code, f.options); err == nil {
		return nil
	}
	return f.export.explainSkew(f.client, f.code, err)
}

// checkFor refuses what cannot run on the client, and returns its platform's index.
func (e *Export) checkFor(c *goarray.Client, o Options) (int, error) {
	if o.MaxPrograms < 0 {
		return 0, fault.Invalid("the most programs to keep is %d; want at least 1", o.MaxPrograms)
	}
	platform := c.Platform()
	index, ok := e.PlatformIndex(platform)
	if !ok {
		return 0, fault.Invalid("%s was exported for %s, and the client's platform is %s; use a client of that platform, "+
			"or export it again with platforms=[%q]", e.Name, strings.Join(e.Platforms, " and "), platform, platform)
	}
	switch have := len(c.Devices()); {
	case o.Devices != nil && len(o.Devices) != e.Devices:
		return 0, fault.Invalid("%s was exported for %s, and got %d; pass that many, or export it again for %[3]d",
			e.Name, devices(e.Devices), len(o.Devices))
	case o.Devices == nil && have < e.Devices:
		return 0, fault.Invalid("%s was exported for %s, and the client has %d; on the CPU, set the client's device count or "+
			"GOARRAY_CPU_DEVICES=%d, or export it again for fewer", e.Name, devices(e.Devices), have, e.Devices)
	}
	return index, nil
}

func devices(n int) string {
	if n == 1 {
		return "1 device"
	}
	return fmt.Sprint(n, " devices")
}

// explainSkew adds the remedies to a failure that may come from the plugin's age.
func (e *Export) explainSkew(c *goarray.Client, code []byte, err error) error {
	var status pjrt.Code
	// A missing handler, for one, has another code and nothing to do with versions.
	if !errors.As(err, &status) || !slices.Contains([]pjrt.Code{pjrt.Unimplemented, pjrt.InvalidArgument, pjrt.Unknown, pjrt.Internal}, status) {
		return err
	}
	p, unread := program.Read(code)
	have := program.Version(c.StableHLOVersion())
	if unread != nil || have == (program.Version{}) || slices.Compare(p.Version[:], have[:]) <= 0 {
		return err
	}
	// Most exports are newer than the plugin, so ask that it be their reading that failed.
	if _, unlowered := p.Prepare(passes.Profile{StableHLO: have}); unlowered == nil && !failedToParse(err) {
		return err
	}
	return fmt.Errorf("%s was exported as StableHLO %v, and the plugin reads up to %v; where JAX is installed, run: "+
		"python -m goarray convert FILE NEW_FILE --stablehlo %[3]v, or pass the path of a newer plugin as the client's platform: %w",
		e.Name, p.Version, have, err)
}

// failedToParse goes by the text, since a plugin has no code for it.
func failedToParse(err error) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc([]string{"deserialize", "parse", "vhlo", "bytecode"}, func(word string) bool { return strings.Contains(text, word) })
}

// hidden counts the program's parameters before its inputs: the platform's index, and tokens.
func (e *Export) hidden() int { return min(max(len(e.Platforms)-1, 0), 1) + len(e.OrderedEffects) }

// connect matches the program's signature with the file's, which nothing else ties together.
func (f *Function) connect(ctx context.Context) error {
	e := f.export
	f.effects = new(effects)
	parameters, results := f.executable.Parameters(), f.executable.Results()
	var want []Leaf
	var index *goarray.Host
	if len(e.Platforms) > 1 {
		index = f.indexFor(parameters)
		f.prefix, want = append(f.prefix, index), append(want, Leaf{Path: "the platform index", DType: index.DType})
	}
	tokens := slices.Repeat([]Leaf{{Path: "an effect's token", DType: dtype.Token}}, len(e.OrderedEffects))
	for range tokens {
		f.prefix = append(f.prefix, goarray.Token())
	}
	want = append(want, tokens...)
	for _, weight := range f.weights {
		f.prefix, want = append(f.prefix, weight), append(want, Leaf{Path: "a bound argument", DType: weight.DType(), Shape: weight.Shape()})
	}
	for _, in := range e.Inputs {
		if !in.Unused {
			want = append(want, in)
		}
	}
	f.leaves = want
	err := errors.Join(agree("parameter", want, parameters), agree("result", slices.Concat(tokens, e.Outputs), results))
	if err == nil && index != nil { // it is put once, and uncommitted, or it would commit the results
		f.index, err = goarray.Put(ctx, index, goarray.Uncommitted(parameters[0].Sharding))
		f.prefix[0] = f.index
	}
	return err
}

// indexFor returns the platform's index, in the type of the first parameter.
func (s *source) indexFor(parameters []goarray.Port) *goarray.Host {
	if len(parameters) > 0 && parameters[0].DType == dtype.Int64 {
		return goarray.Scalar(int64(s.platformIndex))
	}
	return goarray.Scalar(int32(s.platformIndex))
}

// donated tells which of the inputs are, for a program that takes so many weights before them.
func (e *Export) donated(code []byte, weights int) ([]bool, error) {
	summary, err := Summarize(code)
	if err != nil {
		return nil, err
	}
	all, next := make([]bool, len(e.Inputs)), e.hidden()+weights
	for i, in := range e.Inputs {
		if !in.Unused {
			all[i], next = next < len(summary.Donated) && summary.Donated[next], next+1
		}
	}
	if next != len(summary.Donated) {
		return nil, damaged("parameter", next, len(summary.Donated))
	}
	return all, nil
}

func damaged(role string, described, have int) error {
	return fault.Invalid("the export is damaged: it describes %d %ss, and its program has %d; export it again", described, role, have)
}

func agree(role string, leaves []Leaf, ports []goarray.Port) error {
	if len(leaves) != len(ports) {
		return damaged(role, len(leaves), len(ports))
	}
	for i, l := range leaves {
		if p := ports[i]; p.DType != l.DType || p.DType != dtype.Token && !slices.Equal(p.Shape, l.Shape) {
			return fault.Invalid("the export is damaged: %s is %s, and its program has %s; export it again", l.Path, l, Leaf{DType: p.DType, Shape: p.Shape})
		}
	}
	return nil
}
