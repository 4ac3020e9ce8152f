package maintain

import (
	"context"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// CompactGroups is Compact for files that the caller has chosen. Each group is
// rewritten by itself, toward the table's target size.
func CompactGroups(ctx context.Context, conn *duck.Conn, t *lake.Table, groups [][]lake.Task) (*Compaction, error) {
	c := &Compaction{base: t}
	for _, group := range groups {
		files, err := rewrite(ctx, conn, t, group, CompactOptions{TargetSize: t.TargetFileSize()})
		if err != nil {
			return nil, err
		}
		c.Old, c.New = append(c.Old, group...), append(c.New, files...)
	}
	return c, nil
}
