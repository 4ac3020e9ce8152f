package tableio

import (
	"context"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// StoredMatches returns, by path, the rows in files for which a condition is true,
// whether or not a delete hides them. It reads every file, trusting no bounds.
func StoredMatches(
	ctx context.Context, conn *duck.Conn, t *lake.Table, files []lake.DataFile, conditionSQL string,
) (map[string]lake.Positions, error) {
	tasks := make([]lake.Task, len(files))
	for i, f := range files {
		tasks[i].File = f
	}
	r, err := Read(ctx, conn, t, tasks, ScanOptions{RowIDs: true})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	hits, err := r.positions(ctx, conn, "SELECT "+RowID+" FROM ("+r.SQL+") WHERE ("+conditionSQL+"\n)")
	matches := map[string]lake.Positions{}
	for i, positions := range hits {
		if positions.Count() > 0 {
			matches[r.Tasks[i].File.Path()] = positions
		}
	}
	return matches, err
}

// PlanRewriteWithout returns the change that replaces files by ones with neither
// their deleted rows nor those in remove, which is keyed by path. Nothing is committed.
func PlanRewriteWithout(
	ctx context.Context, conn *duck.Conn, t *lake.Table, tasks []lake.Task, remove map[string]lake.Positions,
) (lake.Change, error) {
	deleted, err := t.Deleted(ctx, tasks)
	if err != nil {
		return lake.Change{}, err
	}
	files := make([]source, len(tasks))
	for i, task := range tasks {
		deleted[i].AddAll(remove[task.File.Path()])
		files[i] = source{task: task, deleted: deleted[i]}
	}
	return rewrite(ctx, conn, t, files, "")
}
