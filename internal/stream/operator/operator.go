// Package operator runs the nodes of a plan, one kind to a file. An operator is a few DuckDB
// statements over its input and its state. It must not know its neighbours, sources, tables or commits.
package operator

import (
	"context"
	"maps"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// kinds has a constructor for each kind of node.
var kinds = map[plan.Kind]func(context.Context, base) (Operator, error){
	plan.Map:       newMap,
	plan.Window:    newWindow,
	plan.Keyed:     newKeyed,
	plan.Timed:     newTimed,
	plan.Tentative: newTentative,
}

// Operator is a node at work. A SELECT that it returns is valid until its next call.
type Operator interface {
	// Push takes changes of one input, and emits those that follow at once.
	Push(ctx context.Context, input *plan.Node, batch change.Batch, emit change.Emit) error
	// Advance emits what a watermark makes final.
	Advance(ctx context.Context, watermark int64, emit change.Emit) error
	// Provisional selects what it would still emit if each input gave some more rows and
	// then ended, or is "" for nothing. It changes no state.
	Provisional(ctx context.Context, more plan.Rows) (string, error)
	// Probe lists what Push would compute of some rows.
	Probe(input *plan.Node, rows string) []string
	// Release frees what a returned SELECT reads.
	Release(ctx context.Context) error
}

// Stateful is an Operator that keeps rows from one epoch to the next.
type Stateful interface {
	Operator
	// Closed is the last watermark that it was given.
	Closed() int64
	// Rows is how many it keeps.
	Rows() int64
	// Grown tells whether Advance and Trim are due: so many rows have come that they cost a constant for each.
	// saving says that the state is about to be saved, so that a smaller one is worth more.
	Grown(least int64, saving bool) bool
	Trim(ctx context.Context) error
	// Save writes what changed since the last save into new files in dir, from which Restore reads.
	Save(ctx context.Context, dir string) (Saved, error)
	Restore(ctx context.Context, saved Saved, dir string) error
	// Close frees the state.
	Close(ctx context.Context) error

	// Kept has a query of the rows of each part of the state, under the names that the user knows.
	Kept() []string
	// Remove takes the rows that meet a condition out of each part that has its columns. That can change the output.
	Remove(ctx context.Context, condition string, emit change.Emit) error
	// Rewrite leaves no row but those that are kept in memory, or in the next save.
	Rewrite(ctx context.Context) error
}

// Replayer is an Operator whose past can be computed again in parts.
type Replayer interface {
	// Affects tells which part of its output may differ when parts of its inputs' past do.
	Affects(ctx context.Context, changed map[*plan.Node]Scope, past Past) (Scope, error)
	// Replay selects a part of its final output, computed anew from what that needs of the past. It changes no state.
	Replay(ctx context.Context, part []eventtime.Range, past Past) (string, error)
}

// Windows is the operator of a plan.Window.
type Windows interface {
	Stateful
	Replayer
	// Redo is Replay for a part that is being replaced. If that has open windows, they are all made anew.
	// After an error from past the state is unchanged.
	Redo(ctx context.Context, part []eventtime.Range, past Past, emit change.Emit) error
	// Distrust marks a part of the output that no longer follows from the past. Affects then takes all of it or none.
	Distrust(part []eventtime.Range)
	// Rebuild makes the state again from a past that has lost rows. A session may then fall apart, so it can emit.
	Rebuild(ctx context.Context, past Past, emit change.Emit) error
	// After is the greatest time that its inputs gave before it existed, or Never.
	After() int64
	// Miss raises that.
	Miss(after int64)
	// Earliest is the least time in the state, or Forever.
	Earliest(ctx context.Context) (int64, error)
}

// Restater is the operator of a plan.Keyed.
type Restater interface {
	// Restate emits all of its output, as if it had given none.
	Restate(ctx context.Context, emit change.Emit) error
}

// Supposer is the operator of a plan.Tentative.
type Supposer interface {
	// Suppose makes some rows, or with "" none, the provisional ones among its output.
	Suppose(ctx context.Context, rows string, emit change.Emit) error
}

// Scope is a part of a node's output. Of rows that come one by one it is a SELECT, and of windows their ends.
type Scope struct {
	Rows string
	Ends []eventtime.Range
	// Windows is about how many those are.
	Windows int64
	// Removed says that the rows are about to leave the past, which still has them.
	Removed bool
}

// Past has the final rows of a node's inputs. A part of those is ranges of their event time or, for windows, of their ends.
type Past interface {
	// Rows selects a part, and perhaps more. The SELECT is valid until the next call for that input.
	Rows(ctx context.Context, input *plan.Node, part []eventtime.Range) (string, error)
	// Covers fails unless every row of a part is still to be had.
	Covers(ctx context.Context, input *plan.Node, part []eventtime.Range) error
}

// Config is what operators need beside their node.
type Config struct {
	Conn *duck.Conn
	// Lookups selects the rows of each Lookup. What it reads may change only through Conn.Exec.
	Lookups plan.Rows
	// LookupsVersion, if set, gives another number whenever those have changed.
	LookupsVersion func() int64
	// TTL, unless 0, is for how many microseconds a key that no row touches is kept, where nothing else frees it.
	// Highest then gives the greatest event time that a node's sources have had.
	TTL     int64
	Highest func(*plan.Node) int64
	// Now, if a node goes ByClock, gives a time before which no more rows will be read.
	Now func() int64
	// Reject, if set, takes the rows that break a stage, as AsRejected selects them. Otherwise the stage fails.
	Reject func(ctx context.Context, stage *plan.Node, rows string) error
	// Stored selects some rows of a node as its sink would store them.
	Stored func(node *plan.Node, rows string) string
	// General has sessions found by sorting, as those of a large state are.
	General bool
}

// base is what every operator has.
type base struct {
	Config
	node *plan.Node
	// idle has the lookups, and no row for any input.
	idle plan.Rows
}

// New makes a node's operator, with an empty state.
func New(ctx context.Context, node *plan.Node, config Config) (Operator, error) {
	b := base{Config: config, node: node, idle: node.EmptyInputs()}
	for _, lookup := range node.Lookups {
		b.idle[lookup] = config.Lookups[lookup]
	}
	return kinds[node.Kind](ctx, b)
}

// Release is for the operators that return no SELECT over tables of their own.
func (base) Release(context.Context) error { return nil }

// bind makes a query over the node's inputs stand by itself. Those that are not given have no row.
func (b base) bind(query string, given plan.Rows) string {
	rows := maps.Clone(b.idle)
	maps.Copy(rows, given)
	return plan.Bind(query, rows)
}
