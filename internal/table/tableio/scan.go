// Package tableio moves rows between Iceberg tables and DuckDB: lake says which
// files make up a table, and DuckDB reads and writes their Parquet. It commits
// nothing, and must not know the user's SQL dialect or jobs.
package tableio

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// ScanOptions narrow a scan. The zero value reads everything at the head.
type ScanOptions struct {
	Snapshot *lake.Snapshot // nil for the head of main
	Schema   *arrow.Schema  // the columns to read, by field id; nil for the table's current ones
	// Filter skips files, not rows.
	Filter lake.Filter
	// RowIDs adds the column RowID.
	RowIDs bool
	// Sized has DuckDB plan for as many rows as the files hold, where it would take them for one, and build a join on them.
	Sized bool
	// Unused lists, by name, columns that need not be fetched. They keep their place and type, and a query that reads one fails.
	Unused []string
	// Rows holds for each row that is needed. Some of the others may be left out.
	Rows lake.Filter
}

// RowID names the BIGINT column that tells a relation's rows apart: the index of
// the row's file in Tasks, above the row's position in that file.
const RowID = "_serac_row"

const positionBits = 40

// ByFile is an expression over RowID that gives a row the value for its file. There is one for each of Tasks.
func ByFile(values []string) string {
	return fmt.Sprintf("[%s][(%s >> %d) + 1]", strings.Join(values, ","), RowID, positionBits)
}

// Relation is a table's rows as DuckDB can read them, until Close.
type Relation struct {
	// SQL is a SELECT with the table's columns and its deletes applied.
	SQL string
	// Tasks are the files read, and Skipped counts those that the filter ruled out.
	Tasks   []lake.Task
	Skipped int

	deleted []lake.Positions // of Tasks
	bitmaps []int64
	claim   *duck.Relation
	parent  string
	dir     string
}

// FilesRead returns how many data files the relation reads.
func (r *Relation) FilesRead() int { return len(r.Tasks) }

// Close removes what was staged, in memory and on the local disk.
func (r *Relation) Close() {
	for _, number := range r.bitmaps {
		bitmaps.Delete(number)
	}
	if r.claim != nil {
		r.claim.Close()
	}
	if r.dir != "" {
		_ = os.RemoveAll(r.dir) // it is inside the database's temporary folder, which goes too
	}
}

func (r *Relation) tempDir() (dir string, err error) {
	if r.dir == "" {
		r.dir, err = os.MkdirTemp(r.parent, "scan-")
	}
	return r.dir, err
}

// Scan plans a read of a table.
func Scan(ctx context.Context, conn *duck.Conn, t *lake.Table, opts ScanOptions) (*Relation, error) {
	snapshot := opts.Snapshot
	if snapshot == nil {
		snapshot = t.Head()
	}
	plan, err := t.Plan(ctx, snapshot, opts.Filter)
	if err != nil {
		return nil, err
	}
	r, err := Read(ctx, conn, t, plan.Tasks, opts)
	if err != nil {
		return nil, err
	}
	r.Skipped = plan.Skipped
	return r, nil
}

// Read is Scan for files that are already chosen. It ignores Snapshot and Filter.
func Read(ctx context.Context, conn *duck.Conn, t *lake.Table, tasks []lake.Task, opts ScanOptions) (*Relation, error) {
	deleted, err := t.Deleted(ctx, tasks)
	if err != nil {
		return nil, err
	}
	return read(ctx, conn, t, tasks, deleted, opts)
}

func read(
	ctx context.Context, conn *duck.Conn, t *lake.Table, tasks []lake.Task, deleted []lake.Positions, opts ScanOptions,
) (*Relation, error) {
	s := &scanner{conn: conn, table: t, relation: &Relation{parent: conn.DB().TempDir()}, columns: t.Schema().Fields(), rowIDs: opts.RowIDs}
	s.unused, s.rows, s.sized = opts.Unused, opts.Rows, opts.Sized
	if opts.Schema != nil {
		s.columns = opts.Schema.Fields()
	}
	if opts.RowIDs && slices.ContainsFunc(s.columns, func(f arrow.Field) bool { return strings.EqualFold(f.Name, RowID) }) {
		return nil, fmt.Errorf("table %s has a column %s, a name that Serac needs; rename it", t.Ident(), RowID)
	}
	var err error
	s.relation.SQL, err = s.build(ctx, tasks, deleted)
	if err != nil {
		s.relation.Close()
		return nil, err
	}
	return s.relation, nil
}

// scanner builds the SQL of one relation. Inside it a column is named for its
// field id, so a user's names cannot clash with DuckDB's virtual columns.
type scanner struct {
	conn     *duck.Conn
	table    *lake.Table
	relation *Relation
	columns  []arrow.Field
	unused   []string
	rows     lake.Filter
	rowIDs   bool
	sized    bool
	layouts  []lake.Layout // of the relation's Tasks
}

