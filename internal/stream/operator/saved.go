package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// Saved is a stage's state as a checkpoint stores it.
type Saved struct {
	Closed int64             `json:"closed"`
	After  int64             `json:"after"`
	Stale  []eventtime.Range `json:"stale,omitempty"`
	Slots  []SavedSlot       `json:"slots,omitempty"`
	// Started says that a stage has given its output for no input, and Numbered is how many rows have had a number.
	Started  bool  `json:"started,omitempty"`
	Numbered int64 `json:"numbered,omitempty"`
	// Expired counts the rows that were dropped for their age, and Swept is the watermark at which that was last looked at.
	Expired int64  `json:"expired,omitempty"`
	Swept   *int64 `json:"swept,omitempty"`
}

// SavedSlot is the state of one window function or side, or the output that a stage remembers.
type SavedSlot struct {
	// Rows counts those of open windows. The runs have Dead more, of sessions that have closed.
	Rows int64 `json:"rows"`
	Dead int64 `json:"dead,omitempty"`
	// Settled is how many there were after the last merge, so that short runs also come to merge them.
	Settled int64 `json:"settled,omitempty"`
	// Mixed says that some rows take others back.
	Mixed bool `json:"mixed,omitempty"`
	// Meaning is nil if the input's rows are kept as they are.
	Meaning *Meaning    `json:"meaning,omitempty"`
	Runs    []state.Run `json:"runs,omitempty"`
}

// Meaning says what the columns of stored partials hold. Its expressions are parsed to be
// compared, so that neither their spelling nor the order of the columns matters.
type Meaning struct {
	Keys     map[string]string `json:"keys,omitempty"`
	Partials map[string]string `json:"partials,omitempty"`
	Filters  []string          `json:"filters,omitempty"`
	// Unstated is for checkpoint format 1, whose columns must be just those that the query has now.
	Unstated bool `json:"unstated,omitempty"`
}

// Files lists those that the state needs.
func (s Saved) Files() (names []string) {
	for _, slot := range s.Slots {
		for _, run := range slot.Runs {
			names = append(names, run.Name)
		}
	}
	return names
}

// Rows counts those of open windows.
func (s Saved) Rows() (rows int64) {
	for _, slot := range s.Slots {
		rows += slot.Rows
	}
	return rows
}

// Bytes is the size of its files, before they are compressed.
func (s Saved) Bytes() (bytes int64) {
	for _, slot := range s.Slots {
		for _, run := range slot.Runs {
			bytes += run.Bytes
		}
	}
	return bytes
}

