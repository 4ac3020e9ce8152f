package job

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/eventtime"
	"serac/internal/input/decode"
	"serac/internal/sql/duck"
	"serac/internal/stream/algebra"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// A temporal join reads a changing source as its versions: a stream that only grows, with a row for each change.

func (t plannerTables) Versions(of, versions *plan.Node) []duck.Column {
	if of.Kind == plan.Lookup {
		return t.versionsOfTable(of, versions)
	}
	for r := range t.replicas() {
		if at := r.stream.versionTime(); r.node == of && at >= 0 {
			r.versions = versions
			return append(slices.Clone(of.Columns), duck.Column{Name: algebra.From, Type: of.Columns[at].Type},
				duck.Column{Name: algebra.Alive, Type: duck.Type{Name: "BOOLEAN"}}, duck.Column{Name: algebra.Sequence, Type: duck.Type{Name: "BIGINT"}})
		}
	}
	return nil
}

// versionTime is the column of a changing source's WATERMARK, or -1.
func (s *Stream) versionTime() int {
	return slices.IndexFunc(s.Fields, func(f arrow.Field) bool {
		return s.Statement.Watermark != nil && strings.EqualFold(f.Name, s.Statement.Watermark.Column) && f.Type.ID() == arrow.TIMESTAMP
	})
}

// Versions selects those of some changes, which have the source's columns, serac_op and serac_n. A delete seldom has a time of
// its own, so it holds from just after the greatest that any change before it has had. highest is that of earlier ones.
// The old row of an update goes when the new one comes.
func (s *Stream) Versions(changes string, highest int64) string {
	time := s.Columns[s.versionTime()]
	name := duck.Ident(time.Name)
	latest := fmt.Sprintf("greatest(max(epoch_us(%s)) OVER (ORDER BY serac_n), %d) + 1", name, max(highest, eventtime.Earliest))
	latest = fmt.Sprintf("coalesce(CASE WHEN serac_op = %d THEN lead(epoch_us(%s)) OVER (ORDER BY serac_n) END, %s)", decode.Before, name, latest)
	return fmt.Sprintf("SELECT %s, CASE WHEN %s THEN %s ELSE make_%s(%s) END AS %s, %[2]s AS %[7]s, serac_n AS %s FROM (%s)",
		duck.Idents(s.ColumnNames()), adds, name, time.Type.Name, latest, algebra.From, algebra.Alive, algebra.Sequence, changes)
}

// addVersions gives a replica's changes, under its columns, to the queries that read its versions.
func (j *Job) addVersions(ctx context.Context, r *replica, changes string) error {
	if r.versions == nil {
		return nil
	}
	s, items := r.stream, "serac_op, serac_n"
	for i, column := range r.node.Columns {
		items += ", " + r.plannedValue(i) + " AS " + duck.Ident(column.Name)
	}
	changes = "SELECT " + items + " FROM (" + changes + ") serac_in"
	highest := eventtime.Never
	if s.State.Changes.Highest != nil {
		highest = *s.State.Changes.Highest
	}
	if err := j.Engine.Push(ctx, r.versions, change.Batch{Rows: s.Versions(changes, highest)}); err != nil {
		return err
	}
	return s.NoteHighest(ctx, j.Conn, changes)
}

// NoteHighest keeps the greatest time that the source's changes have had, which include some.
func (s *Stream) NoteHighest(ctx context.Context, conn *duck.Conn, changes string) error {
	highest, err := conn.Int(ctx, fmt.Sprintf("SELECT coalesce(max(epoch_us(%s)), %d) FROM (%s)",
		duck.Ident(s.Columns[s.versionTime()].Name), eventtime.Earliest, changes))
	if state := s.State.Changes; err == nil && (state.Highest == nil || highest > *state.Highest) {
		state.Highest = &highest
	}
	return err
}

// ChangesIn gives the rows of a changing source's history the columns that Versions reads.
func ChangesIn(history string) string {
	return fmt.Sprintf("SELECT *, list_position(['%s'], %s) - 1 AS serac_op, %s AS serac_n FROM (%s)",
		strings.Join(decode.OpNames, "', '"), OpColumn, SequenceColumn, history)
}

// readsVersions tells whether a query reads those of a source.
func (q *Query) readsVersions(s *Stream) bool {
	return slices.ContainsFunc(s.replicas, func(r *replica) bool { return slices.Contains(q.Result().Sources(), r.versions) })
}
