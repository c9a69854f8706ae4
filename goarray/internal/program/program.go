package program

import (
	"bytes"
	"fmt"
	"slices"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir"
)

// The kinds of refusal.
var (
	ErrInvalid     = ir.ErrInvalid
	ErrUnsupported = ir.ErrUnsupported
)

// Version is a StableHLO version.
type Version = ir.Version

// Format is the encoding of a program.
type Format int

// The formats.
const (
	Text     Format = iota // MLIR text, in pretty or generic form
	Bytecode               // MLIR bytecode: a portable artifact, or plain StableHLO
	HLO                    // a serialized HloModuleProto
)

func (f Format) String() string {
	switch f {
	case Text:
		return "MLIR text"
	case Bytecode:
		return "MLIR bytecode"
	case HLO:
		return "HLO"
	}
	return fmt.Sprintf("format(%d)", int(f))
}

// Type is the type of a parameter or result. Scalars and tokens have a nil
// Shape. Its size in bytes fits an int64. A result's size is negative if it is
// dynamic. Types may share one Shape, so copy it before changing it.
type Type struct {
	DType dtype.DType
	Shape []int64
}

// Program is a program and what it declares about itself.
type Program struct {
	Format Format
	// Code is the input, less any UTF-8 byte-order mark. It is not a copy.
	Code []byte
	// Name is the module's name, or "" if it has none.
	Name string
	// Version is what a portable artifact declares, and zero otherwise.
	Version Version
	// Parameters and Results are main's signature, before any partitioning.
	// A sole result that is a tuple is replaced by its elements.
	Parameters, Results []Type
	// Unfit says why they cannot be given, which only Peek lets pass.
	Unfit error
	// Tupled tells whether an HLO module has one parameter, a tuple, which
	// Parameters replaces by its elements.
	Tupled bool
	// Donated tells, for each parameter, whether a call may consume it.
	Donated []bool
	// ShardedResults lists the results on which an MLIR main declares a sharding.
	ShardedResults []int
	// Replicas and Partitions are 0 where the program does not declare them.
	Replicas, Partitions int
	// Shardy tells whether the program has Shardy's annotations in any form,
	// which only that partitioner honours.
	Shardy bool
	// Tiled tells whether an HLO module has a GSPMD annotation that splits a value.
	Tiled bool
	// CustomCalls lists the targets of the custom calls as written, sorted and
	// each once. That includes those which the compiler itself consumes, such as
	// "Sharding", and those which Prepare rewrites.
	CustomCalls []string

	module *ir.Module // nil for HLO, and once passes have changed it
}

// Read recognises the format of code and reads its declarations.
func Read(code []byte) (*Program, error) {
	p, err := Peek(code)
	if err == nil {
		err = p.Unfit
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Peek is Read, but also describes a program whose signature cannot be called.
func Peek(code []byte) (*Program, error) {
	format, err := recognise(code)
	if err != nil {
		return nil, err
	}
	p := &Program{Format: format, Code: code}
	if format == Text {
		p.Code = bytes.TrimPrefix(code, utf8Mark)
	}
	if format == HLO {
		err = p.readHLO()
	} else {
		err = p.readMLIR()
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(p.CustomCalls)
	p.CustomCalls = slices.Compact(p.CustomCalls)
	return p, nil
}

// HasShardings reports whether the program is annotated for a partitioner.
func (p *Program) HasShardings() bool {
	return p.Shardy || p.Tiled || p.Format != HLO && bytes.Contains(p.Code, []byte("mhlo.sharding"))
}
