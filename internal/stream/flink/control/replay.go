package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/input/source/kafka"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
)

// mostSkipped bounds the ranges of offsets that a script lists.
const mostSkipped = 500

// planReplays finds the records that Flink must read again, by source, and checks that Kafka still has them.
func (j *Control) planReplays(ctx context.Context) (map[string]checkpoint.Replay, error) {
	if err := j.checkWhole(ctx); err != nil {
		return nil, err
	}
	replays := map[string]checkpoint.Replay{}
	for _, s := range j.Streams {
		planned := j.replayOpen
		s.Counted = map[int64]bool{}
		if slices.Contains(job.Appending(j.State, j.anewQueries()...), s) {
			planned = j.replayWhole
		}
		replay, err := planned(ctx, s)
		if err != nil {
			return nil, err
		}
		if len(replay.From) > 0 {
			replays[s.Key()] = replay
		}
	}
	return replays, nil
}

// openFrom is the earliest event time in a source's open windows, or Forever.
func (j *Control) openFrom(ctx context.Context, s *job.Stream) (int64, error) {
	from := eventtime.Forever
	for _, q := range j.Readers(s) {
		if !q.Windowed() {
			continue
		}
		earliest, err := j.Engine.Windows(q.Result()).Earliest(ctx)
		if err != nil {
			return 0, err
		}
		from = min(from, earliest)
	}
	return from, nil
}

// since is the condition that a row's event time is not before some.
func since(s *job.Stream, from int64) string {
	return fmt.Sprintf("%s >= make_%s(%d)", duck.Ident(s.Columns[s.EventTime].Name), s.Columns[s.EventTime].Type.Name, from)
}

// replayWhole finds all records that the history has. Its late ones count for updating queries, and for the others if any have been folded.
func (j *Control) replayWhole(ctx context.Context, s *job.Stream) (replay checkpoint.Replay, err error) {
	if replay.OpenFrom, err = j.openFrom(ctx, s); err != nil {
		return replay, err
	}
	from, skip, err := j.replayByHistory(ctx, s, eventtime.Never, "true")
	if err != nil {
		return replay, err
	}
	late := ""
	switch {
	case s.State.Unfolded < s.State.Late:
	case slices.ContainsFunc(j.Readers(s), func(q *job.Query) bool { return anew(q) && q.MissesLate() }):
		late = "_late"
	case replay.OpenFrom != eventtime.Forever:
		late = "_late AND " + since(s, replay.OpenFrom)
	}
	if late != "" {
		runs, err := j.offsetRuns(ctx, s.History, late)
		if err != nil {
			return replay, err
		}
		replay.Late = map[int][]eventtime.Range{}
		for name, ranges := range runs {
			replay.Late[partitionNumber(name)] = ranges
		}
	}
	r := reread{what: s.Name + " again from the job's start", mend: startOver, from: from, skip: skip}
	return j.settle(ctx, s, replay, r, map[*iceberg.Writer]string{s.Rejected: "true"})
}

// replayOpen finds the records of a source's open windows.
func (j *Control) replayOpen(ctx context.Context, s *job.Stream) (replay checkpoint.Replay, err error) {
	replay.OpenFrom, err = j.openFrom(ctx, s)
	if err != nil || replay.OpenFrom == eventtime.Forever {
		return replay, err
	}
	open := since(s, replay.OpenFrom)
	counts, folded := open, s.State.Unfolded == 0 || mixed(s)
	if !folded {
		counts += " AND NOT _late"
	}
	mend := "Run it locally until the windows that are open now have closed"
	skipped := map[*iceberg.Writer]string{s.Rejected: "true"}
	if !folded {
		skipped[s.Late] = open
	}
	marks, from, skip := kafka.MarksOf(s.State.Position), map[string]int64{}, map[string][]eventtime.Range{}
	if s.History != nil && s.State.History.After < replay.OpenFrom {
		if from, skip, err = j.replayByHistory(ctx, s, replay.OpenFrom, counts); err != nil {
			return replay, err
		}
		delete(skipped, s.Late)
		if !folded {
			skipped[s.History] = open + " AND _late"
		}
	} else {
		if s.History == nil {
			mend = "Add a 'history.table' to the source, and run the job locally until the windows that are open now have closed"
		}
		if j.State.Erased > 0 {
			return replay, job.Refuse("rows were erased from job %s, and reading %s again would bring them back into its open windows. %s",
				j.Name, s.Name, mend)
		}
		for name := range marks {
			from[name] = kafka.MarksOf(s.State.Start)[name].Offset
		}
	}
	return j.settle(ctx, s, replay, reread{what: "the open windows of " + s.Name + " again", mend: mend, from: from, skip: skip}, skipped)
}

