package job

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/source"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// The columns that a changing source's history has beside an appending one's.
const (
	OpColumn       = "_op"
	SequenceColumn = "_sequence"
)

var changeFields = []arrow.Field{
	{Name: OpColumn, Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: SequenceColumn, Type: arrow.PrimitiveTypes.Int64, Nullable: true},
}

// declareChanging completes a source that updates and deletes rows. Its columns have been resolved.
func (j *Job) declareChanging(ctx context.Context, s *Stream) (err error) {
	st := s.Statement
	for _, column := range st.Columns {
		switch name := strings.ToLower(column.Name); {
		case !column.Computed.Empty():
			return syntax.Errorf(column.Pos, "a source that updates and deletes rows has no computed column; compute %s in a view", column.Name)
		case name == OpColumn || name == SequenceColumn:
			return syntax.Errorf(column.Pos, "Serac uses the name %s for a column of its own; choose another", column.Name)
		case column.Metadata != "" && st.Key == nil:
			return syntax.Errorf(column.Pos, "with no key, a row is found by all of its values, and a METADATA column differs in each message; "+
				"declare a PRIMARY KEY (…) NOT ENFORCED")
		}
	}
	j.warnOfUnmarked(s)
	r := &replica{stream: s, name: s.Key()}
	if st.Key != nil {
		if err := (lake.Definition{Schema: arrow.NewSchema(s.Fields, nil), Key: st.Key.Columns}).Validate(); err != nil {
			return syntax.Errorf(st.Key.Pos, "%v", err)
		}
	}
	if err := r.setColumns(s.Config.Columns, s.Config.Key); err != nil {
		return err
	}
	s.replicas = append(s.replicas, r)
	r.node, err = j.planner.AddChanging(ctx, s.Name, s.Columns, r.key)
	s.Node = r.node
	return err
}

// warnOfUnmarked names the arrays that Debezium has no placeholder for. Its NULL for a large one cannot be told from a real one.
func (j *Job) warnOfUnmarked(s *Stream) {
	format := s.Config.Options["format"] + s.Config.Options["value.format"]
	if s.Statement.Key == nil || !strings.HasPrefix(format, "debezium") {
		return
	}
	marked := []string{"VARCHAR[]", "BLOB[]", "UUID[]", "INTEGER[]", "BIGINT[]"}
	var names []string
	for _, column := range s.Columns {
		if name := column.Type.SQL(); strings.HasSuffix(name, "[]") && !slices.Contains(marked, name) {
			names = append(names, column.Name)
		}
	}
	if names != nil {
		j.Warnings = append(j.Warnings, s.Statement.Name.Pos.String()+": Debezium may send NULL for a large array that an update did not "+
			"change ("+strings.Join(names, ", ")+"); in PostgreSQL, make sure that the table has REPLICA IDENTITY FULL")
	}
}

// checkAppending refuses what only a changing source may have.
func (s *Stream) checkAppending() error {
	if key := s.Statement.Key; key != nil {
		return syntax.Errorf(key.Pos, "this source only adds rows, so it has no PRIMARY KEY; give the key to the table that a query writes, "+
			"or use a format of changes such as 'debezium-json'")
	}
	if o, given := s.Statement.Option(currentOption); given {
		return syntax.Errorf(o.KeyPos, "this source only adds rows, so '%s' would be its '%s'; use that", currentOption, historyOption)
	}
	return nil
}

// describeChanges is a source's part of a checkpoint before it has read anything, or nil if it only adds rows.
func (s *Stream) describeChanges() *checkpoint.Changes {
	if !s.Traits.Changing {
		return nil
	}
	changes := &checkpoint.Changes{}
	for _, name := range s.Config.Key {
		changes.Key = append(changes.Key, strings.ToLower(name))
	}
	slices.Sort(changes.Key)
	return changes
}

// changesDiffer says how a changing source has changed for the worse, if it has.
func (s *Stream) changesDiffer(old *checkpoint.Source) string {
	now := s.State
	switch {
	case now.Changes == nil && old.Changes == nil:
	case now.Changes == nil || old.Changes == nil:
		return "its records were read in a format of another kind"
	case s.Config.Mirror != (len(old.Columns) == 0):
		return "a mirror has taken the name of a source, or a source that of a mirror"
	case !slices.Equal(old.Changes.Key, now.Changes.Key):
		return "the PRIMARY KEY was (" + strings.Join(old.Changes.Key, ", ") + ")"
	case now.Changes.Key == nil && !s.Traits.Database && !maps.Equal(old.Columns, now.Columns):
		return "it has no key and a new column, so the old row of an update would match no row that it has stored"
	}
	return ""
}

// CopyAgain has the next run copy every table of the job's databases again. It tells whether there is any.
func (j *Job) CopyAgain() (found bool, err error) {
	for _, s := range j.Streams {
		if !s.Traits.Database {
			continue
		}
		found = true
		if err := s.CopyAgain(s.State); err != nil {
			return false, err
		}
	}
	return found, nil
}

// CopyAgain does that for one database, in its part of a checkpoint.
func (s *Stream) CopyAgain(state *checkpoint.Source) (err error) {
	state.Position, err = source.Restart(state.Position, s.Config.Options["connector"])
	return err
}

// KeepsRowsIn tells, by a source's part of a checkpoint, its copy or one of its mirrored tables.
func (s *Stream) KeepsRowsIn(state *checkpoint.Source, table *iceberg.Sink) bool {
	c := state.Changes
	return c != nil && (c.Copy != nil && c.Copy.Sink == table.Key() ||
		s.mirror != nil && slices.ContainsFunc(c.Tables, func(name string) bool { return s.MirroredName(name).Key() == table.Key() }))
}

// LogOf is a standing as a checkpoint and a status have it.
func LogOf(standing source.Standing) *checkpoint.Log {
	log := &checkpoint.Log{LagBytes: standing.LagBytes, LagSeconds: float64(standing.Lag.Milliseconds()) / 1000, LeftOut: standing.LeftOut}
	if standing.Retained >= 0 {
		log.RetainedBytes = &standing.Retained
	}
	if standing.Copying != nil {
		log.Copying = standing.Copying.Table
	}
	return log
}
