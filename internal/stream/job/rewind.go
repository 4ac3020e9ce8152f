package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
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

// rewinding is a planned rewind.
type rewinding struct {
	next     *checkpoint.Checkpoint // nil if there is nothing to do
	snapshot *lake.Snapshot         // of the checkpoint table, with next's open windows
	replays  []replayPlan
	plan     []string
}

// Rewind takes tables, open windows and read positions back together. It returns
// what it did, or would do if confirm is nil.
func (j *Job) Rewind(ctx context.Context, target Target, confirm Confirm) ([]string, error) {
	for attempt, confirmed := 0, false; ; attempt++ {
		r, err := j.prepareRewind(ctx, target, confirm != nil)
		if err == nil && (r.next == nil || confirm == nil) {
			return r.plan, nil
		}
		if err == nil && !confirmed {
			if err := confirm(r.plan, j.running()); err != nil {
				return nil, err
			}
			confirmed = true
		}
		// A running instance is stopped first, or it might never leave time to gather the state.
		if err == nil && j.last.Running && !j.owesAnything() && !j.ahead.any() {
			if err = j.recommit(ctx); err == nil {
				continue
			}
		}
		if err == nil {
			err = j.commitRewind(ctx, r)
		}
		if !errors.Is(err, checkpoint.ErrFenced) || attempt == seizeAttempts {
			if err != nil {
				return nil, err
			}
			return r.plan, nil
		}
		if err := j.store.Discard(); err != nil {
			return nil, err
		}
	}
}

func (j *Job) owesAnything() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(j.state.Sinks)), func(s *checkpoint.Sink) bool { return s.Pending != nil })
}

