package decode

import (
	"slices"
	"strings"
)

// Upserts says how the columns are shared between a message's key and its value.
type Upserts struct {
	// ExceptKey says that the value lacks the key's columns.
	ExceptKey bool
	// KeyPrefix starts the names of the key's columns, and not those in a message's key. It needs ExceptKey.
	KeyPrefix string
}

// upsertHalves are two structs over the Decoder's own columns. Each stands in for the root while its half is decoded.
type upsertHalves struct {
	key, value column
	exceptKey  bool
}

func (d *Decoder) expectUpserts(opts Upserts, key []string) {
	h := &upsertHalves{key: column{kind: kindStruct}, value: column{kind: kindStruct}, exceptKey: opts.ExceptKey}
	for _, name := range key {
		if i := slices.IndexFunc(d.root.children, func(c *column) bool { return strings.EqualFold(c.name, name) }); i >= 0 {
			h.key.children = append(h.key.children, d.root.children[i])
		}
	}
	for _, c := range d.root.children {
		if c.inKey && opts.ExceptKey {
			c.name = strings.TrimPrefix(c.name, opts.KeyPrefix)
		} else {
			h.value.children = append(h.value.children, c)
		}
	}
	d.halves = h
}

// Upsert adds an After, or a Delete if value is nil. Each of key and value decodes its half of the message
// as one would a whole message, if it is called. A reject keeps raw.
func (d *Decoder) Upsert(raw []byte, offset int64, key, value func()) {
	h, op := d.halves, After
	if value == nil {
		op = Delete
	}
	if (op == Delete || h.exceptKey) && !d.decodeHalf(&h.key, key) {
		d.Refuse(raw, offset, "in the message's key, "+d.reason)
		return
	}
	if op == After && len(h.value.children) > 0 && !d.decodeHalf(&h.value, value) {
		d.Refuse(raw, offset, d.reason)
		return
	}
	for _, c := range d.root.children {
		if c.n == d.root.n {
			c.addNull()
		}
	}
	d.root.n++
	d.acceptChange(op, offset, 0, 0)
}

// decodeHalf leaves the values in their columns, and takes back the row or the reject that came with them.
func (d *Decoder) decodeHalf(half *column, decode func()) bool {
	root, rows, rejects := d.root, len(d.offsets), len(d.rejects)
	d.root, half.n = half, rows
	decode()
	d.root, d.offsets, d.spans = root, d.offsets[:rows], d.spans[:rows]
	if len(d.rejects) == rejects {
		return true
	}
	d.reason, d.rejects = d.rejects[rejects].Reason, d.rejects[:rejects]
	return false
}

// RawMessage takes all of a message as the one column, which is a STRING or BINARY.
func (d *Decoder) RawMessage(message []byte, offset int64) {
	if !d.setText(d.root.children[0], message) {
		d.Refuse(message, offset, d.reason)
		return
	}
	d.root.n++
	d.accept(offset, 0, 0)
}
