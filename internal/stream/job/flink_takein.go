package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/window"
	"serac/internal/table/lake"
)

// Once Flink has stopped cleanly, the tables say all that a checkpoint does. The
// history has the offsets, the watermarks and the rows of open windows, and each sink
// has its last closed window. Taking that in makes the job a local one again, which
// can be folded, run, or handed over anew.

// byFlink tells a snapshot that Flink wrote while it had the job.
func (j *Job) byFlink(snapshot lake.Snapshot) bool {
	return j.last != nil && j.last.Flink != nil && snapshot.Summary["flink.job-id"] != ""
}

// untouched tells whether it is certain that Flink has added no row since the hand-over.
func (j *Job) untouched() bool {
	return !slices.ContainsFunc(j.sinks, func(s *sink) bool {
		if s.state == nil || s.state.Previous == nil || s.table == nil {
			return false
		}
		for _, snapshot := range checkpoint.Look(s.table, j.Name).Chain {
			if snapshot.Sequence <= s.state.Previous.Sequence {
				return false
			}
			if added := snapshot.Summary["added-records"]; j.byFlink(snapshot) && added != "" && added != "0" {
				return true
			}
		}
		return true // the snapshots that would tell have expired
	})
}

// pruned tells whether someone has deleted rows of a table since the hand-over.
func (j *Job) pruned(s *sink) bool {
	return s.state.Previous != nil && slices.ContainsFunc(checkpoint.Look(s.table, j.Name).Chain, func(snapshot lake.Snapshot) bool {
		return snapshot.Sequence > s.state.Previous.Sequence && (snapshot.Operation == "delete" || snapshot.Operation == "overwrite")
	})
}

func (j *Job) windowedSQL() map[string][]string {
	bySink := map[string][]string{}
	for _, q := range j.queries {
		if key := q.writer.sink.key(); q.Windowed() {
			bySink[key] = append(bySink[key], q.canonical)
		}
	}
	return bySink
}

// editOnFlink names a change to the job file that Flink's rows do not fit, or is "".
// resume judges by the checkpoint's counts and windows, which lack those rows.
func (j *Job) editOnFlink() string {
	if j.last.Zone != j.state.Zone {
		return fmt.Sprintf("'table.local-time-zone' was %s, and is now %s", j.last.Zone, j.state.Zone)
	}
	for _, name := range slices.Sorted(maps.Keys(j.last.Sources)) {
		s := j.findStream(name)
		if s == nil {
			return "the source " + name + " is gone"
		}
		if what := s.difference(j.last.Sources[name]); what != "" {
			return "in the source " + name + ", " + what
		}
	}
	before, now := j.state.Flink.Windowed, j.windowedSQL()
	for _, sink := range slices.Sorted(maps.Keys(before)) {
		if slices.ContainsFunc(before[sink], func(sql string) bool { return !slices.Contains(now[sink], sql) }) {
			return "the windowed query into " + strings.TrimPrefix(sink, "local.") + " was edited or removed"
		}
	}
	return ""
}

// obstacle says why the tables cannot tell where Flink has come to, or "".
func (j *Job) obstacle() string {
	for _, s := range j.streams {
		if old := j.last.Sources[s.key()]; old != nil && (s.history == nil || old.History == nil || old.History.Sink != s.history.sink.key()) {
			return "the source " + s.name + " has kept no 'history.table' on Flink"
		}
	}
	for _, q := range j.queries {
		if !q.Windowed() {
			continue
		}
		if reason := j.unfoldable(q); reason != "" {
			return fmt.Sprintf("%s does not show which of its windows have closed: %s", q.writer.sink, reason)
		}
		if len(q.streams) > 1 && !j.state.Flink.Finished {
			return fmt.Sprintf("%s has windows of several sources, which Flink closes each at its own pace", q.writer.sink)
		}
		if q.End < 0 && (len(q.Steps()) > 1 || !q.Steps()[0].Window.FixedSize()) {
			return fmt.Sprintf("%s has no window_end to show which of its windows have closed", q.writer.sink)
		}
	}
	return ""
}

