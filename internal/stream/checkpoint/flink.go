package checkpoint

import "serac/internal/base/eventtime"

// Flink says that a job has been handed over. The rest of the checkpoint stays as
// it was then, until the job takes in what Flink has written.
type Flink struct {
	// JobID is chosen before the job is submitted, so that it cannot start twice. It
	// is empty for a script that was exported. The addresses hold no password.
	JobID      string `json:"job_id,omitempty"`
	Gateway    string `json:"gateway,omitempty"`
	JobManager string `json:"jobmanager,omitempty"`
	Submitted  bool   `json:"submitted,omitempty"`

	Parallelism int    `json:"parallelism"`
	StateDir    string `json:"state_dir"`
	// Script is a digest of the statements that Flink's state belongs to.
	Script string `json:"script"`
	// Edition is that of the translation which wrote those. The state of an older one must still resume.
	Edition int `json:"edition,omitempty"`
	// Windowed has the SQL of its windowed queries, by sink. Their open windows are in that state.
	Windowed map[string][]string `json:"windowed,omitempty"`
	// From is the savepoint or checkpoint from which JobID starts, if any.
	From string `json:"from,omitempty"`

	// Savepoint is where it was stopped, and Finished says that its input ended.
	// After either, every table holds the same part of the input.
	Savepoint string `json:"savepoint,omitempty"`
	Finished  bool   `json:"finished,omitempty"`
	// TakenIn says that the checkpoint covers all that Flink wrote, so no savepoint is of use.
	TakenIn bool `json:"taken_in,omitempty"`

	Replays map[string]Replay `json:"replays,omitempty"` // by source
	// Rows is how many each sink had at the hand-over.
	Rows map[string]int64 `json:"rows,omitempty"`
}

// Replay names the records that Flink reads again, to fill the windows that were open and the tables that it computes anew.
type Replay struct {
	// OpenFrom is the earliest event time in those windows, or Forever.
	OpenFrom int64 `json:"open_from"`
	// From is the first offset in each partition that has any, and Skip the offsets that count for no query.
	From map[int]int64             `json:"from"`
	Skip map[int][]eventtime.Range `json:"skip,omitempty"`
	// Late has the offsets that count only for updating queries.
	Late map[int][]eventtime.Range `json:"late,omitempty"`
}
