package state

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
)

func connect(t *testing.T) *duck.Conn {
	db, err := duck.Open(duck.Config{Zone: "America/New_York"})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	conn, err := db.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func byName(wanted, _ []duck.Column) (map[string]string, error) {
	names := map[string]string{}
	for _, column := range wanted {
		names[strings.ToLower(column.Name)] = column.Name
	}
	return names, nil
}

func numbered(from, to int) string {
	return fmt.Sprintf("SELECT make_timestamptz(range) AS serac_time, 'k' || range %% 9000 AS serac_key, range AS n FROM range(%d, %d)", from, to)
}

func sameRows(t *testing.T, conn *duck.Conn, want, got string) {
	t.Helper()
	text := func(sql string) [][]string {
		rows, err := conn.Strings(t.Context(), "SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM ("+sql+")")
		require.NoError(t, err)
		return rows
	}
	require.Equal(t, text(want), text(got))
}

// reopen restores copies of some saved files.
func reopen(t *testing.T, conn *duck.Conn, shape string, runs []Run, dir string) *Store {
	copies := t.TempDir()
	require.NoError(t, os.CopyFS(copies, os.DirFS(dir)))
	s, err := New(t.Context(), conn, shape)
	require.NoError(t, err)
	s.Partials = map[string]string{"a": "min", "b": "max"}
	require.NoError(t, s.Restore(t.Context(), runs, copies, byName))
	return s
}

func TestEveryTypeComesBackFromAFileAsItWas(t *testing.T) {
	conn, ctx, dir := connect(t), t.Context(), t.TempDir()
	const all = `SELECT make_timestamptz(0) AS serac_time, * EXCLUDE (empty_struct), [{'a': hugeint, 'u': "union", 'e': small_enum}] AS deep,
		map {'x': "interval"} AS spans, union_value(big := hugeint) AS wide, -0.0::DOUBLE AS zero, 'nan'::FLOAT AS nan FROM test_all_types()`
	s, err := New(ctx, conn, all)
	require.NoError(t, err)
	require.NoError(t, s.Append(ctx, all, false))
	runs, err := s.Save(ctx, dir)
	require.NoError(t, err)
	sameRows(t, conn, all, reopen(t, conn, all, runs, dir).All())
}

func TestAPartialOfEveryTypeComesBackFromAFile(t *testing.T) {
	conn, ctx := connect(t), t.Context()
	require.NoError(t, conn.Exec(ctx, "CREATE TABLE every AS SELECT * EXCLUDE (empty_struct) FROM test_all_types()"))
	columns, err := conn.Describe(ctx, "FROM every")
	require.NoError(t, err)
	for _, column := range columns {
		partials := "SELECT make_timestamptz(0) AS serac_time, min(x) EXPORT_STATE AS a, max(x) EXPORT_STATE AS b, " +
			"arg_max(x, n) EXPORT_STATE AS c FROM (SELECT " + duck.Ident(column.Name) + " AS x, rowid AS n FROM every) GROUP BY n"
		s, err := New(ctx, conn, partials)
		if err != nil { // a job keeps rows for such a type
			continue
		}
		t.Run(column.Name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, s.Append(ctx, partials, false))
			runs, err := s.Save(ctx, dir)
			require.NoError(t, err)
			const results = "SELECT finalize(combine_aggr(a)), finalize(combine_aggr(b)), finalize(combine_aggr(c)) FROM ("
			sameRows(t, conn, results+partials+")", results+reopen(t, conn, partials, runs, dir).All()+")")
		})
	}
}