// source is one file on its way into a read_parquet call.
type source struct {
	lake.Layout
	task    lake.Task
	deleted lake.Positions
}

func (s *scanner) build(ctx context.Context, tasks []lake.Task, deleted []lake.Positions) (string, error) {
	if len(tasks) == 0 {
		return s.project(ctx, "SELECT "+s.emptyColumns()+" WHERE false")
	}
	layouts, err := s.table.Layouts(ctx, lake.FilesOf(tasks), s.part(tasks, deleted), s.relation.tempDir)
	if err != nil {
		return "", err
	}
	sources := make([]source, len(tasks))
	for i := range tasks {
		sources[i] = source{layouts[i], tasks[i], deleted[i]}
	}
	var parts []string
	for _, group := range GroupBy(sources, func(f source) string {
		// Files without deletes stay clear of the joins.
		return fmt.Sprint(layoutKey(f.Layout), f.deleted.Count() > 0, len(f.task.EqualityDeletes) > 0)
	}) {
		part, err := s.readGroup(ctx, group)
		if err != nil {
			return "", fmt.Errorf("read table %s: %w", s.table.Ident(), err)
		}
		parts = append(parts, part)
	}
	rows := strings.Join(parts, " UNION ALL ")
	if s.sized { // given a schema, read_parquet ignores explicit_cardinality
		claim := s.conn.DB().Register(arrow.NewSchema([]arrow.Field{{Name: RowID, Type: arrow.PrimitiveTypes.Int64}}, nil))
		s.relation.claim, claim.Claims = claim, RowsIn(lake.FilesOf(tasks))
		rows += " UNION ALL BY NAME FROM " + claim.SQL()
	}
	return s.project(ctx, rows)
}

func (s *scanner) emptyColumns() string {
	items := []string{"CAST(NULL AS BIGINT) AS " + RowID}
	for _, f := range s.stored() {
		items = append(items, NullSQL(f)+" AS "+columnOf(f))
	}
	return strings.Join(items, ", ")
}

// project gives the columns their names. One of a type that cannot be read fails
// only the queries that use it.
func (s *scanner) project(ctx context.Context, inner string) (_ string, err error) {
	var items []string
	for _, f := range s.columns {
		value := columnOf(f)
		if name, ok := unsupportedType(f); ok {
			message := fmt.Sprintf("column %s of table %s has the type %s, which Serac cannot read; select the other columns",
				f.Name, s.table.Ident(), name)
			value = "CAST(error(" + duck.Literal(message) + ") AS VARCHAR)"
		} else if s.leftOut(f) {
			value = s.notFetched(f)
		} else if lake.Exactly(f) {
			if value, err = s.exactValue(ctx, f); err != nil {
				return "", err
			}
		}
		items = append(items, value+" AS "+duck.Ident(f.Name))
	}
	if s.rowIDs {
		items = append(items, RowID)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (" + inner + ")", nil
}

// readGroup reads files that are laid out alike, and removes their deleted rows.
func (s *scanner) readGroup(ctx context.Context, group []source) (string, error) {
	r := s.relation
	first := len(r.Tasks)
	layouts := make([]lake.Layout, len(group))
	for i, f := range group {
		r.Tasks, r.deleted, layouts[i] = append(r.Tasks, f.task), append(r.deleted, f.deleted), f.Layout
	}
	s.layouts = append(s.layouts, layouts...)
	equality, err := s.planEqualityDeletes(ctx, r.Tasks[first:])
	if err != nil {
		return "", err
	}
	extra := append(equality.dataColumns,
		fmt.Sprintf("(CAST(file_index AS BIGINT) + %d) * %d + file_row_number AS %s", first, int64(1)<<positionBits, RowID))
	items := []string{"d." + RowID}
	for _, f := range s.stored() {
		item := "d." + columnOf(f)
		if lake.Reserved(f) {
			extra = append(extra, inherited(f, lake.FilesOf(r.Tasks[first:]))+" AS inherited_"+columnOf(f))
			item = fmt.Sprintf("coalesce(d.%s, d.inherited_%[1]s) AS %[1]s", columnOf(f))
		}
		items = append(items, item)
	}
	rows, err := readParquet(layouts, slices.Concat(s.stored(), equality.hiddenFields), extra)
	if err != nil {
		return "", err
	}
	sql := "SELECT " + strings.Join(items, ", ") + " FROM (" + rows + ") d" + equality.joins
	if group[0].deleted.Count() > 0 {
		deleted, err := r.marked(ctx, s.conn, RowID, func(task int) (none lake.Positions) {
			if task < first {
				return none
			}
			return group[task-first].deleted
		})
		return "SELECT * FROM (" + sql + ") WHERE NOT " + deleted, err
	}
	return sql, nil
}

// GroupBy keeps the order in which keys first appear.
func GroupBy[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, ok := index[k]; !ok {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}
