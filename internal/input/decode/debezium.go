package decode

import (
	"bytes"
	"fmt"
	"slices"
)

// debezium adds the rows of one of Debezium's envelopes. It defines the result, with which plainDebezium must agree.
func (d *Decoder) debezium(p envelopeParts, schema *ConnectSchema) bool {
	e, b := d.envelope, d.envelope.text
	if p.wrapped && p.op == 0 {
		if p.payload == 0 {
			return true
		}
		if p.schema > 0 {
			var err error
			schema, err = e.schemas.parse(b[p.schema:p.schemaEnd])
			if err != nil {
				return d.refuseRecord(fmt.Sprintf("the message's schema is not one of Kafka Connect: %v; check 'format'", err))
			}
		}
		p, _ = e.split(p.payload)
	}
	op := d.stringAt(b, p.op)
	if op == nil {
		return d.refuseRecord(`the message has no "op", as Debezium's changes do; check 'format', ` +
			"and that the connector has no transform that unwraps its rows")
	}
	if len(op) != 1 || bytes.IndexByte([]byte("crudtm"), op[0]) < 0 {
		return d.refuseRecord(fmt.Sprintf(`the "op" %s is none of Debezium's c, r, u, d, t and m; check 'format'`, quote(op)))
	}
	letter := op[0]
	if letter == 'm' || !d.includesSource(b, p.source) {
		return true
	}
	d.locate(&e.old, p.before, schema.member([]byte("before")))
	d.locate(&e.new, p.after, schema.member([]byte("after")))
	switch letter {
	case 't':
		return d.addTruncate()
	case 'u':
		return d.addUpdate()
	case 'd':
		ok := d.addDelete()
		if ok {
			d.noteDelete(b, p.source)
		}
		return ok
	}
	omitted := len(d.omitted)
	ok := d.addInsert()
	if ok && letter == 'c' && len(d.omitted) > omitted {
		d.joinKeyChange(b, p.source)
	}
	return ok
}

func (d *Decoder) includesSource(b []byte, source int) bool {
	if e := d.envelope; e.Database == nil && e.Table == nil {
		return true
	}
	var database, table int
	if source > 0 {
		database, _ = memberOf(b, source, "db")
		table, _ = memberOf(b, source, "table")
	}
	return d.includes(b, database, table)
}

// plainDebezium decodes a usual change with no schema in one pass, and returns the index of its line feed. The rows
// come before the "op" that says what they are, so they are decoded on trust. It returns -1 for anything unusual.
func (d *Decoder) plainDebezium(b []byte, start int, offset int64) int {
	if b[start] != '{' {
		return -1
	}
	e, i := d.envelope, start
	var before, after, source int // the index of each, even of a null
	var op byte
	for more := true; more; more = b[i] == ',' {
		open := skipSpace(b, i+1)
		closed, at := scanKey(b, open)
		if at < 0 {
			return -1
		}
		switch name := b[open+1 : closed-1]; {
		case string(name) == "before" && before == 0 && after == 0:
			d.sparse = false
			before, i = at, d.plainImage(b, at)
			if d.sparse && !d.keyed {
				return -1
			}
		case string(name) == "after" && after == 0:
			after, i = at, d.plainImage(b, at)
		case string(name) == "source" && b[at] == '{':
			e.source.n = 0
			source, i = at, d.object(&e.source, b, at, 2)
		case string(name) == "op" && b[at] == '"':
			op, i = b[at+1], scanValue(b, at, 1)
			if i != at+3 {
				return -1
			}
		case isEnvelopeName(name):
			return -1
		default:
			i = scanValue(b, at, 1)
		}
		if i < 0 {
			return -1
		}
		i = skipSpace(b, i)
	}
	if b[i] != '}' {
		return -1
	}
	end := skipSpace(b, i+1)
	if b[end] != '\n' || end-start > MaxRecord || !d.includesSource(b, source) {
		return -1
	}
	switch hasOld, hasNew := before > 0 && b[before] == '{', after > 0 && b[after] == '{'; {
	case op == 'u' && hasNew && hasOld:
		d.acceptChange(Before, offset, start, end)
		d.acceptChange(After, offset, start, end)
	case op == 'u' && hasNew && d.keyed:
		d.acceptChange(After, offset, start, end)
	case (op == 'c' || op == 'r') && hasNew && !hasOld:
		d.acceptChange(Insert, offset, start, end)
	case op == 'd' && hasOld && !hasNew:
		d.acceptChange(Delete, offset, start, end)
		d.noteDelete(b, source)
	default:
		return -1
	}
	return end
}

// isEnvelopeName is true of every key that may mean something in Debezium's envelope.
func isEnvelopeName(name []byte) bool {
	switch string(name) {
	case "schema", "payload", "before", "after", "source", "op":
		return true
	}
	return slices.Contains(name, '\\')
}

// plainImage decodes a row, or passes over a null.
func (d *Decoder) plainImage(b []byte, i int) int {
	if b[i] != '{' {
		return scanWord(b, i, "null")
	}
	end := d.object(d.root, b, i, 2)
	if end < 0 || d.mayHoldPlaceholder(b[i:end]) {
		return -1
	}
	return end
}

// Debezium sends a change of key as a delete, a tombstone and a create, all from one place in the log.

// placeNames are the members of a source that give a place in some database's log, and scopeNames those that must agree too.
var (
	placeNames = []string{"lsn", "pos", "scn", "change_lsn"}
	scopeNames = []string{"file", "row", "txId", "gtid", "commit_lsn", "db", "schema", "table"}
)

// noteDelete keeps the source of the row that was just added.
func (d *Decoder) noteDelete(b []byte, source int) {
	if e := d.envelope; source > 0 && d.keyed {
		e.deletedRow, e.deletedSource = len(d.offsets), terminate(append(e.deletedSource[:0], b[source:scanValue(b, source, 0)]...))
	}
}

// joinKeyChange makes an update of the last two rows if they are a change of key, so that the omitted values can be carried over.
func (d *Decoder) joinKeyChange(b []byte, source int) {
	e, row := d.envelope, len(d.offsets)-1
	if source == 0 || row == 0 || e.deletedRow != row {
		return
	}
	placed := false
	for i, name := range slices.Concat(placeNames, scopeNames) {
		at, end := memberOf(b, source, name)
		oldAt, oldEnd := memberOf(e.deletedSource, 0, name)
		if !bytes.Equal(b[at:end], e.deletedSource[oldAt:oldEnd]) {
			return
		}
		placed = placed || at > 0 && i < len(placeNames)
	}
	if placed {
		d.ops[row-1], d.ops[row] = Before, After
	}
}

// awaitsCreate keeps a part open for a little longer while its last row may be the first half of a change of key.
func (d *Decoder) awaitsCreate() bool {
	const grace = 64 << 10
	return d.envelope != nil && d.envelope.deletedRow > 0 && d.envelope.deletedRow == len(d.offsets) && d.used-d.Budget < grace
}
