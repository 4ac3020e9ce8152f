package correct

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/stream/checkpoint"
	"serac/internal/stream/engine"
	"serac/internal/stream/job"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/erase"
	"serac/internal/table/tableio"
)

// commitErasure is the epoch that takes the rows out of each main and of the open windows.
func (e *erasing) commitErasure(ctx context.Context) error {
	if err := Restore(ctx, e.Job); err != nil {
		return err
	}
	if e.RefillDue() || e.Edited() {
		if err := e.refill(ctx); err != nil {
			return err
		}
	}
	if e.partlyFolded() {
		if _, err := FoldLate(ctx, e.Job); err != nil {
			return err
		}
	}
	if err := e.separateProvisional(ctx); err != nil {
		return err
	}
	if err := LoadHistories(ctx, e.Job); err != nil {
		return err
	}
	if err := e.recomputeWindows(ctx); err != nil {
		return err
	}
	if err := e.cleanStates(ctx); err != nil {
		return err
	}
	if err := e.Forget(ctx, e.refilled); err != nil {
		return err
	}
	for _, t := range e.targets {
		if err := e.Retry(ctx, "erase from "+t.String(), func(ctx context.Context) error { return e.cleanTable(ctx, t) }); err != nil {
			return err
		}
		e.State.Scrub = append(e.State.Scrub, t.key)
		if !slices.Contains(e.Tables, t.Sink) {
			e.Include(t.Sink) // the job file no longer writes it
		}
	}
	for _, q := range e.recomputed {
		if key := q.Writer.Sink.Key(); !slices.Contains(e.State.Scrub, key) {
			e.State.Scrub = append(e.State.Scrub, key)
		}
	}
	e.State.Outbox = nil // it is text, which the condition cannot test
	e.State.Operation, e.State.Erased, e.State.Scrubbing = "erase", e.Epoch()+1, true
	if err := e.Commit(ctx, job.RenewOpen); err != nil || !e.RefillDue() {
		return err
	}
	return e.refill(ctx)
}

// refill is an epoch that computes the queries again that are due.
func (e *erasing) refill(ctx context.Context) error {
	if err := Refill(ctx, e.Job); err != nil {
		return err
	}
	return e.Commit(ctx, job.RenewOpen)
}

// separateProvisional writes the provisional rows anew if someone has compacted them in with
// others. The erasure can then replace their files whole, and no file is changed twice in its epoch.
func (e *erasing) separateProvisional(ctx context.Context) error {
	mixed := false
	for _, q := range e.Queries {
		if q.Into == nil || q.Into.Sink.State.Provisional == nil {
			continue
		}
		s := q.Into.Sink
		if err := e.Retry(ctx, "read "+s.String(), func(ctx context.Context) error {
			files, err := checkpoint.Locate(ctx, s.Table, *s.State.Provisional)
			mixed = mixed || files == nil
			return err
		}); err != nil {
			return err
		}
	}
	if !mixed {
		return nil
	}
	return e.Commit(ctx, job.RenewOpen)
}

// cleanStates takes the rows out of the open windows. If that splits a session, the closed windows over it
// are corrected in an epoch of their own, so that no file is changed twice in the erasure's.
func (e *erasing) cleanStates(ctx context.Context) error {
	replay, swapped := e.Engine.Replay(), false
	for _, q := range e.Queries {
		if !q.Windowed() {
			if err := e.cleanStages(ctx, q); err != nil {
				return err
			}
			swapped = swapped || q.Writer.Rows() > 0
			continue
		}
		var swap engine.Swap
		err := e.Retry(ctx, "rebuild the open windows", func(ctx context.Context) (err error) {
			swap, err = e.cleanState(ctx, replay, q)
			return err
		})
		if err != nil {
			return err
		}
		if _, err := swapRows(ctx, e.Job, q, swap, false); err != nil {
			return err
		}
		swapped = swapped || len(swap.Ranges) > 0
	}
	if !swapped {
		return nil
	}
	return e.Commit(ctx, job.RenewOpen)
}

