package job

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/tableio"
)

// Partial aggregates cannot be given to Flink. So it reads the records of the open
// windows from Kafka again, into those windows only, and goes on from the job's own
// offsets for everything else. The hand-over is an epoch, which fences a local instance.

// mostSkipped bounds the ranges of offsets that a script lists.
const mostSkipped = 500

// handOver commits the epoch from which Flink goes on. The job has been seized.
func (j *Job) handOver(ctx context.Context, record *checkpoint.Flink, restored bool) error {
	if !restored {
		if err := j.restore(ctx); err != nil {
			return err
		}
	}
	for _, s := range j.streams {
		if err := j.pin(ctx, s, record.Parallelism); err != nil {
			return err
		}
	}
	if err := (&run{Job: j}).ensureTables(ctx); err != nil {
		return err
	}
	if err := j.foldIfMixed(ctx); err != nil {
		return err
	}
	if err := j.loadHistories(ctx); err != nil {
		return err
	}
	record.Replays, record.Rows = map[string]checkpoint.Replay{}, map[string]int64{}
	for _, s := range j.streams {
		replay, err := j.planRefill(ctx, s)
		if err != nil {
			return err
		}
		if len(replay.From) > 0 {
			record.Replays[s.key()] = replay
		}
	}
	j.retract()
	for _, s := range j.sinks {
		record.Rows[s.key()] = rowsOf(s)
	}
	j.state.Flink = record
	return j.commitToAll(ctx, false)
}

// commitToAll commits an epoch that marks every table, so that what Flink writes lies between two marks.
func (j *Job) commitToAll(ctx context.Context, provisional bool) error {
	for _, s := range j.sinks {
		if s.state != nil && len(s.remove) == 0 && (!provisional || s.state.Provisional == nil) {
			s.remove = []checkpoint.Rows{{}}
		}
	}
	return j.commit(ctx, provisional)
}

func rowsOf(s *sink) int64 {
	if s.table == nil || s.table.Head() == nil {
		return 0
	}
	rows, _ := strconv.ParseInt(s.table.Head().Summary["total-records"], 10, 64) // every writer that we know sets it
	return rows
}

// pin settles where a source goes on, since Flink would resolve 'latest-offset' anew at each start.
func (j *Job) pin(ctx context.Context, s *stream, parallelism int) error {
	if !s.fromKafka() {
		if s.state.Read() > 0 && j.state.Flink != nil {
			return refuse("Flink has read the file of %s, and does not tell how far, so job %s cannot go on. To read it again, give the job a new name and new tables", s.name, j.Name)
		} else if s.state.Read() > 0 {
			return refuse("job %s has read from %s, and Flink cannot go on in the middle of a file; only a Kafka job can be handed over. "+
				"Give the job a new name and new tables", j.Name, s.name)
		}
		config := s.config
		config.LinesOnly = true
		return source.Probe(ctx, config)
	}
	defer s.closeReader()
	if err := j.open(ctx, s); err != nil {
		return err
	}
	s.state.Position = s.reader.Position()
	if partitions := len(marksOf(s.state.Position)); parallelism > partitions && s.eventTime >= 0 && !s.traits.Bounded && s.idleTimeout == 0 {
		return refuse("%s has %d partitions and no '%s', so with --parallelism %d a reader that has none would keep every window open; lower it", s.name, partitions, idleOption, parallelism)
	}
	return nil
}

// foldIfMixed folds if a source has late rows that its open windows hold and others that they do not, which nothing tells apart.
func (j *Job) foldIfMixed(ctx context.Context) error {
	if !slices.ContainsFunc(j.streams, (*stream).mixed) {
		return nil
	}
	folded, err := j.fold(ctx)
	for _, sink := range folded {
		j.opts.Log("some late rows had been folded, so the rest were too, into " + sink.String())
	}
	return err
}

func (s *stream) mixed() bool { return s.state.Unfolded > 0 && s.state.Unfolded < s.state.Late }

// openFrom is the earliest event time in a source's open windows, or Forever.
func (j *Job) openFrom(ctx context.Context, s *stream) (int64, error) {
	from := eventtime.Forever
	for _, q := range j.readers(s) {
		for _, state := range q.States() {
			earliest, err := j.conn.Int(ctx, fmt.Sprintf("SELECT coalesce(min(epoch_us(serac_time)), %d) FROM (%s)", from, state))
			if err != nil {
				return 0, err
			}
			from = min(from, earliest)
		}
	}
	return from, nil
}

