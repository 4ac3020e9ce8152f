package control

import (
	"context"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/flink"
	"serac/internal/stream/job"
)

// Check refuses what Flink cannot run or take over, and otherwise says what a hand-over would do. It changes nothing.
func (j *Control) Check(ctx context.Context) (lines []string, err error) {
	if err := j.Reload(ctx); err != nil {
		return nil, err
	}
	script, err := j.script(ctx, j.draft(ClusterOptions{}), nil)
	if err != nil {
		return nil, err
	}
	if j.State.Flink != nil && !j.State.Flink.TakenIn {
		return []string{"the job has been handed over; from Flink's own state it goes on with nothing read again"}, nil
	}
	if j.State.Totals().Read() > 0 {
		if err := j.tryReplays(ctx); err != nil {
			return nil, err
		}
	}
	lines = append([]string{"every query can run there"}, j.rereads(script)...)
	for _, s := range j.Streams {
		if s.History == nil && !s.Traits.Changing {
			lines = append(lines, s.Name+" has no 'history.table', so the job could not come back, nor be folded or edited")
		}
	}
	return lines, nil
}

func (j *Control) tryReplays(ctx context.Context) error {
	for _, s := range j.Streams {
		if err := j.checkUnread(s); err != nil {
			return err
		}
	}
	if err := j.Restore(ctx); err != nil {
		return err
	}
	_, err := j.planReplays(ctx)
	return err
}

// rereads says what a hand-over of the job as it stands reads from Kafka again, and what it leaves in the tables.
func (j *Control) rereads(script *flink.Script) (lines []string) {
	for _, s := range j.Streams {
		readers := j.Readers(s)
		switch {
		case !s.HasRows() || !s.FromKafka():
		case slices.ContainsFunc(readers, anew):
			lines = append(lines, fmt.Sprintf("%s is read again from the job's start: %d records", s.Name, s.State.Read()))
		case !slices.ContainsFunc(readers, (*job.Query).Windowed):
		case s.History == nil || s.State.History.After != eventtime.Never:
			lines = append(lines, s.Name+" is read again for its open windows, from the job's start unless its history covers them")
		default:
			lines = append(lines, s.Name+" is read again from the first record of an open window")
		}
	}
	for _, s := range j.Tables {
		queries := j.QueriesInto(s)
		if !slices.ContainsFunc(queries, anew) {
			continue
		}
		if len(job.Appending(j.State, queries...)) > 0 {
			lines = append(lines, s.String()+" is emptied, and lacks rows until Flink has filled it anew")
		}
		if needsRowColumn(script, s) {
			lines = append(lines, fmt.Sprintf("%s has Flink's equality deletes, and the key column %s, until the job comes back",
				s, flink.RowColumn))
		} else if queries[0].Updating() && hasOwnKey(s) {
			lines = append(lines, s.String()+" has Flink's equality deletes until the job comes back")
		}
	}
	return lines
}
