package engine

import (
	"context"
	"fmt"
	"slices"

	"serac/internal/stream/change"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// If the job rejects the rows that break a query, what a stage or a sink would compute of some rows is first tried. Where that
// fails, the rows at fault are found, reported and left out.

// Probes lists all that would be computed at once of some rows of a node, as far as the stages that keep rows, and the sinks.
func (e *Engine) Probes(node *plan.Node, rows string) []string { return e.probes(node, rows, nil) }

// probes goes only into some stages, unless those are nil.
func (e *Engine) probes(node *plan.Node, rows string, within []*plan.Node) (all []string) {
	for _, s := range e.readers[node] {
		if within != nil && !slices.Contains(within, s.Node) {
			continue
		}
		own := s.op.Probe(node, rows)
		if s.Kind != plan.Map {
			all = append(all, own...)
			continue
		}
		if s.output != nil || len(e.readers[s.Node]) > 1 {
			all = append(all, e.config.Stored(s.Node, own[0]))
		}
		all = append(all, e.probes(s.Node, own[0], within)...)
	}
	return all
}

// screened is a batch of a node without the rows on which some queries fail. It is valid until release.
// Those rows are reported as the stage's, unless that is nil.
func (e *Engine) screened(
	ctx context.Context, stage, of *plan.Node, batch change.Batch, probes func(rows string) []string,
) (change.Batch, error) {
	if e.config.Reject == nil || batch.Recurs { // a source's own batches have been tried
		return batch, nil
	}
	try := func(rows string) error {
		if batch.Weighted {
			rows = "SELECT * EXCLUDE (" + change.Weight + ") FROM (" + rows + ")"
		}
		return change.Try(ctx, e.conn, probes(rows)...)
	}
	if err := try(batch.Rows); !change.ByData(err) {
		return batch, err
	}
	table := state.NewTable()
	rows, err := e.conn.Int(ctx, "CREATE TABLE "+table+" AS "+batch.Rows)
	if err != nil {
		return batch, err
	}
	e.scratch += "DROP TABLE " + table + "; "
	faults, err := change.Faults(rows, -1, func(from, to int64) error { return try("FROM " + table + " WHERE " + change.Among(from, to)) })
	if err != nil || faults == nil {
		return batch, err
	}
	for i := 0; stage != nil && i < len(faults); i++ {
		faults[i].Reason = stage.Show(faults[i].Reason)
	}
	joined := func(kind string) string {
		return fmt.Sprintf("FROM %s %s JOIN %s ON %[1]s.rowid = serac_row", table, kind, change.Reasons(faults))
	}
	added := joined("INNER")
	if batch.Rows = "SELECT * " + joined("ANTI") + " ORDER BY " + table + ".rowid"; batch.Weighted {
		added += " WHERE " + change.Weight + " > 0"
	}
	if stage == nil {
		return batch, nil
	}
	return batch, e.config.Reject(ctx, stage, operator.AsRejected(of, of.Columns, added))
}

// push gives a stage some changes of one of its inputs.
func (e *Engine) push(ctx context.Context, s *stage, input *plan.Node, batch change.Batch) error {
	batch, err := e.screened(ctx, s.Node, input, batch, func(rows string) []string { return s.op.Probe(input, rows) })
	if err == nil {
		err = s.op.Push(ctx, input, batch, e.emitter(s))
	}
	return e.blame(s.Node, err)
}

// sender takes a stage's rows out of the engine, if anything does. Those that are not final are not reported.
func (e *Engine) sender(s *stage, final bool) change.Emit {
	return func(ctx context.Context, batch change.Batch) error {
		if s.output == nil {
			return nil
		}
		reporter := s.Node
		if !final {
			reporter = nil
		}
		batch, err := e.screened(ctx, reporter, s.Node, batch, func(rows string) []string { return []string{e.config.Stored(s.Node, rows)} })
		if err != nil {
			return err
		}
		return s.output(ctx, batch)
	}
}

// dropScratch frees what screened has made.
func (e *Engine) dropScratch(ctx context.Context) error {
	sql := e.scratch
	if e.scratch = ""; sql == "" {
		return nil
	}
	return e.conn.Exec(ctx, sql)
}
