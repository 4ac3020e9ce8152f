package tablesql

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// fetch opens each scan that is not open yet on its tasks, with the columns that a query reads from it.
func (b *binding) fetch(ctx context.Context, query string, tasks [][]lake.Task, filters []lake.Filter) error {
	unused, err := b.unusedColumns(ctx, query, tasks)
	if err != nil {
		return err
	}
	for i, s := range b.scans {
		if s.relation != nil {
			continue
		}
		opts := tableio.ScanOptions{Schema: s.schema, RowIDs: s.rowIDs, Sized: s.joined || len(b.scans) > 1, Unused: unused[i], Rows: filters[i]}
		s.relation, err = b.read(ctx, s.table, tasks[i], opts)
		if err != nil {
			return err
		}
		if err := b.redefine(ctx, s.view, s.relation.SQL); err != nil {
			return fmt.Errorf("read table %s: %w", s.table.Ident(), err)
		}
	}
	return nil
}

// unusedColumns names none of a local table, where DuckDB skips them by itself.
func (b *binding) unusedColumns(ctx context.Context, query string, tasks [][]lake.Task) ([][]string, error) {
	schemas, remote := make([]*arrow.Schema, len(b.scans)), false
	for i, s := range b.scans {
		schemas[i] = arrow.NewSchema(nil, nil)
		if query != "" && slices.ContainsFunc(lake.FilesOf(tasks[i]), s.table.IsRemote) {
			if err := b.redefine(ctx, s.view, tableio.Marked(s.schema, i, s.rowIDs)); err != nil {
				return nil, err
			}
			schemas[i], remote = s.schema, true
		}
	}
	if !remote {
		return make([][]string, len(b.scans)), nil
	}
	return tableio.Unused(ctx, b.conn, query, schemas...), nil
}
