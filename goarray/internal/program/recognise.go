package program

import (
	"bytes"
	"encoding/binary"
	"regexp"

	"goarray/goarray/internal/ir"
	"goarray/goarray/internal/ir/bytecode"
)

const formats = "StableHLO text, MLIR bytecode or a serialized HloModuleProto"

// hloText finds the start of a module, or of a lone entry computation, after any comments.
var hloText = regexp.MustCompile(`^(\s|//.*\n|/\*(?s:.*?)\*/)*(HloModule|ENTRY)\s`)

var utf8Mark = []byte("\xef\xbb\xbf")

// recognise tells the format of code, or says what was passed instead.
func recognise(code []byte) (Format, error) {
	content := bytes.TrimSpace(bytes.TrimPrefix(code, utf8Mark))
	switch {
	case len(content) == 0:
		return 0, ir.Invalid("it is empty; want %s", formats)
	case bytes.HasPrefix(code, []byte(bytecode.Magic)):
		return Bytecode, nil
	case looksLikeHLO(code):
		return HLO, nil
	case hloText.Match(content[:min(len(content), 1<<16)]):
		return 0, ir.Unsupported("this is HLO text, which plugins do not read. Convert it after import jaxlib.xla_client, with " +
			"jaxlib.xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto(), and pass those bytes; " +
			"or pass StableHLO, as from lowered.as_text()")
	case looksLikeText(code):
		return Text, nil
	case looksLikeUTF16(code):
		return 0, ir.Invalid("this is UTF-16 text; save it as UTF-8")
	case looksLikeFlatBuffer(code):
		return 0, ir.Invalid("this is a FlatBuffer, as from jax.export's Exported.serialize(); " +
			"open it with load_exported or Go's package exported, or pass exported.mlir_module_serialized")
	}
	if name := otherFile(code); name != "" {
		return 0, ir.Invalid("this is %s; want %s", name, formats)
	}
	return 0, ir.Invalid("it starts with the bytes % x; want %s", code[:min(len(code), 8)], formats)
}

// mlirStart matches what can come first in MLIR text: an alias, a value, metadata or an operation.
var mlirStart = regexp.MustCompile(`^(?:[#!][A-Za-z_]|%\w|\{-#|module\b|"?[A-Za-z_]\w*\.[A-Za-z_])`)

// CheckStart refuses what cannot be the start of a program.
func CheckStart(start []byte) error {
	format, err := recognise(start)
	text := bytes.TrimPrefix(start, utf8Mark)
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return nil
	case err == nil && format == Text && !startsLikeMLIR(text):
		return ir.Invalid("this is text that starts with %.24q; want %s", text, formats)
	}
	return err
}

// startsLikeMLIR skips whole lines of comments. It accepts a start that ends before it can tell.
func startsLikeMLIR(text []byte) bool {
	for {
		if text = bytes.TrimSpace(text); !bytes.HasPrefix(text, []byte("//")) {
			return len(text) < 64 || mlirStart.Match(text)
		}
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
}

// Identify says what kind of file code is, in words that follow "this is", and
// whether that is a program. The name is empty for a FlatBuffer, and for what is
// not known.
func Identify(code []byte) (name string, isProgram bool) {
	format, err := recognise(code)
	switch {
	case len(code) == 0:
		return "empty", false
	case err == nil && format != Text, err == nil && bytes.Contains(code, []byte("func.func")):
		return "a program as " + format.String(), true
	case err == nil && len(code) >= 4:
		return "text", false
	case looksLikeFlatBuffer(code):
		return "", false
	}
	return otherFile(code), false
}

func otherFile(code []byte) string {
	for _, other := range otherFiles {
		if bytes.HasPrefix(code, []byte(other.magic)) {
			return other.name
		}
	}
	if len(code) > 8 && bytes.HasPrefix(code[8:], []byte(`{"`)) {
		return "a safetensors file"
	}
	return ""
}

var otherFiles = []struct{ magic, name string }{
	{"\x93NUMPY", "a NumPy array file"},
	{"PK\x03\x04", "a zip archive"},
	{"\x1f\x8b", "gzip-compressed data"},
	{"\x7fELF", "machine code"},
	{"\x80\x04", "a Python pickle"},
	{"\x80\x05", "a Python pickle"},
}

// looksLikeText reports whether code starts without control characters.
func looksLikeText(code []byte) bool {
	for _, c := range code[:min(len(code), 512)] {
		if c < ' ' && c != '\n' && c != '\t' && c != '\r' {
			return false
		}
	}
	return true
}

func looksLikeUTF16(code []byte) bool {
	if bytes.HasPrefix(code, []byte("\xff\xfe")) || bytes.HasPrefix(code, []byte("\xfe\xff")) {
		return true
	}
	if len(code) < 8 {
		return false
	}
	// Without a mark, every other byte of ASCII text is zero.
	for i := range 7 {
		if (code[i] == 0) == (code[i+1] == 0) {
			return false
		}
	}
	return true
}

// looksLikeFlatBuffer follows the offset of the root table to its vtable, which
// starts with its own even size.
func looksLikeFlatBuffer(code []byte) bool {
	size := int64(len(code))
	if size < 12 {
		return false
	}
	root := int64(binary.LittleEndian.Uint32(code))
	if root < 4 || root%4 != 0 || root+4 > size {
		return false
	}
	vtable := root - int64(int32(binary.LittleEndian.Uint32(code[root:])))
	if vtable < 4 || vtable+4 > size {
		return false
	}
	length := int64(binary.LittleEndian.Uint16(code[vtable:]))
	return length >= 4 && length%2 == 0 && vtable+length <= size
}
