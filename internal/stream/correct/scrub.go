package correct

import (
	"context"

	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/table/erase"
	"serac/internal/table/lake"
)

// scrub finishes an erasure whose epoch is published: it destroys the snapshots
// and files that still hold the rows. That needs no condition, so whichever
// instance starts next can do it. The checkpoints go last, after one that no
// longer names the erased files, since a path can hold a partition's value.
func scrub(ctx context.Context, j *job.Job) error {
	if !j.State.Scrubbing {
		return nil
	}
	for _, key := range j.State.Scrub {
		s, err := j.StoredTable(j.State.Sinks[key])
		if err != nil {
			return err
		}
		err = j.Retry(ctx, "destroy the old files of "+s.String(), func(ctx context.Context) error {
			if err := s.Reload(ctx); err != nil || s.Table == nil {
				return err
			}
			return scrubTable(ctx, j, s.Table)
		})
		if err != nil {
			return err
		}
	}
	j.State.Scrub = nil
	if err := j.Recommit(ctx); err != nil {
		return err
	}
	err := j.Retry(ctx, "destroy the old checkpoints", func(ctx context.Context) error {
		table, err := j.Store.Table().Reload(ctx)
		if err != nil {
			return err
		}
		var refs []string
		for _, ref := range table.Refs() {
			if ref.Name != lake.MainBranch {
				refs = append(refs, ref.Name)
			}
		}
		if table, err = table.RemoveSnapshots(ctx, nil, refs); err != nil {
			return err
		}
		return scrubTable(ctx, j, table)
	})
	if err != nil {
		return err
	}
	j.State.Scrubbing = false
	return j.Recommit(ctx)
}

// scrubTable deletes files of any age, so it first makes sure that no newer instance is writing any.
func scrubTable(ctx context.Context, j *job.Job, table *lake.Table) error {
	if overtaken, err := j.Store.Overtaken(ctx); err != nil {
		return err
	} else if overtaken {
		return checkpoint.ErrFenced
	}
	_, err := erase.Scrub(ctx, table)
	return err
}
