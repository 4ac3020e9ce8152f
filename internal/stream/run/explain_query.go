package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"serac/internal/session"
	"serac/internal/stream/job"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink"
	"serac/internal/table/tableio"
)

func explainQuery(q *job.Query) []string {
	lines := []string{"", "query into " + q.Writer.Sink.Explain()}
	stages := q.Stateful()
	for i, stage := range stages {
		if len(stages) > 1 || q.Refills() {
			lines = append(lines, fmt.Sprint("  stage ", i+1))
		}
		lines = append(lines, explainStage(q, stage, lines)...)
	}
	if last := q.Result(); !last.Stateful() && (len(stages) == 0 || len(last.Lookups) > 0) {
		lines = append(lines, explainStage(q, last, lines)...)
	}
	if !q.Result().Stateful() {
		lines = append(lines, explainColumns(q))
	}
	lines = append(lines, "  kind      "+kindOf(q))
	if q.Updating() {
		return append(lines, explainUpdates(q)...)
	}
	if q.Into != nil && len(q.Into.Sink.KeyColumns()) > 0 {
		lines = append(lines, "  key       "+strings.Join(q.Into.Sink.KeyColumns(), ", ")+": a later row replaces the one before",
			"            of those from one input row or one window, the greatest is the last")
	}
	if q.Overwrites() {
		lines = append(lines, "  only closed windows are written, since a row that was replaced could not be brought back")
	}
	if !q.Waits() {
		return append(lines, "  no window: each row is written at once, late or not")
	}
	return lines
}

func explainUpdates(q *job.Query) []string {
	how := "the query runs on the old rows and on the new, and equal rows are counted"
	if q.ReplacesByKey() {
		how = "the rows with a changed key of the source are replaced"
	}
	var lines []string
	if !q.Refills() {
		lines = append(lines, "  updating  "+how)
	}
	if q.Into != nil && len(q.Into.Sink.KeyColumns()) > 0 {
		lines = append(lines, "  key       "+strings.Join(q.Into.Sink.KeyColumns(), ", "))
	} else if key := q.Result().Key; key != nil {
		lines = append(lines, "  key       "+columnNames(q, key)+", which the table does not declare")
	}
	return lines
}

func kindOf(q *job.Query) string {
	late := "late rows count"
	if q.MissesLate() {
		late = "late rows wait for a fold"
	}
	switch {
	case q.Updating():
		return "updating: it inserts, updates and deletes rows, and " + late
	case q.Waits():
		return "timed: it appends rows when the watermark has passed them, and " + late
	}
	return "row by row"
}

func columnNames(q *job.Query, columns []int) string {
	var names []string
	for _, i := range columns {
		names = append(names, tableio.QuoteIfNeeded(q.Result().Columns[i].Name))
	}
	return strings.Join(names, ", ")
}

func explainColumns(q *job.Query) string {
	return "  columns   " + columnNames(q, sink.All(len(q.Result().Columns)))
}

var asOf = map[bool]string{false: ", as it is at the time", true: ", as it was at the time of each row"}

// explainStage leaves out what has been said of the tables that the query follows.
func explainStage(q *job.Query, stage *plan.Node, said []string) (lines []string) {
	if stage.Does != "" {
		lines = append(lines, "  does      "+stage.Does)
	}
	if !stage.Follows {
		lines = append(lines, "  reads     "+q.Reads(stage))
	}
	for _, input := range q.Origins(stage) {
		line := "  follows   " + input.Into + ": the rows that this job writes to it, in the same epoch"
		if input.Kind != plan.Source && !slices.Contains(q.Stages, input) && !slices.Contains(slices.Concat(said, lines), line) {
			lines = append(lines, line)
		}
	}
	for _, lookup := range lookupsOf(q, stage) {
		if line := "  looks up  " + lookup.Into + asOf[lookup.Versioned]; !stage.Follows && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if stage == q.Result() && stage.Stateful() {
		lines = append(lines, explainColumns(q))
	}
	for _, slot := range stage.Slots {
		lines = append(lines, "  window    "+slot.Windows(), "  keeps     "+slot.Keeps())
	}
	for _, side := range stage.Sides {
		lines = append(lines, "  keeps     "+strings.TrimSuffix(side.Keeps+", by "+side.By, ", by "))
	}
	if stage.Remembers {
		lines = append(lines, "  keeps     the rows that it has given")
	}
	if stage.Does != "" {
		lines = append(lines, "  freed by  "+cmp.Or(stage.Frees, "nothing but '"+session.StateTTL+"'"))
	}
	return lines
}

// lookupsOf lists the tables that a stage reads, or one of the query's maps before it.
func lookupsOf(q *job.Query, stage *plan.Node) []*plan.Node {
	lookups := slices.Clone(stage.Lookups)
	for _, input := range stage.Inputs {
		if input.Kind == plan.Map && slices.Contains(q.Stages, input) {
			lookups = append(lookups, lookupsOf(q, input)...)
		}
	}
	return lookups
}

// unfreed warns of the stages whose state grows for as long as new keys or rows come.
func unfreed(j *job.Job, q *job.Query) (warnings []string) {
	ttl := j.Session.Duration(session.StateTTL) > 0
	for i, stage := range q.Stateful() {
		timed := slices.ContainsFunc(stage.Sources(), func(source *plan.Node) bool { return source.Time >= 0 })
		ages := slices.ContainsFunc(stage.Sides, func(s *plan.Side) bool {
			return !s.Lasts && (len(s.Key) > stage.Ageless || s.Linear && !s.Input.Changing)
		})
		mend := "bound it by time, or SET '" + session.StateTTL + "' if old keys may be forgotten"
		switch {
		case stage.Kind == plan.Window || stage.Frees != "" || ttl && timed && ages:
			continue
		case !ages:
			mend = "it has no key by which '" + session.StateTTL + "' could, so bound it by time"
		case !timed:
			mend = "'" + session.StateTTL + "' can, once a source of it has a WATERMARK"
		}
		warnings = append(warnings, fmt.Sprintf("%s: nothing frees the state of stage %d into %s (%s), so it grows with its input; %s",
			q.Pos, i+1, q.Writer.Sink, stage.Does, mend))
	}
	return warnings
}