// cleanStages takes the rows out of each part of a query's state that has the condition's columns, unless it is to be refilled.
func (e *erasing) cleanStages(ctx context.Context, q *job.Query) error {
	if slices.Contains(e.refilled, q) {
		return nil
	}
	for _, stage := range q.Stateful() {
		condition := e.Where.String()
		if stage.Kind == plan.Window && !e.judgesStage(ctx, stage) {
			condition = "false"
		}
		if err := e.Engine.Remove(ctx, stage, condition); err != nil {
			return err
		}
		if err := e.Engine.State(stage).Rewrite(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (e *erasing) cleanState(ctx context.Context, replay *engine.Replay, q *job.Query) (swap engine.Swap, err error) {
	rebuilt := e.rebuilds(ctx, q)
	if rebuilt {
		swap, err = e.rebuild(ctx, replay, q)
		if _, refused := errors.AsType[*job.Refusal](err); refused && e.judgesState(ctx, q) {
			rebuilt, err = false, nil
		}
	}
	for _, stage := range q.Stages {
		if err == nil && !rebuilt && e.judgesStage(ctx, stage) {
			err = e.Engine.Remove(ctx, stage, e.Where.String())
		}
		if err == nil {
			err = e.Engine.State(stage).Rewrite(ctx)
		}
	}
	return swap, err
}

// rebuild makes a query's open windows again from the history that will be left.
func (e *erasing) rebuild(ctx context.Context, replay *engine.Replay, q *job.Query) (engine.Swap, error) {
	p := NewPast(e.Job, counted)
	defer p.Close()
	if err := e.Engine.Distrust(ctx, q.Query, doomed{Past: p, erasing: e}); err != nil {
		return engine.Swap{}, err
	}
	p.counts = e.left(ctx)
	return replay.Rebuild(ctx, q.Query, p, func(swap engine.Swap) (bool, error) {
		if NotFolded(q) != "" {
			return false, nil
		}
		if err := lookAtSink(ctx, e.Job, q); err != nil {
			return false, err
		}
		may := Unfoldable(e.Job, q) == "" && mayReplace(q, swap) == nil
		if !may {
			e.Log(q.Into.Sink.String() + " cannot be folded, so its closed windows lack the parts of a session that the erasure has split")
		}
		return may, nil
	})
}

// cleanTable cleans a table's tags and branches, and plans the change of its main.
func (e *erasing) cleanTable(ctx context.Context, t *erasedTable) error {
	table, err := erase.CleanRefs(ctx, e.Conn, t.Table, t.condition)
	if err != nil {
		return err
	}
	t.Table = table
	if table.Head() == nil {
		return nil
	}
	provisional, renewed := t.State.Provisional, []string(nil)
	if provisional != nil && t.TakesResults() {
		renewed = provisional.Files
	}
	change, rows, err := erase.PlanMain(ctx, e.Conn, table, t.condition, renewed...)
	if err != nil {
		return err
	}
	pending := &checkpoint.Erasure{Seen: lastSequence(table)}
	for _, file := range change.Remove {
		pending.Remove = append(pending.Remove, file.Path())
	}
	if pending.Add, err = iceberg.Encode(table, change.Add); err != nil {
		return err
	}
	t.Erasure, t.rows = pending, max(t.rows, rows)
	if provisional != nil && renewed == nil { // unfinished lines stay provisional in their new files
		provisional.Files = slices.DeleteFunc(provisional.Files, func(path string) bool { return slices.Contains(pending.Remove, path) })
		for _, file := range change.Add {
			if strings.HasPrefix(file.Name(), tableio.ProvisionalPrefix) {
				provisional.Files = append(provisional.Files, file.Path())
			}
		}
	}
	for _, s := range e.Streams {
		switch {
		case s.History == nil || s.History.Sink != t.Sink:
		case s.EventTime >= 0:
			return e.recount(ctx, s, t.condition)
		default:
			s.State.History.Erased += rows
		}
	}
	return nil
}

// recount lowers the rows that a fold expects for each day of a history by those erased.
func (e *erasing) recount(ctx context.Context, s *job.Stream, condition string) error {
	written, err := writtenBy(s.History)
	if err != nil {
		return err
	}
	h := history{conn: e.Conn}
	defer h.release()
	var counts [2]map[int64]int64
	for i, where := range []string{"true", condition} {
		written.narrowed = where
		sql, err := h.where(ctx, written, "true")
		if err != nil {
			return err
		}
		if counts[i], err = h.countDays(ctx, s, sql); err != nil {
			return err
		}
	}
	for day, erased := range counts[1] {
		if _, kept := s.State.History.Days[day]; kept && s.State.History.Days[day] == counts[0][day] { // a day that was not whole stays so
			s.State.History.Days[day] -= erased
		}
	}
	return nil
}

// verify reads everything back.
func (e *erasing) verify(ctx context.Context) error {
	var left []string
	for _, t := range e.targets {
		var reading erase.Reading
		if err := e.Retry(ctx, "read back "+t.String(), func(ctx context.Context) (err error) {
			reading, err = erase.Verify(ctx, e.Conn, t.Table, t.condition)
			return err
		}); err != nil {
			return err
		}
		e.receipt.Tables = append(e.receipt.Tables, Erased{t.String(), t.rows, reading.Files, reading.Matches})
		if reading.Matches > 0 {
			left = append(left, t.String())
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("matching rows are still in %s. Either an open window wrote them again, so erase by the source's own columns first, "+
			"or someone else wrote the table meanwhile; then run this erase again", strings.Join(left, ", "))
	}
	return nil
}
