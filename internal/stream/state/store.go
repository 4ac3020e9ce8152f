// Package state keeps a stage's rows as immutable runs, so that an epoch costs what it
// changed. It must not know what the rows mean, nor where its files are stored.
//
// Rows gather in the head, a DuckDB table. A save seals the head into a run, which is one
// table and one file. A watermark drops whole runs, and only hides the rows of a run that it
// cuts, until they are most of it.
package state

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
)

// The columns by which rows are found. A store needs them only to be read by time, or by Gather.
const (
	Time = "serac_time"
	Key  = "serac_key"
)

// Store is some rows, in the order in which they came.
type Store struct {
	// Partials names the aggregate function of each column that holds partial states.
	Partials map[string]string
	// Unordered says that the order of the rows means nothing.
	Unordered bool
	// Merge, if set, gives for so many rows fewer that mean the same. It is applied when runs are put together.
	Merge func(rows string, count int64) string

	conn     *duck.Conn
	columns  []duck.Column
	timeType string
	runs     []*run // the oldest first
	head     string
	headRows int64
}

type run struct {
	// Run has no Name until it is saved.
	Run
	table  string
	stored int64           // in the table, with the hidden rows
	times  eventtime.Range // covers those of the others
	sorted bool
	index  index // made when it is first read by key
}

var tables atomic.Int64

// NewTable is a name for a table in DuckDB that nothing else has.
func NewTable() string { return "serac_state_" + strconv.FormatInt(tables.Add(1), 10) }

// New makes an empty store with the columns of a query.
func New(ctx context.Context, conn *duck.Conn, shape string) (*Store, error) {
	s := &Store{conn: conn, head: NewTable()}
	err := conn.Exec(ctx, "CREATE TABLE "+s.head+" AS SELECT * FROM ("+shape+") LIMIT 0")
	if err != nil {
		return nil, err
	}
	if s.columns, err = conn.Describe(ctx, "FROM "+s.head); err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(s.columns, func(c duck.Column) bool { return c.Name == Time }); at >= 0 {
		s.timeType = s.columns[at].Type.Name
	}
	return s, nil
}

// Columns are those of its rows.
func (s *Store) Columns() []duck.Column { return s.columns }

// Close frees the rows.
func (s *Store) Close(ctx context.Context) error {
	return s.conn.Exec(ctx, dropping(s.runs)+"DROP TABLE "+s.head)
}

// Rows is how many there are.
func (s *Store) Rows() int64 {
	rows := s.headRows
	for _, r := range s.runs {
		rows += r.Rows
	}
	return rows
}

// Append adds a query's rows. recurs says that the same query will come again.
func (s *Store) Append(ctx context.Context, sql string, recurs bool) error {
	change := s.conn.Change
	if recurs {
		change = s.conn.Repeat
	}
	added, err := change(ctx, "INSERT INTO "+s.head+" SELECT * FROM ("+sql+")")
	s.headRows += added
	return err
}

// Adopt is Append for all rows of a table with the store's columns, which it leaves empty. Many rows are not copied.
func (s *Store) Adopt(ctx context.Context, table string, rows int64) error {
	if s.headRows > 0 && rows < wholeRows {
		s.headRows += rows
		return s.conn.Exec(ctx, fmt.Sprintf("INSERT INTO %s FROM %s; CREATE OR REPLACE TABLE %[2]s AS FROM %[2]s LIMIT 0", s.head, table))
	}
	sql := "DROP TABLE " + s.head + "; "
	if s.headRows > 0 {
		r := &run{Run: Run{From: eventtime.Never, Rows: s.headRows}, table: s.head, stored: s.headRows, times: eventtime.Always}
		s.runs, s.head, sql = append(s.runs, r), NewTable(), ""
	}
	s.headRows = rows
	return s.conn.Exec(ctx, sql+fmt.Sprintf("ALTER TABLE %s RENAME TO %s; CREATE TABLE %[1]s AS FROM %[2]s LIMIT 0", table, s.head))
}

// All selects every row.
func (s *Store) All() string { return s.Within(eventtime.Always) }

// Within selects the rows of some times.
func (s *Store) Within(times eventtime.Range) string {
	var parts []string
	for _, r := range s.runs {
		if r.times.Overlaps(times) {
			parts = append(parts, s.selectFrom(r.table, eventtime.Range{From: max(times.From, r.From), To: times.To}))
		}
	}
	return strings.Join(append(parts, s.selectFrom(s.head, times)), " UNION ALL ")
}

