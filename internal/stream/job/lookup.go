package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/suggest"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
	"serac/internal/stream/planner"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/stream/state"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// lookup is an Iceberg table that queries read, copied into DuckDB so that a
// batch does not scan its files again. Each epoch refreshes it.
type lookup struct {
	iceberg.Name
	schema  *arrow.Schema // as planned; read by field id, so a later rename changes nothing
	uuid    string
	columns []duck.Column
	copy    string // the name of DuckDB's table
	copied  string // the table and snapshot that it holds
	copies  int64  // how often it has been copied
}

// plannerTables implements planner.Tables.
type plannerTables struct{ *Job }

func (t plannerTables) Find(ctx context.Context, name syntax.Name, others []string) (string, []duck.Column, error) {
	l, err := t.addLookup(ctx, name, others)
	if err != nil {
		return "", nil, err
	}
	return l.Key(), l.columns, nil
}

func (t plannerTables) Mention(source *plan.Node, at syntax.Name) error {
	return t.checkHints(t.StreamOf(source), at)
}

func (t plannerTables) Stored(planned *plan.Query) ([]string, error) {
	return t.Queries[slices.IndexFunc(t.Queries, func(q *Query) bool { return q.Query == planned })].Into.Stored()
}

func (j *Job) addLookup(ctx context.Context, name syntax.Name, others []string) (*lookup, error) {
	if j.connected[strings.ToLower(name.String())] != nil {
		return nil, syntax.Errorf(name.Pos, "%s keeps no rows, so no query can read it; use a view", name)
	}
	resolved, err := iceberg.Resolve(j.Session, name)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(j.lookups, func(l *lookup) bool { return l.Key() == resolved.Key() }); i >= 0 {
		return j.lookups[i], nil
	}
	l := &lookup{Name: resolved}
	table, err := resolved.Catalog.Load(ctx, resolved.Ident)
	switch declared := j.FindTable(resolved); {
	case err == nil:
		l.schema, l.uuid = table.Schema(), table.UUID()
	case !errors.Is(err, lake.ErrNoTable):
		return nil, err
	case declared != nil:
		l.schema = declared.Definition.Schema
	default:
		return nil, unknownName(name, others)
	}
	if l.columns, err = duck.ColumnsOf(l.schema.Fields()); err != nil {
		return nil, syntax.Errorf(name.Pos, "%s: %v", name, err)
	}
	j.lookups = append(j.lookups, l)
	return l, nil
}

// openLookups makes an empty copy of each table that the plan looks rows up in, and forgets the others.
func (j *Job) openLookups(ctx context.Context) (plan.Rows, error) {
	rows, named := plan.Rows{}, j.lookups
	j.lookups = nil
	for _, l := range named {
		at := slices.IndexFunc(j.Plan.Nodes, func(node *plan.Node) bool { return node.ID == planner.LookupID(l.Key()) })
		if at < 0 {
			continue
		}
		l.copy, j.lookups = state.NewTable(), append(j.lookups, l)
		rows[j.Plan.Nodes[at]] = "SELECT * FROM " + l.copy
		if err := j.Conn.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", l.copy, duck.Definitions(l.columns))); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func unknownName(name syntax.Name, known []string) error {
	if nearest := suggest.Nearest(name.String(), known); nearest != "" {
		return syntax.Errorf(name.Pos, "%s is not a source, view or table; did you mean %s?", name, nearest)
	}
	return syntax.Errorf(name.Pos, "%s is not a source or view declared above, nor a table in the warehouse", name)
}

// refresh copies the table again if it has changed.
func (l *lookup) refresh(ctx context.Context, conn *duck.Conn) error {
	table, err := l.Catalog.Load(ctx, l.Ident)
	if errors.Is(err, lake.ErrNoTable) && l.uuid == "" {
		return nil // this job will create it
	} else if err != nil {
		return err
	}
	version := table.UUID()
	if head := table.Head(); head != nil {
		version += fmt.Sprint(head.ID)
	}
	if version == l.copied {
		return nil
	}
	// A column is known by its id while the table has that id, and else by its name.
	current, items := table.Schema().Fields(), make([]string, l.schema.NumFields())
	for i, planned := range l.schema.Fields() {
		items[i] = planned.Name
		if at := lake.FieldIndex(current, lake.FieldID(planned)); at >= 0 && table.UUID() == l.uuid {
			items[i] = current[at].Name
		}
	}
	relation, err := tableio.Scan(ctx, conn, table, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer relation.Close()
	err = conn.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE TABLE %s AS FROM %[1]s LIMIT 0; INSERT INTO %[1]s SELECT %s FROM (%s)",
		l.copy, duck.Idents(items), relation.SQL))
	if err != nil {
		return fmt.Errorf("cannot read %s for lookups; if its columns changed, start the job again: %w", l, err)
	}
	l.copied, l.copies = version, l.copies+1
	return nil
}

func (j *Job) lookupsVersion() (version int64) {
	for _, l := range j.lookups {
		version += l.copies
	}
	return version
}
