package correct

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// records are the rows that a job has stored in one of its tables.
type records struct {
	table    *lake.Table
	snapshot *lake.Snapshot // nil for the head
	// items selects the job's columns from the table's, which may have been renamed since.
	items []string
	// narrowed is what the rows must meet besides, over the table's own columns.
	narrowed string
}

// writtenBy gives a writer's rows under its own names and types.
func writtenBy(w *iceberg.Writer) (records, error) {
	r := records{table: w.Sink.Table}
	for i, column := range w.Columns {
		value := "NULL" // a column that the job has not written yet
		if field, ok := r.table.Column(w.Field(i)); ok {
			value = duck.Ident(field.Name)
		} else if _, written := w.Sink.State.Fields[w.ID][w.ColumnKey(i)]; written {
			return r, job.Refuse("%s no longer has the column %s, so it does not hold the rows as they were read", w.Sink, column.Name)
		}
		r.items = append(r.items, fmt.Sprintf("CAST(%s AS %s) AS %s", value, column.Type.SQL(), duck.Ident(column.Name)))
	}
	return r, nil
}

// recordedAs gives a table's rows by the field ids that a checkpoint has for their writer, whatever the job file says now.
func recordedAs(table *lake.Table, snapshot *lake.Snapshot, fields map[string]int, renamed map[string]string) records {
	r := records{table: table, snapshot: snapshot}
	for _, column := range slices.Sorted(maps.Keys(fields)) {
		if field, ok := table.Column(fields[column]); ok {
			r.items = append(r.items, duck.Ident(field.Name)+" AS "+duck.Ident(cmp.Or(renamed[column], column)))
		}
	}
	return r
}

func (r records) from(scan, condition string) string {
	return fmt.Sprintf("SELECT * FROM (SELECT %s FROM (%s) WHERE (%s\n)) WHERE %s",
		strings.Join(r.items, ", "), scan, cmp.Or(r.narrowed, "true"), condition)
}

// history reads what a job has stored. The queries that it gives can be run until it is closed.
type history struct {
	conn      *duck.Conn
	relations []*tableio.Relation
}

// scan selects the records that meet a condition, from the files that pass a filter.
func (h *history) scan(ctx context.Context, r records, condition string, filter lake.Filter) (string, error) {
	relation, err := tableio.Scan(ctx, h.conn, r.table, tableio.ScanOptions{Snapshot: r.snapshot, Filter: filter})
	if err != nil {
		return "", err
	}
	h.relations = append(h.relations, relation)
	return r.from(relation.SQL, condition), nil
}

// where selects the records that meet a condition, and opens only the files that may hold them.
func (h *history) where(ctx context.Context, r records, condition string) (string, error) {
	schema := r.table.Schema()
	filters := tableio.Filters(ctx, h.conn, "SELECT 1 FROM ("+r.from(tableio.StandIn(schema, 0, false), condition)+")", schema)
	return h.scan(ctx, r, condition, filters[0])
}

// during selects a source's history within some ranges of event time.
func (h *history) during(ctx context.Context, s *job.Stream, ranges []eventtime.Range) (string, error) {
	written, err := writtenBy(s.History)
	if err != nil {
		return "", err
	}
	column, field, filter := s.Columns[s.EventTime], s.History.Field(s.EventTime), lake.Filter{Op: lake.Or}
	for _, r := range ranges {
		filter.Operands = append(filter.Operands, lake.Filter{Op: lake.And, Operands: []lake.Filter{
			{Op: lake.GreaterOrEqual, Field: field, Value: max(r.From, eventtime.Earliest)},
			{Op: lake.Less, Field: field, Value: min(r.To, -eventtime.Earliest)},
		}})
	}
	return h.scan(ctx, written, macros.Within(duck.Ident(column.Name), column.Type.Name, ranges), filter)
}

// filesRead counts the files that the queries open.
func (h *history) filesRead() int {
	paths := map[string]bool{}
	for _, relation := range h.relations {
		for _, task := range relation.Tasks {
			paths[task.File.Path()] = true
		}
	}
	return len(paths)
}

func (h *history) release() {
	for _, relation := range h.relations {
		relation.Close()
	}
	h.relations = nil
}

// Answer is a row of a name and some integers.
type Answer struct {
	Name    string
	Numbers []int64
}

// Ask runs a query on "stored": the rows of a writer's table that meet a condition, under the writer's names.
func Ask(ctx context.Context, j *job.Job, w *iceberg.Writer, condition, sql string) (answers []Answer, err error) {
	written, err := writtenBy(w)
	if err != nil {
		return nil, err
	}
	h := history{conn: j.Conn}
	defer h.release()
	stored, err := h.where(ctx, written, condition)
	if err != nil {
		return nil, err
	}
	rows, err := j.Conn.Strings(ctx, "WITH stored AS ("+stored+") "+sql)
	for _, row := range rows {
		a := Answer{Name: row[0]}
		for _, cell := range row[1:] {
			n, _ := strconv.ParseInt(cell, 10, 64) // DuckDB spelled it
			a.Numbers = append(a.Numbers, n)
		}
		answers = append(answers, a)
	}
	return answers, err
}

// countDays counts a query's rows for each day of a stream's event time.
func (h *history) countDays(ctx context.Context, s *job.Stream, sql string) (map[int64]int64, error) {
	rows, err := h.conn.Strings(ctx, fmt.Sprintf("SELECT serac_pane(epoch_us(%s), %d, 0, 0), count(*) FROM (%s) GROUP BY 1",
		duck.Ident(s.Columns[s.EventTime].Name), eventtime.Day, sql))
	days := map[int64]int64{}
	for _, row := range rows { // DuckDB spelled the numbers
		day, _ := strconv.ParseInt(row[0], 10, 64)
		days[day], _ = strconv.ParseInt(row[1], 10, 64)
	}
	return days, err
}

// countRows is how many of a table's rows meet a condition.
func countRows(ctx context.Context, conn *duck.Conn, table *lake.Table, condition string) (int64, error) {
	where := " WHERE (" + condition + "\n)"
	filters := tableio.Filters(ctx, conn, "SELECT 1 FROM ("+tableio.StandIn(table.Schema(), 0, false)+")"+where, table.Schema())
	relation, err := tableio.Scan(ctx, conn, table, tableio.ScanOptions{Filter: filters[0]})
	if err != nil {
		return 0, err
	}
	defer relation.Close()
	return conn.Int(ctx, "SELECT count(*) FROM ("+relation.SQL+")"+where)
}
