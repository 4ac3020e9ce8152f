package engine

import (
	"context"
	"errors"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/change"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
)

// Every correction of windows over rows is one replay. From the rows that changed, each stage tells which part of its
// output they affect. To compute that part it asks its inputs for what it needs, and they theirs,
// back to the sources' history. An epoch then swaps the part in the table.

// History has the rows that the sources have given. A SELECT that it returns is valid for as long as it is.
type History interface {
	// Changed selects the rows that the correction is about, or is "" for none.
	Changed(ctx context.Context, source *plan.Node) (string, error)
	// Rows selects every row that counts within some ranges of event time, or is "" for none.
	Rows(ctx context.Context, source *plan.Node, times []eventtime.Range) (string, error)
	// Covers fails unless every row that was read within some ranges is still stored.
	Covers(ctx context.Context, source *plan.Node, times []eventtime.Range) error
}

// Swap says which of a table's rows the ones that its query has just emitted replace.
type Swap struct {
	Column int // of the query
	Ranges []eventtime.Range
	// Windows is how many were affected.
	Windows int64
}

// Replay is one correction. It takes the queries in the order of the plan.
type Replay struct {
	*Engine
	// scopes has what it has found to be affected, of the stages with windows.
	scopes  map[*plan.Node]operator.Scope
	history History
	removed bool
	// within has the stages that the query in hand is made of.
	within []*plan.Node
}

// A query that is Windowed has only stages that can be replayed.

func (s *stage) replayer() operator.Replayer { return s.op.(operator.Replayer) }
func (s *stage) windows() operator.Windows   { return s.op.(operator.Windows) }

// Replay begins a correction.
func (e *Engine) Replay() *Replay { return &Replay{Engine: e, scopes: map[*plan.Node]operator.Scope{}} }

// ReplayRemoval begins one whose changed rows are leaving the past.
func (e *Engine) ReplayRemoval() *Replay {
	r := e.Replay()
	r.removed = true
	return r
}

// Backfill gives a query whose stages have no state their watermarks and their open windows, and emits its closed ones with some ends.
func (e *Engine) Backfill(ctx context.Context, q *plan.Query, clock Clock, ends eventtime.Range, history History) (_ Swap, err error) {
	e.Reach(clock)
	for _, node := range q.Stages {
		if err := e.Reopen(ctx, node, e.byNode[node].reached, history); err != nil {
			return Swap{}, err
		}
	}
	r, s := e.Replay(), e.byNode[q.Result()]
	r.history, r.within = history, q.Result().Upstream()
	defer func() { err = errors.Join(e.blame(s.Node, err), r.release(ctx)) }()
	if ends.From == ends.To {
		return Swap{}, nil
	}
	return swapOf(s.Node, operator.Scope{Ends: []eventtime.Range{ends}}), s.windows().Redo(ctx, []eventtime.Range{ends}, r, r.sender(s, true))
}

// Fold emits again the closed windows of a query that the changed rows affect, and makes its open ones
// anew. allow may refuse the swap. After an error from it or from history, nothing has been emitted.
func (r *Replay) Fold(ctx context.Context, q *plan.Query, history History, allow func(Swap) error) (swap Swap, err error) {
	r.history, r.within = history, q.Result().Upstream()
	defer func() { err = errors.Join(r.blame(q.Result(), err), r.release(ctx)) }()
	scope, err := r.scope(ctx, q.Result())
	if err != nil || len(scope.Ends) == 0 {
		return swap, err
	}
	swap = swapOf(q.Result(), scope)
	if err := allow(swap); err != nil {
		return Swap{}, err
	}
	for _, node := range q.Stages {
		s := r.byNode[node]
		if err := s.windows().Redo(ctx, r.scopes[node].Ends, r, r.sender(s, true)); err != nil {
			return Swap{}, err
		}
	}
	return swap, nil
}

func swapOf(node *plan.Node, scope operator.Scope) Swap {
	if node.Bound() < 0 {
		return Swap{Column: -1}
	}
	return Swap{Column: node.Bounds[0].Column, Ranges: node.Bounds[0].Values(scope.Ends, node.Zone), Windows: scope.Windows}
}

// scope finds the part of a node's output that the changed rows affect.
func (r *Replay) scope(ctx context.Context, node *plan.Node) (scope operator.Scope, err error) {
	if scope, known := r.scopes[node]; known {
		return scope, nil
	}
	if node.Kind == plan.Source {
		rows, err := r.history.Changed(ctx, node)
		if err == nil && rows != "" {
			rows, err = r.sound(ctx, nil, node, rows)
		}
		return operator.Scope{Rows: rows, Removed: r.removed}, err
	}
	changed := map[*plan.Node]operator.Scope{}
	for _, input := range node.Inputs {
		if changed[input], err = r.scope(ctx, input); err != nil {
			return scope, err
		}
	}
	scope, err = r.byNode[node].replayer().Affects(ctx, changed, r)
	if err == nil && node.Kind == plan.Window {
		r.scopes[node] = scope
	}
	return scope, err
}

