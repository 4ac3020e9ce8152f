package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// setText adds the value that s spells to a flat column. It is the plain path:
// it defines what is accepted, and each fast path must agree with it.
func (d *Decoder) setText(c *column, s []byte) bool {
	switch c.kind {
	case kindString:
		if !utf8.Valid(s) {
			return d.misfit(c, s, "is not valid UTF-8; %s", encodingMend)
		}
		if d.Transcoded && bytes.ContainsRune(s, utf8.RuneError) {
			return d.misfit(c, s, "has bytes that are not valid in the file's encoding; check 'encoding'")
		}
		c.addBytes(s)
		return true
	case kindBinary:
		c.addBytes(s)
		return true
	}
	s = bytes.TrimSpace(s)
	switch c.kind {
	case kindInt, kindDouble, kindFloat, kindDecimal:
		return d.setNumber(c, s)
	case kindInstant, kindWallClock:
		return d.setTimestamp(c, s)
	case kindDate:
		return d.setDate(c, s)
	case kindTime:
		return d.setTime(c, s)
	case kindBool:
		return d.setBool(c, s)
	case kindUUID:
		return d.setUUID(c, s)
	}
	return d.misfit(c, s, "is not of type %s; mend the value or declare the column as STRING", c.typeName)
}

func (d *Decoder) setBool(c *column, s []byte) bool {
	switch {
	case isOneOf(s, "true", "t", "yes", "y", "1"):
		c.addWord(1)
	case isOneOf(s, "false", "f", "no", "n", "0"):
		c.addWord(0)
	default:
		return d.misfit(c, s, "is neither true nor false; mend the value or declare the column as STRING")
	}
	return true
}

func (d *Decoder) setUUID(c *column, s []byte) bool {
	digits := s
	if len(s) == 36 && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-' {
		var joined [32]byte
		digits = joined[:0]
		for _, part := range [...][]byte{s[:8], s[9:13], s[14:18], s[19:23], s[24:]} {
			digits = append(digits, part...)
		}
	}
	var id [16]byte
	if len(digits) == 2*len(id) {
		if _, err := hex.Decode(id[:], digits); err == nil {
			c.addUUID(id[:])
			return true
		}
	}
	return d.misfit(c, s, "is not a UUID; mend the value or declare the column as STRING")
}

func (c *column) addUUID(id []byte) {
	c.addPair(binary.NativeEndian.Uint64(id), binary.NativeEndian.Uint64(id[8:]))
}

// isOneOf compares s with ASCII words, without regard to case.
func isOneOf(s []byte, words ...string) bool {
	for _, w := range words {
		if len(s) == len(w) && strings.EqualFold(string(s), w) {
			return true
		}
	}
	return false
}

// matchName finds a declared name among the names in a file. The declared
// spelling wins over another case; count is how many match equally well.
func matchName(names []string, declared string) (index, count int) {
	for _, equal := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for i, name := range names {
			if equal(name, declared) {
				index = i
				count++
			}
		}
		if count > 0 {
			break
		}
	}
	return index, count
}
