package job

import (
	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/stream/checkpoint"
)

// SourceProgress counts a source's records in all runs.
type SourceProgress struct {
	Name string
	checkpoint.Counts
	Partitions []PartitionProgress
	// Now asks the reader, which goes on while the job is blocked. Any goroutine may call it.
	Now func() []source.PartitionState
	// Log is set for a database.
	Log *source.Standing
}

// PartitionProgress is one partition's place. Watermark is an instant, or eventtime.Never.
type PartitionProgress struct {
	Name           string
	Watermark, Lag int64
	Idle           bool
}

// Standing says where each source stands. done and total count bytes; total is 0 when a source's size is unknown.
func (r *Intake) Standing() (sources []SourceProgress, done, total int64) {
	sized := !r.Live
	for _, s := range r.Streams {
		read, size := s.reader.Progress()
		done, total, sized = done+read, total+size, sized && (size > 0 || s.ended)
		sources = append(sources, r.sourceProgress(s))
	}
	if !sized {
		total = 0
	}
	return sources, done, total
}

func (r *Intake) sourceProgress(s *Stream) SourceProgress {
	progress := SourceProgress{Name: s.Name, Counts: s.State.Counts, Now: s.reader.Partitions}
	if reader, ok := s.reader.(source.DatabaseReader); ok {
		progress.Log = new(reader.Standing())
	}
	for _, seen := range s.seen {
		partition := PartitionProgress{Name: seen.Name, Lag: seen.Lag, Watermark: eventtime.Never}
		if p := s.State.Partitions[seen.Name]; p != nil {
			partition.Watermark, partition.Idle = p.Watermark, p.Idle
			if !s.instants() && p.Watermark != eventtime.Never {
				partition.Watermark -= eventtime.Wall(p.Watermark, r.Session.Zone()) - p.Watermark
			}
		}
		progress.Partitions = append(progress.Partitions, partition)
	}
	return progress
}