// planRefill finds the records of a source's open windows, and checks that Kafka still has them.
func (j *Job) planRefill(ctx context.Context, s *stream) (replay checkpoint.Replay, err error) {
	if replay.OpenFrom, err = j.openFrom(ctx, s); err != nil || replay.OpenFrom == eventtime.Forever {
		return replay, err
	}
	open := fmt.Sprintf("%s >= make_%s(%d)", duck.Ident(s.columns[s.eventTime].Name), s.columns[s.eventTime].Type.Name, replay.OpenFrom)
	counts, folded := open, s.state.Unfolded == 0
	if !folded {
		counts += " AND NOT _late"
	}
	mend := "Run it locally until the windows that are open now have closed"
	skipped := map[*writer]string{s.rejected: "true"}
	if !folded {
		skipped[s.late] = open
	}
	marks, from, skip := marksOf(s.state.Position), map[string]int64{}, map[string][]eventtime.Range{}
	if s.history != nil && s.state.History.After < replay.OpenFrom {
		if from, skip, err = j.replayByHistory(ctx, s, replay.OpenFrom, counts); err != nil {
			return replay, err
		}
		if delete(skipped, s.late); !folded {
			skipped[s.history] = open + " AND _late"
		}
	} else {
		if s.history == nil {
			mend = "Add a 'history.table' to the source, and run the job locally until the windows that are open now have closed"
		}
		if j.state.Erased > 0 {
			return replay, refuse("rows were erased from job %s, and reading %s again would bring them back into its open windows. %s", j.Name, s.name, mend)
		}
		for name := range marks {
			from[name] = marksOf(s.state.Start)[name].Offset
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
		return replay, refuse("Flink would read the open windows of %s again, and among their records are %d runs of late, rejected or erased ones to leave out; "+
			"the limit is %d. For late ones, run `serac fold`. Otherwise: %s", s.name, listed, mostSkipped, mend)
	}
	return replay, s.rereadable(ctx, from, mend)
}

// rereadable refuses unless Kafka still has every record from some offsets on.
func (s *stream) rereadable(ctx context.Context, from map[string]int64, mend string) error {
	if err := source.Reachable(ctx, s.config, movedTo(s.state.Position, from), s.state.Position); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "; to go on without")
		return refuse("Flink would read the open windows of %s again, and cannot: %s. %s", s.name, cause, mend)
	}
	compacted, err := source.Compacted(ctx, s.config)
	if compacted {
		return refuse("Flink would read the open windows of %s again, and its topic is compacted, so some of their records may be gone. Set its cleanup.policy to delete. Then: %s", s.name, mend)
	}
	return err
}

// replayByHistory finds each partition's first record that counts. After an erase, it also lists those since that do not.
func (j *Job) replayByHistory(ctx context.Context, s *stream, openFrom int64, counts string) (from map[string]int64, skip map[string][]eventtime.Range, err error) {
	p := &past{job: j, streams: []*stream{s}}
	if err := p.Covers(ctx, []eventtime.Range{{From: openFrom, To: eventtime.Forever}}); err != nil {
		return nil, nil, err
	}
	if err := p.close(ctx); err != nil {
		return nil, nil, err
	}
	from, skip = map[string]int64{}, map[string][]eventtime.Range{}
	if j.state.Erased == 0 {
		rows, err := j.ask(ctx, s.history, counts, "SELECT _partition, min(_offset) FROM stored GROUP BY ALL")
		for _, row := range rows {
			from[row.name] = row.numbers[0]
		}
		return from, skip, err
	}
	kept, err := j.offsetRuns(ctx, s.history, counts)
	for name, runs := range kept {
		from[name], runs = runs[0].From, append(runs, eventtime.Range{From: marksOf(s.state.Position)[name].Offset})
		for i := range runs[1:] {
			skip[name] = append(skip[name], eventtime.Range{From: runs[i].To, To: runs[i+1].From})
		}
	}
	return from, skip, err
}

// offsetRuns lists, by partition and in order, the runs of offsets of a table's rows that meet a condition.
func (j *Job) offsetRuns(ctx context.Context, w *writer, condition string) (map[string][]eventtime.Range, error) {
	rows, err := j.ask(ctx, w, condition, `SELECT _partition, min(_offset), max(_offset) + 1
		FROM (SELECT _partition, _offset, _offset - dense_rank() OVER (PARTITION BY _partition ORDER BY _offset) AS run FROM stored) GROUP BY _partition, run ORDER BY 2`)
	runs := map[string][]eventtime.Range{}
	for _, row := range rows {
		runs[row.name] = append(runs[row.name], eventtime.Range{From: row.numbers[0], To: row.numbers[1]})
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

// answer is a row of a name and some integers.
type answer struct {
	name    string
	numbers []int64
}

// ask runs a query on "stored": the rows of a writer's table that meet a condition, under the writer's names.
func (j *Job) ask(ctx context.Context, w *writer, condition, sql string) (answers []answer, err error) {
	table := w.sink.table
	shape, err := w.stored(table, tableio.StandIn(table.Schema(), 0, false))
	if err != nil {
		return nil, err
	}
	filters := tableio.Filters(ctx, j.conn, "SELECT 1 FROM ("+shape+") WHERE "+condition, table.Schema())
	relation, err := tableio.Scan(ctx, j.conn, table, tableio.ScanOptions{Filter: filters[0]})
	if err != nil {
		return nil, err
	}
	defer relation.Close()
	stored, err := w.stored(table, relation.SQL)
	if err != nil {
		return nil, err
	}
	rows, err := j.conn.Strings(ctx, "WITH stored AS (SELECT * FROM ("+stored+") WHERE "+condition+") "+sql)
	for _, row := range rows {
		a := answer{name: row[0]}
		for _, cell := range row[1:] {
			n, _ := strconv.ParseInt(cell, 10, 64) // DuckDB spelled it
			a.numbers = append(a.numbers, n)
		}
		answers = append(answers, a)
	}
	return answers, err
}
