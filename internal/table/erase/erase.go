// Package erase removes rows from everywhere that a table keeps them: the head,
// tags and branches, old snapshots, files behind deletes, manifest bounds and
// orphans. The steps are separate so that a job can run them as an epoch:
//
//	Preview, CleanRefs, PlanMain and its commit, Scrub, Verify
//
// Conditions are DuckDB's SQL over the table's current columns, and are never
// stored. It must not know statements or jobs.
package erase

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Outlook is what an erasure would do to a table.
type Outlook struct {
	Rows       int64 // that match at the head
	StoredRows int64 // that match in any snapshot's files, copies and deleted ones included
	// Refs are the tags and branches, other than main and restore points, with a match in their files.
	Refs []string
	// Snapshots counts those that will be lost or replaced by a clean copy.
	Snapshots     int
	RestorePoints []string // all of which will be lost
	// Adopted are files outside the table's folder that have a match and will stay as they are.
	Adopted []string
	// DroppedColumns are in older files, where no condition can judge them.
	DroppedColumns []string
}

// Preview changes nothing.
func Preview(ctx context.Context, conn *duck.Conn, t *lake.Table, conditionSQL string) (o Outlook, err error) {
	if err := t.CheckDeletable(); err != nil {
		return o, err
	}
	files, err := t.FilesWithValues(ctx)
	if err != nil {
		return o, err
	}
	matches, err := tableio.StoredMatches(ctx, conn, t, files, conditionSQL)
	if err != nil {
		return o, err
	}
	for _, path := range slices.Sorted(maps.Keys(matches)) {
		o.StoredRows += matches[path].Count()
		if !t.Owns(path) {
			o.Adopted = append(o.Adopted, path)
		}
	}
	o.DroppedColumns = t.DroppedColumns()
	untouched := map[int64]bool{}
	for _, ref := range t.Refs() {
		if ref.IsRestorePoint() {
			o.RestorePoints = append(o.RestorePoints, ref.Name)
			continue
		}
		plan, err := t.Plan(ctx, t.Snapshot(ref.SnapshotID), lake.Filter{})
		if err != nil {
			return o, err
		}
		holding := slices.DeleteFunc(plan.Tasks, func(task lake.Task) bool { return matches[task.File.Path()].Count() == 0 })
		if len(holding) == 0 {
			untouched[ref.SnapshotID] = true
		} else if ref.Name != lake.MainBranch {
			o.Refs = append(o.Refs, ref.Name)
		} else {
			o.Rows, err = countVisible(ctx, conn, t, holding, conditionSQL)
		}
		if err != nil {
			return o, err
		}
	}
	o.Snapshots = len(t.Snapshots()) - len(untouched)
	return o, nil
}

func countVisible(ctx context.Context, conn *duck.Conn, t *lake.Table, tasks []lake.Task, conditionSQL string) (int64, error) {
	rows, err := tableio.Read(ctx, conn, t, tasks, tableio.ScanOptions{})
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	return conn.Int(ctx, "SELECT count(*) FROM ("+rows.SQL+") WHERE ("+conditionSQL+"\n)")
}

// PlanMain writes the files for a clean head and returns the change, with how many
// visible rows it takes out. Even a change with no files may need its commit: see Needed.
// It passes over the files named in leaving, which that commit must remove.
func PlanMain(ctx context.Context, conn *duck.Conn, t *lake.Table, conditionSQL string, leaving ...string) (lake.Change, int64, error) {
	return planSnapshot(ctx, conn, t, t.Head(), conditionSQL, leaving...)
}

func planSnapshot(ctx context.Context, conn *duck.Conn, t *lake.Table, s *lake.Snapshot, conditionSQL string, leaving ...string,
) (c lake.Change, rows int64, err error) {
	plan, err := t.Plan(ctx, s, lake.Filter{})
	if err != nil {
		return c, 0, err
	}
	plan.Tasks = slices.DeleteFunc(plan.Tasks, func(task lake.Task) bool { return slices.Contains(leaving, task.File.Path()) })
	matches, err := tableio.StoredMatches(ctx, conn, t, lake.FilesOf(plan.Tasks), conditionSQL)
	if err != nil {
		return c, 0, err
	}
	// An equality delete file holds the keys of deleted rows, and goes only once nothing needs it.
	tasks := slices.DeleteFunc(plan.Tasks, func(task lake.Task) bool {
		return matches[task.File.Path()].Count() == 0 && len(task.EqualityDeletes) == 0
	})
	c, err = tableio.PlanRewriteWithout(ctx, conn, t, tasks, matches)
	if err != nil {
		return c, 0, err
	}
	c.Clean = true
	before, err := tableio.CountRows(ctx, conn, t, tasks)
	return c, before - tableio.RowsIn(c.Add), err
}

