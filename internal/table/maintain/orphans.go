package maintain

import (
	"context"
	"slices"
	"strings"
	"time"

	"serac/internal/table/lake"
)

// DefaultOrphanAge is how old a file must be, unless told otherwise, to count as an orphan.
const DefaultOrphanAge = 72 * time.Hour

// Orphans lists the files that the table does not refer to and that were last
// written before olderThan. Table.DeleteFiles removes them.
//
// A job that was killed between its checkpoint and its commit needs its pending
// files however long it stays down. They were written at about the time of its
// marked snapshot or later, so data files that new are spared.
func Orphans(ctx context.Context, t *lake.Table, olderThan time.Time) ([]lake.StoredFile, error) {
	jobs, err := markers(t)
	if err != nil {
		return nil, err
	}
	pendingFrom := olderThan
	for _, m := range jobs {
		var from time.Time
		if s := m.snapshot(t); s != nil {
			from = s.Time.Add(-time.Hour)
		}
		if from.Before(pendingFrom) {
			pendingFrom = from
		}
	}
	files, err := t.Unreferenced(ctx)
	return slices.DeleteFunc(files, func(f lake.StoredFile) bool {
		mayBePending := strings.HasSuffix(f.Path, ".parquet") && !lake.IsStaged(f.Path) && !f.Modified.Before(pendingFrom)
		return mayBePending || !f.Modified.Before(olderThan)
	}), err
}
