package job

import (
	"context"

	"serac/internal/stream/checkpoint"
	"serac/internal/table/erase"
	"serac/internal/table/lake"
)

// scrub finishes an erasure whose epoch is published: it destroys the snapshots
// and files that still hold the rows. That needs no condition, so whichever
// instance starts next can do it. The checkpoints go last, after one that no
// longer names the erased files, since a path can hold a partition's value.
func (j *Job) scrub(ctx context.Context) error {
	if !j.state.Scrubbing {
		return nil
	}
	for _, key := range j.state.Scrub {
		s, _, err := j.storedSink(j.state.Sinks[key])
		if err != nil {
			return err
		}
		err = j.retry(ctx, "destroy the old files of "+s.String(), func(ctx context.Context) error {
			if err := s.reload(ctx); err != nil || s.table == nil {
				return err
			}
			return j.scrubTable(ctx, s.table)
		})
		if err != nil {
			return err
		}
	}
	j.state.Scrub = nil
	if err := j.recommit(ctx); err != nil {
		return err
	}
	err := j.retry(ctx, "destroy the old checkpoints", func(ctx context.Context) error {
		table, err := j.store.Table().Reload(ctx)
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
		return j.scrubTable(ctx, table)
	})
	if err != nil {
		return err
	}
	j.state.Scrubbing = false
	return j.recommit(ctx)
}

// scrubTable deletes files of any age, so it first makes sure that no newer instance is writing any.
func (j *Job) scrubTable(ctx context.Context, table *lake.Table) error {
	if overtaken, err := j.store.Overtaken(ctx); err != nil {
		return err
	} else if overtaken {
		return checkpoint.ErrFenced
	}
	_, err := erase.Scrub(ctx, table)
	return err
}