func (s *Store) selectFrom(table string, times eventtime.Range) string {
	if times == eventtime.Always {
		return "SELECT * FROM " + table
	}
	return "SELECT * FROM " + table + " WHERE " + macros.Within(Time, s.timeType, []eventtime.Range{times})
}

// Table names the table that has every row and no other, if there is one.
func (s *Store) Table() (string, bool) { return s.head, len(s.runs) == 0 }

// Replace makes a query's rows the only ones. No file that was saved is needed after it.
func (s *Store) Replace(ctx context.Context, sql string) error {
	if err := s.replaceHead(ctx, sql); err != nil || s.runs == nil {
		return err
	}
	runs := s.runs
	s.runs = nil
	return s.conn.Exec(ctx, dropping(runs))
}

// replaceHead makes the table anew, since DELETE would not give its memory back.
func (s *Store) replaceHead(ctx context.Context, sql string) error {
	err := s.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+s.head+" AS "+sql)
	if err == nil {
		s.headRows, err = s.conn.Int(ctx, "SELECT count(*) FROM "+s.head)
	}
	return err
}

func dropping(runs []*run) (sql string) {
	for _, r := range runs {
		sql += "DROP TABLE " + r.table + "; "
	}
	return sql
}

// DropBefore drops the rows before a time.
func (s *Store) DropBefore(ctx context.Context, time int64) error {
	kept := eventtime.Range{From: time, To: eventtime.Forever}
	var gone []*run
	for _, r := range s.runs {
		if r.times.From >= time {
			continue
		}
		if err := s.cut(ctx, r, time); err != nil {
			return err
		}
		if r.Rows == 0 {
			gone = append(gone, r)
		}
	}
	s.runs = slices.DeleteFunc(s.runs, func(r *run) bool { return r.Rows == 0 })
	if len(gone) > 0 {
		if err := s.conn.Exec(ctx, dropping(gone)); err != nil {
			return err
		}
	}
	if s.headRows == 0 {
		return nil
	}
	return s.replaceHead(ctx, s.selectFrom(s.head, kept))
}

// cut hides a run's rows before a time, and frees them if they are most of it. Its file stays.
func (s *Store) cut(ctx context.Context, r *run, time int64) error {
	if r.times.To <= time {
		r.Rows = 0
		return nil
	}
	if err := s.sort(ctx, r); err != nil {
		return err
	}
	hidden, err := s.conn.Int(ctx, "SELECT count(*) FROM ("+s.selectFrom(r.table, eventtime.Range{From: r.From, To: time})+")")
	if err != nil {
		return err
	}
	r.From, r.times.From, r.Rows = time, time, r.Rows-hidden
	if 2*r.Rows > r.stored {
		return nil
	}
	return s.rewrite(ctx, r, "")
}

// sortedRows is the size from which a run has several of DuckDB's row groups, which a read by time can skip.
const sortedRows = 1 << 18

// sort puts a large run of partials, which merging has shuffled, in the order of time. Other rows came in about that order.
func (s *Store) sort(ctx context.Context, r *run) error {
	if r.sorted || r.Rows < sortedRows || !s.Unordered {
		return nil
	}
	r.sorted = true
	return s.rewrite(ctx, r, " ORDER BY "+Time)
}

func (s *Store) rewrite(ctx context.Context, r *run, order string) error {
	r.stored, r.index = r.Rows, nil
	return s.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+r.table+" AS "+s.live(r)+order)
}

func (s *Store) live(r *run) string {
	return s.selectFrom(r.table, eventtime.Range{From: r.From, To: eventtime.Forever})
}

func (s *Store) measure(ctx context.Context, r *run) (err error) {
	if s.timeType == "" {
		r.times = eventtime.Always
		r.Rows, err = s.conn.Int(ctx, "SELECT count(*) FROM "+r.table)
		return err
	}
	found, err := Integers(ctx, s.conn, fmt.Sprintf("SELECT count(*), epoch_us(min(%s)), epoch_us(max(%[1]s)) + 1 FROM (%s)", Time, s.live(r)))
	if err == nil {
		r.Rows, r.times = found[0][0], eventtime.Range{From: found[1][0], To: found[2][0]}
	}
	return err
}