// takeIn commits an epoch that covers what Flink wrote. The job has been seized and restored.
func (j *Job) takeIn(ctx context.Context) error {
	record := j.state.Flink
	if record.TakenIn = true; j.untouched() {
		return j.recommit(ctx)
	}
	if err := (&run{Job: j}).ensureTables(ctx); err != nil {
		return err
	}
	if err := j.loadHistories(ctx); err != nil {
		return err
	}
	for _, s := range j.streams {
		if s.history == nil { // it is new, or obstacle would have named it
			continue
		}
		if err := j.takeInRows(ctx, s); err != nil {
			return err
		}
	}
	for _, q := range j.queries {
		switch {
		case !q.Windowed():
		case !slices.Contains(record.Windowed[q.writer.sink.key()], q.canonical): // it is new, and starts after Flink's rows
			for _, s := range q.streams {
				q.After = max(q.After, s.highest())
			}
		default:
			if err := j.takeInWindows(ctx, q, record.Finished); err != nil {
				return err
			}
		}
	}
	for _, s := range j.sinks {
		// At the end of its input Flink writes every window. Here the open ones are provisional.
		if record.Finished && len(s.writers) == 1 && s.writers[0].query != nil && s.writers[0].query.Windowed() {
			s.state.Provisional = j.openRows(s)
		}
	}
	for _, s := range j.streams {
		for _, q := range j.readers(s) {
			for _, p := range s.state.Partitions {
				p.Watermark = max(p.Watermark, q.Closed)
			}
		}
	}
	return j.commitToAll(ctx, record.Finished)
}

