package job

import (
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/checkpoint"
)

// One row with a time far ahead makes all that follow it late. A source keeps track of the row that last moved a watermark,
// and of how many of its latest rows were late, so that it can say so.

const (
	recentRows = 1000
	manyLate   = 10
)

// follow notes a batch that a partition has judged. before is the greatest time that it had had.
func (j *Job) follow(s *Stream, b Input, times []int64, before int64, late int) {
	if s.State.Leads == nil {
		s.State.Leads = map[string]checkpoint.Lead{}
	}
	lead, was := s.State.Leads[b.Partition], s.hint(b.Partition)
	if highest := s.Partition(b.Partition).Highest; highest > before {
		for row, t := range slices.Backward(times) {
			if t == highest && s.judged.verdicts[row] == eventtime.OnTime {
				lead.Where, lead.Time = b.Where(b.Offsets[row]), t
				break
			}
		}
	}
	lead.Rows, lead.Late = lead.Rows+int64(len(times)), lead.Late+int64(late)
	if lead.Rows > recentRows {
		lead.Rows, lead.Late = recentRows, lead.Late*recentRows/lead.Rows
	}
	if s.State.Leads[b.Partition] = lead; was == "" && s.hint(b.Partition) != "" {
		j.Alarm("source " + s.Name + ": " + s.hint(b.Partition))
	}
}

// hint names the row that has made most of a partition's latest rows late, or is "".
func (s *Stream) hint(partition string) string {
	lead := s.State.Leads[partition]
	if lead.Late < manyLate || 2*lead.Late <= lead.Rows || lead.Where == "" {
		return ""
	}
	return fmt.Sprintf("%d of the last %d rows were late. The watermark was last moved by %s, whose time is %s. If that sender's clock is fast, "+
		"set '%s' = '10', so that no single row moves it, and run serac fold", lead.Late, lead.Rows, lead.Where, s.FormatTime(lead.Time), ConfirmOption)
}
