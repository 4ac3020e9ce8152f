// Package inspect gathers what the dashboard shows of jobs and tables. It only
// reads, needs no job file, and must not know HTTP or HTML.
package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Name is a table's catalog, namespace and name.
type Name []string

func nameOf(c *lake.Catalog, id lake.Ident) Name {
	return slices.Concat([]string{c.Name()}, id.Namespace, []string{id.Name})
}

// String spells the name for a statement.
func (n Name) String() string {
	if len(n) > 2 && n[0] == lake.DefaultCatalog {
		n = n[1:]
	}
	parts := make([]string, len(n))
	for i, part := range n {
		parts[i] = tableio.QuoteIfNeeded(part)
	}
	return strings.Join(parts, ".")
}

// JobName is a job, and the catalog that has its checkpoints.
type JobName struct{ Catalog, Name string }

// Warehouse lists what the catalogs hold.
type Warehouse struct {
	Jobs   []JobName
	Tables []Name
	// Problems has a sentence for each catalog that could not be listed.
	Problems []string
}

// List reads names only, so it stays quick however many tables there are.
func List(ctx context.Context, s *session.Session) (w Warehouse) {
	for _, name := range s.CatalogNames() {
		catalog, _ := s.Catalog(name)
		if err := w.add(ctx, catalog); err != nil {
			w.Problems = append(w.Problems, fmt.Sprintf("The catalog %s could not be listed: %v", name, err))
		}
	}
	return w
}

func (w *Warehouse) add(ctx context.Context, catalog *lake.Catalog) error {
	tables, err := catalog.AllTables(ctx)
	for _, id := range tables {
		if job, ok := checkpoint.JobOf(id); ok {
			w.Jobs = append(w.Jobs, JobName{catalog.Name(), job})
		}
		w.Tables = append(w.Tables, nameOf(catalog, id))
	}
	return err
}

func catalogNamed(s *session.Session, name string) (*lake.Catalog, error) {
	if catalog, ok := s.Catalog(name); ok {
		return catalog, nil
	}
	return nil, fmt.Errorf("the catalog %s %w here; declare it in a file of CREATE CATALOG, and give that to --init", name, lake.ErrNoTable)
}

func load(ctx context.Context, s *session.Session, name Name) (*lake.Table, error) {
	if len(name) < 3 {
		return nil, fmt.Errorf("table %s %w", name, lake.ErrNoTable)
	}
	catalog, err := catalogNamed(s, name[0])
	if err != nil {
		return nil, err
	}
	return catalog.Load(ctx, lake.Ident{Namespace: name[1 : len(name)-1], Name: name[len(name)-1]})
}

// newest runs a query, whose table is called "recent", over the files that were last added to a
// table: enough of them to hold some number of rows. It reports whether that was all of them.
func newest(ctx context.Context, s *session.Session, t *lake.Table, rows int64, query string) (cells [][]string, whole bool, err error) {
	plan, err := t.Plan(ctx, t.Head(), lake.Filter{})
	if err != nil {
		return nil, false, err
	}
	from := len(plan.Tasks)
	for ; from > 0 && (rows > 0 || plan.Tasks[from-1].File.Sequence() == plan.Tasks[from].File.Sequence()); from-- {
		rows -= plan.Tasks[from-1].File.Rows()
	}
	recent, err := tableio.Read(ctx, s.Duck(), t, plan.Tasks[from:], tableio.ScanOptions{RowIDs: true})
	if err != nil {
		return nil, false, err
	}
	defer recent.Close()
	cells, err = s.Duck().Strings(ctx, "WITH recent AS ("+recent.SQL+") FROM ("+query+")")
	return cells, from == 0, err
}
