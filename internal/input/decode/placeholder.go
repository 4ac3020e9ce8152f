package decode

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"math/big"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Unavailable is Debezium's usual placeholder for a large value that an update did not change, and that PostgreSQL did not log.
const Unavailable = "__debezium_unavailable_value"

// A placeholder has a form for each type that can be large.
type placeholder struct {
	bytes     []byte
	spellings []string // of text and of binary values
	uuid      string   // the one element of an array of those
	hstore    string   // as JSON text
}

func newPlaceholder(value []byte) placeholder {
	if len(value) == 0 {
		value = []byte(Unavailable)
	}
	id := uuid.UUID(md5.Sum(value)) // as Java names a UUID: version 3, with no name space
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	quoted := string(appendString(nil, value))
	return placeholder{bytes: value, uuid: id.String(), hstore: "{" + quoted + ":" + quoted + "}", spellings: []string{
		string(value), base64.StdEncoding.EncodeToString(value), base64.URLEncoding.EncodeToString(value), hex.EncodeToString(value),
	}}
}

func (p *placeholder) isText(s []byte) bool {
	if len(s) < len(p.bytes) {
		return false
	}
	for _, spelling := range p.spellings {
		if string(s) == spelling {
			return true
		}
	}
	return s[0] == '{' && len(s) <= len(p.hstore)+4 && bytes.Contains(s, p.bytes) &&
		strings.ReplaceAll(string(s), " ", "") == strings.ReplaceAll(p.hstore, " ", "")
}

// isUnavailable tells whether a value of the record in hand is the placeholder.
func (d *Decoder) isUnavailable(cell imageCell) bool {
	p, b := &d.envelope.unavailable, d.envelope.text
	if !d.envelope.debezium || cell.at == 0 {
		return false
	}
	switch b[cell.at] {
	case '"':
		return p.isText(d.stringAt(b, cell.at))
	case '{':
		m := membersAt(b, cell.at)
		return m.next() && bytes.Equal(m.name, p.bytes) && bytes.Equal(d.stringAt(b, m.at), p.bytes) && !m.next()
	case '[':
		m := elementsAt(b, cell.at)
		if !m.next() {
			return false
		}
		if s := d.stringAt(b, m.at); p.isText(s) || string(s) == p.uuid {
			return !m.next()
		}
		// An array of numbers has one for each byte.
		m = elementsAt(b, cell.at)
		for _, char := range p.bytes {
			if !m.next() || !d.isNumber(b, m.at, m.end, int8(char)) {
				return false
			}
		}
		return !m.next()
	}
	return false
}

// isNumber tells whether b[at:end] is a number, in any of Debezium's spellings and at any scale.
func (d *Decoder) isNumber(b []byte, at, end int, want int8) bool {
	text := b[at:end]
	if b[at] == '{' {
		at, _ = memberOf(b, at, "value")
	}
	s := d.stringAt(b, at)
	if s != nil {
		text = s
	}
	if v, err := strconv.ParseFloat(string(text), 64); err == nil && v == float64(want) {
		return true
	}
	if len(s) == 0 || len(s) > maxDecimalBytes {
		return false
	}
	data, err := base64.StdEncoding.AppendDecode(nil, s)
	zeros, found := strings.CutPrefix(new(big.Int).SetBytes(data).String(), strconv.Itoa(int(want)))
	return err == nil && found && strings.Trim(zeros, "0") == ""
}

// mayHoldPlaceholder looks at the row that was just decoded from some text. It may be wrong only in saying yes.
func (d *Decoder) mayHoldPlaceholder(text []byte) bool {
	p := &d.envelope.unavailable
	for _, c := range d.root.children {
		if c.kind == kindStruct && bytes.Contains(text, p.bytes) {
			return true
		}
		if c.offsets == nil {
			continue
		}
		from, to := c.offsets[c.n-1], c.offsets[c.n]
		switch n := int(to - from); {
		case c.nested():
			if n == 1 || n == len(p.bytes) {
				return true
			}
		case n >= len(p.bytes):
			if s := c.bytes[from:to]; p.isText(s) || s[0] == '[' || s[0] == '{' && bytes.Contains(s, p.bytes) {
				return true
			}
		}
	}
	return false
}
