package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/render"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Publisher brings tables level with a committed checkpoint.
type Publisher struct {
	Store *Store
	Conn  *duck.Conn
	Warn  func(string)
	// TakenOut, if set, gets the number of rows that an epoch removes or replaces.
	TakenOut *int64
}

// Check makes sure that a table is as a checkpoint expects, and tells whether
// it is still owed the sink's pending work.
func (p Publisher) Check(ctx context.Context, c *Checkpoint, sink *Sink, table *lake.Table) (owed bool, err error) {
	name, found := table.Ident().String(), Look(table, c.Job)
	decision, unverified := Decide(found, *sink, c.Epoch, c.Nonce)
	if unverified {
		p.Warn(name + ": another engine expired the snapshot that the job last wrote, so a rollback before that expiry cannot be ruled out; " +
			"going on")
	}
	if decision == Done || decision == Publish {
		return decision == Publish && sink.Pending != nil, nil
	}
	// Whatever is odd about the table may be the work of a newer instance.
	if overtaken, err := p.Store.Overtaken(ctx); err != nil {
		return false, err
	} else if overtaken {
		return false, ErrFenced
	}
	if decision == Superseded {
		return false, Stopf("%s holds epoch %d of job %s, which %s does not: its checkpoints were lost, and going on would repeat rows. "+
			"Restore the newest copy of that table, or run `serac rewind` on the job to take the tables back to this one", name,
			found.Marker.Epoch, c.Job, p.Store.Ident())
	}
	return false, refusal(name, decision)
}

// Publish makes one attempt to give a freshly loaded table what a checkpoint
// owes it, and returns the table that holds it. After an error other than
// ErrFenced or a *Stop, reload and call it again: the attempt may have landed.
func (p Publisher) Publish(ctx context.Context, c *Checkpoint, sink *Sink, table *lake.Table) (*lake.Table, error) {
	if owed, err := p.Check(ctx, c, sink, table); err != nil || !owed {
		return table, err
	}
	table, err := Reshaped(table, sink.Pending.Columns)
	if err != nil {
		return nil, err
	}
	change, layers, err := p.removal(ctx, c, table, sink.Pending.Remove)
	if err != nil {
		return nil, err
	}
	add := sink.Pending.Add
	if erasure := sink.Pending.Erasure; erasure != nil {
		erased, current, err := erasedFiles(ctx, table, erasure)
		if err != nil {
			return nil, err
		}
		change.Clean = true
		if current {
			change.Remove, add = append(change.Remove, erased...), slices.Concat(add, erasure.Add)
		} else {
			p.Warn(table.Ident().String() + " was rewritten by someone else during an erase, and still has the rows; run serac erase again")
		}
	}
	if sink.Pending.Reset != nil {
		change.From = sink.Pending.Reset.Snapshot
		if change.From != nil && *change.From != 0 && table.Snapshot(*change.From) == nil {
			return nil, Broken(table.Ident().String(), "has lost the snapshot that a rewind was taking it back to")
		}
		if change.From != nil && ForeignSince(table, c.Job, sink.Pending.Reset.Seen) > 0 {
			return nil, Broken(table.Ident().String(), "was written by someone else during a rewind")
		}
	}
	for _, encoded := range add {
		file, err := table.DecodeFile(encoded)
		if err != nil {
			return nil, Stopf("a pending file of %s cannot be read from the checkpoint: %v", table.Ident(), err)
		}
		if exists, err := table.FileExists(ctx, file.Path()); err != nil {
			return nil, err
		} else if !exists {
			return nil, Broken(table.Ident().String(), "has lost the file "+file.Name()+" before the job could add it (were orphan files removed?)")
		}
		change.Add = append(change.Add, file)
	}
	if layers = append(layers, sink.Pending.Layers...); layers != nil {
		if change, err = p.layered(ctx, table, change, len(change.Add)-len(add), layers); err != nil {
			return nil, err
		}
	}
	return table.Commit(ctx, stamp(change, c, sink.Pending.CompleteThrough))
}

// layered has some of a change's added files, from an index on, come in layers.
func (p Publisher) layered(ctx context.Context, table *lake.Table, change lake.Change, from int, stored []Layer) (lake.Change, error) {
	if err := p.Store.fetchAll(ctx, goneFiles(stored)); err != nil {
		return change, err
	}
	layers, rest, err := p.Store.Layers(table, stored, change.Add[from:])
	if err != nil {
		return change, err
	}
	change.Add = slices.Concat(change.Add[:from], rest)
	revision := tableio.Revise(table, change)
	if err := revision.Apply(ctx, p.Conn, layers...); err != nil {
		return change, err
	}
	if revision.Unfound > 0 {
		p.Warn(fmt.Sprintf("%s lacked %s that the job had to take out; if someone else has changed them, they stay",
			table.Ident(), render.Count(revision.Unfound, "row")))
	}
	change, err = revision.Change(ctx, p.Conn)
	if p.TakenOut != nil {
		*p.TakenOut = revision.TakenOut
	}
	return change, err
}

