package decode

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// The scanners take text that ends in a line feed and has Padding after it.
// They return the index just past what they read, or the complement (^i, a
// negative number) of the index at which the text stops being JSON.

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

func load(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+8]) }

// skipSpace does not pass a line feed, which ends the record.
func skipSpace(b []byte, i int) int {
	for b[i] == ' ' || b[i] == '\t' || b[i] == '\r' {
		i++
	}
	return i
}

// specials has its lowest bit in the word's first quote, backslash, control character or byte beyond ASCII.
func specials(w uint64) uint64 {
	// Flipping bit 1 moves the quote to 0x20, next to the control characters.
	// A borrow can mark a byte wrongly, but only above one that is marked rightly.
	return (w | (w ^ lowBits*2 - lowBits*0x21) | (w ^ lowBits*'\\' - lowBits)) & highBits
}

// plainRun returns the index of the first of the specials.
func plainRun(b []byte, i int) int {
	for ; ; i += 8 {
		if m := specials(load(b, i)); m != 0 {
			return i + bits.TrailingZeros64(m)>>3
		}
	}
}

// scanString reads a string from anywhere after its opening quote.
func scanString(b []byte, i int) (end int, escaped bool) {
	for {
		i = plainRun(b, i)
		switch {
		case b[i] == '"':
			return i + 1, escaped
		case b[i] == '\\':
			escaped = true
			if b[i+1] == 'u' && hex4(b[i+2:]) >= 0 {
				i += 6
			} else if escapes[b[i+1]] != 0 {
				i += 2
			} else {
				return ^(i + 1), escaped
			}
		case b[i] < ' ':
			return ^i, escaped
		}
		for b[i] >= utf8.RuneSelf {
			// Most Asian characters: three bytes, with a first that puts no limit on the second.
			if b[i]-0xe1 < 0xed-0xe1 && load(b, i)&0xc0c000 == 0x808000 {
				i += 3
				continue
			}
			_, size := utf8.DecodeRune(b[i:])
			if size == 1 {
				return ^i, escaped
			}
			i += size
		}
	}
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func hex4(s []byte) rune {
	if len(s) < 4 {
		return -1
	}
	var r rune
	for _, c := range s[:4] {
		switch {
		case isDigit(c):
			r = r<<4 | rune(c-'0')
		case c|0x20-'a' < 6:
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// unescape appends the text of a scanned string. It fails on half of a
// surrogate pair, which no UTF-8 can hold.
func unescape(out, s []byte) ([]byte, bool) {
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] != '\\':
			out = append(out, s[i])
		case s[i+1] != 'u':
			i++
			out = append(out, escapes[s[i]])
		default:
			r := hex4(s[i+2:])
			i += 5
			if utf16.IsSurrogate(r) {
				if len(s) < i+7 || s[i+1] != '\\' || s[i+2] != 'u' {
					return out, false
				}
				r = utf16.DecodeRune(r, hex4(s[i+3:]))
				if r == utf8.RuneError {
					return out, false
				}
				i += 6
			}
			out = utf8.AppendRune(out, r)
		}
	}
	return out, true
}

func scanNumber(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	if b[i] == '0' {
		i++
	} else {
		i = scanDigits(b, i)
		if i < 0 {
			return i
		}
	}
	if b[i] == '.' {
		i = scanDigits(b, i+1)
		if i < 0 {
			return i
		}
	}
	if b[i]|0x20 == 'e' {
		i++
		if b[i] == '+' || b[i] == '-' {
			i++
		}
		return scanDigits(b, i)
	}
	return i
}

func scanDigits(b []byte, i int) int {
	if !isDigit(b[i]) {
		return ^i
	}
	for {
		n := leadingDigits(load(b, i))
		i += n
		if n < 8 {
			return i
		}
	}
}

func scanWord(b []byte, i int, word string) int {
	if string(b[i:i+len(word)]) == word {
		return i + len(word)
	}
	for ; b[i] == word[0]; word = word[1:] {
		i++
	}
	return ^i
}

// scanKey reads a key, its colon and the space after that. The key's text,
// with its quotes, ends at closed.
func scanKey(b []byte, i int) (closed, end int) {
	if b[i] != '"' {
		return 0, ^i
	}
	closed = plainRun(b, i+1)
	if b[closed] == '"' {
		closed++
	} else {
		closed, _ = scanString(b, closed)
		if closed < 0 {
			return 0, closed
		}
	}
	i = skipSpace(b, closed)
	if b[i] != ':' {
		return 0, ^i
	}
	return closed, skipSpace(b, i+1)
}

// tooDeep is what scanValue returns past MaxDepth. It is the complement of no index.
const tooDeep = -1 << 31

// scanValue checks any value that lies inside depth objects and arrays.
func scanValue(b []byte, i, depth int) int {
	switch b[i] {
	case '"':
		i = plainRun(b, i+1)
		if b[i] == '"' {
			return i + 1
		}
		end, _ := scanString(b, i)
		return end
	case 't':
		return scanWord(b, i, "true")
	case 'f':
		return scanWord(b, i, "false")
	case 'n':
		return scanWord(b, i, "null")
	case '{', '[':
		return scanMembers(b, i, depth+1)
	}
	return scanNumber(b, i)
}

func scanMembers(b []byte, i, depth int) int {
	if depth > MaxDepth {
		return tooDeep
	}
	closer := b[i] + 2 // } follows { by two in ASCII, as ] does [
	i = skipSpace(b, i+1)
	if b[i] == closer {
		return i + 1
	}
	for {
		if closer == '}' {
			_, i = scanKey(b, i)
			if i < 0 {
				return i
			}
		}
		i = scanValue(b, i, depth)
		if i < 0 {
			return i
		}
		i = skipSpace(b, i)
		if b[i] == closer {
			return i + 1
		}
		if b[i] != ',' {
			return ^i
		}
		i = skipSpace(b, i+1)
	}
}
