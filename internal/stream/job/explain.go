package job

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/base/render"
	"serac/internal/input/source"
	"serac/internal/session"
	"serac/internal/stream/window"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Check validates the job against its input, tables and checkpoint, and returns
// its plan as lines of text, with warnings. It changes nothing.
func (j *Job) Check(ctx context.Context) (plan, warnings []string, err error) {
	if err := j.read(ctx); err != nil {
		return nil, nil, err
	}
	if err := j.verify(ctx); err != nil {
		return nil, nil, err
	}
	warnings = slices.Clone(j.warnings)
	state := "new"
	if j.last != nil {
		state = fmt.Sprintf("resumes after epoch %d", j.last.Epoch)
	}
	plan = []string{fmt.Sprintf("job %s (%s), time zone %s, checkpoints in %s", j.Name, state, j.session.Zone(), j.store.Ident())}
	for _, s := range j.streams {
		if s.hasRows() {
			err = source.Reachable(ctx, s.config, s.state.Position, s.state.Position)
		} else {
			err = source.Probe(ctx, s.config)
		}
		if err != nil {
			return nil, nil, err
		}
		plan, warnings = append(plan, s.explain()...), append(warnings, s.warnings()...)
	}
	for i, q := range j.queries {
		plan = append(plan, q.explain()...)
		if q.Windowed() && j.session.Bool(session.EarlyFire) {
			plan = append(plan, "  early     open windows are written as provisional rows in each epoch")
		}
		if err := j.foldable([]*query{q}); err != nil && j.foldInterval() > 0 {
			return nil, nil, err
		} else if err != nil {
			warnings = append(warnings, err.Error())
		}
		if after := j.state.Queries[i].Windows.After; q.Windowed() && after != eventtime.Never {
			warnings = append(warnings, fmt.Sprintf("the query into %s was added later, so it writes only windows that start after %s", q.writer.sink, q.streams[0].formatTime(after)))
		}
	}
	return plan, append(warnings, j.unkept()...), nil
}

// unkept warns of the sinks' properties that ask for what the job does not do.
func (j *Job) unkept() (warnings []string) {
	for _, s := range j.sinks {
		var found []string
		if s.table != nil {
			found = lake.UnkeptRowPromises(s.table.Properties())
		} else if s.definition != nil {
			found = lake.Unkept(s.definition.Properties)
		}
		for _, warning := range found {
			warnings = append(warnings, s.String()+": "+warning)
		}
	}
	return warnings
}

func (s *stream) explain() []string {
	lines := []string{"", strings.TrimSpace(fmt.Sprintf("source %s: %s %s", s.name, s.config.Shown["connector"], s.config.Shown["path"]+s.config.Shown["topic"]))}
	var columns []string
	for _, field := range s.fields {
		columns = append(columns, tableio.QuoteIfNeeded(field.Name)+" "+tableio.TypeName(field))
	}
	lines = append(lines, "  columns   "+strings.Join(columns, ", "))
	if s.eventTime >= 0 {
		lines = append(lines, fmt.Sprintf("  watermark %s minus %s", s.columns[s.eventTime].Name, length(s.policy.Delay)))
	}
	for _, w := range []*writer{s.history, s.late, s.rejected} {
		if w != nil {
			lines = append(lines, fmt.Sprintf("  %-9s %s", w.kind, w.sink.explain()))
		}
	}
	return lines
}

func (s *stream) warnings() (warnings []string) {
	for _, column := range s.statement.Columns {
		if column.FlinkTimestamp {
			warnings = append(warnings, fmt.Sprintf("%s: %s is an instant here, as in Spark; in Flink, TIMESTAMP(3) would be a wall-clock time. For that, write TIMESTAMP_NTZ", column.Pos, column.Name))
		}
	}
	return warnings
}

func (s *sink) explain() string {
	if s.table != nil {
		return s.String()
	}
	var partitions []string
	for _, p := range s.definition.Partitions {
		partitions = append(partitions, p.String())
	}
	if len(partitions) == 0 {
		return s.String() + " (will be created)"
	}
	return s.String() + " (will be created, partitioned by " + strings.Join(partitions, ", ") + ")"
}

func (q *query) explain() []string {
	var sources, columns []string
	for _, s := range q.streams {
		sources = append(sources, s.name)
	}
	for _, column := range q.Columns {
		columns = append(columns, tableio.QuoteIfNeeded(column.Name))
	}
	lines := []string{"", "query into " + q.writer.sink.explain(), "  reads     " + strings.Join(sources, ", "), "  columns   " + strings.Join(columns, ", ")}
	if !q.Windowed() {
		return append(lines, "  no window: each row is written at once, late or not")
	}
	for _, step := range q.Steps() {
		lines = append(lines, "  window    "+explainWindow(step.Window), "  keeps     "+explainState(step))
	}
	return lines
}

func explainWindow(w eventtime.Window) string {
	length := func(micros int64) string {
		if w.Months && micros%eventtime.Month == 0 {
			return render.Count(micros/eventtime.Month, "month")
		}
		return length(micros)
	}
	text := strings.ToUpper(string(w.Kind))
	switch w.Kind {
	case eventtime.Session:
		text += " with a gap of " + length(w.Size)
	case eventtime.Tumble:
		text += " of " + length(w.Size)
	default:
		text += " of " + length(w.Size) + ", every " + length(w.Step)
	}
	if w.Offset != 0 {
		text += ", offset by " + length(w.Offset)
	}
	return text
}

func explainState(step window.Step) string {
	keys := strings.Join(step.Keys, ", ")
	switch {
	case !step.Aggregating:
		return "the rows of open windows (general route), with " + strings.TrimSuffix("their time, "+keys, ", ")
	case keys == "":
		return "partial aggregates (aggregating route)"
	}
	return "partial aggregates for each " + keys + " (aggregating route)"
}

// length spells microseconds in the largest unit that divides them.
func length(micros int64) string {
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, time.Millisecond} {
		if n := unit.Microseconds(); micros%n == 0 && (micros != 0 || unit == time.Second) {
			return fmt.Sprintf("%d %s", micros/n, []string{"d", "h", "min", "s", "ms"}[i])
		}
	}
	return fmt.Sprintf("%d us", micros)
}
