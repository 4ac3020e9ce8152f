package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/input/source/kafka"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// Once Flink has stopped cleanly, the tables say all that a checkpoint does. The
// history has the offsets, the watermarks and the rows of open windows, and each sink
// has its last closed window. Taking that in makes the job a local one again, which
// can be folded, run, or handed over anew.

// untouched tells whether it is certain that Flink has changed no row since the hand-over.
func (j *Control) untouched() bool {
	return !slices.ContainsFunc(j.Tables, func(s *iceberg.Sink) bool {
		if s.State == nil || s.State.Previous == nil || s.Table == nil {
			return false
		}
		for _, snapshot := range checkpoint.Look(s.Table, j.Name).Chain {
			if snapshot.Sequence <= s.State.Previous.Sequence {
				return false
			}
			if j.ByFlink(snapshot) && (hasAny(snapshot, "added-records") || hasAny(snapshot, "added-delete-files")) {
				return true
			}
		}
		return true // the snapshots that would tell have expired
	})
}

func hasAny(snapshot lake.Snapshot, what string) bool {
	return snapshot.Summary[what] != "" && snapshot.Summary[what] != "0"
}

// pruned tells whether someone has deleted rows of a table since the hand-over.
func (j *Control) pruned(s *iceberg.Sink) bool {
	return s.State.Previous != nil && slices.ContainsFunc(checkpoint.Look(s.Table, j.Name).Chain, func(snapshot lake.Snapshot) bool {
		return snapshot.Sequence > s.State.Previous.Sequence && (snapshot.Operation == "delete" || snapshot.Operation == "overwrite")
	})
}

func (j *Control) windowedSQL() map[string][]string {
	bySink := map[string][]string{}
	for _, q := range j.Queries {
		if key := q.Writer.Sink.Key(); q.Windowed() {
			bySink[key] = append(bySink[key], q.Canonical)
		}
	}
	return bySink
}

// editOnFlink names a change to the job file that Flink's rows do not fit, or is "".
// resume judges by the checkpoint's counts and windows, which lack those rows.
func (j *Control) editOnFlink() string {
	if j.Last.Zone != j.State.Zone {
		return fmt.Sprintf("'table.local-time-zone' was %s, and is now %s", j.Last.Zone, j.State.Zone)
	}
	for _, name := range slices.Sorted(maps.Keys(j.Last.Sources)) {
		s := j.FindStream(name)
		if s == nil {
			return "the source " + name + " is gone"
		}
		if what := s.Difference(j.Last.Sources[name]); what != "" {
			return "in the source " + name + ", " + what
		}
	}
	before, now := j.State.Flink.Windowed, j.windowedSQL()
	for _, sink := range slices.Sorted(maps.Keys(before)) {
		if slices.ContainsFunc(before[sink], func(sql string) bool { return !slices.Contains(now[sink], sql) }) {
			return "the windowed query into " + strings.TrimPrefix(sink, "local.") + " was edited or removed"
		}
	}
	return ""
}

// obstacle says why the tables cannot tell where Flink has come to, or "".
func (j *Control) obstacle() string {
	for _, s := range j.Streams {
		old := j.Last.Sources[s.Key()]
		if old != nil && old.Changes == nil && (s.History == nil || old.History == nil || old.History.Sink != s.History.Sink.Key()) {
			return "the source " + s.Name + " has kept no 'history.table' on Flink"
		}
	}
	for _, q := range j.Queries {
		pruned := func(s *job.Stream) bool {
			return s.History != nil && s.History.Sink.Table != nil && j.pruned(s.History.Sink)
		}
		if at := slices.IndexFunc(q.Sources, pruned); at >= 0 && anew(q) {
			return fmt.Sprintf("rows were deleted from %s, and %s would be computed anew from that", q.Sources[at].History.Sink, q.Writer.Sink)
		}
		if !q.Windowed() {
			continue
		}
		if q.Into == nil {
			return fmt.Sprintf("%s is no table, and does not show which of its windows have closed", q.Writer.Sink)
		}
		if reason := correct.Unfoldable(j.Job, q); reason != "" {
			return fmt.Sprintf("%s does not show which of its windows have closed: %s", q.Writer.Sink, reason)
		}
		if len(q.Sources) > 1 && !j.State.Flink.Finished {
			return fmt.Sprintf("%s has windows of several sources, which Flink closes each at its own pace", q.Writer.Sink)
		}
		if node := q.Result(); node.Bounds[0].Start && (len(node.Slots) > 1 || !node.Slots[0].Window.FixedSize()) {
			return fmt.Sprintf("%s has no window_end to show which of its windows have closed", q.Writer.Sink)
		}
	}
	return ""
}

