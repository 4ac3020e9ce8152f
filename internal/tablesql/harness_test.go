package tablesql

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/base/render"
	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
)

// client is one `serac sql` on a warehouse.
type client struct {
	*testing.T
	warehouse   string
	runner      *Runner
	rows, notes bytes.Buffer
}

func newClient(t *testing.T) *client { return openClient(t, session.Options{Warehouse: t.TempDir()}) }

func openClient(t *testing.T, opts session.Options) *client {
	s, err := session.Open(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	c := &client{T: t, warehouse: opts.Warehouse}
	c.runner = New(s)
	return c
}

func (c *client) Result(r Result) error {
	return render.Rows(&c.rows, render.Options{Format: render.CSV, Zone: r.Zone}, r.Columns, r.Rows)
}

func (c *client) Notice(text string) { c.notes.WriteString(text + "\n") }

// hooked opens a second client on the same warehouse.
func (c *client) hooked(hook lake.Hook) *client {
	return openClient(c.T, session.Options{Warehouse: c.warehouse, Hook: hook})
}

// beforeCommit returns a client whose first n commits each let another writer in first.
func (c *client) beforeCommit(n int, other string) *client {
	return c.hooked(func(op, _ string, call func() error) error {
		if op == "commit" && n > 0 {
			n--
			c.run(other)
		}
		return call()
	})
}

func (c *client) try(sql string) error {
	statements, err := c.runner.Parse(&syntax.File{Text: sql})
	c.notes.Reset()
	for _, st := range statements {
		c.rows.Reset()
		if err := c.runner.Run(c.Context(), st, c); err != nil {
			return err
		}
	}
	return err
}

// run returns the rows of the last statement as sorted lines of CSV.
func (c *client) run(sql string) []string {
	c.Helper()
	require.NoError(c, c.try(sql), sql)
	lines := strings.Split(c.rows.String(), "\n")
	if len(lines) <= 2 {
		return nil
	}
	return slices.Sorted(slices.Values(lines[1 : len(lines)-1]))
}

func (c *client) want(sql string, rows ...string) {
	c.Helper()
	require.Equal(c, rows, c.run(sql), sql)
}

func (c *client) table(name string) *lake.Table {
	c.Helper()
	t, err := c.runner.newBinding().load(c.Context(), syntax.Name{Parts: strings.Split(name, ".")})
	require.NoError(c, err)
	return t
}

// files lists those in the warehouse whose names end a certain way.
func (c *client) files(suffix string) (paths []string) {
	c.Helper()
	require.NoError(c, filepath.WalkDir(c.warehouse, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
