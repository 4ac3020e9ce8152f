package decode

import (
	"cmp"
	"fmt"
	"strings"
)

// Canal and Maxwell both read MySQL's log. Their "data" is the whole row, and "old" has only the columns that an update changed.

func (d *Decoder) canal(p envelopeParts) bool {
	b := d.envelope.text
	if d.stringAt(b, p.kind) == nil {
		return d.refuseRecord(`the message has no "type", as Canal's changes do; check 'format', and that canal.mq.flatMessage is true`)
	}
	if !d.includes(b, p.database, p.table) {
		return true
	}
	switch kind := d.stringAt(b, p.kind); string(kind) {
	case "INSERT", "INIT":
		return d.canalRows(Insert, p)
	case "UPDATE":
		return d.canalRows(After, p)
	case "DELETE":
		return d.canalRows(Delete, p)
	case "TRUNCATE":
		return d.addTruncate()
	case "CREATE", "ALTER", "ERASE", "RENAME", "CINDEX", "DINDEX", "QUERY", "GTID", "XACOMMIT", "XAROLLBACK", "MHEARTBEAT", "TIDB_WATERMARK":
		return true
	default:
		return p.ddl > 0 && b[p.ddl] == 't' ||
			d.refuseRecord(fmt.Sprintf(`the "type" %s is none of Canal's, such as INSERT; check 'format'`, quote(kind)))
	}
}

func (d *Decoder) canalRows(op Op, p envelopeParts) bool {
	b := d.envelope.text
	if p.data == 0 || b[p.data] != '[' {
		return d.refuseRecord(`the message has no array of rows in "data", as Canal's changes do; check 'format'`)
	}
	var olds jsonMembers
	if p.old > 0 {
		olds = elementsAt(b, p.old)
	}
	reason := ""
	for rows, n := elementsAt(b, p.data), 1; rows.next() && (reason == "" || !d.keyed); n++ {
		old := 0
		if olds.next() {
			old = olds.at
		}
		if !d.loggedRow(op, rows.at, old) {
			reason = cmp.Or(reason, fmt.Sprintf("row %d: %s", n, d.reason))
		}
	}
	return reason == "" || d.refuseRecord(reason)
}

func (d *Decoder) maxwell(p envelopeParts) bool {
	b := d.envelope.text
	if d.stringAt(b, p.kind) == nil {
		return d.refuseRecord(`the message has no "type", as Maxwell's changes do; check 'format'`)
	}
	if !d.includes(b, p.database, p.table) {
		return true
	}
	switch kind := d.stringAt(b, p.kind); string(kind) {
	case "insert", "bootstrap-insert":
		return d.loggedRow(Insert, p.data, 0)
	case "update":
		return d.loggedRow(After, p.data, p.old)
	case "delete":
		return d.loggedRow(Delete, p.data, 0)
	case "bootstrap-start", "bootstrap-complete":
		return true
	default:
		return strings.HasPrefix(string(kind), "table-") || strings.HasPrefix(string(kind), "database-") ||
			d.refuseRecord(fmt.Sprintf(`the "type" %s is none of Maxwell's, such as insert; check 'format'`, quote(kind)))
	}
}

// loggedRow adds one Insert, Delete or update, given the indexes of its data and its old columns.
func (d *Decoder) loggedRow(op Op, data, old int) bool {
	e := d.envelope
	if op == Delete {
		d.locate(&e.old, data, nil)
		return d.addDelete()
	}
	d.locate(&e.new, data, nil)
	if op == Insert {
		return d.addInsert()
	}
	d.locate(&e.old, old, nil)
	e.completeOld()
	return d.addUpdate()
}