func TestAStoreHoldsItsRowsInOrderThroughDropsSavesAndRestores(t *testing.T) {
	conn, ctx, dir, random := connect(t), t.Context(), t.TempDir(), rand.New(rand.NewPCG(1, 2))
	s, err := New(ctx, conn, numbered(0, 0))
	require.NoError(t, err)
	from, to := 0, 0
	for range 80 {
		switch random.IntN(4) {
		case 0:
			from += random.IntN((to-from)/2 + 1)
			require.NoError(t, s.DropBefore(ctx, int64(from)))
		case 1:
			runs, err := s.Save(ctx, dir)
			require.NoError(t, err)
			if random.IntN(3) == 0 {
				s = reopen(t, conn, numbered(0, 0), runs, dir)
			}
		default:
			more := 1 + random.IntN(1<<random.IntN(8))
			require.NoError(t, s.Append(ctx, numbered(to, to+more), false))
			to += more
		}
		require.EqualValues(t, to-from, s.Rows())
		sameRows(t, conn, numbered(from, to), s.All())
		middle := (from + to) / 2
		sameRows(t, conn, numbered(from, middle), s.Within(eventtime.Range{From: eventtime.Never, To: int64(middle)}))
	}
}

func TestASaveWritesOnlyWhatChangedInFewFiles(t *testing.T) {
	conn, ctx, dir := connect(t), t.Context(), t.TempDir()
	s, err := New(ctx, conn, numbered(0, 0))
	require.NoError(t, err)
	save := func(from, to int) []Run {
		require.NoError(t, s.Append(ctx, numbered(from, to), false))
		runs, err := s.Save(ctx, dir)
		require.NoError(t, err)
		return runs
	}
	first := save(0, 2000)
	require.Equal(t, first, save(0, 0))
	for i := range 20 {
		require.NoError(t, s.DropBefore(ctx, int64(i*70)))
		runs := save(2000+i, 2001+i)
		require.Equal(t, first[0].Name, runs[0].Name)
		require.LessOrEqual(t, len(runs), 5)
		require.FileExists(t, filepath.Join(dir, runs[len(runs)-1].Name))
	}
	require.NoError(t, s.DropBefore(ctx, 5000))
	require.Empty(t, save(0, 0))
}

func TestAKeyIsFoundInRunsOfEverySize(t *testing.T) {
	conn, ctx := connect(t), t.Context()
	s, err := New(ctx, conn, numbered(0, 0))
	require.NoError(t, err)
	const last = 3*indexedRows + 9500
	for _, part := range [][2]int{{0, 3 * indexedRows}, {3 * indexedRows, last - 500}, {last - 500, last}} {
		_, err = s.Save(ctx, t.TempDir())
		require.NoError(t, err)
		require.NoError(t, s.Append(ctx, numbered(part[0], part[1]), false))
	}
	for _, from := range []int{0, 9100, 40000} {
		require.NoError(t, s.DropBefore(ctx, int64(from)))
		require.NoError(t, s.Gather(ctx, "found", "SELECT unnest(['k7', 'k4500', 'k7', 'none']) AS serac_key"))
		sameRows(t, conn, numbered(from, last)+" WHERE serac_key IN ('k7', 'k4500')", "FROM found ORDER BY n")
	}
}

func TestALargeRunOfPartialsIsCutWithoutLosingARow(t *testing.T) {
	conn, ctx, dir := connect(t), t.Context(), t.TempDir()
	s, err := New(ctx, conn, numbered(0, 0))
	require.NoError(t, err)
	s.Unordered = true
	const rows = sortedRows + 1000
	require.NoError(t, s.Append(ctx, numbered(0, rows)+" ORDER BY hash(n)", false))
	_, err = s.Save(ctx, dir)
	require.NoError(t, err)
	for _, from := range []int{10, 500, rows - 20} {
		require.NoError(t, s.DropBefore(ctx, int64(from)))
		require.EqualValues(t, rows-from, s.Rows())
		sameRows(t, conn, numbered(from, from+5), s.Within(eventtime.Range{From: 0, To: int64(from + 5)}))
	}
	runs, err := s.Save(ctx, dir)
	require.NoError(t, err)
	sameRows(t, conn, numbered(rows-20, rows), "FROM ("+reopen(t, conn, numbered(0, 0), runs, dir).All()+") ORDER BY n")
}
