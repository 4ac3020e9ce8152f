package checkpoint

import (
	"slices"
	"strconv"
	"strings"

	"serac/internal/table/lake"
)

// The keys in the summary of every snapshot that a job writes.
const (
	JobKey             = "serac.job"
	EpochKey           = "serac.epoch"
	CompleteThroughKey = "serac.complete-through"
	// OperationKey is there only for fold, rewind, erase and compaction.
	OperationKey = "serac.operation"
	// ReadKey, in the checkpoint table only, is how many records the job has read.
	ReadKey = "serac.read"
)

// EpochOf is the epoch in or after which a job wrote a snapshot, or 0 if it did not.
func EpochOf(snapshot lake.Snapshot, job string) int64 {
	if !strings.EqualFold(snapshot.Summary[JobKey], job) {
		return 0
	}
	epoch, _ := strconv.ParseInt(snapshot.Summary[EpochKey], 10, 64)
	return epoch
}

// AsOf is the job's last snapshot of a table up to an epoch, among those that the table holds, or nil.
func AsOf(table *lake.Table, job string, epoch int64) *lake.Snapshot {
	var found *lake.Snapshot
	for _, snapshot := range table.Snapshots() {
		if e := EpochOf(snapshot, job); e > 0 && e <= epoch && (found == nil || snapshot.Sequence > found.Sequence) {
			found = &snapshot
		}
	}
	return found
}

// ForeignSince is the sequence number of the last snapshot on main, after a given
// one, in which someone other than the job changed rows; or 0.
func ForeignSince(table *lake.Table, job string, sequence int64) int64 {
	for _, snapshot := range Look(table, job).Chain {
		if snapshot.Sequence > sequence && snapshot.Operation != "replace" && EpochOf(snapshot, job) == 0 {
			return snapshot.Sequence
		}
	}
	return 0
}

// OtherJobs names the other jobs that write a table.
func OtherJobs(table *lake.Table, job string) []string {
	var jobs []string
	for key := range table.Properties() {
		if other, ok := strings.CutPrefix(key, lake.MarkerPrefix); ok && key != MarkerKey(job) {
			jobs = append(jobs, other)
		}
	}
	slices.Sort(jobs)
	return jobs
}

// Settle notes that a table holds the epoch in which this sink's work was pending.
func (s *Sink) Settle(table *lake.Table, job string) {
	if s.Pending == nil {
		return
	}
	marker := Look(table, job).Marker
	switch marked := table.Snapshot(marker.Snapshot); {
	case s.Pending.Reset != nil:
	case s.Previous != nil:
		s.Foreign = max(s.Foreign, ForeignSince(table, job, s.Previous.Sequence))
	case marked == nil: // expired by another engine, so the base is unknown
		s.Foreign = marker.Sequence - 1
	case marked.Parent != nil:
		s.Base = *marked.Parent
	}
	s.Empty = s.Empty && len(s.Pending.Add) == 0
	s.Previous, s.Pending = marker, nil
}

// Intact tells whether a job has written a table, and main still holds that write.
func Intact(table *lake.Table, job string) bool {
	found := Look(table, job)
	if found.Marker == nil {
		return false
	}
	decision, _ := descent(found)
	return decision == Done
}