// Rows implements operator.Past.
func (r *Replay) Rows(ctx context.Context, node *plan.Node, part []eventtime.Range) (rows string, err error) {
	if node.Kind != plan.Source {
		rows, err = r.byNode[node].replayer().Replay(ctx, part, r)
	} else {
		rows, err = r.history.Rows(ctx, node, part)
	}
	if err != nil || rows == "" {
		return node.Empty(), err
	}
	return r.sound(ctx, r.within[len(r.within)-1], node, rows)
}

// sound leaves out those of a node's rows that break the query in hand, if the job rejects such. They are reported as a stage's.
func (r *Replay) sound(ctx context.Context, stage, node *plan.Node, rows string) (string, error) {
	batch, err := r.screened(ctx, stage, node, change.Batch{Rows: rows}, func(rows string) []string {
		return r.probes(node, rows, r.within)
	})
	return batch.Rows, err
}

// Covers implements operator.Past. A stage with windows asks for itself when it is replayed.
func (r *Replay) Covers(ctx context.Context, node *plan.Node, part []eventtime.Range) error {
	if node.Kind == plan.Window {
		return nil
	}
	for _, source := range node.Sources() {
		if err := r.history.Covers(ctx, source, part); err != nil {
			return err
		}
	}
	return nil
}

// Distrust is told of rows that are about to leave the history, as its changed ones. The sessions that were
// written with them will no longer follow from it, so a fold that touches the time of one must replace all of that time.
func (e *Engine) Distrust(ctx context.Context, q *plan.Query, history History) (err error) {
	r := e.ReplayRemoval()
	r.history, r.within = history, q.Result().Upstream()
	defer func() { err = errors.Join(e.blame(q.Result(), err), r.release(ctx)) }()
	for _, node := range q.Stages {
		if !node.HasSessions() {
			continue
		}
		scope, err := r.scope(ctx, node)
		if err != nil {
			return err
		}
		e.byNode[node].windows().Distrust(scope.Ends)
	}
	return nil
}

// Rebuild makes a query's open windows again from a history that has lost rows. If a session falls apart, its closed
// parts are emitted. Later stages may have closed their windows for those, which are then swapped if may agrees.
func (r *Replay) Rebuild(ctx context.Context, q *plan.Query, history History, may func(Swap) (bool, error)) (swap Swap, err error) {
	r.history, r.within = history, q.Result().Upstream()
	defer func() { err = errors.Join(r.blame(q.Result(), err), r.release(ctx)) }()
	for _, node := range q.Stages {
		s := r.byNode[node]
		closed := s.state.Closed()
		earliest, err := s.windows().Earliest(ctx)
		if err != nil {
			return Swap{}, err
		}
		scope, err := s.replayer().Affects(ctx, r.scopes, r)
		if err != nil {
			return Swap{}, err
		}
		redo, open := len(scope.Ends) > 0, eventtime.Range{From: closed + 1, To: eventtime.Forever}
		if node.HasSessions() { // its own may fall apart too
			open.From = min(earliest, closed)
		}
		scope.Ends = eventtime.Merge(append(slices.Clone(scope.Ends), open), 0)
		if redo && node == q.Result() && scope.Ends[0].From <= closed {
			if redo, err = may(swapOf(node, scope)); err != nil {
				return Swap{}, err
			}
			if redo {
				swap = swapOf(node, scope)
			}
		}
		if redo {
			r.scopes[node] = scope
			err = s.windows().Redo(ctx, scope.Ends, r, r.sender(s, true))
		} else {
			err = r.rebuild(ctx, s, eventtime.Range{From: earliest, To: closed})
		}
		if err != nil {
			return Swap{}, err
		}
	}
	return swap, nil
}

// rebuild notes where the parts of sessions that it emits may end.
func (r *Replay) rebuild(ctx context.Context, s *stage, ends eventtime.Range) error {
	return s.windows().Rebuild(ctx, r, func(ctx context.Context, batch change.Batch) error {
		parts, err := r.conn.Int(ctx, "SELECT count(*) FROM ("+batch.Rows+")")
		if err != nil || parts == 0 {
			return err
		}
		r.scopes[s.Node] = operator.Scope{Ends: []eventtime.Range{ends}}
		return r.sender(s, true)(ctx, batch)
	})
}

// Reopen moves a node's watermark, and makes its open windows from history. Someone else has written the closed ones.
func (e *Engine) Reopen(ctx context.Context, node *plan.Node, watermark int64, history History) (err error) {
	r, state := e.Replay(), e.byNode[node].windows()
	r.history, r.within = history, node.Upstream()
	defer func() { err = errors.Join(e.blame(node, err), r.release(ctx)) }()
	discard := func(context.Context, change.Batch) error { return nil }
	if err := state.Advance(ctx, watermark, discard); err != nil {
		return err
	}
	e.byNode[node].reached = state.Closed()
	return state.Redo(ctx, []eventtime.Range{{From: state.Closed(), To: eventtime.Forever}}, r, discard)
}

// Remove takes the rows that meet a condition out of the state of a node.
func (e *Engine) Remove(ctx context.Context, node *plan.Node, condition string) error {
	s := e.byNode[node]
	return e.blame(node, s.state.Remove(ctx, condition, e.emitter(s)))
}
