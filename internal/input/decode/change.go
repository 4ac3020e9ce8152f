package decode

import (
	"slices"
	"strings"
)

// Op is what a row of a changing source does to its table.
type Op int8

// An update is an After, which a Before comes directly ahead of if the source tells the old row. So does a change of key.
// Where the table has a key, only that is sure to be in a Before or a Delete.
const (
	Insert Op = iota
	Before
	After
	Delete
	// Truncate removes every earlier row. Its own row has no values.
	Truncate
)

// OpNames spells each Op that has a row, as Flink does.
var OpNames = []string{Insert: "+I", Before: "-U", After: "+U", Delete: "-D"}

// Adds tells whether the row is in the table afterwards.
func (o Op) Adds() bool { return o == Insert || o == After }

// Cell is a place among the rows.
type Cell struct{ Row, Column int }

// Ops has one for each row of a format of changes.
func (d *Decoder) Ops() []Op { return d.ops }

// Omitted lists, in order, the values that their update left as they were and did not repeat. They read as NULL.
func (d *Decoder) Omitted() []Cell { return d.omitted }

func (d *Decoder) markKey(names []string) {
	for _, c := range d.root.children {
		c.inKey = slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, c.name) })
		c.required = c.required || c.inKey
	}
	d.keyed = len(names) > 0
}

// acceptChange is accept for a row of a changing source.
func (d *Decoder) acceptChange(op Op, offset int64, start, end int) {
	d.accept(offset, start, end)
	d.ops = append(d.ops, op)
}

// acceptTruncate adds the row of a Truncate.
func (d *Decoder) acceptTruncate(offset int64, start, end int) {
	for _, c := range d.root.children {
		c.addNull()
	}
	d.acceptChange(Truncate, offset, start, end)
}

// omit adds, to the row in hand, a value that its update did not repeat.
func (d *Decoder) omit(column int) {
	d.root.children[column].addNull()
	d.omitted = append(d.omitted, Cell{len(d.offsets), column})
}

// keepRows takes back all rows but the first n, as when the second half of an update fails.
func (d *Decoder) keepRows(n int) {
	d.offsets, d.spans, d.ops = d.offsets[:n], d.spans[:n], d.ops[:n]
	d.rollBack()
}
