package correct

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
)

// rewindSource makes sure that the records since the target can be had again.
func (j *rewinder) rewindSource(ctx context.Context, r *rewinding, name string, tables map[string]*iceberg.Sink) error {
	now, then := j.State.Sources[name], r.next.Sources[name]
	if then == nil {
		then = &checkpoint.Source{Identity: now.Identity, Start: now.Start, Position: now.Start, Midway: now.Midway}
		then.Partitions = map[string]*eventtime.Partition{}
		r.next.Sources[name] = then
	}
	again := now.Read() - then.Read()
	connector, err := session.Expand(syntax.Option{Key: "connector", Value: now.Identity["connector"]})
	if err != nil {
		return job.Refuse("source %s: %v", name, err)
	}
	connector = strings.ToLower(connector)
	switch traits := source.TraitsOf(source.Config{Options: map[string]string{"connector": connector}}); {
	case traits.Database:
		return j.rewindDatabase(ctx, r, name, connector, tables)
	case !traits.Replayable:
		// The position also remembers which requests were answered, so it stays.
		then.Position, then.Replay = now.Position, ""
		if recordsSince(now, then) == 0 && again == 0 && now.Replay == "" && !j.ahead.any() {
			return nil
		}
		replay, err := j.planReplay(ctx, replayPlan{name: name, then: then, tables: tables})
		if err != nil {
			return err
		}
		then.Position, err = source.AfterLine(then.Position, connector, replay.last)
		r.replay(replay)
		return err
	}
	if j.Last.Erased > r.next.Epoch {
		return j.rewindByHistory(ctx, r, name, tables, "it would bring the erased rows back")
	}
	if s := j.FindStream(name); s != nil && s.Describe().Identity["path"] == now.Identity["path"] &&
		s.Describe().Identity["topic"] == now.Identity["topic"] {
		if err := source.Reachable(ctx, s.Config, then.Position, now.Position); err != nil {
			return j.rewindByHistory(ctx, r, name, tables, err.Error())
		}
		if j.ahead.any() && s.Traits.Files {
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

// rewindByHistory replays the records of a source that could be read again, if not for some reason. It goes on from where it is.
func (j *rewinder) rewindByHistory(ctx context.Context, r *rewinding, name string, tables map[string]*iceberg.Sink, reason string) error {
	now, then := j.State.Sources[name], r.next.Sources[name]
	replay, err := j.planReplay(ctx, replayPlan{name: name, then: then, tables: tables, to: r.to})
	if refusal, refused := errors.AsType[*job.Refusal](err); refused {
		return job.Refuse("the job cannot go back, since it could not read its records again: %s.\nNor can they be replayed: %s",
			reason, refusal.Reason)
	}
	then.Position, then.Replay = now.Position, ""
	r.replay(replay)
	return err
}

func (r *rewinding) replay(plan replayPlan) {
	r.replays = append(r.replays, plan)
	r.plan = append(r.plan, fmt.Sprintf("  source %s, records to replay from the job's own tables: %d", plan.name, plan.rows))
}

// rewindDatabase replays a source's history. The server has let go of its log, so with none its tables are copied again.
func (j *rewinder) rewindDatabase(ctx context.Context, r *rewinding, name, connector string, tables map[string]*iceberg.Sink) (err error) {
	now, then := j.State.Sources[name], r.next.Sources[name]
	then.Replay = ""
	if now.History != nil && !j.ahead.any() {
		replay, err := j.planReplay(ctx, replayPlan{name: name, then: then, tables: tables})
		if _, refused := errors.AsType[*job.Refusal](err); !refused {
			then.Position = now.Position
			r.replay(replay)
			return err
		}
	}
	if j.Last.Erased > r.next.Epoch {
		r.plan = append(r.plan, "  source "+name+": erased rows that the database still has will come back")
	}
	then.Position, err = source.Restart(then.Position, connector)
	r.plan = append(r.plan, fmt.Sprintf("  source %s: the log cannot be read again, so the next run copies its tables again", name))
	return err
}
