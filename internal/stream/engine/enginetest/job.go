package enginetest

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/stream/change"
	"serac/internal/stream/engine"
	"serac/internal/stream/operator"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// Job is some planned queries, and once started their engine and the tables of their rows.
type Job struct {
	*Rig
	*engine.Engine
	Plan   *plan.Plan
	Source *plan.Node
	// Changing is the stream c, if the rig has one.
	Changing *plan.Node
	Queries  []*plan.Query

	sql     []string
	dir     string
	lookups map[string]string
	outputs []string
	highest int64 // the last watermark
}

// Start plans some queries, and makes their engine.
func (r *Rig) Start(queries ...string) *Job {
	j, err := r.Plan(queries...)
	require.NoError(r.T, err, queries)
	return j.Start()
}

// Start makes the engine.
func (j *Job) Start() *Job {
	config := operator.Config{Conn: j.Conn, Lookups: plan.Rows{}, General: j.General, TTL: j.TTL}
	config.Highest = func(*plan.Node) int64 { return j.highest }
	for _, node := range j.Plan.Nodes {
		config.Lookups[node] = j.lookups[node.ID]
	}
	outputs := map[*plan.Node]change.Emit{}
	for i, q := range j.Queries {
		if len(j.outputs) == i {
			j.outputs = append(j.outputs, state.NewTable())
			j.Exec("CREATE TABLE " + j.outputs[i] + " AS " + change.Weigh(q.Result().Empty(), 1))
		}
		outputs[q.Result()] = func(ctx context.Context, batch change.Batch) error {
			return j.Conn.Exec(ctx, "INSERT INTO "+j.outputs[i]+" "+batch.WithWeights().Rows)
		}
	}
	var err error
	j.Engine, err = engine.New(j.T.Context(), j.Plan, config, outputs)
	require.NoError(j.T, err, j.sql)
	return j
}

// Feed gives the engine the stream's rows that meet a condition.
func (j *Job) Feed(condition string, late bool) {
	require.NoError(j.T, j.Push(j.T.Context(), j.Source, change.Batch{Rows: "FROM whole WHERE " + condition, Late: late}), j.sql)
}

// Change gives the engine those of the changes to c that meet a condition.
func (j *Job) Change(condition string) {
	batch := change.Batch{Rows: "SELECT * EXCLUDE (step) FROM changes WHERE " + condition, Weighted: true}
	require.NoError(j.T, j.Push(j.T.Context(), j.Changing, batch), j.sql)
}

func (j *Job) clock(sources []*plan.Node) (int64, bool) { return j.highest, len(sources) > 0 }

// Advance closes windows up to a watermark, and applies the changes that wait. With trim it also merges partials.
func (j *Job) Advance(watermark int64, trim bool) {
	j.highest = watermark
	require.NoError(j.T, j.Settle(j.T.Context(), j.clock, false), j.sql)
	for _, node := range j.Plan.Nodes {
		if trim && node.Stateful() {
			require.NoError(j.T, j.State(node).Trim(j.T.Context()), j.sql)
		}
	}
}

// Saved saves every query's state.
func (j *Job) Saved() (all [][]operator.Saved) {
	for _, q := range j.Queries {
		saved, err := j.Save(j.T.Context(), q, j.dir)
		require.NoError(j.T, err, j.sql)
		all = append(all, saved)
	}
	return all
}

// Resume goes on from saved states with a new engine, for the same queries or some others.
func (j *Job) Resume(states [][]operator.Saved, queries ...string) (*Job, error) {
	if queries == nil {
		queries = j.sql
	}
	next, err := j.Rig.Plan(queries...)
	require.NoError(j.T, err, queries)
	next.dir, next.outputs, next.highest = j.dir, j.outputs, j.highest
	next.Start()
	dir := j.copyOf(j.dir)
	for i := 0; i < len(states) && err == nil; i++ {
		err = next.Restore(j.T.Context(), next.Queries[i], states[i], dir)
	}
	return next, err
}

// Restart saves, and resumes.
func (j *Job) Restart() *Job {
	next, err := j.Resume(j.Saved())
	require.NoError(j.T, err, j.sql)
	return next
}

// Final gives the rows that each query has written.
func (j *Job) Final() (results [][]string) {
	for _, output := range j.outputs {
		results = append(results, j.netted(output))
	}
	return results
}

// netted gives the lines that a table of changes comes to. No row may have been taken back that was not there.
func (j *Job) netted(table string) []string {
	signed := func(weight int) []string {
		return j.Lines(fmt.Sprintf("SELECT * EXCLUDE (%s) FROM %s WHERE %[1]s = %[3]d", change.Weight, table, weight))
	}
	lines := signed(1)
	for _, gone := range signed(-1) {
		at, found := slices.BinarySearch(lines, gone)
		require.True(j.T, found, "%s was taken back, and never given: %s", gone, j.sql)
		lines = slices.Delete(lines, at, at+1)
	}
	if len(lines) == 0 {
		return nil
	}
	return lines
}

// Results gives those and the provisional ones.
func (j *Job) Results() (results [][]string) {
	if slices.ContainsFunc(j.Plan.Nodes, func(n *plan.Node) bool { return n.Kind == plan.Tentative }) {
		require.NoError(j.T, j.Settle(j.T.Context(), j.clock, true), j.sql)
	}
	for i, q := range j.Queries {
		j.Exec("CREATE OR REPLACE TABLE final AS FROM " + j.outputs[i])
		require.NoError(j.T, j.Provisional(j.T.Context(), q.Result()), j.sql)
		results = append(results, j.netted(j.outputs[i]))
		j.Exec("CREATE OR REPLACE TABLE " + j.outputs[i] + " AS FROM final")
	}
	return results
}

// Refill computes every query again, from the stream's rows and the changes that meet two conditions.
func (j *Job) Refill(rows, changes string) {
	for _, output := range j.outputs {
		j.Exec("DELETE FROM " + output)
	}
	err := j.Engine.Refill(j.T.Context(), j.Queries, j.clock, func(ctx context.Context, source *plan.Node, give change.Emit) error {
		if source == j.Changing {
			return give(ctx, change.Batch{Rows: j.Standing(changes)})
		}
		return give(ctx, change.Batch{Rows: "FROM whole WHERE " + rows})
	})
	require.NoError(j.T, err, j.sql)
}

// Fold folds the changed rows into each query with windows, as one replay.
func (j *Job) Fold(h History) {
	replay := j.Replay()
	for i, q := range j.Queries {
		if q.Windowed() {
			_, err := replay.Fold(j.T.Context(), q, h, func(swap engine.Swap) error { return j.remove(i, swap) })
			require.NoError(j.T, err, j.sql)
		}
	}
}

// Rebuild makes each query's open windows again, as one replay.
func (j *Job) Rebuild(h History) {
	replay := j.Replay()
	for i, q := range j.Queries {
		_, err := replay.Rebuild(j.T.Context(), q, h, func(swap engine.Swap) (bool, error) { return true, j.remove(i, swap) })
		require.NoError(j.T, err, j.sql)
	}
}

func (j *Job) remove(query int, swap engine.Swap) error {
	column := j.Queries[query].Result().Columns[swap.Column]
	replaced := macros.Within(duck.Ident(column.Name), column.Type.Name, swap.Ranges)
	return j.Conn.Exec(j.T.Context(), fmt.Sprintf("DELETE FROM %s WHERE %s", j.outputs[query], replaced))
}
