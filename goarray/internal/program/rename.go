package program

import "bytes"

// Rename returns MLIR text or bytecode in which each symbol and string that is a key of names
// has its new name. HLO is returned as it is.
func Rename(format Format, code []byte, names map[string]string) ([]byte, error) {
	switch {
	case len(names) == 0 || format == HLO:
		return code, nil
	case format == Text:
		return renameText(code, names)
	}
	f, err := readFile(code)
	if err != nil {
		return nil, err
	}
	for i, old := range f.strings {
		if name, found := names[old]; found {
			f.strings[i] = name
		}
	}
	return f.encode(), nil
}

func renameText(code []byte, names map[string]string) ([]byte, error) {
	var out []byte
	s, copied := newScanner(code), 0
	for ; s.more(); s.next() {
		if s.kind != tokenString && !s.hasSigil('@') {
			continue
		}
		old := bytes.Trim(s.token(), `@"`)
		if name, found := names[string(old)]; found {
			at := s.start + bytes.Index(s.token(), old)
			out, copied = append(append(out, code[copied:at]...), name...), at+len(old)
		}
	}
	return append(out, code[copied:]...), s.err
}
