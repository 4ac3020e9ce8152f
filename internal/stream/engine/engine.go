// Package engine runs a plan: it passes changes and watermarks from stage to stage, and replays
// the past through them. It must not know what a stage computes, nor any source or sink by name.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// Engine is a plan at work. One goroutine uses it.
type Engine struct {
	conn    *duck.Conn
	config  operator.Config
	stages  []*stage // each after those that it reads
	byNode  map[*plan.Node]*stage
	readers map[*plan.Node][]*stage
	scratch string // see dropScratch
}

type stage struct {
	*plan.Node
	op operator.Operator
	// state is op, if that keeps any.
	state operator.Stateful
	// output takes its rows out of the engine, if anything does.
	output change.Emit
	buffer string // a table
	// reached is its watermark, which its operator is given at the next Advance.
	reached int64
	// pinned keeps that where it is.
	pinned bool
}

// New makes the operators, with empty states. outputs takes the rows of some nodes.
func New(ctx context.Context, p *plan.Plan, config operator.Config, outputs map[*plan.Node]change.Emit) (*Engine, error) {
	if config.Stored == nil {
		config.Stored = func(_ *plan.Node, rows string) string { return rows }
	}
	e := &Engine{conn: config.Conn, config: config, byNode: map[*plan.Node]*stage{}, readers: map[*plan.Node][]*stage{}}
	for _, node := range p.Nodes {
		if node.Kind == plan.Source || node.Kind == plan.Lookup {
			continue
		}
		op, err := operator.New(ctx, node, config)
		if err != nil {
			return nil, e.blame(node, err)
		}
		s := &stage{Node: node, op: op, output: outputs[node], buffer: state.NewTable(), reached: eventtime.Never}
		s.state, _ = op.(operator.Stateful)
		e.stages, e.byNode[node] = append(e.stages, s), s
		for _, input := range node.Inputs {
			e.readers[input] = append(e.readers[input], s)
		}
	}
	return e, nil
}

// failure is an error of DuckDB's in one stage.
type failure struct {
	node    *plan.Node
	err     error
	rejects bool // the job has 'query.on-error' = 'reject'
}

func (f failure) Unwrap() error { return f.err }

func (f failure) Error() string {
	reason := f.node.Show(f.err.Error())
	if change.ByData(f.err) && f.rejects {
		reason += "\nThis is computed over several rows, so 'query.on-error' cannot set one aside. Mend the query, as with TRY_CAST or nullif"
	} else if change.ByData(f.err) {
		reason += "\nMend the query, as with TRY_CAST or nullif; or SET 'query.on-error' = 'reject', to set such rows aside"
	}
	return fmt.Sprintf("%s: the query into %s failed, and the job stopped at its last checkpoint: %s", f.node.Pos, f.node.Into, reason)
}

// blame says which query an error of DuckDB's is about.
func (e *Engine) blame(node *plan.Node, err error) error {
	_, fromDuckDB := errors.AsType[*duck.Error](err)
	if _, blamed := errors.AsType[failure](err); fromDuckDB && !blamed {
		return failure{node, err, e.config.Reject != nil}
	}
	return err
}

// Push gives a node's changes to the stages that read it, and theirs to the next.
func (e *Engine) Push(ctx context.Context, node *plan.Node, batch change.Batch) error {
	for _, s := range e.readers[node] {
		if err := e.push(ctx, s, node, batch); err != nil {
			return err
		}
	}
	return nil
}

// PushTo is Push to just one of the stages that read a node.
func (e *Engine) PushTo(ctx context.Context, reader, node *plan.Node, batch change.Batch) error {
	return e.push(ctx, e.byNode[reader], node, batch)
}

// Take is Push for the next rows of a source: all of them, in their order, and the on-time and the late ones apart.
// late is "" if there is none. The same SELECTs must come each time.
func (e *Engine) Take(ctx context.Context, source *plan.Node, all, onTime, late string) error {
	for _, s := range e.readers[source] {
		batches := []change.Batch{{Rows: onTime, Recurs: true}}
		switch {
		case late == "":
		case !e.mindsLateness(s):
			batches[0].Rows = all
		default:
			batches = append(batches, change.Batch{Rows: late, Late: true, Recurs: true})
		}
		for _, batch := range batches {
			if err := s.op.Push(ctx, source, batch, e.emitter(s)); err != nil {
				return e.blame(s.Node, err)
			}
		}
	}
	return nil
}

// mindsLateness tells whether a stage, or one that gets its rows as they come, waits for a watermark of event time.
func (e *Engine) mindsLateness(s *stage) bool {
	return s.Waits() && !s.ByClock || s.Kind == plan.Map && slices.ContainsFunc(e.readers[s.Node], e.mindsLateness)
}

// emitter passes a stage's changes on. If several take them they are computed once, so that all see the same rows.
func (e *Engine) emitter(s *stage) change.Emit {
	return func(ctx context.Context, batch change.Batch) error {
		if len(e.readers[s.Node]) == 0 {
			return e.sender(s, true)(ctx, batch)
		}
		if readers := e.readers[s.Node]; s.output == nil && len(readers) == 1 && readsOnce(readers[0], s.Node) {
			return e.Push(ctx, s.Node, batch)
		}
		if err := e.conn.Exec(ctx, "CREATE OR REPLACE TABLE "+s.buffer+" AS "+batch.Rows); err != nil {
			return err
		}
		batch.Rows, batch.Recurs = "SELECT * FROM "+s.buffer, false
		if err := e.sender(s, true)(ctx, batch); err != nil {
			return err
		}
		if err := e.Push(ctx, s.Node, batch); err != nil {
			return err
		}
		return e.conn.Exec(ctx, "DROP TABLE "+s.buffer)
	}
}

