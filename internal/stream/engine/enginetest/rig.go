// Package enginetest plans and runs queries on DuckDB tables, with no source, sink or catalog.
// The table "whole" has the rows of the stream s, numbered by id; the table "changes", if there is one, has those
// of the stream c, each with a step and a weight. Any other table is a lookup.
package enginetest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
	"serac/internal/stream/planner"
)

// Rig is a database.
type Rig struct {
	T    testing.TB
	Conn *duck.Conn
	Zone *time.Location
	// General keeps queries off their faster routes.
	General bool
	// Ordered plans queries for a sink that shows the order of rows.
	Ordered bool
	TTL     int64
}

// Open makes an empty one.
func Open(t testing.TB, zone string) *Rig {
	location, err := time.LoadLocation(zone)
	require.NoError(t, err)
	db, err := duck.Open(duck.Config{Zone: zone, Threads: 1})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	conn, err := db.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	require.NoError(t, macros.Install(t.Context(), conn, func() *time.Location { return location }))
	return &Rig{T: t, Conn: conn, Zone: location}
}

// The rows of Filled begin at Start, and are half a second apart, with up to 3 s of disorder.
const (
	Start = 1_700_000_000_000_000
	Rows  = 240
)

// Filled makes one with a stream and the table dim.
func Filled(t testing.TB) *Rig {
	r := Open(t, "UTC")
	r.Exec(fmt.Sprintf(`
		CREATE TABLE whole AS SELECT range AS id, make_timestamptz(%d + range * 500000 - (hash(range) %% 7)::BIGINT * 500000) AS ts,
			nullif('k' || hash(range, 1) %% 5, 'k4') AS k, nullif((hash(range, 2) %% 20)::INT, 7) AS v, (hash(range, 3) %% 1000 / 8)::DOUBLE AS d,
			9007199254740993 + range AS big, (hash(range, 4) %% 100000 / 100)::DECIMAL(12,2) AS price,
			{'a': range %% 2, 'b': {'c': range %% 3, 'id': range}} AS p
		FROM range(%d);
		CREATE TABLE dim AS FROM (VALUES ('k0', 'red'), ('k1', 'red'), ('k1', 'blue'), ('k2', NULL)) d(k, colour)`, Start, Rows))
	return r
}

// Watermark is one under which no row of Filled is late, once so many have been read.
func Watermark(read int) int64 { return Start + int64(read-6)*500000 }

// Shorthand spells out the window functions that most tests use.
var Shorthand = strings.NewReplacer(
	"$TUMBLE", "TUMBLE(TABLE s, DESCRIPTOR(ts), INTERVAL '10' SECOND)",
	"$HOP", "HOP(TABLE s, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '10' SECOND, INTERVAL '1' SECOND)",
	"$CUMULATE", "CUMULATE(TABLE s, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '20' SECOND)",
	"$SESSION", "SESSION(TABLE s PARTITION BY k, DESCRIPTOR(ts), INTERVAL '2' SECOND)",
	"$W", "window_start, window_end").Replace

// Exec runs DuckDB's own statements.
func (r *Rig) Exec(sql string) {
	r.T.Helper()
	require.NoError(r.T, r.Conn.Exec(r.T.Context(), sql))
}

// Text parses a query of Serac's.
func (r *Rig) Text(sql string) syntax.Text {
	statements, err := syntax.Parse(&syntax.File{Text: Shorthand(sql)})
	require.NoError(r.T, err)
	return statements[0].(*syntax.Select).Query
}

// Lines returns a query's rows as sorted text.
func (r *Rig) Lines(sql string) []string {
	r.T.Helper()
	lines, err := r.tryLines(sql)
	require.NoError(r.T, err)
	return lines
}

func (r *Rig) tryLines(sql string) (lines []string, err error) {
	rows, err := r.Conn.Strings(r.T.Context(), "SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM ("+sql+")")
	for _, row := range rows {
		lines = append(lines, strings.Join(row, " | "))
	}
	slices.Sort(lines)
	return lines, err
}

// Table is the name under which later queries read the result of one.
func Table(query int) string { return fmt.Sprint("t", query) }

// Batch gives each query's rows, computed at once over the stream's rows that meet a condition.
func (r *Rig) Batch(condition string, queries ...string) (results [][]string, err error) {
	r.Exec("CREATE OR REPLACE VIEW s AS FROM whole WHERE " + condition)
	defer r.Exec("DROP VIEW s")
	for i, sql := range queries {
		_, text, _, err := sqltree.Describe(r.T.Context(), r.Conn, r.Text(sql))
		if err != nil {
			return nil, err
		}
		if err := r.Conn.Exec(r.T.Context(), "CREATE OR REPLACE TABLE "+Table(i)+" AS "+text.String()); err != nil {
			return nil, err
		}
		results = append(results, r.Lines("FROM "+Table(i)))
	}
	return results, nil
}