// newRows is the condition on a source's rows that Flink read.
func (s *stream) newRows() string {
	if !s.fromKafka() {
		return "_offset IS NULL"
	}
	offsets, lowest := map[string]int64{}, eventtime.Forever
	for name, mark := range marksOf(s.state.Position) {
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
func (j *Job) takeInRows(ctx context.Context, s *stream) error {
	time := "0"
	if s.eventTime >= 0 {
		time = "epoch_us(" + duck.Ident(s.columns[s.eventTime].Name) + ")"
	}
	condition, offsets, state := s.newRows(), map[string]int64{}, s.state
	rejected, err := j.ask(ctx, s.rejected, condition, "SELECT _partition, count(*), max(_offset) FROM stored GROUP BY ALL")
	if err != nil {
		return err
	}
	for _, row := range rejected {
		state.Rejected, offsets[row.name] = state.Rejected+row.numbers[0], row.numbers[1]+1
	}
	days, err := j.ask(ctx, s.history, condition, fmt.Sprintf(
		"SELECT _partition, serac_pane(%s, %d, 0, 0), count(*), count(*) FILTER (_late), max(%[1]s), max(_offset), min(_offset) FROM stored GROUP BY 1, 2", time, eventtime.Day))
	if err != nil {
		return err
	}
	if state.History.Days == nil {
		state.History.Days = map[int64]int64{}
	}
	for _, row := range days {
		day, rows, late, highest, last, first := row.numbers[0], row.numbers[1], row.numbers[2], row.numbers[3], row.numbers[4], row.numbers[5]
		if s.fromKafka() && rows > last-first+1 {
			return refuse("%s has some records of %s twice, so Flink ran the job twice or from an old savepoint; nothing was changed", s.history.sink, row.name)
		}
		state.Counts = state.Plus(checkpoint.Counts{OnTime: rows - late, Late: late, Unfolded: late})
		if offsets[row.name] = max(offsets[row.name], last+1); s.eventTime >= 0 {
			state.History.Days[day] += rows
			p := s.partition(row.name)
			p.Highest, p.Watermark, p.Idle = max(p.Highest, highest), max(p.Watermark, highest-s.policy.Delay), false
		}
	}
	if s.fromKafka() {
		state.Position = movedTo(state.Position, offsets)
	}
	for name := range marksOf(state.Position) {
		// One with no row yet holds the windows open, unless the input has ended.
		if state.Partitions[name] == nil && s.eventTime >= 0 {
			s.partition(name).Idle = j.state.Flink.Finished
		}
	}
	if s.eventTime >= 0 && j.pruned(s.history.sink) {
		// Flink's rows were not counted as they were written, so only the times that are left can be trusted.
		left, err := j.ask(ctx, s.history, condition+" AND NOT _late", fmt.Sprintf("SELECT '', coalesce(min(%s) - 1, %d) FROM stored", time, s.highest()))
		if err != nil {
			return err
		}
		state.History.After = max(state.History.After, left[0].numbers[0])
	}
	minutes, err := j.ask(ctx, s.history, condition+" AND _late", fmt.Sprintf("SELECT '', min(%s), max(%[1]s) + 1 FROM stored GROUP BY %[1]s // %d", time, eventtime.Day/24/60))
	for _, row := range minutes {
		state.UnfoldedTimes = append(state.UnfoldedTimes, eventtime.Range{From: row.numbers[0], To: row.numbers[1]})
	}
	state.UnfoldedTimes = eventtime.Coarsen(state.UnfoldedTimes, 32)
	return err
}

// takeInWindows finds how far Flink has closed a query's windows, and fills the open ones from history.
func (j *Job) takeInWindows(ctx context.Context, q *query, finished bool) error {
	sink := q.writer.sink
	if err := j.noteForeign(ctx, sink, sink.state); err != nil {
		return err
	}
	if slices.ContainsFunc(sink.state.ForeignBounds, func(r eventtime.Range) bool { return r.To > q.Closed }) {
		return refuse("someone else has added rows to %s, so it does not show which of its windows Flink has closed; nothing was changed", sink)
	}
	closed := q.reach()
	if !finished {
		var err error
		if closed, err = j.lastClosed(ctx, q); err != nil {
			return err
		}
	}
	discard := func(context.Context, string) error { return nil } // Flink has written these
	if err := q.Advance(ctx, closed, discard); err != nil {
		return err
	}
	p := &openPast{past: past{job: j, streams: q.streams, filter: func(s *stream) string {
		// If only some late rows have been folded, all count, and the rest are folded next.
		return "NOT _late OR " + strconv.FormatBool(s.state.Unfolded < s.state.Late)
	}}, from: q.Closed}
	for _, step := range q.Steps() {
		if q.Closed != eventtime.Never {
			p.from = min(p.from, q.Closed-2*step.Window.Size)
		}
	}
	_, err := q.Fold(ctx, p, func(window.Correction) error { return nil }, discard)
	return errors.Join(q.failed(err), p.close(ctx))
}

// lastClosed is the least watermark that closes every window in a query's sink.
// Any later ones that Flink closed gave no row, and give none when they close again.
func (j *Job) lastClosed(ctx context.Context, q *query) (int64, error) {
	bound, step := duck.Ident(q.Columns[q.Bound()].Name), q.Steps()[0].Window
	condition := bound + " IS NOT NULL"
	if q.Closed != eventtime.Never {
		condition = macros.Within(bound, q.Columns[q.Bound()].Type.Name, []eventtime.Range{{From: q.Closed - 2*step.Size, To: eventtime.Forever}})
	}
	rows, err := j.ask(ctx, q.writer, condition, "SELECT '', max(epoch_us("+bound+")) FROM stored HAVING count(*) > 0")
	switch {
	case err != nil || len(rows) == 0:
		return q.Closed, err
	case q.End < 0:
		return rows[0].numbers[0] + step.Size, nil
	case slices.ContainsFunc(q.Steps(), func(s window.Step) bool { return s.Window.Kind == eventtime.Session }):
		return rows[0].numbers[0] + 1, nil
	}
	return rows[0].numbers[0], nil
}

// openPast passes every recent row off as late, so that a fold makes the open windows again.
type openPast struct {
	past
	from int64
}

// ShowLate implements window.Past.
func (p *openPast) ShowLate(ctx context.Context) error {
	return p.Show(ctx, []eventtime.Range{{From: p.from, To: eventtime.Forever}})
}
