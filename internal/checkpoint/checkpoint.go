// Package checkpoint owns what a job stores about itself, and the rule by which
// each epoch reaches each table exactly once. It does not know how rows are
// read or computed.
//
// A job writes several tables, and most catalogs cannot commit them together.
// So an epoch happens in one commit, to the job's own checkpoint table, which
// lists the files that every other table is still owed. Whoever reads that
// checkpoint, after any crash, can finish the epoch. The catalog's
// compare-and-swap is the only coordination between instances.
package checkpoint

import (
	"encoding/json"
	"math"
	"time"

	"serac/internal/eventtime"
	"serac/internal/window"
)

// Format is the version of the types in this file. Every later release must
// read what they stored: add fields, and convert when a meaning changes.
const Format = 1

// Checkpoint is the whole state of a job at the end of one epoch.
type Checkpoint struct {
	Format int       `json:"format"`
	Job    string    `json:"job"`
	Epoch  int64     `json:"epoch"`
	Nonce  string    `json:"nonce"` // tells apart two instances' attempts at one epoch
	Time   time.Time `json:"time"`
	DuckDB string    `json:"duckdb"` // the layout of partial states belongs to this version
	Zone   string    `json:"zone"`

	Sources map[string]*Source `json:"sources"` // by lower-case name
	Queries []*Query           `json:"queries"`
	Sinks   map[string]*Sink   `json:"sinks"` // by lower-case catalog.namespace.table
	// Held maps data files of the checkpoint table to the file of open windows
	// that each holds. It only saves reading them to find out.
	Held map[string]string `json:"held,omitempty"`
	// Ended says that the input had ended, and the sinks hold the open windows as provisional rows.
	Ended bool `json:"ended,omitempty"`
}

// Source is a source's definition and how far it has been read.
type Source struct {
	// Identity is the options that say which records these are. It holds no secret.
	Identity map[string]string `json:"identity"`
	// Columns maps each lower-case name to its type or expression.
	Columns   map[string]string `json:"columns"`
	EventTime string            `json:"event_time,omitempty"`
	Delay     int64             `json:"delay"`
	History   *History          `json:"history,omitempty"`

	Position   json.RawMessage                 `json:"position,omitempty"`
	Partitions map[string]*eventtime.Partition `json:"partitions"`
	Counts
	// Unfinished counts last lines that may be half written. They are rejected
	// provisionally and read again by each run; Digest tells whether they changed.
	Unfinished int64  `json:"unfinished,omitempty"`
	Digest     string `json:"digest,omitempty"`
}

// History says which rows a source's history table holds.
type History struct {
	Sink string `json:"sink"`
	// After is the greatest event time that was read before the table was kept, or Never.
	After int64 `json:"after"`
}

// Counts accounts for every record read.
type Counts struct {
	OnTime   int64 `json:"on_time"`
	Late     int64 `json:"late"`
	Rejected int64 `json:"rejected"`
	Unfolded int64 `json:"unfolded"` // of the late ones
}

// Read is the number of records.
func (c Counts) Read() int64 { return c.OnTime + c.Late + c.Rejected }

// Plus adds two counts.
func (c Counts) Plus(other Counts) Counts {
	return Counts{c.OnTime + other.OnTime, c.Late + other.Late, c.Rejected + other.Rejected, c.Unfolded + other.Unfolded}
}

// Query is a query's definition and its open windows.
type Query struct {
	Sink    string       `json:"sink"`
	SQL     string       `json:"sql"` // canonical, with the views that it reads
	Sources []string     `json:"sources"`
	Windows window.State `json:"windows"`
}

// Sink is a table that the job writes: results, history, late or rejected rows.
type Sink struct {
	Name []string `json:"name"` // catalog, namespace, table
	UUID string   `json:"uuid"`
	// Previous is the table's marker before this epoch; nil before the job first wrote it.
	Previous *Marker  `json:"previous,omitempty"`
	Pending  *Pending `json:"pending,omitempty"`
	// Provisional is the rows that more input will replace.
	Provisional *Rows `json:"provisional,omitempty"`
	// Fields maps, for each writer, its columns to the table's field ids, so that
	// renaming or moving a column of the table changes nothing.
	Fields map[string]map[string]int `json:"fields,omitempty"`
}

// Pending is what an epoch owes a table.
type Pending struct {
	Add             [][]byte `json:"add,omitempty"` // as lake encodes data files
	Remove          []Rows   `json:"remove,omitempty"`
	CompleteThrough string   `json:"complete_through"`
}

// Rows names rows of a table in two ways. The files are quick to remove; the
// ranges still find the rows after someone has rewritten the files.
type Rows struct {
	Files []string `json:"files,omitempty"`
	// Field is the id of a timestamp column, or 0 if only the files tell.
	Field  int     `json:"field,omitempty"`
	Ranges []Range `json:"ranges,omitempty"`
	// Optional rows may stay if they cannot be found.
	Optional bool `json:"optional,omitempty"`
}

// Range is the times from From up to, but without, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Forever is the To of a range with no end.
const Forever int64 = math.MaxInt64

// Totals adds up the sources. Unfinished lines count as rejected.
func (c *Checkpoint) Totals() (total Counts) {
	for _, source := range c.Sources {
		total = total.Plus(source.Counts)
		total.Rejected += source.Unfinished
	}
	return total
}

// StateFiles names the files of all open windows.
func (c *Checkpoint) StateFiles() (names []string) {
	for _, query := range c.Queries {
		names = append(names, query.Windows.Names()...)
	}
	return names
}

// Clone is a deep copy.
func (c *Checkpoint) Clone() *Checkpoint {
	data, _ := json.Marshal(c) // it is plain data
	clone := new(Checkpoint)
	_ = json.Unmarshal(data, clone)
	return clone
}
