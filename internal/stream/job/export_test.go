package job

// Holds tells, for each query, whether it holds batches.
func (j *Job) Holds() (holds []bool) {
	for _, q := range j.Queries {
		holds = append(holds, q.Writer.Picks != nil)
	}
	return holds
}
