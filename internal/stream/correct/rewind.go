package correct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// A rewind is a new epoch whose state is that of an old one, and which owes each
// table a return to that epoch's snapshot. It goes by the checkpoints alone: the
// job file has often been mended, and need not fit them.

// Target is where a rewind goes. The zero value is the last epoch that every table still holds.
type Target struct {
	Epoch *int64
	Time  time.Time
	// Accept goes on from the tables as they are.
	Accept bool
}

// rewinder is a job that is being taken back.
type rewinder struct {
	*job.Job
	ahead ahead
}

// rewinding is a planned rewind.
type rewinding struct {
	next     *checkpoint.Checkpoint // nil if there is nothing to do
	to       *checkpoint.Checkpoint // the one that it goes back to
	snapshot *lake.Snapshot         // of the checkpoint table, with next's open windows
	replays  []replayPlan
	plan     []string
}

// Rewind takes tables, open windows and read positions back together. It returns
// what it did, or would do if confirm is nil.
func Rewind(ctx context.Context, loaded *job.Job, target Target, confirm Confirm) ([]string, error) {
	j := &rewinder{Job: loaded}
	for attempt, confirmed := 0, false; ; attempt++ {
		r, err := j.prepareRewind(ctx, target, confirm != nil)
		if err == nil && (r.next == nil || confirm == nil) {
			return r.plan, nil
		}
		if err == nil && !confirmed {
			if err := confirm(r.plan, isRunning(j.Job)); err != nil {
				return nil, err
			}
			confirmed = true
		}
		// A running instance is stopped first, or it might never leave time to gather the state.
		if err == nil && j.Last.Running && !j.owesAnything() && !j.ahead.any() {
			err = j.Recommit(ctx)
			if err == nil {
				continue
			}
		}
		if err == nil {
			err = j.commitRewind(ctx, r)
		}
		if !errors.Is(err, checkpoint.ErrFenced) || attempt == SeizeAttempts {
			if err != nil {
				return nil, err
			}
			return r.plan, nil
		}
		if err := j.Store.Discard(); err != nil {
			return nil, err
		}
	}
}

func (j *rewinder) owesAnything() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(j.State.Sinks)), func(s *checkpoint.Sink) bool { return s.Pending != nil })
}

