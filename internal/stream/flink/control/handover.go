package control

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"serac/internal/input/source"
	"serac/internal/input/source/kafka"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
)

// Partial aggregates cannot be given to Flink. So it reads the records of the open
// windows from Kafka again, into those windows only, and goes on from the job's own
// offsets for everything else. The hand-over is an epoch, which fences a local instance.

// handOver commits the epoch from which Flink goes on. The job has been seized.
func (j *Control) handOver(ctx context.Context, record *checkpoint.Flink, restored bool) error {
	if !restored {
		if err := correct.Restore(ctx, j.Job); err != nil {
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
	} else if slices.ContainsFunc(j.Unfilled(), func(q *job.Query) bool { return !anew(q) }) { // Flink only adds to its table
		if err := j.refillHere(ctx); err != nil {
			return err
		}
	}
	if err := j.foldIfMixed(ctx); err != nil {
		return err
	}
	if err := correct.LoadHistories(ctx, j.Job); err != nil {
		return err
	}
	replays, err := j.planReplays(ctx)
	if err != nil {
		return err
	}
	j.Retract()
	if err := j.emptyAnew(ctx); err != nil {
		return err
	}
	record.Replays, record.Rows = replays, map[string]int64{}
	for _, s := range j.Tables {
		record.Rows[s.Key()] = rowsIn(s.Table)
	}
	j.State.Flink = record
	if err := j.commitToAll(ctx, false); err != nil {
		return err
	}
	return j.replaced(ctx)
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
		if err := j.checkUnread(s); err != nil {
			return err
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

// checkUnread refuses a file that has been read from.
func (j *Control) checkUnread(s *job.Stream) error {
	switch {
	case s.FromKafka() || s.State.Read() == 0:
		return nil
	case j.State.Flink != nil:
		return job.Refuse("Flink has read the file of %s, and does not tell how far, so job %s cannot go on. "+
			"To read it again, give the job a new name and new tables", s.Name, j.Name)
	}
	return job.Refuse("job %s has read from %s, and Flink cannot go on in the middle of a file; only a Kafka job can be handed over. "+
		"Give the job a new name and new tables", j.Name, s.Name)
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
