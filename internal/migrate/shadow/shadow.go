// Package shadow compares a Hive-style folder with a table, partition by partition,
// and keeps the verdicts. The table is read through its real scan, and the folder
// without any of the table's manifests. It must not know flags or terminals.
package shadow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/suggest"
	"serac/internal/input/sniff"
	"serac/internal/migrate/hive"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Options narrow a comparison.
type Options struct {
	Where syntax.Text
	// Derived computes, from the table's columns, the partition columns that only the folder has.
	Derived  []Derived
	Ignore   []string
	Samples  int // rows of each side, for each of the first partitions that differ
	Text     sniff.Options
	Zone     *time.Location // the session's, in which sample rows show instants
	Progress hive.Progress
}

// Derived is a partition column, and an expression for it.
type Derived struct {
	Name string
	SQL  syntax.Text
}

// Result is a verdict. Its JSON is what --format json prints.
type Result struct {
	Folder   string `json:"folder"`
	Table    string `json:"table"`
	Snapshot *int64 `json:"snapshot_id"`
	Where    string `json:"where,omitempty"`
	// LeftOut are the folder's partitions that Where rules out whole.
	LeftOut    []string `json:"partitions_left_out,omitempty"`
	Equal      bool     `json:"equal"`
	Days       int      `json:"equal_days_in_a_row"` // set by Record
	Partitions int      `json:"partitions"`
	FolderRows int64    `json:"folder_rows"`
	TableRows  int64    `json:"table_rows"`
	// Columns were compared. Missing are the folder's that the table lacks, which is a difference.
	Columns     []string     `json:"columns"`
	Missing     []string     `json:"columns_missing_from_table"`
	NotCompared []string     `json:"columns_not_compared"`
	Differences []Difference `json:"differences"`
	Notes       []string     `json:"notes"`
}

// Difference is one partition that differs.
type Difference struct {
	Partition  string `json:"partition"`
	FolderRows int64  `json:"folder_rows"`
	TableRows  int64  `json:"table_rows"`
	// Columns is empty if each column has the same values, but in other rows.
	Columns      []ColumnDifference `json:"columns"`
	OnlyInFolder []json.RawMessage  `json:"only_in_folder"`
	OnlyInTable  []json.RawMessage  `json:"only_in_table"`

	values []*string
}

// ColumnDifference is a column whose NULLs or other values differ.
type ColumnDifference struct {
	Name         string `json:"name"`
	FolderNulls  int64  `json:"folder_nulls"`
	TableNulls   int64  `json:"table_nulls"`
	ValuesDiffer bool   `json:"values_differ"`
}

// comparison is one run.
type comparison struct {
	Result
	conn   *duck.Conn
	table  *lake.Table
	names  *lake.Names
	folder *hive.Folder
	opts   Options

	keys    []arrow.Field // for each of the folder's; one with no name is ignored
	groups  []arrow.Field // the keys that are not
	columns []arrow.Field // the other columns to compare, in types that hold both sides' values
	derived string        // the items that add Derived to a SELECT *
}

// Compare reads both sides in full.
func Compare(ctx context.Context, conn *duck.Conn, t *lake.Table, dir string, opts Options) (result *Result, err error) {
	c := &comparison{conn: conn, table: t, opts: opts}
	c.folder, err = hive.List(ctx, t.Catalog(), dir)
	if err != nil {
		return nil, err
	}
	c.names, err = c.folder.Names(t)
	if err != nil {
		return nil, err
	}
	c.Result = Result{Folder: c.folder.Root, Table: t.Ident().String(), Where: opts.Where.String(),
		Missing: []string{}, NotCompared: []string{}, Differences: []Difference{}, Notes: []string{}}
	if head := t.Head(); head != nil {
		c.Snapshot = &head.ID
	}
	if !opts.Where.Empty() {
		c.opts.Where, err = sqltree.PlannableCondition(ctx, conn, opts.Where)
		if err != nil {
			return nil, err
		}
	}
	if err := c.bindKeys(ctx); err != nil {
		return nil, err
	}
	filter, err := c.narrow(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.folder.CheckAdopted(ctx, t); err != nil {
		return nil, err
	}
	content, err := c.readFolder(ctx)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	folderRows, err := content.Select(ctx, hive.Target{Names: c.names, Columns: slices.Concat(c.groups, c.columns), Keys: c.keys})
	if err != nil {
		return nil, err
	}
	c.Notes = append(c.Notes, content.Notes()...)
	scan, err := tableio.Scan(ctx, conn, t, tableio.ScanOptions{Filter: filter})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; or if the file was adopted and the folder has changed since, run serac migrate --sync", err)
	}
	if err != nil {
		return nil, err
	}
	defer scan.Close()
	if _, err := c.bind(ctx, folderRows); err != nil {
		return nil, fmt.Errorf("--where must hold on the folder too, so it can use only the columns that are compared: %w", err)
	}
	return &c.Result, c.compare(ctx, c.filtered(folderRows), c.filtered(c.widened(scan.SQL)))
}

