package connector

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"serac/internal/input/position"
)

// Position is how far a source has been read. A connector has types of its own for the head and
// for the entries. They are stored in checkpoints, so their JSON names never change.
type Position = position.Position

// positionVersion is raised when an older Serac could misread a position.
const positionVersion = 1

// Tag is embedded in every head.
type Tag struct {
	Version   int    `json:"version"`
	Connector string `json:"connector"`
}

// own checks that a position is a connector's. It turns nil into that connector's beginning.
func own(c Connector, at *Position) (*Position, error) {
	name := c.Kind().Name
	if at == nil {
		head, err := json.Marshal(Tag{positionVersion, name})
		return at.WithHead(head), err
	}
	tag, err := HeadOf[Tag](at)
	switch {
	case err != nil:
		return nil, err
	case tag.Version != positionVersion:
		return nil, fmt.Errorf("its stored position has version %d, and this Serac reads version %d; upgrade Serac",
			tag.Version, positionVersion)
	case tag.Connector != name:
		return nil, fmt.Errorf("it was read with the %s connector, and cannot go on with another; give the source or the job a new name",
			tag.Connector)
	}
	return at, nil
}

func unreadable(err error) error { return fmt.Errorf("its stored position cannot be read: %w", err) }

// HeadOf decodes a position's head.
func HeadOf[T any](at *Position) (*T, error) {
	head := new(T)
	if err := json.Unmarshal(at.Head(), head); err != nil {
		return nil, unreadable(err)
	}
	return head, nil
}

// ListOf decodes a position's entries, which must have consecutive numbers from first on.
func ListOf[T any](at *Position) (list []T, first int64, err error) {
	entries := at.Entries()
	list = make([]T, len(entries))
	for i, number := range slices.Sorted(maps.Keys(entries)) {
		if i == 0 {
			first = number
		}
		if number != first+int64(i) {
			return nil, 0, unreadable(fmt.Errorf("entry %d is missing", first+int64(i)))
		}
		if err := json.Unmarshal(entries[number], &list[i]); err != nil {
			return nil, 0, unreadable(err)
		}
	}
	return list, first, nil
}

// A List takes the changes to a position's entries.
type List struct{ change position.Change }

// Set adds an entry, which is plain data, or replaces one.
func (l *List) Set(number int64, entry any) {
	if l.change.Set == nil {
		l.change.Set = position.Entries{}
	}
	l.change.Set[number], _ = json.Marshal(entry) // plain data cannot fail
}

// DropBelow forgets the entries with lower numbers.
func (l *List) DropBelow(number int64) { l.change.From = number }

// Counted is the head of a source whose records have no place but their order.
type Counted struct {
	Tag
	// Lines is how many lines all runs have read.
	Lines int64 `json:"lines,omitempty"`
}

// Counting is embedded by a Connector whose head is Counted, and makes it a Renumberer.
type Counting struct{}

// AfterLine returns at itself if it is far enough.
func (Counting) AfterLine(at *Position, line int64) (*Position, error) {
	head, err := HeadOf[Counted](at)
	if err != nil || head.Lines >= line {
		return at, err
	}
	head.Lines = line
	moved, err := json.Marshal(head)
	return at.WithHead(moved), err
}
