package control

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/stream/flink"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// A table with no key has flink.RowColumn for one, from the hand-over until its rows are replaced. Flink's deletes name that
// column, so it goes in two steps: it stops being the key, which lets the job write, and is dropped with the last of those deletes.

func isRowColumn(f arrow.Field) bool { return f.Name == flink.RowColumn }

// hasRowColumn tells a table that has Flink's own column.
func hasRowColumn(s *iceberg.Sink) bool {
	ofQuery := func(w *iceberg.Writer) bool {
		return slices.ContainsFunc(w.Columns, func(c duck.Column) bool { return c.Name == flink.RowColumn })
	}
	return s.Table != nil && slices.ContainsFunc(s.Table.Schema().Fields(), isRowColumn) && !slices.ContainsFunc(s.Writers, ofQuery)
}

// hideRowColumn takes that out of a table's fields and key, and out of its writers' places.
func hideRowColumn(table *flink.Table, targets []*flink.Target) {
	at := slices.IndexFunc(table.Fields, isRowColumn)
	if at < 0 {
		return
	}
	table.Fields, table.Key = slices.Delete(table.Fields, at, at+1), nil
	for _, target := range targets {
		for i, place := range target.Places {
			if place > at {
				target.Places[i]--
			}
		}
	}
}

func needsRowColumn(script *flink.Script, s *iceberg.Sink) bool {
	return slices.ContainsFunc(script.Updated, func(t *flink.Table) bool { return t.ID == s.Key() })
}

// addRowColumns gives it to the tables that need it, which are empty.
func (j *Control) addRowColumns(ctx context.Context, script *flink.Script) error {
	due := func(s *iceberg.Sink) bool { return needsRowColumn(script, s) && !hasRowColumn(s) }
	return j.alter(ctx, due, func(a *lake.Alteration) error {
		if err := a.AddColumn(nil, arrow.Field{Name: flink.RowColumn, Type: arrow.BinaryTypes.String, Nullable: true}); err != nil {
			return err
		}
		return a.SetKey([]string{flink.RowColumn})
	})
}

// alter changes each table for which that is due.
func (j *Control) alter(ctx context.Context, due func(*iceberg.Sink) bool, change func(*lake.Alteration) error) error {
	for _, s := range j.Tables {
		if !due(s) {
			continue
		}
		err := j.Retry(ctx, "alter "+s.String(), func(ctx context.Context) error {
			if err := s.Reload(ctx); err != nil || !due(s) {
				return err
			}
			a := s.Table.Alter()
			if err := change(a); err != nil {
				return job.Refuse("%s cannot gain or lose the column %s, by which Flink updates its rows: %v", s, flink.RowColumn, err)
			}
			altered, err := a.Commit(ctx)
			if err == nil {
				s.Table = altered
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkRowColumns refuses to resume into a table that has lost it, where Flink would append each change.
func (j *Control) checkRowColumns(script *flink.Script) error {
	for _, s := range j.Tables {
		if needsRowColumn(script, s) && !slices.Equal(s.KeyColumns(), []string{flink.RowColumn}) {
			return job.Refuse("%s no longer has the key %s, by which Flink updates its rows; to compute it anew, "+
				"run the job with --engine local, and then hand it over again", s, flink.RowColumn)
		}
	}
	return nil
}

func (j *Control) loosenRowColumns(ctx context.Context) error {
	due := func(s *iceberg.Sink) bool { return hasRowColumn(s) && slices.Contains(s.KeyColumns(), flink.RowColumn) }
	return j.alter(ctx, due, func(a *lake.Alteration) error {
		return errors.Join(a.DropFromKey([]string{flink.RowColumn}), a.AllowNulls([]string{flink.RowColumn}))
	})
}

func (j *Control) dropRowColumns(ctx context.Context) error {
	return j.alter(ctx, hasRowColumn, func(a *lake.Alteration) error { return a.DropColumn([]string{flink.RowColumn}) })
}
