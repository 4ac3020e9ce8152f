package tableio

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/table/filestore"
	"serac/internal/table/lake"
)

type fixture struct {
	*testing.T
	conn    *duck.Conn
	catalog *lake.Catalog
}

func newFixture(t *testing.T, paths ...string) fixture {
	db, err := duck.Open(duck.Config{})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	conn, err := db.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	mapped, err := filestore.ParsePathMap(paths)
	require.NoError(t, err)
	// Each of these characters means something to a URL or to a glob.
	catalog, err := lake.OpenWarehouse(filepath.Join(t.TempDir(), "a b%20[1]*?'倉=x"), lake.Options{Paths: mapped})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, catalog.Close()) })
	return fixture{t, conn, catalog}
}

func (f fixture) schemaOf(query string) *arrow.Schema {
	f.Helper()
	columns, err := f.conn.Describe(f.Context(), query)
	require.NoError(f, err)
	schema, err := SchemaOf(columns)
	require.NoError(f, err)
	return schema
}

// create makes a table with the query's columns and rows.
func (f fixture) create(name, query string, d lake.Definition) *lake.Table {
	f.Helper()
	d.Schema = f.schemaOf(query)
	t, err := f.catalog.Create(f.Context(), lake.Ident{Namespace: []string{"db"}, Name: name}, d)
	require.NoError(f, err)
	return f.insert(t, query)
}

func (f fixture) insert(t *lake.Table, query string) *lake.Table {
	f.Helper()
	files, err := Write(f.Context(), f.conn, t, query, WriteOptions{})
	require.NoError(f, err)
	return f.commit(t, lake.Change{Add: files})
}

func (f fixture) commit(t *lake.Table, c lake.Change) *lake.Table {
	f.Helper()
	t, err := t.Commit(f.Context(), c)
	require.NoError(f, err)
	return t
}

func (f fixture) scan(t *lake.Table, opts ScanOptions) *Relation {
	f.Helper()
	r, err := Scan(f.Context(), f.conn, t, opts)
	require.NoError(f, err)
	f.Cleanup(r.Close)
	return r
}

// rows returns a query's rows as sorted lines.
func (f fixture) rows(query string) (lines []string) {
	f.Helper()
	table, err := f.conn.Strings(f.Context(), "SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM ("+query+") ORDER BY ALL")
	require.NoError(f, err)
	for _, row := range table {
		lines = append(lines, strings.Join(row, "|"))
	}
	return lines
}

func (f fixture) tableRows(t *lake.Table) []string {
	f.Helper()
	return f.rows(f.scan(t, ScanOptions{}).SQL)
}
