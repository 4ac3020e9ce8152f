package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/input/source/kafka"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// Partial aggregates cannot be given to Flink. So it reads the records of the open
// windows from Kafka again, into those windows only, and goes on from the job's own
// offsets for everything else. The hand-over is an epoch, which fences a local instance.

// mostSkipped bounds the ranges of offsets that a script lists.
const mostSkipped = 500

// handOver commits the epoch from which Flink goes on. The job has been seized.
func (j *Control) handOver(ctx context.Context, record *checkpoint.Flink, restored bool) error {
	if !restored {
		if err := j.Restore(ctx); err != nil {
			return err
		}
	}
	for _, s := range j.Streams {
		if err := j.pin(ctx, s, record.Parallelism); err != nil {
			return err
		}
	}
	if err := j.EnsureTables(ctx); err != nil {
		return err
	}
	if j.Streams[0].Copy() != nil {
		if err := errors.Join(correct.Refill(ctx, j.Job), j.renewOffsets(ctx)); err != nil {
			return err
		}
	}
	if err := j.foldIfMixed(ctx); err != nil {
		return err
	}
	if err := correct.LoadHistories(ctx, j.Job); err != nil {
		return err
	}
	record.Replays, record.Rows = map[string]checkpoint.Replay{}, map[string]int64{}
	for _, s := range j.Streams {
		replay, err := j.planRefill(ctx, s)
		if err != nil {
			return err
		}
		if len(replay.From) > 0 {
			record.Replays[s.Key()] = replay
		}
	}
	j.Retract()
	for _, s := range j.Tables {
		record.Rows[s.Key()] = rowsIn(s.Table)
	}
	j.State.Flink = record
	return j.commitToAll(ctx, false)
}

// commitToAll commits an epoch that marks every table, so that what Flink writes lies between two marks.
func (j *Control) commitToAll(ctx context.Context, provisional bool) error {
	for _, s := range j.Tables {
		if s.State != nil && len(s.Remove) == 0 && (!provisional || s.State.Provisional == nil) {
			s.Remove = []checkpoint.Rows{{}}
		}
	}
	if provisional {
		return j.Commit(ctx, job.WriteOpen)
	}
	return j.Commit(ctx, job.LeaveOpen)
}

func rowsIn(table *lake.Table) int64 {
	if table == nil || table.Head() == nil {
		return 0
	}
	rows, _ := strconv.ParseInt(table.Head().Summary["total-records"], 10, 64) // every writer that we know sets it
	return rows
}

// pin settles where a source goes on, since Flink would resolve 'latest-offset' anew at each start.
func (j *Control) pin(ctx context.Context, s *job.Stream, parallelism int) error {
	if !s.FromKafka() {
		if s.State.Read() > 0 && j.State.Flink != nil {
			return job.Refuse("Flink has read the file of %s, and does not tell how far, so job %s cannot go on. "+
				"To read it again, give the job a new name and new tables", s.Name, j.Name)
		} else if s.State.Read() > 0 {
			return job.Refuse("job %s has read from %s, and Flink cannot go on in the middle of a file; only a Kafka job can be handed over. "+
				"Give the job a new name and new tables", j.Name, s.Name)
		}
		config := s.Config
		config.LinesOnly = true
		return source.Probe(ctx, config)
	}
	if err := j.Pin(ctx, s); err != nil {
		return err
	}
	if partitions := len(kafka.MarksOf(s.State.Position)); parallelism > partitions && s.EventTime >= 0 && !s.Traits.Bounded &&
		s.IdleTimeout == 0 {
		return job.Refuse("%s has %d partitions and no '%s', so with --parallelism %d a reader that has none would keep every window open; "+
			"lower it", s.Name, partitions, job.IdleOption, parallelism)
	}
	return nil
}

// foldIfMixed folds if a source has late rows that its open windows hold and others that they do not, which nothing tells apart.
func (j *Control) foldIfMixed(ctx context.Context) error {
	if !slices.ContainsFunc(j.Streams, mixed) {
		return nil
	}
	folded, err := correct.FoldLate(ctx, j.Job)
	for _, sink := range folded {
		j.Log("some late rows had been folded, so the rest were too, into " + sink.String())
	}
	return err
}

func mixed(s *job.Stream) bool { return s.State.Unfolded > 0 && s.State.Unfolded < s.State.Late }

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

// planRefill finds the records of a source's open windows, and checks that Kafka still has them.
func (j *Control) planRefill(ctx context.Context, s *job.Stream) (replay checkpoint.Replay, err error) {
	replay.OpenFrom, err = j.openFrom(ctx, s)
	if err != nil || replay.OpenFrom == eventtime.Forever {
		return replay, err
	}
	open := fmt.Sprintf("%s >= make_%s(%d)", duck.Ident(s.Columns[s.EventTime].Name), s.Columns[s.EventTime].Type.Name, replay.OpenFrom)
	counts, folded := open, s.State.Unfolded == 0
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
	for w, condition := range skipped {
		runs, err := j.offsetRuns(ctx, w, condition+" AND "+fromOffsets(from, "false"))
		if err != nil {
			return replay, err
		}
		for name, ranges := range runs {
			skip[name] = append(skip[name], ranges...)
		}
	}
	replay.From, replay.Skip = map[int]int64{}, map[int][]eventtime.Range{}
	listed := 0
	for name, offset := range from {
		if number := partitionNumber(name); offset < marks[name].Offset {
			replay.From[number], replay.Skip[number] = offset, eventtime.Merge(skip[name], 0)
			listed += len(replay.Skip[number])
		}
	}
	if listed > mostSkipped {
		return replay, job.Refuse("Flink would read the open windows of %s again, and among their records are %d runs of late, "+
			"rejected or erased ones to leave out; "+
			"the limit is %d. For late ones, run `serac fold`. Otherwise: %s", s.Name, listed, mostSkipped, mend)
	}
	return replay, rereadable(ctx, s, from, mend)
}

// rereadable refuses unless Kafka still has every record from some offsets on.
func rereadable(ctx context.Context, s *job.Stream, from map[string]int64, mend string) error {
	if err := source.Reachable(ctx, s.Config, kafka.MovedTo(s.State.Position, from), s.State.Position); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "; to go on without")
		return job.Refuse("Flink would read the open windows of %s again, and cannot: %s. %s", s.Name, cause, mend)
	}
	compacted, err := kafka.Compacted(ctx, s.Config)
	if compacted {
		return job.Refuse("Flink would read the open windows of %s again, and its topic is compacted, so some of their records may be gone. "+
			"Set its cleanup.policy to delete. Then: %s", s.Name, mend)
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