// reread is the first offset to read again in each partition, and those to leave out. what and mend are for a refusal.
type reread struct {
	what, mend string
	from       map[string]int64
	skip       map[string][]eventtime.Range
}

// settle completes a replay, which also leaves out the rows of some tables that meet a condition.
func (j *Control) settle(
	ctx context.Context, s *job.Stream, replay checkpoint.Replay, r reread, skipped map[*iceberg.Writer]string,
) (checkpoint.Replay, error) {
	for w, condition := range skipped {
		runs, err := j.offsetRuns(ctx, w, condition+" AND "+fromOffsets(r.from, "false"))
		if err != nil {
			return replay, err
		}
		for name, ranges := range runs {
			r.skip[name] = append(r.skip[name], ranges...)
		}
	}
	replay.From, replay.Skip = map[int]int64{}, map[int][]eventtime.Range{}
	marks, listed := kafka.MarksOf(s.State.Position), 0
	for name, offset := range r.from {
		if number := partitionNumber(name); offset < marks[name].Offset {
			replay.From[number], replay.Skip[number] = offset, eventtime.Merge(r.skip[name], 0)
			listed += len(replay.Skip[number]) + len(replay.Late[number])
		}
	}
	if listed > mostSkipped {
		return replay, job.Refuse("Flink would read %s, and among those records are %d runs of late, rejected or erased ones to leave out; "+
			"the limit is %d. For late ones, run `serac fold`. Otherwise: %s", r.what, listed, mostSkipped, r.mend)
	}
	return replay, r.check(ctx, s)
}

// check refuses unless Kafka still has every record.
func (r reread) check(ctx context.Context, s *job.Stream) error {
	if err := source.Reachable(ctx, s.Config, kafka.MovedTo(s.State.Position, r.from), s.State.Position); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "; to go on without")
		return job.Refuse("Flink would read %s, and cannot: %s. %s", r.what, cause, r.mend)
	}
	compacted, err := kafka.Compacted(ctx, s.Config)
	if compacted {
		return job.Refuse("Flink would read %s, and its topic is compacted, so some of those records may be gone. "+
			"Set its cleanup.policy to delete. Then: %s", r.what, r.mend)
	}
	return err
}

// replayByHistory finds each partition's first record that counts. After an erase, it also lists those since that do not.
func (j *Control) replayByHistory(
	ctx context.Context, s *job.Stream, openFrom int64, counts string,
) (from map[string]int64, skip map[string][]eventtime.Range, err error) {
	p := correct.NewPast(j.Job, nil)
	defer p.Close()
	if err := p.Covers(ctx, s.Node, []eventtime.Range{{From: openFrom, To: eventtime.Forever}}); err != nil {
		return nil, nil, err
	}
	from, skip = map[string]int64{}, map[string][]eventtime.Range{}
	if j.State.Erased == 0 {
		rows, err := correct.Ask(ctx, j.Job, s.History, counts, "SELECT _partition, min(_offset) FROM stored GROUP BY ALL")
		for _, row := range rows {
			from[row.Name] = row.Numbers[0]
		}
		return from, skip, err
	}
	kept, err := j.offsetRuns(ctx, s.History, counts)
	for name, runs := range kept {
		from[name], runs = runs[0].From, append(runs, eventtime.Range{From: kafka.MarksOf(s.State.Position)[name].Offset})
		for i := range runs[1:] {
			skip[name] = append(skip[name], eventtime.Range{From: runs[i].To, To: runs[i+1].From})
		}
	}
	return from, skip, err
}

// offsetRuns lists, by partition and in order, the runs of offsets of a table's rows that meet a condition.
func (j *Control) offsetRuns(ctx context.Context, w *iceberg.Writer, condition string) (map[string][]eventtime.Range, error) {
	rows, err := correct.Ask(ctx, j.Job, w, condition, `SELECT _partition, min(_offset), max(_offset) + 1
		FROM (SELECT _partition, _offset, _offset - dense_rank() OVER (PARTITION BY _partition ORDER BY _offset) AS run FROM stored)
		GROUP BY _partition, run ORDER BY 2`)
	runs := map[string][]eventtime.Range{}
	for _, row := range rows {
		runs[row.Name] = append(runs[row.Name], eventtime.Range{From: row.Numbers[0], To: row.Numbers[1]})
	}
	return runs, err
}

// fromOffsets is the condition that a row is at or after its partition's offset. otherwise is for other partitions.
func fromOffsets(offsets map[string]int64, otherwise string) string {
	cases := ""
	for name, offset := range offsets {
		cases += fmt.Sprintf(" WHEN _partition = %s THEN _offset >= %d", duck.Literal(name), offset)
	}
	return "CASE WHEN false THEN false" + cases + " ELSE " + otherwise + " END"
}
