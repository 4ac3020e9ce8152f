package checkpoint

import (
	"errors"
	"fmt"
)

// ErrFenced means that another instance has taken the job over.
var ErrFenced = errors.New("another instance has taken this job over, so this one stops; do not restart it")

// Stop is a state of the tables that retrying cannot mend.
type Stop struct{ Reason string }

func (s *Stop) Error() string { return s.Reason }

// Stopf makes a *Stop.
func Stopf(format string, args ...any) error { return &Stop{fmt.Sprintf(format, args...)} }

const waysOn = "Run `serac rewind` on the job to go back to the last epoch that every table still holds, " +
	"or `serac rewind --accept` to go on from the tables as they are"

// Broken is the stop for a table that no longer holds what the job wrote.
func Broken(table, what string) error {
	return Stopf("%s %s, so going on could leave a gap or repeat rows. %s", table, what, waysOn)
}

// refusal explains a decision from Replaced on.
func refusal(table string, decision Decision) error {
	switch decision {
	case Replaced:
		return Broken(table, "was replaced since the job last wrote it")
	case RolledBack:
		return Broken(table, "was rolled back to before the job's last write")
	}
	return Broken(table, "does not carry the mark of the job's last write")
}