func (c *comparison) ignored(name string) bool {
	return slices.ContainsFunc(c.opts.Ignore, func(other string) bool { return strings.EqualFold(other, name) })
}

// bindKeys finds what, in the table, stands for each of the folder's partition columns.
func (c *comparison) bindKeys(ctx context.Context) error {
	for _, d := range c.opts.Derived {
		if !slices.ContainsFunc(c.folder.Keys, func(key string) bool { return strings.EqualFold(key, d.Name) }) {
			return fmt.Errorf("--partition names %s, but the folder is partitioned by (%s)", d.Name, strings.Join(c.folder.Keys, ", "))
		}
	}
	for _, m := range c.names.Match(c.folder.KeyFields()) {
		key := arrow.Field{Type: arrow.BinaryTypes.String, Nullable: true}
		switch i := slices.IndexFunc(c.opts.Derived, func(d Derived) bool { return strings.EqualFold(d.Name, m.Field.Name) }); {
		case c.ignored(m.Field.Name), m.Column != nil && c.ignored(m.Column.Name):
			c.NotCompared = append(c.NotCompared, m.Field.Name)
		case i >= 0 && m.Column != nil:
			return fmt.Errorf("table %s has the column %s itself; leave out --partition", c.Table, m.Column.Name)
		case i >= 0:
			query := c.opts.Derived[i].SQL.Wrap("SELECT (", "\n) AS "+duck.Ident(m.Field.Name)+" FROM ("+c.standIn()+")")
			columns, err := c.conn.Describe(ctx, query.String())
			if err != nil {
				return sqltree.Blame(err, query)
			}
			schema, err := tableio.SchemaOf(columns)
			if err != nil {
				return err
			}
			key = schema.Field(0)
			c.derived += ", (" + c.opts.Derived[i].SQL.String() + "\n) AS " + duck.Ident(key.Name)
		case m.Column != nil:
			key = *m.Column
		default:
			return fmt.Errorf("the folder is partitioned by %s, and table %s has no such column; "+
				"say how it follows from the table's, as in --partition '%[1]s=CAST(event_time AS DATE)', or give --ignore %[1]s",
				m.Field.Name, c.Table)
		}
		c.keys = append(c.keys, key)
		if key.Name != "" {
			c.groups = append(c.groups, key)
		}
	}
	return nil
}

func (c *comparison) standIn() string { return tableio.StandIn(c.table.Schema(), 0, false) }

// bind checks the condition on some rows, and returns the query that has it.
func (c *comparison) bind(ctx context.Context, rows string) (string, error) {
	if c.opts.Where.Empty() {
		return rows, nil
	}
	query := c.opts.Where.Wrap("SELECT * FROM ("+rows+") WHERE (", "\n)")
	_, err := c.conn.Describe(ctx, query.String())
	return query.String(), sqltree.Blame(err, query)
}

func (c *comparison) filtered(rows string) string {
	if c.opts.Where.Empty() {
		return rows
	}
	return "SELECT * FROM (" + rows + ") WHERE (" + c.opts.Where.String() + "\n)"
}