// prepareRewind reads the job and plans. With finish, it first publishes what it can of the last epoch.
func (j *rewinder) prepareRewind(ctx context.Context, target Target, finish bool) (*rewinding, error) {
	if err := j.Retry(ctx, "read the checkpoint", func(ctx context.Context) (err error) {
		j.Last, err = j.Store.Latest(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	if j.Last == nil {
		return nil, job.Refuse("job %s has no checkpoint in this warehouse, so there is nothing to rewind", j.Name)
	}
	if err := j.RefuseOnFlink(); err != nil {
		return nil, err
	}
	j.State = j.Last.Clone()
	tables := map[string]*iceberg.Sink{}
	for key, state := range j.State.Sinks {
		s, err := j.StoredTable(state)
		if err != nil {
			return nil, err
		}
		tables[key] = s
		if finish && state.Pending != nil {
			err = j.Retry(ctx, "commit to "+s.String(), func(ctx context.Context) error { return s.Publish(ctx, j.Conn) })
		}
		if stop := (*checkpoint.Stop)(nil); err != nil && !errors.As(err, &stop) {
			return nil, err
		}
		if err := j.Retry(ctx, "read "+s.String(), s.Reload); err != nil {
			return nil, err
		}
	}
	if err := j.Retry(ctx, "read the tables", func(ctx context.Context) error { return j.findAhead(ctx, tables) }); err != nil {
		return nil, err
	}
	j.LostEpoch = j.ahead.last()
	if target.Accept {
		return j.planAccept(ctx, tables)
	}
	var r *rewinding
	err := j.Retry(ctx, "plan the rewind", func(ctx context.Context) error {
		to, snapshot, err := j.findEpoch(ctx, target, tables, finish)
		if err == nil {
			r, err = j.planRewind(ctx, to, snapshot, tables)
		}
		return err
	})
	if refusal := (*job.Refusal)(nil); errors.As(err, &refusal) { // a table may only look odd because an instance has just committed
		return nil, j.Retry(ctx, "read the checkpoint", func(ctx context.Context) error { return j.UnlessOvertaken(ctx, err) })
	}
	return r, err
}

// findEpoch reads the checkpoint to go back to. That of epoch 0 is empty, and has no snapshot.
func (j *rewinder) findEpoch(
	ctx context.Context, target Target, tables map[string]*iceberg.Sink, finished bool,
) (*checkpoint.Checkpoint, *lake.Snapshot, error) {
	epochs := j.RewindableEpochs(max(j.Last.Erased, j.ahead.erased))
	for _, snapshot := range epochs {
		epoch := checkpoint.EpochOf(snapshot, j.Name)
		if target.Epoch != nil && *target.Epoch != epoch || !target.Time.IsZero() && snapshot.Time.After(target.Time) {
			continue
		}
		c, err := j.Store.At(ctx, &snapshot)
		if err != nil || target != (Target{}) || j.allHold(c, tables, finished) {
			return c, &snapshot, err
		}
	}
	fromStart := len(epochs) > 0 && checkpoint.EpochOf(epochs[len(epochs)-1], j.Name) == 1
	switch {
	case target.Epoch != nil && *target.Epoch > j.Last.Epoch:
		return nil, nil, job.Refuse("job %s is only at epoch %d", j.Name, j.Last.Epoch)
	case j.ahead.erased > 0:
		return nil, nil, job.Refuse("%s Rows were erased in epoch %d, and going back would bring them back. Restore a later copy; "+
			"or go on with --accept, and then erase them again", j.ahead.explain(j), j.ahead.erased)
	case j.Last.Erased > 0 && (target.Epoch == nil || 0 < *target.Epoch && *target.Epoch < j.Last.Erased):
		return nil, nil, job.Refuse("job %s cannot go back before epoch %d, in which rows were erased, and its checkpoints with them; "+
			"--to 0 replays its history, and `serac backfill` computes its tables from that",
			j.Name, j.Last.Erased)
	case target == Target{} || target.Epoch != nil && *target.Epoch == 0 || target.Epoch == nil && fromStart:
		return &checkpoint.Checkpoint{Job: j.Name}, nil, nil
	}
	return nil, nil, job.Refuse("that epoch of job %s has expired. %s.snapshots lists those that are left, restore points among them; "+
		"--to 0 starts over", j.Name, j.Store.Ident())
}

// writtenIn is the last epoch, up to a checkpoint's, that wrote a table; or 0.
func writtenIn(c *checkpoint.Checkpoint, key string) int64 {
	switch s := c.Sinks[key]; {
	case s != nil && s.Pending != nil:
		return c.Epoch
	case s != nil && s.Previous != nil:
		return s.Previous.Epoch
	}
	return 0
}

// unchanged tells whether the job has not written a table since a checkpoint, and the table is sound.
func (j *rewinder) unchanged(c *checkpoint.Checkpoint, key string, table *lake.Table) bool {
	return table != nil && c.Sinks[key] != nil && table.UUID() == c.Sinks[key].UUID && checkpoint.Intact(table, j.Name) &&
		checkpoint.Look(table, j.Name).Marker.Epoch == writtenIn(c, key)
}

// allHold tells whether each table's main has everything that the job wrote up to a checkpoint.
func (j *rewinder) allHold(c *checkpoint.Checkpoint, tables map[string]*iceberg.Sink, finished bool) bool {
	for key, s := range tables {
		epoch := writtenIn(c, key)
		if epoch == 0 || j.unchanged(c, key, s.Table) {
			continue
		}
		if s.Table == nil || s.Table.UUID() != c.Sinks[key].UUID {
			return false
		}
		found := checkpoint.Look(s.Table, j.Name)
		if decision, _ := checkpoint.Decide(found, *c.Sinks[key], c.Epoch, c.Nonce); decision == checkpoint.Publish && !finished &&
			c.Epoch == j.Last.Epoch {
			continue
		}
		if !slices.ContainsFunc(found.Chain, func(snapshot lake.Snapshot) bool { return checkpoint.EpochOf(snapshot, j.Name) == epoch }) {
			return false
		}
	}
	return true
}

func (j *rewinder) planRewind(
	ctx context.Context, to *checkpoint.Checkpoint, snapshot *lake.Snapshot, tables map[string]*iceberg.Sink,
) (*rewinding, error) {
	if to.Epoch == j.Last.Epoch && !j.ahead.any() && j.allHold(to, tables, false) {
		return &rewinding{
			plan: []string{fmt.Sprintf("Every table holds epoch %d, the last one of job %s; there is nothing to take back.", to.Epoch, j.Name)},
		}, nil
	}
	r := &rewinding{next: to.Clone(), to: to, snapshot: snapshot}
	r.next.Sinks, r.next.Sources = map[string]*checkpoint.Sink{}, map[string]*checkpoint.Source{}
	if to.Epoch < j.Last.Epoch { // its rows were delivered then
		r.next.Outbox = nil
	}
	r.next.Outlets = j.Last.OutletsAfterRewind(to)
	goal := "its start"
	if snapshot != nil {
		goal = fmt.Sprintf("epoch %d, committed at %s", to.Epoch, snapshot.Time.In(j.Session.Zone()).Format(time.RFC3339))
	}
	if j.ahead.any() {
		r.plan = []string{j.ahead.explain(j)}
	}
	r.plan = append(r.plan, fmt.Sprintf("Job %s goes back from epoch %d to %s.", j.Name, max(j.Last.Epoch, j.ahead.last()), goal))
	for _, key := range slices.Sorted(maps.Keys(tables)) {
		state, note, err := j.rewindSink(to, key, tables[key])
		if err != nil {
			return nil, err
		}
		r.next.Sinks[key] = state
		if note != "" {
			r.plan = append(r.plan, "  "+tables[key].String()+", "+note)
		}
	}
	r.plan = append(r.plan, outletsAfterRewind(j.Job, to)...)
	maps.Copy(r.next.Sources, to.Clone().Sources)
	for _, name := range slices.Sorted(maps.Keys(j.State.Sources)) {
		if err := j.rewindSource(ctx, r, name, tables); err != nil {
			return nil, err
		}
	}
	// The plan is what the user reads before agreeing, so it says if the job could not go on from there.
	last, state := j.Last, j.State
	if misfit := (*job.Misfit)(nil); errors.As(j.Resume(r.next), &misfit) {
		r.plan = append(r.plan, "The job file does not fit that epoch, so a run will be refused: "+misfit.What+
			". Undo that change, or go --to 0 instead.")
	}
	j.Last, j.State = last, state
	return r, nil
}

// rewindSink plans one table's state after going back to a checkpoint.
func (j *rewinder) rewindSink(to *checkpoint.Checkpoint, key string, s *iceberg.Sink) (state *checkpoint.Sink, note string, err error) {
	now, epoch := j.State.Sinks[key], writtenIn(to, key)
	state = &checkpoint.Sink{Name: now.Name}
	if epoch > 0 {
		state = to.Clone().Sinks[key]
	}
	if s.Table == nil || s.Table.UUID() != cmp.Or(state.UUID, now.UUID) {
		if epoch > 0 {
			return nil, "", job.Refuse("%s was dropped, and epoch %d needs its rows; "+
				"a bare `serac rewind` goes back to before the job wrote it, and --accept goes on without them", s, to.Epoch)
		}
		return state, "", nil
	}
	found := checkpoint.Look(s.Table, j.Name)
	state.UUID, state.Previous, state.Pending, state.Base, state.ForeignBounds = now.UUID, found.Marker, nil, now.Base, now.ForeignBounds
	if found.Marker == nil && epoch == 0 || j.unchanged(to, key, s.Table) {
		state.Foreign = now.Foreign
		return state, "", nil
	}
	back := &lake.Snapshot{} // no rows
	switch {
	case epoch > 0:
		back = checkpoint.AsOf(s.Table, j.Name, to.Epoch)
		if back != nil && checkpoint.EpochOf(*back, j.Name) != epoch {
			back = nil
		}
	case now.Base != 0:
		back = s.Table.Snapshot(now.Base)
	}
	if back == nil {
		return nil, "", job.Refuse("%s no longer has its snapshot of epoch %d, which has expired; choose a later epoch", s, to.Epoch)
	}
	reaches := len(found.Chain) == 0 || found.Chain[len(found.Chain)-1].Parent == nil ||
		found.Chain[len(found.Chain)-1].Sequence <= back.Sequence
	if checkpoint.ForeignSince(s.Table, j.Name, back.Sequence) > 0 || !reaches && now.Foreign > back.Sequence {
		return nil, "", job.Refuse("someone else has written to %s since epoch %d, and going back would undo that too. "+
			"Undo their change first with CALL system.rollback_to_snapshot, or keep the table as it is with --accept", s, to.Epoch)
	}
	if epoch == 0 {
		state.Fields, state.Empty = nil, back.ID == 0
	}
	state.Pending = &checkpoint.Pending{
		Reset: &checkpoint.Reset{Snapshot: &back.ID, Seen: lastSequence(s.Table)}, CompleteThrough: back.Summary[checkpoint.CompleteThroughKey],
	}
	return state, fmt.Sprintf("rows: %s now, %s then", totalRows(s.Table.Head()), totalRows(back)), nil
}

func lastSequence(table *lake.Table) (sequence int64) {
	for _, snapshot := range table.Snapshots() {
		sequence = max(sequence, snapshot.Sequence)
	}
	return sequence
}

func totalRows(snapshot *lake.Snapshot) string {
	if snapshot == nil || snapshot.ID == 0 {
		return "0"
	}
	rows, err := strconv.ParseInt(snapshot.Summary["total-records"], 10, 64)
	if err != nil || cmp.Or(snapshot.Summary["total-equality-deletes"], "0") != "0" {
		return "?"
	}
	deleted, _ := strconv.ParseInt(snapshot.Summary["total-position-deletes"], 10, 64) // a table with none may not say so
	return fmt.Sprint(rows - deleted)
}

func (j *rewinder) commitRewind(ctx context.Context, r *rewinding) error {
	if names := r.next.StateFiles(); len(names) > 0 {
		fetch := func(ctx context.Context) error { return j.Store.Fetch(ctx, r.snapshot, names) }
		if err := j.Retry(ctx, "read the open windows", fetch); err != nil {
			return err
		}
	}
	for _, replay := range r.replays {
		if err := j.Retry(ctx, "gather the records to replay", func(ctx context.Context) error { return j.saveReplay(ctx, replay) }); err != nil {
			return err
		}
	}
	r.next.Operation, r.next.Running = "rewind", false
	r.next.Erased, r.next.Scrub, r.next.Scrubbing = j.Last.Erased, j.Last.Scrub, j.Last.Scrubbing
	r.next.Flink = nil // the epoch may be one at which the job was handed over
	return j.CommitAs(ctx, r.next)
}

// ParseTime reads a time that a user typed. One without an offset is in the job's zone.
func ParseTime(ctx context.Context, j *job.Job, text string) (time.Time, error) {
	micros, err := j.Conn.Int(ctx, "SELECT epoch_us(CAST("+duck.Literal(text)+" AS TIMESTAMPTZ))")
	return time.UnixMicro(micros), err
}
