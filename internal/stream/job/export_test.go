package job

import (
	"maps"
	"slices"
)

// Holds tells, for each query, whether it holds batches.
func (j *Job) Holds() (holds []bool) {
	for _, q := range j.Queries {
		holds = append(holds, q.Writer.Picks != nil)
	}
	return holds
}

// SinkConnectors names every kind of sink that has a 'connector'.
func SinkConnectors() []string { return slices.Sorted(maps.Keys(sinkConnectors)) }
