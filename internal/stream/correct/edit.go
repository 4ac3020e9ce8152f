package correct

import (
	"context"
	"errors"
	"fmt"

	"serac/internal/stream/job"
)

// Restore loads a job's state, and fits it to the queries that have been edited.
func Restore(ctx context.Context, j *job.Job) error {
	if err := j.Restore(ctx); err != nil {
		return err
	}
	for _, q := range j.Queries {
		var err error
		switch {
		case q.Edit.Reopens:
			err = reopen(ctx, j, q)
		case q.Edit.Restates:
			if err = (wholePast{Job: j}).alone(ctx, q); err == nil {
				err = j.Restate(ctx, q)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reopen makes a query's open windows from the history.
func reopen(ctx context.Context, j *job.Job, q *job.Query) error {
	if err := LoadHistories(ctx, j); err != nil {
		return err
	}
	err := j.Retry(ctx, "compute the open windows of "+q.Writer.Sink.String(), func(ctx context.Context) error {
		p := NewPast(j, counted)
		defer p.Close()
		for _, stage := range q.Stateful() {
			if err := j.Engine.Reopen(ctx, stage, j.Engine.State(stage).Closed(), p); err != nil {
				return err
			}
		}
		return nil
	})
	refusal, refused := errors.AsType[*job.Refusal](err)
	switch {
	case !refused:
		return err
	case !q.Edit.Carried:
		return j.Unfit(q, "its open windows cannot be computed again: "+refusal.Reason)
	}
	j.Log(fmt.Sprintf("the open windows of %s keep what the query made of earlier rows before its edit, since the history lacks some", q.Writer.Sink))
	return nil
}

// counted is the condition on the rows of a history that windows have had. If only some late ones have been folded, it cannot say which.
func counted(s *job.Stream) string {
	return fmt.Sprintf("(NOT _late OR %t)", s.State.Unfolded < s.State.Late)
}
