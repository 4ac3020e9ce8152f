package job

import (
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
)

// A source whose first records are all rejected is misconfigured, not dirty. The
// job then stops before it commits, so that the user can mend the file and run it again.

const probationRecords = 100

// probation is the rejections that a source has had in this run before its first good row.
type probation struct {
	rejected int
	first    string // the place and reason of the first
}

// HasRows tells whether any record was ever on time or late.
func (s *Stream) HasRows() bool { return s.State.OnTime+s.State.Late > 0 }

// checkProbation sees a batch before it is counted. rejected is in order.
func (s *Stream) checkProbation(b Input, rejected []Rejection) error {
	if s.HasRows() || s.Traits.Answers || s.mirror != nil {
		return nil
	}
	verdicts := s.judged.verdicts[:b.Rows.NumRows()]
	good := slices.IndexFunc(verdicts, func(v eventtime.Verdict) bool { return v != eventtime.Rejected })
	for _, r := range rejected {
		if good >= 0 && r.Offset >= b.Offsets[good] { // the records of a JSON array may share a line
			break
		}
		s.probation.note(r)
		if s.probation.rejected == probationRecords {
			return s.misconfigured(fmt.Sprintf("its first %d records were all rejected", probationRecords))
		}
	}
	return nil
}

// endProbation is the same rule for an input that ended sooner.
func (s *Stream) endProbation() error {
	for _, r := range s.unfinished {
		s.probation.note(r)
	}
	switch {
	case s.HasRows() || s.probation.rejected == 0:
		return nil
	case s.probation.rejected == 1:
		return s.misconfigured("its only record was rejected")
	}
	return s.misconfigured(fmt.Sprintf("all of its %d records were rejected", s.probation.rejected))
}

func (p *probation) note(r Rejection) {
	if r.empty {
		return
	}
	p.rejected++
	if p.rejected == 1 {
		p.first = r.Where + ": " + r.Reason
	}
}

func (s *Stream) misconfigured(symptom string) error {
	return fmt.Errorf("source %s looks misconfigured: %s, so the job stopped without committing them. The first was\n  %s",
		s.Name, symptom, s.probation.first)
}