// readsOnce tells whether a stage runs the SELECT of an input's batch just once, for each sign.
func readsOnce(reader *stage, input *plan.Node) bool {
	sides := slices.DeleteFunc(slices.Clone(reader.Sides), func(side *plan.Side) bool { return side.Input != input })
	return len(sides) == 1 || reader.ReadsOnce
}

// Provisional gives a node's output the rows that it would still get if the input ended now.
func (e *Engine) Provisional(ctx context.Context, node *plan.Node) error {
	s := e.byNode[node]
	rows, err := e.provisional(ctx, s, plan.Rows{})
	if err == nil && rows != "" {
		err = e.sender(s, false)(ctx, change.Batch{Rows: rows})
	}
	return errors.Join(e.blame(node, err), e.release(ctx))
}

func (e *Engine) provisional(ctx context.Context, s *stage, known plan.Rows) (_ string, err error) {
	if s.Changing || s.Kind == plan.Keyed {
		return "", nil
	}
	more := plan.Rows{}
	for _, input := range s.Inputs {
		if _, done := known[input]; !done && e.byNode[input] != nil {
			if known[input], err = e.provisional(ctx, e.byNode[input], known); err != nil {
				return "", err
			}
		}
		if known[input] == "" {
			continue
		}
		batch, err := e.screened(ctx, nil, input, change.Batch{Rows: known[input]}, func(rows string) []string { return s.op.Probe(input, rows) })
		if more[input] = batch.Rows; err != nil {
			return "", err
		}
	}
	return s.op.Provisional(ctx, more)
}

func (e *Engine) release(ctx context.Context) (err error) {
	for _, s := range e.stages {
		err = errors.Join(err, s.op.Release(ctx))
	}
	return errors.Join(err, e.dropScratch(ctx))
}

// State is the operator of a node that keeps state, or nil.
func (e *Engine) State(node *plan.Node) operator.Stateful { return e.byNode[node].state }

// Windows is the operator of a node of that kind.
func (e *Engine) Windows(node *plan.Node) operator.Windows { return e.byNode[node].windows() }

// Rows is how many some nodes keep.
func (e *Engine) Rows(nodes ...*plan.Node) (rows int64) {
	for _, node := range nodes {
		if state := e.State(node); state != nil {
			rows += state.Rows()
		}
	}
	return rows
}

// Grown tells whether some state has gained at least so many rows, and enough for Settle to be worth its cost.
func (e *Engine) Grown(rows int64) bool {
	return slices.ContainsFunc(e.stages, func(s *stage) bool { return s.state != nil && s.state.Grown(rows, false) })
}

// Shrink closes windows, applies the changes that wait, and trims the states that have Grown.
func (e *Engine) Shrink(ctx context.Context, clock Clock, rows int64) error {
	grown := slices.DeleteFunc(slices.Clone(e.stages), func(s *stage) bool { return s.state == nil || !s.state.Grown(rows, false) })
	if err := e.advance(ctx, clock, false); err != nil {
		return err
	}
	return e.trim(ctx, grown)
}

// savedUnmerged is how many partials are too few to merge before they are saved.
const savedUnmerged = 56

// Settle closes windows, applies the changes that wait, and readies the states to be saved.
// provisional says that updating queries are to count the provisional rows of the stages that wait.
func (e *Engine) Settle(ctx context.Context, clock Clock, provisional bool) error {
	if err := e.advance(ctx, clock, provisional); err != nil {
		return err
	}
	small := func(s *stage) bool { return s.state == nil || !s.state.Grown(savedUnmerged, true) }
	return e.trim(ctx, slices.DeleteFunc(slices.Clone(e.stages), small))
}

func (e *Engine) trim(ctx context.Context, stages []*stage) error {
	for _, s := range stages {
		if err := s.state.Trim(ctx); err != nil {
			return e.blame(s.Node, err)
		}
	}
	return nil
}

// Save writes what a query's stages have changed into new files in dir. A stage with no state has no place in the result.
func (e *Engine) Save(ctx context.Context, q *plan.Query, dir string) (all []operator.Saved, err error) {
	for _, node := range q.Stages {
		if state := e.State(node); state != nil {
			saved, err := state.Save(ctx, dir)
			if err != nil {
				return nil, err
			}
			all = append(all, saved)
		}
	}
	return all, nil
}

// Restore loads what Save or Begin gave, whose files are in dir.
func (e *Engine) Restore(ctx context.Context, q *plan.Query, all []operator.Saved, dir string) error {
	stages := q.Stateful()
	if len(all) != len(stages) {
		return fmt.Errorf("its state has %d stages, and its plan %d", len(all), len(stages))
	}
	for i, saved := range all {
		s := e.byNode[stages[i]]
		if err := s.state.Restore(ctx, saved, dir); err != nil {
			return err
		}
		s.reached = saved.Closed
	}
	return nil
}
