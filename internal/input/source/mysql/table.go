package mysql

import (
	"fmt"
	"hash/fnv"
	"slices"

	"serac/internal/input/replication"
)

// definition is a table's. It is never changed once it is shared. A column's Number is its place, from 1.
type definition struct {
	replication.Table
	Facts []facts `json:"facts"`
	// KeyIndex names the index of the Key.
	KeyIndex string `json:"key_index,omitempty"`
}

// table is an entry of a position.
type table struct {
	definition
	replication.Stage
	// Seen has transactions whose work the copy has. If it is keyed, it may have that of others too, which are all in Until.
	Seen  *gtids `json:"seen,omitempty"`
	Until *gtids `json:"until,omitempty"`
	// Before is those of Seen that had been logged before MariaDB's snapshot was begun, if they are not all of them.
	Before *gtids `json:"before,omitempty"`
	// After is a bound up to which it has been copied, while it is Due.
	After bound `json:"after,omitempty"`

	number int // among the entries
	// layout and columns are of its changes. mapped is the last description in the log that fitted them.
	layout  *replication.Layout
	columns []column
	mapped  []byte
	// why says, until its copy begins, why it is copied again.
	why string
	// misfit is the last definition that a description did not fit.
	misfit *definition
}

// takes tells whether a transaction's work on the table is to be applied.
func (t *table) takes(g gtid) bool { return !t.Due && !t.Gone && !t.Seen.has(g) }

func (t *table) define(d definition) { t.definition, t.layout, t.mapped = d, nil, nil }

// first is the definition with only so many of its columns.
func (d definition) first(columns int) definition {
	d.Columns, d.Facts = d.Columns[:min(columns, len(d.Columns))], d.Facts[:min(columns, len(d.Facts))]
	return d
}

func sameNames(a, b []replication.Column) bool {
	return slices.EqualFunc(a, b, func(a, b replication.Column) bool { return a.Name == b.Name })
}

// same tells whether the server has the same table for both.
func (d definition) same(other definition) bool {
	return d.String() == other.String() && sameNames(d.Columns, other.Columns) && slices.Equal(d.Facts, other.Facts) &&
		slices.Equal(d.Key, other.Key) && d.KeyIndex == other.KeyIndex
}

// succeed makes a definition fit to be an entry's next. Since a column has no lasting number,
// the ID stays only while each number keeps its name. Under another ID, columns are told by their names.
func (s *source) succeed(d *definition, t *table) error {
	d.As, d.ID = t.As, t.ID
	if t.ID == "" || !sameNames(t.Columns, d.first(len(t.Columns)).Columns) {
		hash := fnv.New64a()
		_, _ = fmt.Fprint(hash, t.ID, d.Columns) // a hash takes anything
		d.ID = fmt.Sprintf("%x", hash.Sum64())
	}
	d.Columns = slices.Clone(d.Columns)
	return s.Bind(&d.Table, &t.Table)
}

// entryFor finds the entry with a table's name, or adds one that is Gone.
func (s *source) entryFor(entries *[]*table, t *listed) *table {
	return replication.EntryFor(s.Options, entries, &t.Table, func(number int) *table {
		return &table{definition: t.definition, Stage: replication.Stage{Gone: true}, number: number}
	})
}

// keyed tells whether the job finds a table's rows by their key, so that a change that comes twice does no harm.
func (s *source) keyed(d *definition) bool { return d.Key != nil && (s.Mirror || s.Key != nil) }
