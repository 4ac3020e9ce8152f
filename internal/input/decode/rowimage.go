package decode

import (
	"fmt"
	"slices"
)

// A rowImage says where the record in hand has each column of one row. The rules here are those of every envelope.
type rowImage struct {
	given bool
	at    int
	cells []imageCell
	// stranger says that the object has keys, of which none is a column.
	stranger bool
}

type imageCell struct {
	at            int // 0 if the row lacks the column
	schema        *ConnectSchema
	folded, twice bool
}

const (
	identityMend = "declare PRIMARY KEY (…) NOT ENFORCED, or make the database log whole rows, as with REPLICA IDENTITY FULL"
	keyMend      = "declare the PRIMARY KEY that the database's table has, or make it log whole rows, as with REPLICA IDENTITY FULL"
)

// locate makes an image of the object at an index. With any other value there, it is not given.
func (d *Decoder) locate(image *rowImage, at int, schema *ConnectSchema) {
	e := d.envelope
	clear(image.cells)
	image.given, image.at, image.stranger = at > 0 && e.text[at] == '{', at, false
	if !image.given {
		return
	}
	keys, found := 0, 0
	for m := membersAt(e.text, at); m.next(); keys++ {
		place, exact := e.places[string(m.name)]
		if !exact {
			c, _ := d.root.child(m.name)
			if c == nil {
				continue
			}
			place = e.places[c.name]
		}
		found++
		if cell := &image.cells[place]; cell.at == 0 || cell.folded && exact {
			*cell = imageCell{at: m.at, schema: schema.member(m.name), folded: !exact}
		} else if cell.folded != exact {
			cell.twice = true
		}
	}
	image.stranger = keys > 0 && found == 0
}

// completeOld fills in, from the new row, the columns that an update did not change.
func (e *envelopeReader) completeOld() {
	e.old.stranger = false
	for i, cell := range e.old.cells {
		if cell.at == 0 {
			e.old.cells[i] = e.new.cells[i]
		}
	}
}

func (d *Decoder) addInsert() bool {
	d.envelope.old.given = false
	return d.hasNewRow() && d.addNewRow(Insert)
}

func (d *Decoder) addDelete() bool {
	d.envelope.new.given = false
	return d.hasOldRow("delete") && d.addOldRow(Delete)
}

func (d *Decoder) addUpdate() bool {
	switch {
	case !d.hasNewRow():
		return false
	case d.keyed && !d.envelope.old.given:
		return d.addNewRow(After)
	case !d.hasOldRow("update"):
		return false
	case d.keyed:
		return d.addOldRow(Before) && d.addNewRow(After)
	}
	// With no key, a row that cannot be decoded never entered the table. The other half still has to leave it, or to enter it.
	hasOld, oldReason := d.addOldRow(Before), d.reason
	if !d.addNewRow(After) {
		if hasOld {
			d.ops[len(d.ops)-1] = Delete // since no After follows
		}
		return false
	}
	return hasOld || d.refuseRecord("in the old row, "+oldReason)
}

func (d *Decoder) hasNewRow() bool {
	if !d.envelope.new.given {
		return d.refuseRecord("the change has no object for its new row; check 'format'")
	}
	return d.namesColumns(&d.envelope.new)
}

func (d *Decoder) namesColumns(image *rowImage) bool {
	return !image.stranger || d.refuseRecord(fmt.Sprintf("none of the row's keys (%s) is a declared column (%s); "+
		"name the columns after the keys", listNames(d.keyNames(d.envelope.text, image.at)), listNames(d.root.childNames())))
}

// hasOldRow tells whether the old row says which row of the table is meant.
func (d *Decoder) hasOldRow(change string) bool {
	e := d.envelope
	switch {
	case !e.old.given && d.keyed:
		return d.refuseRecord("the " + change + " has no old row, and so no key; " + keyMend)
	case !e.old.given:
		return d.refuseRecord("the " + change + " has no old row, and the source has no key; " + identityMend)
	case !d.namesColumns(&e.old):
		return false
	}
	for i, c := range d.root.children {
		cell := e.old.cells[i]
		// A column that both rows lack is one that the table did not have.
		lacked := e.debezium && cell.at == 0 && (!e.new.given || e.new.cells[i].at > 0)
		switch {
		case c.inKey && (e.isNull(cell) || d.isUnavailable(cell)):
			return d.fail(c, "is in the key, but the old row of the %s lacks it; %s", change, keyMend)
		case !d.keyed && (lacked || d.isUnavailable(cell)):
			return d.fail(c, "the old row of the %s lacks it, and the source has no key; %s", change, identityMend)
		}
	}
	return true
}

func (e *envelopeReader) isNull(cell imageCell) bool { return cell.at == 0 || e.text[cell.at] == 'n' }

func (d *Decoder) addOldRow(op Op) bool {
	e := d.envelope
	for i, c := range d.root.children {
		switch cell, needed := e.old.cells[i], c.inKey || !d.keyed; {
		case needed && !d.addCell(c, cell):
			d.rollBack()
			return false
		case !needed && (e.isNull(cell) || d.isUnavailable(cell) || !d.addCell(c, cell)):
			c.truncate(d.root.n)
			c.addNull()
		}
	}
	return d.endImage(op)
}

func (d *Decoder) addNewRow(op Op) bool {
	e := d.envelope
	for i, c := range d.root.children {
		ok := true
		switch cell := e.new.cells[i]; {
		case !d.isUnavailable(cell):
			ok = d.addCell(c, cell)
		case e.old.given && d.hasLargeValue(e.old.cells[i]):
			ok = d.addCell(c, e.old.cells[i])
		case c.inKey:
			ok = d.fail(c, "is in the key, but Debezium did not have its value; set REPLICA IDENTITY FULL")
		case d.keyed:
			d.omit(i)
		default:
			ok = d.fail(c, "Debezium did not have the value, and the source has no key by which to find it; %s", identityMend)
		}
		if !ok {
			d.rollBack()
			return false
		}
	}
	return d.endImage(op)
}

// hasLargeValue tells whether an old value can be the one that the log left out. Debezium
// makes up an empty one for a NOT NULL column that is not in the replica identity.
func (d *Decoder) hasLargeValue(cell imageCell) bool {
	e := d.envelope
	if e.isNull(cell) || d.isUnavailable(cell) {
		return false
	}
	return !slices.Contains([]string{`""`, `[]`, `{}`, `"{}"`}, string(e.text[cell.at:scanValue(e.text, cell.at, 0)]))
}

func (d *Decoder) endImage(op Op) bool {
	d.root.n++
	d.acceptChange(op, d.envelope.offset, d.envelope.start, d.envelope.end)
	return true
}

func (d *Decoder) addTruncate() bool {
	d.root.n++
	d.acceptTruncate(d.envelope.offset, d.envelope.start, d.envelope.end)
	return true
}

func (d *Decoder) addCell(c *column, cell imageCell) bool {
	e := d.envelope
	switch {
	case cell.twice:
		return d.fail(c, "the row has this key twice, so its value is in doubt")
	case c.inKey && e.isNull(cell):
		return d.fail(c, "has no value, but is in the PRIMARY KEY")
	case cell.at == 0:
		return d.null(c)
	}
	d.folded = false
	ok := d.connectValue(c, cell.schema, e.text, cell.at)
	if !ok && d.folded { // as in oddLine
		c.truncate(d.root.n)
		d.exactWins = true
		ok = d.connectValue(c, cell.schema, e.text, cell.at)
		d.exactWins = false
	}
	return ok
}
