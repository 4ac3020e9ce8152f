package job_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// world is a job file, its input and its warehouse.
type world struct {
	t       *testing.T
	dir     string
	sql     string
	step    func(*world, attempt) error // what a sweep disturbs
	note    string                      // for failures
	session *session.Session            // for looking at the tables
}

func newWorld(t *testing.T, sql string) *world { return &world{t: t, dir: t.TempDir(), sql: sql} }

func (w *world) append(name string, lines ...string) {
	path := filepath.Join(w.dir, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	require.NoError(w.t, err)
	for _, line := range lines {
		_, err = f.WriteString(line + "\n")
		require.NoError(w.t, err)
	}
	require.NoError(w.t, f.Close())
}

type RunOptions = run.Options

// attempt is one process's life.
type attempt struct {
	job.Options
	RunOptions
	hook lake.Hook
}

func (w *world) open(hook lake.Hook) (*session.Session, error) {
	return session.Open(context.Background(), session.Options{Warehouse: filepath.Join(w.dir, "warehouse"), Hook: hook})
}

func (w *world) with(a attempt, use func(*job.Job) error) error {
	statements, err := syntax.Parse(&syntax.File{Name: "test.sql", Text: w.sql})
	if err != nil {
		return err
	}
	s, err := w.open(a.hook)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	a.Path = filepath.Join(w.dir, "test.sql")
	j, err := job.Load(context.Background(), s, statements, a.Options)
	if err != nil {
		return err
	}
	defer j.Close()
	return use(j)
}

func (w *world) try(a attempt) error {
	return w.with(a, func(j *job.Job) error {
		_, err := run.Run(context.Background(), j, a.RunOptions)
		return err
	})
}

func (w *world) run(a attempt) *run.Summary {
	w.t.Helper()
	var summary *run.Summary
	require.NoError(w.t, w.with(a, func(j *job.Job) (err error) {
		summary, err = run.Run(context.Background(), j, a.RunOptions)
		return err
	}), w.sql)
	return summary
}

func (w *world) status() (status *job.Status) {
	w.t.Helper()
	require.NoError(w.t, w.with(attempt{}, func(j *job.Job) (err error) {
		status, err = j.Status(context.Background())
		return err
	}))
	return status
}

func (w *world) table(name string) *lake.Table {
	w.t.Helper()
	table, err := w.load(name)
	require.NoError(w.t, err)
	return table
}

func (w *world) load(name string) (*lake.Table, error) {
	w.t.Helper()
	if w.session == nil {
		var err error
		w.session, err = w.open(nil)
		require.NoError(w.t, err)
		w.t.Cleanup(w.close)
	}
	catalog, ident, err := w.session.Resolve(syntax.Name{Parts: strings.Split(name, ".")})
	require.NoError(w.t, err)
	return catalog.Load(context.Background(), ident)
}

// rows gives some expressions of each row of a table, joined by commas, in the order of that text.
func (w *world) rows(name, expressions string) []string {
	w.t.Helper()
	table, ctx := w.table(name), context.Background()
	relation, err := tableio.Scan(ctx, w.session.Duck(), table, tableio.ScanOptions{})
	require.NoError(w.t, err)
	defer relation.Close()
	cells, err := w.session.Duck().Strings(ctx, "SELECT COLUMNS(*)::VARCHAR FROM (SELECT "+expressions+" FROM ("+relation.SQL+"))")
	require.NoError(w.t, err)
	rows := []string{}
	for _, row := range cells {
		rows = append(rows, strings.Join(row, ","))
	}
	slices.Sort(rows)
	return rows
}

// rewrite compacts a table as another engine would: into new files, with no regard for the job.
func (w *world) rewrite(name string) {
	w.t.Helper()
	table, ctx := w.table(name), context.Background()
	relation, err := tableio.Scan(ctx, w.session.Duck(), table, tableio.ScanOptions{})
	require.NoError(w.t, err)
	defer relation.Close()
	files, err := tableio.Write(ctx, w.session.Duck(), table, relation.SQL, tableio.WriteOptions{})
	require.NoError(w.t, err)
	if len(files) > 0 {
		_, err = table.Commit(ctx, lake.Change{Add: files, Remove: lake.FilesOf(relation.Tasks), Rewrite: true})
		require.NoError(w.t, err)
	}
}

func sorted(rows ...string) []string {
	rows = append([]string{}, rows...)
	slices.Sort(rows)
	return rows
}

func (w *world) close() {
	if w.session != nil {
		require.NoError(w.t, w.session.Close())
		w.session = nil
	}
}

func agree([]string, bool) error { return nil }

func (w *world) tryFold(a attempt) error {
	return w.with(a, func(j *job.Job) error {
		_, _, err := correct.Fold(context.Background(), j, agree)
		return err
	})
}

func (w *world) fold(a attempt) (folded []correct.Folded) {
	w.t.Helper()
	require.NoError(w.t, w.with(a, func(j *job.Job) (err error) {
		_, folded, err = correct.Fold(context.Background(), j, agree)
		return err
	}), w.sql)
	return folded
}

func (w *world) rewind(a attempt, target correct.Target) error {
	return w.with(a, func(j *job.Job) error {
		_, err := correct.Rewind(context.Background(), j, target, agree)
		return err
	})
}
