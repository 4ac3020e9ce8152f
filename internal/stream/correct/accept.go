package correct

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// planAccept marks each table that someone has changed as the one to go on from.
func (j *rewinder) planAccept(ctx context.Context, tables map[string]*iceberg.Sink) (*rewinding, error) {
	if err := j.refuseAccept(ctx, tables); err != nil {
		return nil, err
	}
	r := &rewinding{next: j.State.Clone(), snapshot: j.Store.Table().Head()}
	for _, key := range slices.Sorted(maps.Keys(tables)) {
		s, state := tables[key], r.next.Sinks[key]
		outcome := "what it has lost will not be written again"
		switch {
		case j.ahead.epochs[key] > 0:
			outcome = fmt.Sprintf("rows that it gained in epochs %d to %d may be written again, and so be DOUBLED",
				j.Last.Epoch+1, j.ahead.epochs[key])
		case state.Pending != nil:
		case state.Previous == nil || j.unchanged(j.State, key, s.Table) && findable(ctx, s.Table, state.Provisional):
			continue
		}
		outcome = " stays as it is; " + outcome
		if again, err := j.writeAgain(r.next, s); err != nil {
			return nil, err
		} else if again {
			outcome, state.ForeignBounds = " is written again, whole, by the next run", nil
		}
		r.plan, r.next.Ended = append(r.plan, "  "+s.String()+outcome), false
		if s.Table == nil || s.Table.UUID() != state.UUID {
			*state = checkpoint.Sink{Name: state.Name}
			continue
		}
		pending := &checkpoint.Pending{Reset: &checkpoint.Reset{Seen: lastSequence(s.Table)}}
		marker := checkpoint.Look(s.Table, j.Name).Marker
		if owed := state.Pending; owed != nil && (marker == nil || marker.Epoch < j.Last.Epoch) {
			pending.CompleteThrough = owed.CompleteThrough
			for _, rows := range owed.Remove {
				pending.Remove = append(pending.Remove, checkpoint.Lenient(s.Table, rows))
			}
			var kept []int
			for i, encoded := range owed.Add {
				file, err := s.Table.DecodeFile(encoded)
				if err != nil {
					return nil, err
				}
				if exists, err := s.Table.FileExists(ctx, file.Path()); err != nil {
					return nil, err
				} else if exists {
					pending.Add, kept = append(pending.Add, encoded), append(kept, i)
				}
			}
			pending.Layers = checkpoint.LayersOf(owed.Layers, kept)
			if _, err := checkpoint.Reshaped(s.Table, owed.Columns); err == nil {
				pending.Columns = owed.Columns
			} else if owed.Columns != nil {
				return nil, job.Refuse("the last epoch's rows do not fit the columns that %s has now; rewind without --accept", s)
			}
		}
		state.Previous, state.Pending = marker, pending
		if j.ahead.epochs[key] > 0 { // the windows that were open then have been written since, and stay
			state.Provisional = nil
		} else if state.Provisional != nil {
			*state.Provisional = checkpoint.Lenient(s.Table, *state.Provisional)
		}
	}
	if len(r.plan) == 0 {
		return &rewinding{plan: []string{fmt.Sprintf("Every table is as job %s left it; there is nothing to accept.", j.Name)}}, nil
	}
	r.plan = append([]string{fmt.Sprintf("Job %s goes on from epoch %d.", j.Name, j.Last.Epoch)}, r.plan...)
	if j.ahead.any() {
		r.plan = slices.Insert(r.plan, 0, j.ahead.explain(j))
		return r, j.numberAfterAhead(ctx, r, tables)
	}
	return r, nil
}

// writeAgain has the next run level a table with what its rows come from. It tells whether that is still there.
func (j *rewinder) writeAgain(next *checkpoint.Checkpoint, table *iceberg.Sink) (again bool, err error) {
	for _, s := range j.Streams {
		state := next.Sources[s.Key()]
		if state == nil || !s.KeepsRowsIn(state, table) {
			continue
		}
		for _, q := range next.Queries {
			if q.Filled != "" && slices.Contains(q.Sources, s.Key()) {
				q.Filled = checkpoint.Outdated
			}
		}
		if !s.Traits.Database {
			return false, nil
		}
		return true, s.CopyAgain(state)
	}
	if job.Forgetful(next, j.Together(func(q *job.Query) bool { return q.Writer.Sink.Key() == table.Key() })...) != nil {
		return false, nil
	}
	for _, q := range next.Queries {
		if q.Filled != "" && q.Sink == table.Key() {
			q.Filled, again = checkpoint.Outdated, true
		}
	}
	return again, nil
}

func findable(ctx context.Context, table *lake.Table, rows *checkpoint.Rows) bool {
	if rows == nil {
		return true
	}
	_, err := checkpoint.Locate(ctx, table, *rows)
	stop := (*checkpoint.Stop)(nil)
	return !errors.As(err, &stop)
}
