package text

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"goarray/goarray/internal/ir"
)

type tokenKind int

const (
	tokenEnd    tokenKind = iota
	tokenWord             // a keyword, a number, or a name with its sigil
	tokenString           // with its quotes
	tokenMark             // punctuation, or "->"
	tokenDigits           // all between the angle brackets of a dense literal without strings
)

// scanner splits MLIR text into tokens. Its first error sticks and ends the
// input, so a parser checks err once, when it is done. A copy scans on by itself.
type scanner struct {
	code       []byte
	kind       tokenKind
	start, end int // the current token
	previous   int // where the token before it ended
	inDense    bool
	err        error
}

func newScanner(code []byte) scanner {
	s := scanner{code: code}
	s.next()
	return s
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isWord(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '.' || c == '$'
}

func (s *scanner) token() []byte       { return s.code[s.start:s.end] }
func (s *scanner) is(text string) bool { return string(s.token()) == text }
func (s *scanner) more() bool          { return s.kind != tokenEnd }

// hasSigil reports whether the token is a name that starts with c.
func (s *scanner) hasSigil(c byte) bool { return s.kind == tokenWord && s.code[s.start] == c }

// seek makes the first token at or after offset the current one.
func (s *scanner) seek(offset int) {
	if s.err != nil {
		return
	}
	s.start, s.end, s.inDense = offset, offset, false
	s.next()
}

func (s *scanner) next() {
	if s.err != nil {
		return
	}
	code, opensDense := s.code, s.is("dense")
	s.previous = s.end
	if s.inDense && s.scanDigits() {
		return
	}
	i := skipBlank(code, s.end)
	s.start, s.kind = i, tokenWord
	if i == len(code) {
		s.kind, s.end = tokenEnd, i
		return
	}
	c := code[i]
	i++
	switch {
	case c == '"':
		s.kind = tokenString
		i = s.endOfString(i)
	case c == '@' && i < len(code) && code[i] == '"':
		i = s.endOfString(i + 1)
	case c == '%' || c == '#' || c == '!' || c == '^':
		for i < len(code) && (isWord(code[i]) || code[i] == '-' && !bytes.HasPrefix(code[i:], []byte("->"))) {
			i++
		}
	case c == '@' || isWord(c):
		for i < len(code) && isWord(code[i]) {
			i++
		}
	case c == '-' && i < len(code) && code[i] == '>':
		s.kind, i = tokenMark, i+1
	default:
		_, size := utf8.DecodeRune(code[s.start:])
		s.kind, i = tokenMark, s.start+size
		s.inDense = opensDense && c == '<'
	}
	if s.err == nil {
		s.end = i
	}
}

// scanDigits takes a list of numbers, which may be most of the program, as one
// token. A string or a comment in it could hide the closing bracket.
func (s *scanner) scanDigits() bool {
	s.inDense = false
	const window = 4096
	for at := s.end; at < len(s.code); at += window {
		part := s.code[at:min(at+window, len(s.code))]
		end := bytes.IndexByte(part, '>')
		if end >= 0 {
			part = part[:end]
		}
		if bytes.IndexByte(part, '"') >= 0 || bytes.IndexByte(part, '/') >= 0 || bytes.IndexByte(part, '<') >= 0 {
			return false
		}
		if end >= 0 {
			s.kind, s.start, s.end = tokenDigits, s.end, at+end
			return true
		}
	}
	return false
}

// skipBlank passes over white space and comments.
func skipBlank(code []byte, i int) int {
	for i < len(code) {
		switch {
		case isSpace(code[i]):
			i++
		case code[i] == '/' && i+1 < len(code) && code[i+1] == '/':
			for i < len(code) && code[i] != '\n' && code[i] != '\r' {
				i++
			}
		default:
			return i
		}
	}
	return i
}

// endOfString returns the offset after the quote that closes the string whose
// content starts at i.
func (s *scanner) endOfString(i int) int {
	for {
		n := bytes.IndexByte(s.code[i:], '"')
		if n < 0 || bytes.IndexByte(s.code[i:i+n], '\n') >= 0 {
			s.failAt(s.start, "the string is not closed on its line")
			return i
		}
		escapes := n - len(bytes.TrimRight(s.code[i:i+n], `\`))
		if i += n + 1; escapes%2 == 0 {
			return i
		}
	}
}

// position names an offset as MLIR does: from 1, with columns in bytes.
func position(code []byte, offset int) string {
	before := code[:offset]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte{'\n'})+1, offset-bytes.LastIndexByte(before, '\n'))
}

// stop ends the scan with err, unless it has already failed.
func (s *scanner) stop(err error) {
	if s.err == nil {
		s.err, s.kind, s.start, s.end = err, tokenEnd, len(s.code), len(s.code)
	}
}

func (s *scanner) failAt(offset int, format string, args ...any) {
	if s.err == nil {
		s.stop(ir.Invalid("%s: %s", position(s.code, offset), fmt.Sprintf(format, args...)))
	}
}

// want fails because the current token is not the thing described.
func (s *scanner) want(thing string) {
	found := "the end of the text"
	if s.more() {
		found = strconv.Quote(ir.Abridge(string(s.token())))
	}
	s.failAt(s.start, "want %s, found %s", thing, found)
}

func (s *scanner) accept(text string) bool {
	if !s.is(text) {
		return false
	}
	s.next()
	return true
}

func (s *scanner) expect(texts ...string) {
	for _, text := range texts {
		if !s.accept(text) {
			s.want(strconv.Quote(text))
		}
	}
}

// list reads items, separated by commas, between two brackets.
func (s *scanner) list(open, close string, item func()) {
	s.expect(open)
	for more := !s.is(close); more && s.more(); more = s.accept(",") {
		item()
	}
	s.expect(close)
}

const openers, closers = "([{<", ")]}>"

// bracket returns the token's index in set, or -1.
func (s *scanner) bracket(set string) int {
	if s.kind != tokenMark {
		return -1
	}
	return strings.IndexByte(set, s.code[s.start])
}

// skip passes over one token, or over all that it opens. Angle brackets count
// only outside the other kinds, since inside they may be comparisons.
func (s *scanner) skip() {
	var open []int
	for s.more() {
		angles := len(open) == 0 || s.code[open[len(open)-1]] == '<'
		if s.bracket(openers) >= 0 && (angles || !s.is("<")) {
			open = append(open, s.start)
		} else if i := s.bracket(closers); i >= 0 && (angles || !s.is(">")) {
			if len(open) == 0 {
				s.failAt(s.start, "%q closes nothing", s.token())
				return
			}
			last := open[len(open)-1]
			if s.code[last] != openers[i] {
				s.failAt(s.start, "%q does not close the %q at %s", s.token(), s.code[last:last+1], position(s.code, last))
				return
			}
			open = open[:len(open)-1]
		}
		if s.next(); len(open) == 0 {
			return
		}
	}
	if len(open) > 0 {
		last := open[len(open)-1]
		s.failAt(last, "%q is never closed", s.code[last:last+1])
	}
}

// skipValue passes over the rest of a list item.
func (s *scanner) skipValue() {
	for s.more() && !s.is(",") && s.bracket(closers) < 0 {
		s.skip()
	}
}

// name reads a word, a string or a symbol, and returns what it spells.
func (s *scanner) name() string {
	if s.kind != tokenWord && s.kind != tokenString {
		s.want("a name")
		return ""
	}
	text := bytes.TrimPrefix(s.token(), []byte("@"))
	s.next()
	if len(text) == 0 || text[0] != '"' {
		return string(text)
	}
	return unescape(text[1 : len(text)-1])
}

func unescape(text []byte) string {
	var out []byte
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			i++
			c = text[i]
			if n, err := strconv.ParseUint(string(text[i:min(i+2, len(text))]), 16, 8); err == nil {
				c, i = byte(n), i+1
			} else if c == 'n' {
				c = '\n'
			} else if c == 't' {
				c = '\t'
			}
		}
		out = append(out, c)
	}
	return string(out)
}

// peek returns a scanner at the next token.
func (s *scanner) peek() *scanner {
	ahead := *s
	ahead.next()
	return &ahead
}

// integers reads a list in square brackets.
func (s *scanner) integers() []int64 {
	values := []int64{}
	s.list("[", "]", func() { values = append(values, s.integer()) })
	return values
}

func (s *scanner) integer() int64 {
	sign := ""
	if s.accept("-") {
		sign = "-"
	}
	digits, base := string(s.token()), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseInt(sign+digits, base, 64)
	if err != nil {
		s.want("a whole number")
		return 0
	}
	s.next()
	return n
}
