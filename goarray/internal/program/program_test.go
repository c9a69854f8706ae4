package program

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goarray/goarray/dtype"
	"goarray/goarray/internal/ir/bytecode"
	"goarray/goarray/internal/passes"
)

const olderJAX, newerJAX, newestJAX = "jax-0.10.2/", "jax-0.12.1/", "jax-0.12.2/"

var cpuPlugin, newestPlugin = Version{1, 13, 3}, Version{1, 27, 4}

var suffixes = map[string]Format{".mlir": Text, ".generic.mlir": Text, ".mlirbc": Bytecode, ".vhlo": Bytecode, ".hlo": HLO}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	code, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return code
}

// fixtures returns the names of those with any of the given suffixes.
func fixtures(t testing.TB, suffixes ...string) (names []string) {
	t.Helper()
	for _, suffix := range suffixes {
		paths, err := filepath.Glob("testdata/jax-*/*" + suffix)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			names = append(names, strings.TrimPrefix(path, "testdata/"))
		}
	}
	return names
}

func read[T string | ~[]byte](t testing.TB, code T) *Program {
	t.Helper()
	p, err := Read([]byte(code))
	require.NoError(t, err)
	p.module = nil // so that programs compare by what they declare
	return p
}

func lower[T string | ~[]byte](t testing.TB, code T, target Version) T {
	t.Helper()
	lowered, err := lowerOnly(read(t, code), target)
	require.NoError(t, err)
	return T(lowered)
}

func lowerOnly(p *Program, target Version) ([]byte, error) {
	done, err := p.Prepare(passes.Profile{StableHLO: target, Disabled: passes.Repairs()})
	return done.Code, err
}

func array(d dtype.DType, shape ...int64) Type { return Type{d, shape} }

func assertRefused(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	for _, phrase := range phrases {
		assert.ErrorContains(t, err, phrase)
	}
}

// checkContract holds for any bytes at all.
func checkContract(t *testing.T, code []byte) {
	original := bytes.Clone(code)
	succeeded := func(err error) bool {
		if err != nil && errors.Is(err, ErrInvalid) == errors.Is(err, ErrUnsupported) {
			t.Fatalf("the error is not of exactly one kind: %v", err)
		}
		return err == nil
	}
	p, err := Read(code)
	if !succeeded(err) {
		return
	}
	require.Len(t, p.Donated, len(p.Parameters))
	c := p.Collectives()
	require.True(t, 0 <= c.Replicas && c.Replicas <= c.Devices)
	for _, typ := range slices.Concat(p.Parameters, p.Results) {
		require.True(t, typ.DType.Valid())
	}
	for _, typ := range p.Parameters {
		require.False(t, slices.ContainsFunc(typ.Shape, func(n int64) bool { return n < 0 }))
	}
	for _, profile := range []passes.Profile{{}, {StableHLO: cpuPlugin, Platform: "cpu", Partitions: 4}, {StableHLO: newestPlugin}} {
		if done, err := p.Prepare(profile); succeeded(err) && p.Format == Text {
			require.LessOrEqual(t, bytes.Count(done.Code, []byte("\n")), bytes.Count(code, []byte("\n"))+1)
		}
	}
	require.True(t, bytes.Equal(original, code), "the input changed")
}

func TestEveryFormatGivesTheSameDeclarations(t *testing.T) {
	programs := map[string]Program{
		"ranked": {
			Name:       "jit_ranked",
			Parameters: []Type{array(dtype.Float32, 3, 5), array(dtype.Float32)},
			Results:    []Type{array(dtype.Int32, 3, 2), array(dtype.Float32)},
			Donated:    []bool{false, true}, Replicas: 1, Partitions: 1,
		},
		"summed": {
			Name:       "jit_summed",
			Parameters: []Type{array(dtype.Float32, 4, 8)},
			Results:    []Type{array(dtype.Float32, 4, 2)},
			Donated:    []bool{false}, Replicas: 1, Partitions: 8, Shardy: true,
		},
	}
	for jax, exports := range map[string]Version{olderJAX: {1, 15, 0}, newerJAX: {1, 22, 0}} {
		for name, want := range programs {
			for suffix, format := range suffixes {
				t.Run(jax+name+suffix, func(t *testing.T) {
					want := want
					want.Format, want.Code = format, fixture(t, jax+name+suffix)
					if format == HLO {
						want.Replicas, want.Partitions, want.Tiled = 0, 0, want.Partitions > 1
						if want.Tiled {
							want.CustomCalls = []string{"xla.sdy.GlobalToLocalShape", "xla.sdy.LocalToGlobalShape"}
						}
					} else if suffix == ".vhlo" {
						want.Version = exports
					}
					assert.Equal(t, &want, read(t, want.Code))

					want.Code = lower(t, want.Code, cpuPlugin)
					assert.Equal(t, &want, read(t, want.Code), "after lowering")
					assert.Same(t, &want.Code[0], &lower(t, want.Code, cpuPlugin)[0], "lowering twice")
				})
			}
		}
	}
}

func TestANewPluginGetsTheCodeItself(t *testing.T) {
	for _, name := range fixtures(t, ".mlir", ".mlirbc", ".vhlo", ".hlo") {
		code := fixture(t, name)
		if _, err := Read(code); err == nil {
			assert.Same(t, &code[0], &lower(t, code, newestPlugin)[0], name)
		}
	}
}

func TestWrongInputsAreNamed(t *testing.T) {
	for _, c := range []struct {
		code, phrase string
		kind         error
	}{
		{"", "empty", ErrInvalid},
		{"\xef\xbb\xbf \r\n", "empty", ErrInvalid},
		{"\nHloModule m\n\nENTRY e {}", "as_serialized_hlo_module_proto", ErrUnsupported},
		{string(fixture(t, olderJAX+"ranked.exported")), "exported.mlir_module_serialized", ErrInvalid},
		{"\xff\xfem\x00o\x00d\x00", "UTF-16", ErrInvalid},
		{"\x00m\x00o\x00d\x00u\x00l\x00e", "UTF-16", ErrInvalid},
		{"\x93NUMPY\x01\x00v\x00{'descr'", "NumPy", ErrInvalid},
		{"\x01\x02\x03", "01 02 03", ErrInvalid},
		{"ML\xefR\x0fMLIR99\x00", "version 7", ErrUnsupported},
	} {
		_, err := Read([]byte(c.code))
		assertRefused(t, err, c.kind, c.phrase)
	}
}

func TestTruncatedPrograms(t *testing.T) {
	for _, name := range fixtures(t, ".mlir", ".mlirbc", ".vhlo", ".hlo") {
		code := fixture(t, name)
		// Short fixtures are cut at every length, and long ones at fewer.
		for n := 0; n < len(code); n += 1 + 4*min(len(code)/512, 1) + len(code)/256 {
			checkContract(t, code[:n:n])
			// Text and HLO can end early and still be whole.
			if bytes.HasPrefix(code, []byte(bytecode.Magic)) {
				_, err := Read(code[:n:n])
				require.ErrorIs(t, err, ErrInvalid, "%s cut to %d bytes", name, n)
			}
		}
	}
}

func fuzz(f *testing.F, suffixes ...string) {
	for _, name := range fixtures(f, suffixes...) {
		f.Add(fixture(f, name))
	}
	f.Fuzz(checkContract)
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{awkwardText, genericText, everyRewrite} {
		f.Add([]byte(seed))
	}
	fuzz(f, ".mlir")
}

func FuzzBytecode(f *testing.F) { fuzz(f, ".mlirbc", ".vhlo") }
func FuzzHLO(f *testing.F)      { fuzz(f, ".hlo") }
