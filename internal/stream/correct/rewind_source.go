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
		then = &checkpoint.Source{Identity: now.Identity, Start: now.Start, Position: now.Start, Partitions: map[string]*eventtime.Partition{}}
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
		replay, err := j.planReplay(ctx, name, then, tables)
		if err != nil {
			return err
		}
		then.Position, err = source.AfterLine(then.Position, connector, replay.last)
		r.replay(replay)
		return err
	}
	if s := j.FindStream(name); s != nil && s.Describe().Identity["path"] == now.Identity["path"] &&
		s.Describe().Identity["topic"] == now.Identity["topic"] {
		if err := source.Reachable(ctx, s.Config, then.Position, now.Position); err != nil {
			return job.Refuse("the job cannot go back, since it could not read its records again: %v", err)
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

func (r *rewinding) replay(plan replayPlan) {
	r.replays = append(r.replays, plan)
	r.plan = append(r.plan, fmt.Sprintf("  source %s, records to replay from the job's own tables: %d", plan.name, plan.rows))
}

// rewindDatabase replays a source's history. The server has let go of its log, so with none its tables are copied again.
func (j *rewinder) rewindDatabase(ctx context.Context, r *rewinding, name, connector string, tables map[string]*iceberg.Sink) (err error) {
	now, then := j.State.Sources[name], r.next.Sources[name]
	then.Replay = ""
	if now.History != nil && !j.ahead.any() {
		replay, err := j.planReplay(ctx, name, then, tables)
		if _, refused := errors.AsType[*job.Refusal](err); !refused {
			then.Position = now.Position
			r.replay(replay)
			return err
		}
	}
	then.Position, err = source.Restart(then.Position, connector)
	r.plan = append(r.plan, fmt.Sprintf("  source %s: the log cannot be read again, so the next run copies its tables again", name))
	return err
}