// takeIn commits an epoch that covers what Flink wrote. The job has been seized and restored.
func (j *Control) takeIn(ctx context.Context) error {
	record := j.State.Flink
	record.TakenIn = true
	if j.untouched() {
		return j.Recommit(ctx)
	}
	if err := errors.Join(j.Forget(ctx, j.anewQueries()), j.EnsureTables(ctx)); err != nil {
		return err
	}
	if err := correct.LoadHistories(ctx, j.Job); err != nil {
		return err
	}
	for _, s := range j.Streams {
		old := j.Last.Sources[s.Key()]
		if old != nil && s.State.Position == nil { // a source that has counted no row starts anew when its options change
			kept := j.Last.Clone().Sources[s.Key()]
			s.State.Start, s.State.Position, s.State.Changes = kept.Start, kept.Position, kept.Changes
		}
		var err error
		switch {
		case old != nil && old.Changes != nil:
			err = j.takeInChanges(ctx, s)
		case s.History != nil: // any other is new, or obstacle would have named it
			err = j.takeInRows(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	for _, q := range j.Queries {
		switch {
		case !q.Windowed():
		case !slices.Contains(record.Windowed[q.Writer.Sink.Key()], q.Canonical): // it is new, and starts after Flink's rows
			if err := j.BeginAnew(ctx, q); err != nil {
				return err
			}
		default:
			if err := j.takeInWindows(ctx, q, record.Finished); err != nil {
				return err
			}
		}
	}
	for _, s := range j.Tables {
		// At the end of its input Flink writes every window. Here the open ones are provisional.
		if queries := j.QueriesInto(s); record.Finished && len(s.Writers) == 1 && len(queries) == 1 && queries[0].Windowed() {
			s.State.Provisional = j.OpenRows(s)
		}
	}
	for _, s := range j.Streams {
		for _, q := range j.Readers(s) {
			for _, p := range s.State.Partitions {
				p.Watermark = max(p.Watermark, q.Closed())
			}
		}
	}
	return j.commitToAll(ctx, record.Finished)
}

// newRows is the condition on a source's rows that Flink read.
func newRows(s *job.Stream) string {
	if !s.FromKafka() {
		return "_offset IS NULL"
	}
	offsets, lowest := map[string]int64{}, eventtime.Forever
	for name, mark := range kafka.MarksOf(s.State.Position) {
		offsets[name], lowest = mark.Offset, min(lowest, mark.Offset)
	}
	// The first test skips files. A partition that was added since starts at 0, and has another name.
	known := make([]string, 0, len(offsets))
	for name := range offsets {
		known = append(known, "_partition <> "+duck.Literal(name))
	}
	return fmt.Sprintf("(_offset >= %d OR %s) AND %s", lowest, strings.Join(append(known, "true"), " AND "), fromOffsets(offsets, "true"))
}

// takeInRows moves a source's position, counts and watermarks past the rows that Flink stored.
func (j *Control) takeInRows(ctx context.Context, s *job.Stream) error {
	time := "0"
	if s.EventTime >= 0 {
		time = "epoch_us(" + duck.Ident(s.Columns[s.EventTime].Name) + ")"
	}
	condition, offsets, state := newRows(s), map[string]int64{}, s.State
	rejected, err := correct.Ask(ctx, j.Job, s.Rejected, condition, "SELECT _partition, count(*), max(_offset) FROM stored GROUP BY ALL")
	if err != nil {
		return err
	}
	for _, row := range rejected {
		state.Rejected, offsets[row.Name] = state.Rejected+row.Numbers[0], row.Numbers[1]+1
	}
	days, err := correct.Ask(ctx, j.Job, s.History, condition, fmt.Sprintf(
		"SELECT _partition, serac_pane(%s, %d, 0, 0), count(*), count(*) FILTER (_late), max(%[1]s), max(_offset), "+
			"min(_offset) FROM stored GROUP BY 1, 2", time, eventtime.Day))
	if err != nil {
		return err
	}
	if state.History.Days == nil {
		state.History.Days = map[int64]int64{}
	}
	for _, row := range days {
		day, rows, late, highest, last, first := row.Numbers[0], row.Numbers[1], row.Numbers[2], row.Numbers[3], row.Numbers[4], row.Numbers[5]
		if s.FromKafka() && rows > last-first+1 {
			return job.Refuse("%s has some records of %s twice, so Flink ran the job twice or from an old savepoint; nothing was changed",
				s.History.Sink, row.Name)
		}
		state.Counts = state.Plus(checkpoint.Counts{OnTime: rows - late, Late: late, Unfolded: late})
		offsets[row.Name] = max(offsets[row.Name], last+1)
		if s.EventTime >= 0 {
			state.History.Days[day] += rows
			p := s.Partition(row.Name)
			p.Highest, p.Watermark, p.Idle = max(p.Highest, highest), max(p.Watermark, highest-s.Policy.Delay), false
		}
	}
	if s.FromKafka() {
		state.Position = kafka.MovedTo(state.Position, offsets)
	}
	for name := range kafka.MarksOf(state.Position) {
		// One with no row yet holds the windows open, unless the input has ended.
		if state.Partitions[name] == nil && s.EventTime >= 0 {
			s.Partition(name).Idle = j.State.Flink.Finished
		}
	}
	if s.EventTime >= 0 && j.pruned(s.History.Sink) {
		// Flink's rows were not counted as they were written, so only the times that are left can be trusted.
		left, err := correct.Ask(ctx, j.Job, s.History, condition+" AND NOT _late",
			fmt.Sprintf("SELECT '', coalesce(min(%s) - 1, %d) FROM stored", time, s.Highest()))
		if err != nil {
			return err
		}
		state.History.After = max(state.History.After, left[0].Numbers[0])
	}
	minutes, err := correct.Ask(ctx, j.Job, s.History, condition+" AND _late", fmt.Sprintf("SELECT '', min(%s), "+
		"max(%[1]s) + 1 FROM stored GROUP BY %[1]s // %d", time, eventtime.Day/24/60))
	for _, row := range minutes {
		state.UnfoldedTimes = append(state.UnfoldedTimes, eventtime.Range{From: row.Numbers[0], To: row.Numbers[1]})
	}
	state.UnfoldedTimes = eventtime.Coarsen(state.UnfoldedTimes, 32)
	return err
}

// takeInWindows finds how far Flink has closed a query's windows, and fills the open ones from history.
func (j *Control) takeInWindows(ctx context.Context, q *job.Query, finished bool) error {
	sink := q.Into.Sink
	if err := sink.NoteForeign(ctx, j.Conn); err != nil {
		return err
	}
	if slices.ContainsFunc(sink.State.ForeignBounds, func(r eventtime.Range) bool { return r.To > q.Closed() }) {
		return job.Refuse("someone else has added rows to %s, so it does not show which of its windows Flink has closed; nothing was changed",
			sink)
	}
	j.Engine.Reach(j.Clock)
	closed := j.Engine.Watermark(q.Result())
	if !finished {
		var err error
		if closed, err = j.lastClosed(ctx, q); err != nil {
			return err
		}
	}
	// If only some late rows have been folded, all count, and the rest are folded next.
	p := correct.NewPast(j.Job, func(s *job.Stream) string {
		return "NOT _late OR " + strconv.FormatBool(s.State.Unfolded < s.State.Late)
	})
	defer p.Close()
	return j.Engine.Reopen(ctx, q.Result(), closed, p)
}

// lastClosed is the least watermark that closes every window in a query's sink.
// Any later ones that Flink closed gave no row, and give none when they close again.
func (j *Control) lastClosed(ctx context.Context, q *job.Query) (int64, error) {
	node := q.Result()
	column, step := node.Columns[node.Bound()], node.Slots[0].Window
	bound := duck.Ident(column.Name)
	condition := bound + " IS NOT NULL"
	if q.Closed() != eventtime.Never {
		condition = macros.Within(bound, column.Type.Name, []eventtime.Range{{From: q.Closed() - 2*step.Size, To: eventtime.Forever}})
	}
	rows, err := correct.Ask(ctx, j.Job, q.Into, condition, "SELECT '', max(epoch_us("+bound+")) FROM stored HAVING count(*) > 0")
	switch {
	case err != nil || len(rows) == 0:
		return q.Closed(), err
	case node.Bounds[0].Start:
		return rows[0].Numbers[0] + step.Size, nil
	case node.HasSessions():
		return rows[0].Numbers[0] + 1, nil
	}
	return rows[0].Numbers[0], nil
}
