package checkpoint

import (
	"encoding/json"
	"errors"
	"slices"

	"serac/internal/input/position"
	"serac/internal/stream/operator"
	"serac/internal/stream/state"
)

// Format 1 is the first release's. It is frozen, and is upgraded each time that it is
// read, since a rewind can reach an old epoch. These types hold what format 2 changed.

type checkpoint1 struct {
	Checkpoint
	Sources map[string]*source1 `json:"sources"`
	Queries []*query1           `json:"queries"`
}

// query1 had one stage at most, whose files are DuckDB databases. The first epoch that saves it converts those.
type query1 struct {
	Query
	Windows struct {
		operator.Saved
		Slots []struct {
			operator.SavedSlot
			Layout   string      `json:"layout"`
			Segments []state.Run `json:"segments"`
		} `json:"slots"`
	} `json:"windows"`
}

func (old *query1) upgrade() *Query {
	saved := old.Windows.Saved
	for _, slot := range old.Windows.Slots {
		if slot.Layout != "rows" {
			slot.Meaning = &operator.Meaning{Unstated: true}
		}
		for _, segment := range slot.Segments {
			slot.Runs = append(slot.Runs, state.Run{Name: segment.Name, Database: true})
		}
		saved.Slots = append(saved.Slots, slot.SavedSlot)
	}
	if len(saved.Slots) > 0 {
		old.Stages = []Stage{{Saved: saved}}
	}
	return &old.Query
}

type source1 struct {
	Source
	Start    json.RawMessage `json:"start"`
	Position json.RawMessage `json:"position"`
}

func readFormat1(record []byte) (*Checkpoint, error) {
	var old checkpoint1
	if err := json.Unmarshal(record, &old); err != nil {
		return nil, err
	}
	c := &old.Checkpoint
	c.Format, c.Sources = Format, map[string]*Source{}
	for name, source := range old.Sources {
		var startErr, err error
		source.Source.Start, startErr = upgradePosition(source.Start)
		source.Source.Position, err = upgradePosition(source.Position)
		if err := errors.Join(startErr, err); err != nil {
			return nil, err
		}
		c.Sources[name] = &source.Source
	}
	for _, query := range old.Queries {
		c.Queries = append(c.Queries, query.upgrade())
	}
	return c, nil
}

// upgradePosition takes the two lists that grew with the input out of the head.
func upgradePosition(stored json.RawMessage) (*position.Position, error) {
	if len(stored) == 0 {
		return nil, nil
	}
	var head map[string]json.RawMessage
	var lists struct {
		Files []json.RawMessage `json:"files"`
		Keys  []byte            `json:"idempotency_keys"` // 16 bytes each
	}
	if err := errors.Join(json.Unmarshal(stored, &head), json.Unmarshal(stored, &lists)); err != nil {
		return nil, err
	}
	delete(head, "files")
	delete(head, "idempotency_keys")
	change := position.Change{Set: position.Entries{}}
	change.Head, _ = json.Marshal(head) // it was just parsed
	for i, file := range lists.Files {
		change.Set[int64(i)] = file
	}
	for key := range slices.Chunk(lists.Keys, 16) {
		change.Set[int64(len(change.Set))], _ = json.Marshal(key) // bytes cannot fail
	}
	return new(position.Position).With(change), nil
}