// Needed reports whether committing a change that was planned on a snapshot would remove anything.
func Needed(ctx context.Context, t *lake.Table, s *lake.Snapshot, c lake.Change) (bool, error) {
	if len(c.Remove) > 0 {
		return true, nil
	}
	return t.HasTraces(ctx, s)
}

// CleanRefs moves each tag, and each branch but main, to a copy without the rows,
// and drops the restore points. It makes several commits, and is safe to repeat.
func CleanRefs(ctx context.Context, conn *duck.Conn, t *lake.Table, conditionSQL string) (*lake.Table, error) {
	cleaned := map[string]int64{} // where each ref was left
	return latest(ctx, t, func(t *lake.Table) (*lake.Table, error) {
		var restorePoints []string
		for _, ref := range t.Refs() {
			if ref.IsRestorePoint() {
				restorePoints = append(restorePoints, ref.Name)
			} else if ref.Name != lake.MainBranch && cleaned[ref.Name] != ref.SnapshotID {
				var err error
				t, err = cleanRef(ctx, conn, t, ref, conditionSQL)
				if err != nil {
					return nil, err
				}
				ref, _ = t.Ref(ref.Name)
				cleaned[ref.Name] = ref.SnapshotID
			}
		}
		return t.RemoveSnapshots(ctx, nil, restorePoints)
	})
}

func cleanRef(ctx context.Context, conn *duck.Conn, t *lake.Table, ref lake.Ref, conditionSQL string) (*lake.Table, error) {
	s := t.Snapshot(ref.SnapshotID)
	c, _, err := planSnapshot(ctx, conn, t, s, conditionSQL)
	if err != nil {
		return nil, err
	}
	if needed, err := Needed(ctx, t, s, c); err != nil || !needed {
		return t, err
	}
	c.Branch = ref.Name
	return t.Land(ctx, c)
}

// latest runs a step on the table's newest version until no other writer gets in its way.
func latest(ctx context.Context, t *lake.Table, step func(*lake.Table) (*lake.Table, error)) (after *lake.Table, err error) {
	err = lake.Retry(ctx, func() error {
		now, err := t.Reload(ctx)
		if err != nil {
			return err
		}
		if now.UUID() != t.UUID() {
			return fmt.Errorf("table %s was replaced by another during the erasure; run it again", t.Ident())
		}
		after, err = step(now)
		return err
	})
	return after, err
}

// Reading is what Verify found.
type Reading struct {
	Files   int
	Matches int64
	// Unread are files that a writer has not finished.
	Unread []string
}

// Verify reads back every file of rows that the table refers to or has in its
// folder, with no deletes applied.
func Verify(ctx context.Context, conn *duck.Conn, t *lake.Table, conditionSQL string) (r Reading, err error) {
	loose, err := t.Unreferenced(ctx)
	if err != nil {
		return r, err
	}
	t, err = t.Reload(ctx)
	if err != nil {
		return r, err
	}
	files, err := t.FilesWithValues(ctx)
	if err != nil {
		return r, err
	}
	for _, stored := range loose {
		if lake.IsStaged(stored.Path) {
			r.Unread = append(r.Unread, stored.Path)
		} else if strings.HasSuffix(stored.Path, ".parquet") {
			f, err := t.LooseFile(stored.Path)
			if err != nil {
				return r, err
			}
			files = append(files, f)
		}
	}
	matches, err := tableio.StoredMatches(ctx, conn, t, files, conditionSQL)
	for _, positions := range matches {
		r.Matches += positions.Count()
	}
	r.Files = len(files)
	return r, err
}
