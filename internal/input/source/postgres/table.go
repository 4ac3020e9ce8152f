package postgres

import (
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"serac/internal/input/replication"
)

// definition is a table's, with what tells whether DDL has changed its rows. It is never changed once it is shared.
type definition struct {
	replication.Table
	OID         uint32 `json:"oid"`
	Partitioned bool   `json:"partitioned,omitempty"`
	// Published changes if the table leaves the publication and comes back. It is 0 while it is in none.
	Published uint32 `json:"published"`
	// Full says that the log has the whole old row of each change.
	Full bool `json:"full,omitempty"`
	// Attributes is the highest number that a column has ever had.
	Attributes int `json:"attributes"`
	// Leaves hold its rows: itself, or its partitions.
	Leaves []leaf        `json:"leaves"`
	Facts  map[int]facts `json:"facts"`
}

type leaf struct {
	OID uint32 `json:"oid"`
	// File changes when the rows are written anew, or truncated.
	File uint32 `json:"file"`
	// Attached changes when a partition leaves its table and comes back.
	Attached int64 `json:"attached,omitempty"`
}

// facts are a column's.
type facts struct {
	Type uint32 `json:"type"`
	// Written is the transaction that last altered it.
	Written uint32 `json:"written"`
	// Filled says that it was added with a default, which the rows of that time show.
	Filled bool     `json:"filled,omitempty"`
	Labels []string `json:"labels,omitempty"`
	// Parts spells what a composite or range type is made of, which shows in the text of each value.
	Parts string `json:"parts,omitempty"`
}

// spelledAs tells whether a stored value has the same text under later facts.
func (f facts) spelledAs(later facts) bool {
	text := func(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }
	return f.Parts == later.Parts && (f.Type == later.Type || text(f.Type) && text(later.Type))
}

// table is an entry of a position.
type table struct {
	definition
	// Seen is the snapshot of its copy, until the log has passed it.
	Seen *snapshot `json:"seen,omitempty"`
	replication.Stage
	// Block is the first that may be missing while it is Due.
	Block int64 `json:"block,omitempty"`

	number int                 // among the entries
	layout *replication.Layout // of its changes, once the log has described them
}

// snapshot says which transactions a copy has the work of.
type snapshot struct {
	// Next is the first that had not begun, and Running those before it that had not ended.
	Next    uint32   `json:"next"`
	Running []uint32 `json:"running,omitempty"`
	// Until is after the commit of each.
	Until pglogrepl.LSN `json:"until"`
}

func (s *snapshot) saw(begin *pglogrepl.BeginMessage) bool {
	return s != nil && begin.FinalLSN < s.Until && int32(begin.Xid-s.Next) < 0 && !slices.Contains(s.Running, begin.Xid)
}

// unlogged says how a table's rows may have changed, with nothing in the log, between two definitions; or is "".
// empty tells a partition that has no rows.
func (d definition) unlogged(now definition, empty func(oid uint32) bool) string {
	switch {
	case d.OID != now.OID:
		return "another table has taken its name"
	case d.Published != now.Published:
		return "it was out of the publication for a time"
	case !slices.Equal(d.Key, now.Key):
		return "its key has changed"
	case !now.FeedsAsBefore(&d.Table):
		return "the source reads other columns of it"
	}
	rewritten := slices.ContainsFunc(d.Leaves, func(l leaf) bool { return !slices.Contains(now.Leaves, l) })
	attached := slices.ContainsFunc(now.Leaves, func(l leaf) bool { return d.Partitioned && !slices.Contains(d.Leaves, l) && !empty(l.OID) })
	if d.Partitioned && rewritten || attached { // not even a partition's TRUNCATE is logged
		return "a partition was attached, detached, truncated or rewritten"
	}
	kept := 0
	for _, c := range now.Columns {
		before, was, is := d.Find(c.Number), d.Facts[c.Number], now.Facts[c.Number]
		switch {
		case before < 0 && (is.Filled || rewritten || c.Number <= d.Attributes):
			return "the column " + c.Name + " was added with values"
		case before < 0:
			continue
		case d.Columns[before].Type != c.Type || !was.spelledAs(is) || rewritten && was.Written != is.Written:
			return "the column " + c.Name + " was rewritten, or has another type"
		case len(is.Labels) < len(was.Labels) || !slices.Equal(is.Labels[:len(was.Labels)], was.Labels):
			return "a label of the column " + c.Name + " was renamed"
		}
		kept++
	}
	// The log tells columns only by their place, which is clear if they were only added or only dropped.
	if added := now.Attributes - d.Attributes; added > 0 && len(now.Columns) != len(d.Columns)+added || added == 0 && kept == 0 {
		return "columns were both added and dropped"
	}
	return ""
}

// asLogged is the definition, between two whose rows cannot differ, that the log describes. It is false if it could be several.
func (d definition) asLogged(now definition, logged *pglogrepl.RelationMessage) (definition, bool) {
	at, n := now, len(logged.Columns)
	switch {
	case n == len(now.Columns):
	case n == len(d.Columns):
		at = d
	case n > len(d.Columns) && n < len(now.Columns):
		at.Columns, at.Attributes = now.Columns[:n], now.Columns[n-1].Number
	default:
		return d, false
	}
	at.Columns, at.As = slices.Clone(at.Columns), d.As
	if d.Partitioned { // a new partition is known to be empty only from a later place in the log
		at.Leaves = d.Leaves
	}
	for i, c := range logged.Columns {
		number := at.Columns[i].Number
		identifies := logged.ReplicaIdentity == 'f' || d.Key != nil && (c.Flags&1 == 1) == slices.Contains(d.Key, number)
		if !identifies || c.DataType != d.Facts[number].Type && c.DataType != now.Facts[number].Type {
			return d, false
		}
		at.Columns[i].Name = c.Name
	}
	return at, true
}

// bind is Options.Bind for a table whose log may have only the keys of old rows.
func (s *source) bind(now *definition, before *table) error {
	if !s.Mirror && s.Key == nil && !now.Full && now.Key != nil {
		return replication.Faultf("the log of %s has only the key of an old row; declare PRIMARY KEY (%s) NOT ENFORCED, "+
			"or ALTER TABLE %s REPLICA IDENTITY FULL", &now.Table, strings.Join(now.KeyNames(), ", "), quoted(now.Schema, now.Name))
	}
	return s.Bind(&now.Table, &before.Table)
}

// holds tells whether a copy that began under one definition is good under a later one, which may have more columns.
func (d definition) holds(now definition) bool {
	return d.OID == now.OID && d.Published == now.Published && slices.Equal(d.Leaves, now.Leaves) && slices.Equal(d.Key, now.Key) &&
		!slices.ContainsFunc(d.Columns, func(c replication.Column) bool {
			was, is := d.Facts[c.Number], now.Facts[c.Number]
			return !slices.Contains(now.Columns, c) || was.Written != is.Written || !was.spelledAs(is)
		})
}

// same tells whether nothing at all has changed.
func (d definition) same(now definition) bool {
	return d.holds(now) && len(d.Columns) == len(now.Columns) && d.Attributes == now.Attributes &&
		maps.EqualFunc(d.Facts, now.Facts, func(a, b facts) bool { return slices.Equal(a.Labels, b.Labels) })
}
