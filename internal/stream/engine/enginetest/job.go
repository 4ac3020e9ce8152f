package enginetest

import (
	"context"
	"fmt"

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
	Plan    *plan.Plan
	Source  *plan.Node
	Queries []*plan.Query

	sql     []string
	dir     string
	lookups map[string]string
	outputs []string
}

// Start plans some queries, and makes their engine.
func (r *Rig) Start(queries ...string) *Job {
	j, err := r.Plan(queries...)
	require.NoError(r.T, err, queries)
	return j.Start()
}

// Start makes the engine.
func (j *Job) Start() *Job {
	config := operator.Config{Conn: j.Conn, Lookups: plan.Rows{}, General: j.General}
	for _, node := range j.Plan.Nodes {
		config.Lookups[node] = j.lookups[node.ID]
	}
	outputs := map[*plan.Node]change.Emit{}
	for i, q := range j.Queries {
		if len(j.outputs) == i {
			j.outputs = append(j.outputs, state.NewTable())
			j.Exec("CREATE TABLE " + j.outputs[i] + " AS " + q.Result().Empty())
		}
		outputs[q.Result()] = func(ctx context.Context, batch change.Batch) error {
			return j.Conn.Exec(ctx, "INSERT INTO "+j.outputs[i]+" "+batch.Rows)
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

// Advance closes windows up to a watermark. With trim it also merges partials.
func (j *Job) Advance(watermark int64, trim bool) {
	clock := func(sources []*plan.Node) (int64, bool) { return watermark, len(sources) > 0 }
	require.NoError(j.T, j.Settle(j.T.Context(), clock), j.sql)
	for _, node := range j.Plan.Nodes {
		if trim && node.Kind == plan.Window {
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
	next.dir, next.outputs = j.dir, j.outputs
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
		results = append(results, j.Lines("FROM "+output))
	}
	return results
}

// Results gives those and the provisional ones.
func (j *Job) Results() (results [][]string) {
	for i, q := range j.Queries {
		j.Exec("CREATE OR REPLACE TABLE final AS FROM " + j.outputs[i])
		require.NoError(j.T, j.Provisional(j.T.Context(), q.Result()), j.sql)
		results = append(results, j.Lines("FROM "+j.outputs[i]))
		j.Exec("CREATE OR REPLACE TABLE " + j.outputs[i] + " AS FROM final")
	}
	return results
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