// erasedFiles finds the files that an erasure replaces. They are not current if
// someone has since moved or deleted rows, which its copies would bring back.
func erasedFiles(ctx context.Context, table *lake.Table, erasure *Erasure) (files []lake.DataFile, current bool, err error) {
	if files, err = Locate(ctx, table, Rows{Files: erasure.Remove, Optional: true}); err != nil {
		return nil, false, err
	}
	changed := slices.ContainsFunc(table.Ancestry(table.Head().ID), func(s lake.Snapshot) bool {
		return s.Sequence > erasure.Seen && s.Operation != "append" && s.Operation != "replace"
	})
	return files, len(files) == len(erasure.Remove) && !changed, nil
}

// Locate returns the files that hold exactly these rows, or nil if they must be
// found by their ranges or values. It stops the job if neither way can find them.
func Locate(ctx context.Context, table *lake.Table, rows Rows) ([]lake.DataFile, error) {
	if len(rows.Files) == 0 {
		return nil, nil
	}
	live, err := table.Files(ctx)
	if err != nil {
		return nil, err
	}
	paths := slices.Sorted(slices.Values(rows.Files))
	files := slices.DeleteFunc(live, func(f lake.DataFile) bool {
		_, named := slices.BinarySearch(paths, f.Path())
		return !named
	})
	if len(files) == len(rows.Files) || rows.Optional {
		return files, nil
	}
	if _, ok := table.Column(rows.Field); !ok && rows.Values == nil {
		return nil, Broken(table.Ident().String(), "had rows that the job must replace rewritten by someone else, "+
			"and they cannot be told from the rest (the table has other writers, or no window_end column)")
	}
	return nil, nil
}

// removal plans, against this version of a table, the change that removes rows, and the layers for those that only their values find.
func (p Publisher) removal(ctx context.Context, c *Checkpoint, table *lake.Table, remove []Rows) (_ lake.Change, layers []Layer, _ error) {
	var whole []lake.DataFile
	var conditions []string
	for _, rows := range remove {
		files, err := Locate(ctx, table, rows)
		if err != nil {
			return lake.Change{}, nil, err
		}
		if whole = append(whole, files...); files == nil {
			layers = append(layers, rows.Values...)
		}
		if len(rows.Ranges) > 0 && (files == nil || len(remove) > 1) {
			condition, err := Condition(table, rows)
			if err != nil {
				return lake.Change{}, nil, err
			}
			conditions = append(conditions, condition)
		}
	}
	if len(conditions) == 0 {
		return lake.Change{Remove: whole}, layers, nil
	}
	change, _, err := tableio.PlanDelete(ctx, p.Conn, table, strings.Join(conditions, " OR "))
	if err != nil {
		return change, nil, err
	}
	// The provisional rows all go, also those that the conditions left in a rewritten file.
	change.Add = slices.DeleteFunc(change.Add, func(f lake.DataFile) bool {
		return len(whole) > 0 && strings.HasPrefix(f.Name(), tableio.ProvisionalPrefix) && len(OtherJobs(table, c.Job)) == 0
	})
	for _, file := range whole {
		if !slices.ContainsFunc(change.Remove, func(f lake.DataFile) bool { return f.Path() == file.Path() }) {
			change.Remove = append(change.Remove, file)
		}
	}
	return change, layers, nil
}

// Condition spells the rows' ranges over a table's present columns.
func Condition(table *lake.Table, rows Rows) (string, error) {
	field, ok := table.Column(rows.Field)
	if !ok {
		return "", Broken(table.Ident().String(), "has lost the column with its windows' bounds")
	}
	t, err := duck.TypeOf(field.Type)
	if err != nil || field.Type.ID() != arrow.TIMESTAMP {
		return "", errors.Join(err, Stopf("%s: %s is not a timestamp", table.Ident(), field.Name))
	}
	return macros.Within(duck.Ident(field.Name), t.Name, rows.Ranges), nil
}

// Lenient names rows so that removing them cannot fail, for a table whose files are not the job's any more.
func Lenient(table *lake.Table, rows Rows) Rows {
	if field, ok := table.Column(rows.Field); ok && field.Type.ID() == arrow.TIMESTAMP {
		return Rows{Field: rows.Field, Ranges: rows.Ranges}
	}
	return Rows{Files: rows.Files, Values: rows.Values, Optional: rows.Values == nil}
}
