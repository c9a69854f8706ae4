package program

import (
	"slices"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/bytecode"
	"goarray/goarray/internal/ir/text"
	"goarray/goarray/internal/passes"
	"goarray/goarray/internal/specialise"
)

// form returns the module as the input has it.
func (p *Program) form() (m *ir.Module, err error) {
	if p.module != nil {
		return p.module, nil
	}
	read := text.Read
	if p.Format == Bytecode {
		read = bytecode.Read
	}
	if m, err = read(p.Code); err == nil {
		err = m.Check()
	}
	if err != nil {
		return nil, err
	}
	p.module = m
	return m, nil
}

// rewrite applies passes, and writes the result in the format of the input.
func (p *Program) rewrite(target Version, apply func(*ir.Module) error) ([]byte, error) {
	m, err := p.form()
	if err != nil {
		return nil, err
	}
	p.module = nil
	if err := apply(m); err != nil {
		return nil, err
	}
	return p.write(m, target)
}

func (p *Program) write(m *ir.Module, target Version) ([]byte, error) {
	if p.Format == Bytecode {
		return bytecode.Write(m, target)
	}
	return text.Write(m, target)
}

// Stage applies [passes.Stage], and returns its two programs or none. An HLO module is not split.
func (p *Program) Stage(profile passes.Profile, first, end int) (parts [][]byte, kept []int, err error) {
	if p.Format == HLO {
		return nil, nil, nil
	}
	m, err := p.form()
	if err != nil {
		return nil, nil, err
	}
	p.module = nil
	kept, err = passes.Stage(m, profile, first, end, func() error {
		part, err := p.write(m, profile.StableHLO)
		parts = append(parts, part)
		return err
	})
	return parts, kept, err
}

// Prepared is a program as a plugin is to get it.
type Prepared struct {
	// Code is the input itself when nothing had to change.
	Code        []byte
	CustomCalls []string
	// SkippedPasses are those that the plugin's compiler has to leave out.
	SkippedPasses []string
}

// Prepare lowers, tunes and repairs the program for a plugin.
//
// One rewrite is not exact: a float64 fma becomes a multiplication and an
// addition, which round twice unless the compiler fuses them.
func (p *Program) Prepare(profile passes.Profile) (done Prepared, err error) {
	if p.Format == HLO {
		done.CustomCalls = p.CustomCalls
		code := p.Code
		if profile.Platform == "cpu" {
			code = p.withoutPlacements()
		}
		done.Code, err = lowerHLO(code, profile.StableHLO)
		return done, err
	}
	done.Code, err = p.rewrite(profile.StableHLO, func(m *ir.Module) (err error) {
		done.SkippedPasses, err = passes.Run(m, profile)
		done.CustomCalls = slices.Compact(slices.Sorted(slices.Values(customCalls(m))))
		return err
	})
	return done, err
}

// KeepPlatform applies [passes.KeepPlatform] to the module of an export.
func KeepPlatform(code []byte, index int) ([]byte, error) {
	return rewriteExport(code, func(m *ir.Module) error { return passes.KeepPlatform(m, index) })
}

// Specialise applies [specialise.Run] to the module of an export.
func Specialise(code []byte, shapes [][]int64) ([]byte, error) {
	return rewriteExport(code, func(m *ir.Module) error { return specialise.Run(m, shapes) })
}

func rewriteExport(code []byte, apply func(*ir.Module) error) ([]byte, error) {
	p, err := Peek(code)
	if err != nil {
		return nil, err
	}
	if p.Format != Bytecode {
		return nil, ir.Invalid("want MLIR bytecode")
	}
	return p.rewrite(ir.Newest, apply)
}
