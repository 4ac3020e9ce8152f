package replication

import (
	"fmt"
	"strings"

	"serac/internal/input/connector"
)

// Stage is how far a table has come. A connector embeds it in the entries of its positions.
type Stage struct {
	// Due says that it is yet to be copied, or copied to its end.
	Due bool `json:"due,omitempty"`
	// Whole says that readers have had all of it, and so must never see a part.
	Whole bool `json:"whole,omitempty"`
	// Gone says that it is no longer followed. It keeps its name in the mirror.
	Gone bool `json:"gone,omitempty"`
}

// Waiting tells a table that is to be copied.
func (s Stage) Waiting() bool { return s.Due && !s.Gone }

// Stale tells one whose readers wait for it to be copied again. It lacks the changes since, so no epoch may end.
func (s Stage) Stale() bool { return s.Waiting() && s.Whole }

// Described gives the Table that an entry embeds.
func (t *Table) Described() *Table { return t }

// EntryFor finds the entry with a table's name, or else appends what fresh makes for a number,
// with a name in the mirror that no other has. A source outside a mirror has just one entry.
func EntryFor[E interface{ Described() *Table }](o *Options, entries *[]E, t *Table, fresh func(number int) E) E {
	var taken []string
	for _, entry := range *entries {
		known := entry.Described()
		if !o.Mirror || known.Schema == t.Schema && known.Name == t.Name {
			return entry
		}
		taken = append(taken, known.As)
	}
	entry := fresh(len(*entries))
	entry.Described().As = t.NameInMirror(taken)
	*entries = append(*entries, entry)
	return entry
}

// Faults are what keeps a database from being followed, each with its mend.
type Faults []string

// Add adds one if it holds.
func (f *Faults) Add(holds bool, format string, args ...any) {
	if holds {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

// Err is a Fault that has them all, or nil.
func (f Faults) Err() error {
	switch len(f) {
	case 0:
		return nil
	case 1:
		return Faultf("the database cannot be followed: %s", f[0])
	}
	return Faultf("the database cannot be followed:\n  %s", strings.Join(f, "\n  "))
}

// A Match is a table that a source's options name.
type Match interface {
	Described() *Table
	// Obstacle says why it cannot be followed, and what mends that; or is "".
	Obstacle() string
}

// LeftOut is the warning for a table with an Obstacle.
func LeftOut(m Match) string { return m.Described().String() + " is left out: " + m.Obstacle() }

// TableFaults are those of the tables that some options, which are named, match. A mirror that has begun goes on without some.
func TableFaults[M Match](o *Options, matches []M, begun bool, options string) (faults Faults) {
	for _, m := range matches {
		if m.Obstacle() != "" {
			faults = append(faults, LeftOut(m))
		}
	}
	switch fit := len(faults) < len(matches); {
	case o.Mirror && (fit || begun):
		return nil
	case len(matches) == 0:
		return Faults{"no table matches; check the database's name, and " + options}
	case len(matches) > 1 && !o.Mirror:
		return Faults{fmt.Sprintf("both %s and %s match; set %s to one of them, or write CREATE MIRROR",
			matches[0].Described(), matches[1].Described(), options)}
	}
	return faults
}

// CopyEach calls attempt for each entry that is Waiting until it no longer is, with the number of those that come after.
func CopyEach[H any, E interface{ Waiting() bool }](f *Feed[H], entries []E, attempt func(entry E, waiting int) error) error {
	defer f.Report(func(s *connector.Standing) { s.Copying = nil })
	var due []E
	for _, entry := range entries {
		if entry.Waiting() {
			due = append(due, entry)
		}
	}
	for i, entry := range due {
		for entry.Waiting() {
			if err := attempt(entry, len(due)-i-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// Warn tells the log of warnings that it has not had, and has the Standing hold just these.
func (f *Feed[H]) Warn(warnings []string) {
	for _, warning := range warnings {
		f.Tell("warning: " + warning)
	}
	f.Report(func(s *connector.Standing) { s.LeftOut = warnings })
}