// narrow applies the condition to both sides' files, so that one which is still being written is not opened.
func (c *comparison) narrow(ctx context.Context) (lake.Filter, error) {
	query, err := c.bind(ctx, "SELECT *"+c.derived+" FROM ("+c.standIn()+")")
	if err != nil || c.opts.Where.Empty() {
		return lake.Filter{}, err
	}
	keys := slices.Clone(c.keys)
	for k := range keys {
		keys[k].Name = cmp.Or(keys[k].Name, fmt.Sprint("_serac_ignored_", k))
	}
	c.LeftOut, err = c.folder.Narrow(ctx, c.conn, keys, c.opts.Where.String())
	if err != nil {
		return lake.Filter{}, err
	}
	if len(c.folder.Partitions) == 0 {
		return lake.Filter{}, errors.New("--where leaves no partition of the folder, so there is nothing to compare; widen it")
	}
	return tableio.Filters(ctx, c.conn, query, c.table.Schema())[0], nil
}

// readFolder also chooses the columns to compare.
func (c *comparison) readFolder(ctx context.Context) (*hive.Content, error) {
	text, err := c.folder.TextOptions(c.table, c.opts.Text, c.opts.Zone.String())
	if err != nil {
		return nil, err
	}
	content, err := c.folder.Read(ctx, c.conn, c.folder.Partitions, hive.ReadOptions{Text: text, Progress: c.opts.Progress})
	if err != nil {
		return nil, err
	}
	if err := c.chooseColumns(content); err != nil {
		content.Close()
		return nil, err
	}
	return content, nil
}

func (c *comparison) chooseColumns(content *hive.Content) error {
	known := slices.Clone(c.folder.Keys)
	for _, f := range slices.Concat(content.Fields, c.table.Schema().Fields()) {
		known = append(known, f.Name)
	}
	for _, name := range c.opts.Ignore {
		if !slices.ContainsFunc(known, func(other string) bool { return strings.EqualFold(other, name) }) {
			return fmt.Errorf("--ignore names %s, which neither side has; %s", name, suggest.Hint(name, known))
		}
	}
	content.Omit(func(f arrow.Field) bool {
		m := c.names.Match([]arrow.Field{f})[0]
		isKey := slices.ContainsFunc(c.folder.Keys, func(key string) bool { return strings.EqualFold(key, f.Name) })
		if m.Column == nil && !isKey && c.ignored(f.Name) {
			c.NotCompared = append(c.NotCompared, f.Name)
		}
		return c.ignored(f.Name) || m.Column == nil && isKey || m.Column != nil && c.ignored(m.Column.Name)
	})
	gaps, err := content.Gaps(c.names)
	if err != nil {
		return fmt.Errorf("%w; to compare the other columns, give --ignore", err)
	}
	for _, column := range c.table.Schema().Fields() {
		switch {
		case slices.ContainsFunc(c.groups, func(key arrow.Field) bool { return key.Name == column.Name }):
		case content.Covers(c.names, column):
			c.columns = append(c.columns, column)
		case !slices.Contains(c.NotCompared, column.Name):
			c.NotCompared = append(c.NotCompared, column.Name)
		}
	}
	for _, g := range gaps {
		switch {
		case g.New:
			c.Missing = append(c.Missing, g.Name())
		case g.Dropped:
			c.NotCompared = append(c.NotCompared, g.Name())
		default: // or a DOUBLE that was stored as a FLOAT would seem equal
			widen(c.columns, g.Path, g.Field.Type)
		}
	}
	for _, f := range slices.Concat(c.groups, c.columns) {
		c.Columns = append(c.Columns, f.Name)
	}
	if len(c.columns) == 0 {
		return fmt.Errorf("the folder's files and table %s have no column in common; check the two names", c.Table)
	}
	return nil
}

func widen(fields []arrow.Field, path []string, to arrow.DataType) {
	i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == path[0] })
	if i < 0 {
		return
	}
	if children := slices.Clone(lake.Children(fields[i].Type)); len(path) > 1 {
		widen(children, path[1:], to)
		to = lake.WithChildren(fields[i].Type, children)
	}
	fields[i].Type = to
}

// widened gives the table's rows the columns and types of the folder's.
func (c *comparison) widened(scan string) string {
	var items []string
	for _, f := range slices.Concat(c.groups, c.columns) {
		items = append(items, tableio.CastSQL(duck.Ident(f.Name), f)+" AS "+duck.Ident(f.Name))
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (SELECT *" + c.derived + " FROM (" + scan + "))"
}
