package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Write implements sink.Sink. The files have the table's present schema and partitioning.
func (s *Sink) Write(ctx context.Context, rows sink.Rows) error {
	if err := s.Ensure(ctx); err != nil {
		return err
	}
	w, sql := Of(rows.Writer), rows.SQL
	layer, err := w.layerOf(ctx, rows)
	if err == nil && layer.Replaces && !w.Updates {
		sql, err = w.lastOfEachKey(sql)
	}
	if err == nil {
		sql, err = w.arrange(sql)
	}
	if err != nil {
		return err
	}
	values, err := w.valuesOf(ctx, rows)
	if err != nil {
		return err
	}
	options := tableio.WriteOptions{Repeatable: true, Transient: w.Updates}
	if rows.Provisional {
		options.NamePrefix = tableio.ProvisionalPrefix
	}
	var files []lake.DataFile
	if rows.Count > 0 {
		if files, err = tableio.Write(ctx, s.host.Conn, s.Table, sql, options); err != nil {
			return fmt.Errorf("cannot write to %s: %w%s", s, err, s.nullKeyMend(err))
		}
	}
	s.addLayer(ctx, layer, files)
	s.unproven = s.unproven || w.Updates && len(files) > 0 && !w.keyIsAmong(rows.Unique)
	s.Count(rows)
	if !rows.Provisional {
		return nil
	}
	s.State.Provisional = cmp.Or(s.State.Provisional, &checkpoint.Rows{})
	for _, file := range files {
		s.State.Provisional.Files = append(s.State.Provisional.Files, file.Path())
	}
	s.State.Provisional.Values = append(s.State.Provisional.Values, values...)
	return nil
}

// valuesOf stores the values of provisional rows, if those are what will tell them from the others.
func (w *Writer) valuesOf(ctx context.Context, rows sink.Rows) ([]checkpoint.Layer, error) {
	if !rows.Provisional || !w.Sink.refills() {
		return nil, nil
	}
	counted := fmt.Sprintf("SELECT *, 1::BIGINT AS %s FROM (%s)", sink.Copies, rows.SQL)
	layer, err := w.goneLayer(ctx, sink.Rows{By: sink.All(len(w.Columns)), Gone: counted, Counted: true})
	return []checkpoint.Layer{layer}, err
}

// Retract implements sink.Sink.
func (s *Sink) Retract() {
	s.Replace()
	if s.State != nil && s.State.Provisional != nil {
		s.Remove, s.State.Provisional = append(s.Remove, *s.State.Provisional), nil
	}
}

// Prepare implements sink.Sink.
func (s *Sink) Prepare(ctx context.Context, completeThrough string) error {
	if len(s.layers) == 0 && len(s.columns) == 0 && len(s.Remove) == 0 && s.Erasure == nil {
		s.revision = nil
		return nil
	}
	if err := s.proveKey(ctx); err != nil {
		return err
	}
	for _, rows := range s.Remove { // an epoch that could never be published must not be committed
		if _, err := checkpoint.Locate(ctx, s.Table, rows); err != nil {
			return s.host.UnlessOvertaken(ctx, err)
		}
	}
	add, err := Encode(s.Table, s.files)
	if err != nil {
		return err
	}
	s.State.Pending = &checkpoint.Pending{Add: add, Remove: s.Remove, CompleteThrough: completeThrough, Erasure: s.Erasure, Columns: s.columns}
	if slices.ContainsFunc(s.layers, checkpoint.Layer.Removes) {
		s.State.Pending.Layers = s.layers
	}
	s.draft, s.Remove, s.Erasure = draft{}, nil, nil
	return nil
}

// Publish implements sink.Sink. It also checks a table that is owed nothing, if the job has written it.
func (s *Sink) Publish(ctx context.Context, conn *duck.Conn) error {
	if s.State.Pending == nil && s.State.Previous == nil {
		return nil
	}
	if err := s.Reload(ctx); err != nil {
		return err
	}
	if s.Table == nil {
		return s.Check(ctx)
	}
	publisher := s.publisher(conn)
	publisher.TakenOut = &s.takingOut
	table, err := publisher.Publish(ctx, s.host.Last, s.State, s.Table)
	if err != nil {
		return err
	}
	s.Table, s.takenOut, s.takingOut = table, s.takenOut+s.takingOut, 0
	if s.State.Pending != nil && s.State.Pending.Reset == nil {
		if err := s.NoteForeign(ctx, conn); err != nil {
			return err
		}
	}
	s.State.Settle(table, s.host.Name)
	return nil
}

// TakenOut counts the rows that this run has removed or replaced.
func (s *Sink) TakenOut() int64 { return s.takenOut }

// Check makes sure that the table, as last loaded, is as the last checkpoint expects.
func (s *Sink) Check(ctx context.Context) error {
	if s.Table == nil {
		return s.host.UnlessOvertaken(ctx, checkpoint.Broken(s.String(), "was dropped or renamed"))
	}
	_, err := s.publisher(nil).Check(ctx, s.host.Last, s.State, s.Table)
	return err
}

func (s *Sink) publisher(conn *duck.Conn) checkpoint.Publisher {
	return checkpoint.Publisher{Store: s.host.Store, Conn: conn, Warn: s.host.Warn}
}