// discard removes the local copies of its files.
func (s Saved) discard(dir string) error {
	for _, name := range s.Files() {
		if err := os.Remove(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (w *window) Save(ctx context.Context, dir string) (Saved, error) {
	saved := Saved{Closed: w.closed, After: w.after, Stale: slices.Clone(w.stale)}
	for _, s := range w.slots {
		runs, err := s.store.Save(ctx, dir)
		if err != nil {
			return Saved{}, fmt.Errorf("cannot save the open windows: %w", err)
		}
		saved.Slots = append(saved.Slots, SavedSlot{Rows: s.rows(), Dead: s.dead, Settled: s.settled, Meaning: meaningOf(s.Slot), Runs: runs})
	}
	return saved, nil
}

func meaningOf(s *plan.Slot) *Meaning {
	if !s.Aggregating {
		return nil
	}
	m := &Meaning{Keys: map[string]string{}, Partials: map[string]string{}, Filters: s.Filters}
	for _, key := range s.Keys {
		m.Keys[key.Name] = key.SQL
	}
	for _, partial := range s.Partials {
		if partial.Aggregate != "" {
			m.Partials[partial.Name] = partial.Aggregate
		}
	}
	return m
}

var errMisfit = errors.New("its open windows were stored as partial aggregates that cannot give this query's right answer, " +
	"so the rows that it has written may be wrong too")

func (w *window) Restore(ctx context.Context, saved Saved, dir string) error {
	w.closed, w.after, w.stale = saved.Closed, saved.After, slices.Clone(saved.Stale)
	if saved.Rows() == 0 {
		return nil
	}
	slots := saved.Slots
	if len(slots) == 1 && slots[0].Meaning == nil { // window functions with the same input shared their rows
		slots = slices.Repeat(slots, len(w.slots))
	}
	if len(slots) != len(w.slots) {
		return errMisfit
	}
	for i, s := range w.slots {
		if err := s.restore(ctx, slots[i], dir, w.closed); errors.Is(err, errMisfit) {
			return err
		} else if err != nil {
			return fmt.Errorf("cannot restore the open windows: %w", err)
		}
	}
	return saved.discard(dir)
}

func (s *slot) restore(ctx context.Context, saved SavedSlot, dir string, closed int64) error {
	if saved.Meaning == nil && s.Aggregating {
		return s.restoreRows(ctx, saved, dir, closed)
	}
	source, err := s.sourceOf(ctx, saved.Meaning)
	if err != nil {
		return err
	}
	if err := s.store.Restore(ctx, saved.Runs, dir, source); err != nil {
		return err
	}
	s.dead, s.settled = saved.Dead, saved.Settled
	if slices.ContainsFunc(saved.Runs, func(run state.Run) bool { return run.Database }) {
		if err := s.dropClosed(ctx, closed); err != nil {
			return err
		}
	}
	if s.rows() != saved.Rows {
		return fmt.Errorf("the checkpoint counts %d rows, and its files hold %d", saved.Rows, s.rows())
	}
	return nil
}

// restoreRows computes partials from stored rows, which serve any query.
func (s *slot) restoreRows(ctx context.Context, saved SavedSlot, dir string, closed int64) error {
	rows, err := state.New(ctx, s.Conn, s.bind(s.Input, nil))
	if err != nil {
		return err
	}
	if err := rows.Restore(ctx, saved.Runs, dir, byName); err != nil {
		return err
	}
	if err := s.store.Append(ctx, s.stateFrom(rows.All()), false); err != nil {
		return err
	}
	return errors.Join(rows.Close(ctx), s.dropClosed(ctx, closed))
}

// dropClosed drops the rows of closed windows, of which there may be any number.
func (s *slot) dropClosed(ctx context.Context, closed int64) error {
	if closed == eventtime.Never {
		return nil
	}
	if !s.Sessions() {
		return s.evict(ctx, eventtime.Never, closed)
	}
	s.dead = s.store.Rows()
	return s.replace(ctx, s.live(closed))
}

// byName leaves NULL a column that a source has gained.
func byName(_, stored []duck.Column) (map[string]string, error) {
	names := map[string]string{}
	for _, column := range stored {
		names[strings.ToLower(column.Name)] = column.Name
	}
	return names, nil
}

// sourceOf matches the slot's columns to stored ones with the same meaning.
func (s *slot) sourceOf(ctx context.Context, then *Meaning) (state.Source, error) {
	now := meaningOf(s.Slot)
	switch {
	case then == nil:
		return byName, nil
	case now == nil:
		return nil, errMisfit
	case then.Unstated:
		return sameColumns, nil
	}
	same, err := s.comparer(ctx, then, now)
	if err != nil {
		return nil, err
	}
	within := func(some, others []string) bool {
		return !slices.ContainsFunc(some, func(a string) bool { return !slices.ContainsFunc(others, same(a)) })
	}
	if !within(now.Filters, then.Filters) || !within(then.Filters, now.Filters) {
		return nil, errMisfit
	}
	matched := map[string]string{}
	for _, pair := range [][2]map[string]string{{now.Keys, then.Keys}, {now.Partials, then.Partials}} {
		names := slices.Sorted(maps.Keys(pair[1]))
		for name, sql := range pair[0] {
			at := slices.IndexFunc(names, func(stored string) bool { return same(sql)(pair[1][stored]) })
			if at < 0 {
				return nil, errMisfit
			}
			matched[strings.ToLower(name)] = names[at]
		}
	}
	return func(wanted, stored []duck.Column) (map[string]string, error) {
		names, _ := byName(wanted, stored)
		maps.Copy(names, matched)
		return names, sameFields(wanted, stored, names)
	}, nil
}

// comparer parses the expressions of some meanings, and returns what tells which of them are the same.
func (s *slot) comparer(ctx context.Context, meanings ...*Meaning) (func(string) func(string) bool, error) {
	all := []string{"1"}
	for _, m := range meanings {
		all = slices.AppendSeq(slices.AppendSeq(append(all, m.Filters...), maps.Values(m.Keys)), maps.Values(m.Partials))
	}
	query, err := sqltree.ParseGenerated(ctx, s.Conn, "SELECT "+strings.Join(all, ", "))
	trees := map[string]sqltree.Node{}
	for i, tree := range query.List("select_list") {
		trees[all[i]] = tree
	}
	return func(a string) func(string) bool {
		return func(b string) bool { return sqltree.Equal(trees[a], trees[b]) }
	}, err
}

// sameFields makes sure that DuckDB's partial states still have the fields that were stored. A cast would leave a new one NULL.
func sameFields(wanted, stored []duck.Column, names map[string]string) error {
	var same func(a, b duck.Column) bool
	same = func(a, b duck.Column) bool {
		field := func(a, b duck.Column) bool { return (a.Name == "" || strings.EqualFold(a.Name, b.Name)) && same(a, b) }
		return a.Type.Name != "STRUCT" || slices.EqualFunc(a.Type.Children, b.Type.Children, field)
	}
	for _, column := range wanted {
		at := slices.IndexFunc(stored, func(c duck.Column) bool { return c.Name == names[strings.ToLower(column.Name)] })
		if at >= 0 && !same(column, stored[at]) {
			return fmt.Errorf("a column was stored as %s, and is now %s", stored[at].Type.SQL(), column.Type.SQL())
		}
	}
	return nil
}

// sameColumns is the source for partials of checkpoint format 1. The query is the same, so they mean
// the same if it was planned to the same columns.
func sameColumns(wanted, stored []duck.Column) (map[string]string, error) {
	names := func(columns []duck.Column) (names []string) {
		for _, column := range columns {
			if column.Name != "serac_segment" && column.Name != "serac_fault" {
				names = append(names, strings.ToLower(column.Name))
			}
		}
		return slices.Sorted(slices.Values(names))
	}
	source, _ := byName(wanted, stored)
	if !slices.Equal(names(wanted), names(stored)) || sameFields(wanted, stored, source) != nil {
		return nil, errMisfit
	}
	return source, nil
}