// Standing selects the rows of c after the changes that meet a condition.
func (*Rig) Standing(condition string) string {
	return change.Added("SELECT * EXCLUDE (step, serac_weight), sum(serac_weight)::INT AS serac_weight FROM changes WHERE " + condition + " GROUP BY ALL")
}

// Plan plans some queries, each into its Table.
func (r *Rig) Plan(queries ...string) (_ *Job, err error) {
	ctx, j := r.T.Context(), &Job{Rig: r, sql: queries, dir: r.T.TempDir(), highest: eventtime.Never, lookups: map[string]string{}}
	p := &planner.Planner{Conn: r.Conn, Zone: r.Zone, Tables: tables{j}, General: r.General}
	columns, err := r.Conn.Describe(ctx, "FROM whole")
	require.NoError(r.T, err)
	j.Source, err = p.AddSource(ctx, "s", columns, slices.IndexFunc(columns, func(c duck.Column) bool { return c.Name == "ts" }), -1)
	require.NoError(r.T, err)
	if columns, absent := r.Conn.Describe(ctx, r.Standing("true")); absent == nil {
		j.Changing, err = p.AddChanging(ctx, "c", columns, nil)
	}
	for i := 0; i < len(queries) && err == nil; i++ {
		var q *plan.Query
		q, err = p.AddQuery(ctx, r.Text(queries[i]), syntax.Pos{}, planner.Sink{Key: Table(i), Name: Table(i), Ordered: r.Ordered})
		j.Queries = append(j.Queries, q)
	}
	planned, dropped := p.Finish(ctx)
	require.NoError(r.T, dropped)
	j.Plan = planned
	return j, err
}

type tables struct{ *Job }

func (t tables) Find(ctx context.Context, name syntax.Name, _ []string) (string, []duck.Column, error) {
	for i, q := range t.Queries {
		if name.String() == Table(i) {
			return Table(i), q.Result().Columns, nil
		}
	}
	t.lookups[planner.LookupID(name.String())] = "FROM " + name.String()
	columns, err := t.Conn.Describe(ctx, "FROM "+name.String())
	return name.String(), columns, err
}

func (tables) Mention(*plan.Node, syntax.Name) error { return nil }

func (tables) AsLookup(*plan.Node) (string, bool) { return "", false }

func (tables) Versions(_, _ *plan.Node) []duck.Column { return nil }

func (tables) Mirrored(context.Context, syntax.Name) (*plan.Node, error) { return nil, nil }

func (tables) Stored(q *plan.Query) (items []string, _ error) {
	for i, column := range q.Result().Columns {
		items = append(items, fmt.Sprintf("c%d AS %s", i, duck.Ident(column.Name)))
	}
	return items, nil
}

// Routes spells a query's slots as "partials(keys)", "rows(columns)" or "held", and its other stages as their kind and sides, with " > " between them.
func Routes(q *plan.Query) string {
	var stages []string
	for _, node := range q.Stateful() {
		var slots []string
		if node.Kind != plan.Window {
			slots = []string{string(node.Kind) + "(" + sideRoutes(node) + ")"}
		}
		for _, slot := range node.Slots {
			var keys []string
			for _, key := range slot.Keys {
				if key.Name != plan.NoKey {
					keys = append(keys, key.Name)
				}
			}
			route := map[bool]string{true: "partials", false: "rows"}[slot.Aggregating] + "(" + strings.Join(keys, " ") + ")"
			slots = append(slots, map[bool]string{true: "held", false: route}[slot.Holds])
		}
		stages = append(stages, strings.Join(slots, " "))
	}
	return strings.Join(stages, " > ")
}

func sideRoutes(node *plan.Node) string {
	var sides []string
	for _, s := range node.Sides {
		route := "rows"
		switch {
		case s.Partials != nil:
			route = "partials"
		case s.Reduce != "":
			route = "reduced"
		case s.Linear:
			route = "linear"
		case s.Once:
			route = "values"
		}
		sides = append(sides, strings.TrimSpace(route+" "+s.By))
	}
	if node.Remembers && node.Kind == plan.Keyed {
		sides = append(sides, "output")
	}
	return strings.Join(sides, "; ")
}

// copyOf is a folder with the files of another.
func (r *Rig) copyOf(dir string) string {
	copied := r.T.TempDir()
	require.NoError(r.T, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// History is the stream's rows that meet a condition, of which those that meet another have changed.
type History struct{ Where, Changes string }

// Changed implements engine.History.
func (h History) Changed(context.Context, *plan.Node) (string, error) {
	return fmt.Sprintf("FROM whole WHERE (%s) AND (%s)", h.Where, h.Changes), nil
}

// Rows implements engine.History.
func (h History) Rows(_ context.Context, _ *plan.Node, times []eventtime.Range) (string, error) {
	return fmt.Sprintf("FROM whole WHERE (%s) AND %s", h.Where, macros.Within("ts", "TIMESTAMPTZ", times)), nil
}

// Covers implements engine.History.
func (History) Covers(context.Context, *plan.Node, []eventtime.Range) error { return nil }