// prepareRewind reads the job and plans. With finish, it first publishes what it can of the last epoch.
func (j *Job) prepareRewind(ctx context.Context, target Target, finish bool) (*rewinding, error) {
	if err := j.retry(ctx, "read the checkpoint", func(ctx context.Context) (err error) {
		j.last, err = j.store.Latest(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	if j.last == nil {
		return nil, refuse("job %s has no checkpoint in this warehouse, so there is nothing to rewind", j.Name)
	}
	if err := j.refuseOnFlink(); err != nil {
		return nil, err
	}
	j.state = j.last.Clone()
	tables := map[string]*sink{}
	for key, state := range j.state.Sinks {
		s, _, err := j.storedSink(state)
		if err != nil {
			return nil, err
		}
		if tables[key] = s; finish && state.Pending != nil {
			err = j.publishTo(ctx, s, state)
		}
		if stop := (*checkpoint.Stop)(nil); err != nil && !errors.As(err, &stop) {
			return nil, err
		}
		if err := j.retry(ctx, "read "+s.String(), s.reload); err != nil {
			return nil, err
		}
	}
	if err := j.retry(ctx, "read the tables", func(ctx context.Context) error { return j.findAhead(ctx, tables) }); err != nil {
		return nil, err
	}
	if target.Accept {
		return j.planAccept(ctx, tables)
	}
	var r *rewinding
	err := j.retry(ctx, "plan the rewind", func(ctx context.Context) error {
		to, snapshot, err := j.findEpoch(ctx, target, tables, finish)
		if err == nil {
			r, err = j.planRewind(ctx, to, snapshot, tables)
		}
		return err
	})
	if refusal := (*Refusal)(nil); errors.As(err, &refusal) { // a table may only look odd because an instance has just committed
		return nil, j.retry(ctx, "read the checkpoint", func(ctx context.Context) error { return j.unlessOvertaken(ctx, err) })
	}
	return r, err
}

// epochs lists the checkpoint table's snapshots that the job can go back to, newest first.
func (j *Job) epochs() []lake.Snapshot {
	snapshots := slices.DeleteFunc(j.store.Table().Snapshots(), func(s lake.Snapshot) bool {
		return checkpoint.EpochOf(s, j.Name) < max(j.erased(), 1)
	})
	slices.Reverse(snapshots)
	return snapshots
}

// erased is the epoch of the last erase, or 0.
func (j *Job) erased() int64 { return max(j.last.Erased, j.ahead.erased) }

// findEpoch reads the checkpoint to go back to. That of epoch 0 is empty, and has no snapshot.
func (j *Job) findEpoch(ctx context.Context, target Target, tables map[string]*sink, finished bool) (*checkpoint.Checkpoint, *lake.Snapshot, error) {
	epochs := j.epochs()
	for _, snapshot := range epochs {
		epoch := checkpoint.EpochOf(snapshot, j.Name)
		if target.Epoch != nil && *target.Epoch != epoch || !target.Time.IsZero() && snapshot.Time.After(target.Time) {
			continue
		}
		c, err := j.store.At(ctx, &snapshot)
		if err != nil || target != (Target{}) || j.allHold(c, tables, finished) {
			return c, &snapshot, err
		}
	}
	fromStart := len(epochs) > 0 && checkpoint.EpochOf(epochs[len(epochs)-1], j.Name) == 1
	switch {
	case target.Epoch != nil && *target.Epoch > j.last.Epoch:
		return nil, nil, refuse("job %s is only at epoch %d", j.Name, j.last.Epoch)
	case j.ahead.erased > 0:
		return nil, nil, refuse("%s Rows were erased in epoch %d, and going back would bring them back. Restore a later copy; "+
			"or go on with --accept, and then erase them again", j.ahead.explain(j), j.ahead.erased)
	case j.last.Erased > 0 && (target.Epoch == nil || *target.Epoch < j.last.Erased):
		return nil, nil, refuse("job %s cannot go back before epoch %d, in which rows were erased: its source would bring them back", j.Name, j.last.Erased)
	case target == Target{} || target.Epoch != nil && *target.Epoch == 0 || target.Epoch == nil && fromStart:
		return &checkpoint.Checkpoint{Job: j.Name}, nil, nil
	}
	return nil, nil, refuse("that epoch of job %s has expired. %s.snapshots lists those that are left, restore points among them; --to 0 starts over", j.Name, j.store.Ident())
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
func (j *Job) unchanged(c *checkpoint.Checkpoint, key string, table *lake.Table) bool {
	return table != nil && c.Sinks[key] != nil && table.UUID() == c.Sinks[key].UUID && checkpoint.Intact(table, j.Name) &&
		checkpoint.Look(table, j.Name).Marker.Epoch == writtenIn(c, key)
}

// allHold tells whether each table's main has everything that the job wrote up to a checkpoint.
func (j *Job) allHold(c *checkpoint.Checkpoint, tables map[string]*sink, finished bool) bool {
	for key, s := range tables {
		epoch := writtenIn(c, key)
		if epoch == 0 || j.unchanged(c, key, s.table) {
			continue
		}
		if s.table == nil || s.table.UUID() != c.Sinks[key].UUID {
			return false
		}
		found := checkpoint.Look(s.table, j.Name)
		if decision, _ := checkpoint.Decide(found, *c.Sinks[key], c.Epoch, c.Nonce); decision == checkpoint.Publish && !finished && c.Epoch == j.last.Epoch {
			continue
		}
		if !slices.ContainsFunc(found.Chain, func(snapshot lake.Snapshot) bool { return checkpoint.EpochOf(snapshot, j.Name) == epoch }) {
			return false
		}
	}
	return true
}

func (j *Job) planRewind(ctx context.Context, to *checkpoint.Checkpoint, snapshot *lake.Snapshot, tables map[string]*sink) (*rewinding, error) {
	if to.Epoch == j.last.Epoch && !j.ahead.any() && j.allHold(to, tables, false) {
		return &rewinding{plan: []string{fmt.Sprintf("Every table holds epoch %d, the last one of job %s; there is nothing to take back.", to.Epoch, j.Name)}}, nil
	}
	r := &rewinding{next: to.Clone(), snapshot: snapshot}
	r.next.Sinks, r.next.Sources = map[string]*checkpoint.Sink{}, map[string]*checkpoint.Source{}
	goal := "its start"
	if snapshot != nil {
		goal = fmt.Sprintf("epoch %d, committed at %s", to.Epoch, snapshot.Time.In(j.session.Zone()).Format(time.RFC3339))
	}
	if j.ahead.any() {
		r.plan = []string{j.ahead.explain(j)}
	}
	r.plan = append(r.plan, fmt.Sprintf("Job %s goes back from epoch %d to %s.", j.Name, max(j.last.Epoch, j.ahead.last()), goal))
	for _, key := range slices.Sorted(maps.Keys(tables)) {
		state, note, err := j.rewindSink(to, key, tables[key])
		if err != nil {
			return nil, err
		}
		if r.next.Sinks[key] = state; note != "" {
			r.plan = append(r.plan, "  "+tables[key].String()+", "+note)
		}
	}
	maps.Copy(r.next.Sources, to.Clone().Sources)
	for _, name := range slices.Sorted(maps.Keys(j.state.Sources)) {
		if err := j.rewindSource(ctx, r, name, tables); err != nil {
			return nil, err
		}
	}
	// The plan is what the user reads before agreeing, so it says if the job could not go on from there.
	last, state := j.last, j.state
	if misfit := (*Misfit)(nil); errors.As(j.resume(r.next), &misfit) {
		r.plan = append(r.plan, "The job file does not fit that epoch, so a run will be refused: "+misfit.What+". Undo that change, or go --to 0 instead.")
	}
	j.last, j.state = last, state
	return r, nil
}

// rewindSink plans one table's state after going back to a checkpoint.
func (j *Job) rewindSink(to *checkpoint.Checkpoint, key string, s *sink) (state *checkpoint.Sink, note string, err error) {
	now, epoch := j.state.Sinks[key], writtenIn(to, key)
	state = &checkpoint.Sink{Name: now.Name}
	if epoch > 0 {
		state = to.Clone().Sinks[key]
	}
	if s.table == nil || s.table.UUID() != cmp.Or(state.UUID, now.UUID) {
		if epoch > 0 {
			return nil, "", refuse("%s was dropped, and epoch %d needs its rows; a bare `serac rewind` goes back to before the job wrote it, and --accept goes on without them", s, to.Epoch)
		}
		return state, "", nil
	}
	found := checkpoint.Look(s.table, j.Name)
	state.UUID, state.Previous, state.Pending, state.Base, state.ForeignBounds = now.UUID, found.Marker, nil, now.Base, now.ForeignBounds
	if found.Marker == nil && epoch == 0 || j.unchanged(to, key, s.table) {
		state.Foreign = now.Foreign
		return state, "", nil
	}
	back := &lake.Snapshot{} // no rows
	switch {
	case epoch > 0:
		if back = checkpoint.AsOf(s.table, j.Name, to.Epoch); back != nil && checkpoint.EpochOf(*back, j.Name) != epoch {
			back = nil
		}
	case now.Base != 0:
		back = s.table.Snapshot(now.Base)
	}
	if back == nil {
		return nil, "", refuse("%s no longer has its snapshot of epoch %d, which has expired; choose a later epoch", s, to.Epoch)
	}
	reaches := len(found.Chain) == 0 || found.Chain[len(found.Chain)-1].Parent == nil || found.Chain[len(found.Chain)-1].Sequence <= back.Sequence
	if checkpoint.ForeignSince(s.table, j.Name, back.Sequence) > 0 || !reaches && now.Foreign > back.Sequence {
		return nil, "", refuse("someone else has written to %s since epoch %d, and going back would undo that too. "+
			"Undo their change first with CALL system.rollback_to_snapshot, or keep the table as it is with --accept", s, to.Epoch)
	}
	if epoch == 0 {
		state.Fields, state.Empty = nil, back.ID == 0
	}
	state.Pending = &checkpoint.Pending{Reset: &checkpoint.Reset{Snapshot: &back.ID, Seen: lastSequence(s.table)}, CompleteThrough: back.Summary[checkpoint.CompleteThroughKey]}
	return state, fmt.Sprintf("rows: %s now, %s then", totalRows(s.table.Head()), totalRows(back)), nil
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
	return cmp.Or(snapshot.Summary["total-records"], "?")
}

// rewindSource makes sure that the records since the target can be had again.
func (j *Job) rewindSource(ctx context.Context, r *rewinding, name string, tables map[string]*sink) error {
	now, then := j.state.Sources[name], r.next.Sources[name]
	if then == nil {
		then = &checkpoint.Source{Identity: now.Identity, Start: now.Start, Position: now.Start, Partitions: map[string]*eventtime.Partition{}}
		r.next.Sources[name] = then
	}
	again := now.Read() - then.Read()
	connector, err := session.Expand(syntax.Option{Key: "connector", Value: now.Identity["connector"]})
	if err != nil {
		return refuse("source %s: %v", name, err)
	}
	connector = strings.ToLower(connector)
	if !source.TraitsOf(source.Config{Options: map[string]string{"connector": connector}}).Replayable {
		// The position also remembers which requests were answered, so it stays.
		then.Position, then.Replay = now.Position, ""
		if again == 0 && now.Replay == "" && !j.ahead.any() {
			return nil
		}
		replay, err := j.planReplay(ctx, name, then, tables)
		if err != nil {
			return err
		}
		then.Position, err = source.AfterLine(then.Position, connector, replay.last)
		r.replays = append(r.replays, replay)
		r.plan = append(r.plan, fmt.Sprintf("  source %s, records to replay from the job's own tables: %d", name, replay.rows))
		return err
	}
	if s := j.findStream(name); s != nil && s.describe().Identity["path"] == now.Identity["path"] && s.describe().Identity["topic"] == now.Identity["topic"] {
		if err := source.Reachable(ctx, s.config, then.Position, now.Position); err != nil {
			return refuse("the job cannot go back, since it could not read its records again: %v", err)
		}
		if j.ahead.any() && !s.fromKafka() {
			if err := j.checkLostFiles(ctx, r, s, tables); err != nil {
				return err
			}
		}
	}
	if again > 0 {
		r.plan = append(r.plan, fmt.Sprintf("  source %s, records to read again: %d", name, again))
	}
	return nil
}

func (j *Job) commitRewind(ctx context.Context, r *rewinding) error {
	if names := r.next.StateFiles(); len(names) > 0 {
		if err := j.retry(ctx, "read the open windows", func(ctx context.Context) error { return j.store.Fetch(ctx, r.snapshot, names) }); err != nil {
			return err
		}
	}
	for _, replay := range r.replays {
		if err := j.retry(ctx, "gather the records to replay", func(ctx context.Context) error { return j.saveReplay(ctx, replay) }); err != nil {
			return err
		}
	}
	r.next.Operation, r.next.Running, r.next.Erased, r.next.Scrub, r.next.Scrubbing = "rewind", false, j.last.Erased, j.last.Scrub, j.last.Scrubbing
	j.state = r.next
	r.next.Flink = nil // the epoch may be one at which the job was handed over
	if err := j.commitCheckpoint(ctx, r.next.Clone()); err != nil {
		return err
	}
	return j.publish(ctx, false)
}

// ParseTime reads a time that a user typed. One without an offset is in the job's zone.
func (j *Job) ParseTime(ctx context.Context, text string) (time.Time, error) {
	micros, err := j.conn.Int(ctx, "SELECT epoch_us(CAST("+duck.Literal(text)+" AS TIMESTAMPTZ))")
	return time.UnixMicro(micros), err
}
