package sink

import (
	"context"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/sql/syntax"
	"serac/internal/stream/change"
)

// Writer gathers one query's rows, or one source's history, late or rejected
// rows, in a DuckDB table, until they are written to its sink.
type Writer struct {
	ID      string // in the checkpoint
	Kind    string // history, late, rejected, current or mirror; empty for a query
	Pos     syntax.Pos
	Columns []duck.Column
	Insert  *syntax.Insert // nil when columns go by name
	// Bound is the column with its windows' end, or else start; or -1.
	Bound int
	// InOrder says that rows are staged in the order of the input that they come from, or else of their Bound.
	InOrder bool
	// Updates says that its rows can be taken back. They are staged with a change.Weight, and written by Update.
	Updates bool
	// Key, if set, lists the columns that tell each of those rows from all others of the sink.
	// Forgets says that a row may come for a key whose last one was not taken back, and then replaces that.
	Key     []int
	Forgets bool
	// Refills says that its rows are corrected all at once. No column tells its provisional rows from its final ones.
	Refills bool
	// Timed says that a source of its rows has a watermark. Unique, if set, lists columns in which no two of an updating query's rows agree.
	Timed  bool
	Unique []int
	// KeepsKeys says that Clear does nothing to its sink, in which a key keeps its last row until that is taken back.
	KeepsKeys bool
	// Collated says that its texts may have a collation.
	Collated bool
	// Picks is set if the writer retains batches, in place of staging rows.
	Picks *Picks
	Sink  Sink

	conn     *duck.Conn
	table    string
	retained Retained
	rows     int64
	bytes    int64
	// takesBack says that some staged rows may have a negative weight.
	takesBack bool
}

// Picks is a query that only picks columns of a relation. It runs over the retained
// batches as they are written, for a table in no fixed order, which spares the rows a pass through a DuckDB table.
type Picks struct {
	From *duck.Relation
	SQL  string
}

// AttachStaging makes the database of staged rows. It has small row groups, since DuckDB copies an insert twice unless it fills one.
const (
	AttachStaging   = "ATTACH ':memory:' AS " + stagingDatabase + " (ROW_GROUP_SIZE 32768)"
	stagingDatabase = "serac_staging"
)

// Column is the name under which a writer's column is staged.
func Column(i int) string { return "c" + strconv.Itoa(i) }

// Open makes the writer's table, and attaches it to its sink. number tells it from
// the job's other writers, and shape is a query with its columns.
func (w *Writer) Open(ctx context.Context, conn *duck.Conn, number int, shape string) error {
	w.conn, w.table = conn, stagingDatabase+".staged_"+strconv.Itoa(number)
	names := make([]string, len(w.Columns))
	for i := range names {
		names[i] = Column(i)
	}
	create := fmt.Sprintf("CREATE TABLE %s AS SELECT * FROM (%s) AS staged(%s) LIMIT 0", w.table, shape, duck.Idents(names))
	if w.Updates {
		create += "; ALTER TABLE " + w.table + " ADD COLUMN " + change.Weight + " TINYINT"
	}
	if err := conn.Exec(ctx, create); err != nil {
		return syntax.Errorf(w.Pos, "these columns cannot be stored: %v", err)
	}
	return w.Sink.Attach(w)
}

// Stage adds a query's rows, each of about width bytes.
func (w *Writer) Stage(ctx context.Context, sql string, width int64) error {
	return w.stageBy(ctx, w.conn.Change, sql, width)
}

// StageBatch is Stage for a query over the current batch, which comes again with the next.
func (w *Writer) StageBatch(ctx context.Context, sql string, width int64) error {
	return w.stageBy(ctx, w.conn.Repeat, sql, width)
}

// Retain stages a batch, of which some rows count, for Picks.
func (w *Writer) Retain(batch arrow.RecordBatch, rows, width int64) {
	w.retained.Add(batch)
	w.rows, w.bytes = w.rows+rows, w.bytes+batch.NumRows()*width
}

func (w *Writer) stageBy(ctx context.Context, run func(context.Context, string) (int64, error), sql string, width int64) error {
	rows, err := run(ctx, "INSERT INTO "+w.table+" SELECT * FROM ("+sql+")")
	w.rows, w.bytes = w.rows+rows, w.bytes+rows*max(width, 16*int64(len(w.Columns)))
	return err
}

// Rows is how many are staged.
func (w *Writer) Rows() int64 { return w.rows }

// Bytes is about how much memory they take.
func (w *Writer) Bytes() int64 { return w.bytes }

// CountWithin counts the staged rows whose Bound is in some ranges.
func (w *Writer) CountWithin(ctx context.Context, ranges []eventtime.Range) (int64, error) {
	return w.conn.Int(ctx, "SELECT count(*) FROM "+w.table+" WHERE "+macros.Within(Column(w.Bound), w.Columns[w.Bound].Type.Name, ranges))
}

// Flush writes the staged rows to the sink. After an error they are still staged.
func (w *Writer) Flush(ctx context.Context, provisional bool) error {
	staged := "FROM " + w.table
	if w.retained.Batches != nil {
		if _, outlet := w.Sink.(Outlet); outlet {
			w.Picks.From.Set(w.retained.Batches...)
		} else {
			w.Picks.From.SetUnordered(w.retained.Batches...)
		}
		defer w.Picks.From.Set()
		staged += " UNION ALL FROM (" + w.Picks.SQL + ")"
	}
	if err := w.Sink.Write(ctx, Rows{Writer: w, SQL: staged, Count: w.rows, Provisional: provisional}); err != nil {
		return err
	}
	return w.forget(ctx)
}

func (w *Writer) forget(ctx context.Context) error {
	w.retained.Reset()
	w.rows, w.bytes, w.takesBack = 0, 0, false
	return w.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+w.table+" AS FROM "+w.table+" LIMIT 0")
}
