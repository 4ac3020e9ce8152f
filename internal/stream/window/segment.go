package window

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
)

// State is a query's open windows as a checkpoint stores them.
type State struct {
	Closed int64             `json:"closed"`
	After  int64             `json:"after"`
	Stale  []eventtime.Range `json:"stale,omitempty"`
	Slots  []SlotState       `json:"slots,omitempty"`
}

// SlotState is the state of one window function.
type SlotState struct {
	Layout string `json:"layout"`
	Rows   int64  `json:"rows"`
	// Settled is how many rows there were after the last merge, so that short runs also come to merge them.
	Settled  int64     `json:"settled,omitempty"`
	Segments []Segment `json:"segments,omitempty"`
}

// Segment is an immutable file with the rows that a slot gained over a run of
// saves. It may still hold rows of windows that have closed since; restoring
// drops them again.
//
// The file is a DuckDB database, because Parquet would turn exact sums into doubles.
type Segment struct {
	Name  string `json:"name"`
	First int64  `json:"first"`
	Last  int64  `json:"last"`
}

// Names lists the files that the state needs.
func (s State) Names() []string {
	var names []string
	for _, slot := range s.Slots {
		for _, segment := range slot.Segments {
			names = append(names, segment.Name)
		}
	}
	return names
}

// Save writes what changed since the last save into new files in dir. The state
// names those and the earlier files that it still needs.
func (q *Query) Save(ctx context.Context, dir string) (State, error) {
	state := State{Closed: q.Closed, After: q.After, Stale: q.stale}
	for _, s := range q.slots {
		if err := s.save(ctx, dir); err != nil {
			return State{}, fmt.Errorf("cannot save the open windows: %w", err)
		}
		state.Slots = append(state.Slots, SlotState{Layout: s.layout(), Rows: s.rows, Settled: s.settled, Segments: slices.Clone(s.files)})
	}
	return state, nil
}

func (s *slot) save(ctx context.Context, dir string) error {
	count := func(first, last int64) (int64, error) {
		return s.conn.Int(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE serac_segment BETWEEN %d AND %d", s.table, first, last))
	}
	fresh := Segment{Name: "state-" + rand.Text(), First: s.segment, Last: s.segment}
	rows, err := count(fresh.First, fresh.Last)
	if err != nil {
		return err
	}
	// The new file takes in the latest files while they are not much larger. That
	// keeps the number of files, and the times a row is rewritten, logarithmic.
	var kept []Segment
	for _, file := range slices.Backward(s.files) {
		live, err := count(file.First, file.Last)
		switch {
		case err != nil:
			return err
		case live == 0:
		case len(kept) == 0 && live <= 2*rows:
			fresh.First, rows = file.First, rows+live
		default:
			kept = append(kept, file)
		}
	}
	slices.Reverse(kept)
	if s.files = kept; rows == 0 {
		return nil
	}
	s.files = append(s.files, fresh)
	s.segment++
	options := "BLOCK_SIZE 16384" // a file has several blocks, however few its rows
	if rows > 100_000 {
		options = "BLOCK_SIZE 262144"
	}
	return s.attached(ctx, filepath.Join(dir, fresh.Name), options,
		fmt.Sprintf("CREATE TABLE serac_file.state AS SELECT * FROM %s WHERE serac_segment >= %d", s.table, fresh.First))
}

func (s *slot) attached(ctx context.Context, path, options, sql string) error {
	if err := s.conn.Exec(ctx, fmt.Sprintf("ATTACH %s AS serac_file (%s)", duck.Literal(path), options)); err != nil {
		return err
	}
	return errors.Join(s.conn.Exec(ctx, sql), s.conn.Exec(context.WithoutCancel(ctx), "DETACH serac_file"))
}

// Restore loads a saved state, whose files are in dir, into a query that was just compiled.
func (q *Query) Restore(ctx context.Context, state State, dir string) error {
	empty := !slices.ContainsFunc(state.Slots, func(saved SlotState) bool { return saved.Rows > 0 })
	for others := q.otherPlans; !empty && !q.fits(state); others = others[1:] {
		if len(others) == 0 {
			return errors.New("its open windows were stored as partial aggregates that cannot give this query's right answer, " +
				"so the rows that it has written may be wrong too")
		}
		other, err := others[0](ctx)
		if err != nil {
			return err
		}
		*q = *other
	}
	q.Closed, q.After, q.stale = state.Closed, state.After, state.Stale
	if empty {
		return nil
	}
	for i, s := range q.slots {
		if err := s.restore(ctx, state.Slots[i], dir, q.Closed); err != nil {
			return fmt.Errorf("cannot restore the open windows: %w", err)
		}
	}
	return nil
}

func (q *Query) fits(state State) bool {
	return slices.EqualFunc(q.slots, state.Slots, func(s *slot, saved SlotState) bool { return s.layout() == saved.Layout })
}

func (s *slot) restore(ctx context.Context, saved SlotState, dir string, closed int64) (err error) {
	s.files = slices.Clone(saved.Segments)
	for _, file := range s.files {
		path := filepath.Join(dir, file.Name)
		// BY NAME, since the source may have gained a column.
		if err := s.attached(ctx, path, "READ_ONLY", "INSERT INTO "+s.table+" BY NAME SELECT * FROM serac_file.state"); err != nil {
			return err
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		s.segment = file.Last + 1
	}
	if s.rows, err = s.conn.Int(ctx, "SELECT count(*) FROM "+s.table); err != nil {
		return err
	}
	if s.rows > saved.Rows {
		if _, err := s.prepare(ctx); err != nil {
			return err
		}
		if err := s.evict(ctx, eventtime.Never, closed); err != nil {
			return err
		}
	}
	s.settled = saved.Settled
	if s.rows != saved.Rows {
		return fmt.Errorf("the checkpoint counts %d rows, and its files hold %d", saved.Rows, s.rows)
	}
	return nil
}
