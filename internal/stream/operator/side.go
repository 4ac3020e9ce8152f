package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// side is the rows that a stage keeps of one input, or of its own output. Changes wait in a table, and are applied together.
// A row that is taken back stays in its run, and a later run has it with a negative weight, until the two runs are merged.
type side struct {
	*plan.Side
	conn     *duck.Conn
	collated bool
	store    *state.Store
	columns  []duck.Column // that the stage's query reads
	// weighted says that a weight follows them, and stamped that the column touched does.
	weighted, stamped bool
	// mixed says that the store may have weights other than 1.
	mixed   bool
	settled int64 // how many rows it had when it was last reduced

	waiting     string // a table
	waitingRows int64
	takesBack   bool // some that wait may have a negative weight
}

// touched has the greatest event time that the stage's sources had had when a row was stored.
const touched = "serac_touched"

// newSide makes an empty one. input has the columns of the rows that it is given.
func newSide(ctx context.Context, b base, planned *plan.Side, input string) (s *side, err error) {
	s = &side{Side: planned, conn: b.Conn, collated: b.node.Collated, waiting: state.NewTable()}
	s.weighted, s.stamped = s.Input.Changing && s.Partials == nil, b.TTL > 0 && b.node.Kind == plan.Keyed
	if err := b.Conn.Exec(ctx, "CREATE TABLE "+s.waiting+" AS FROM ("+s.Taken(change.Batch{Rows: input})+") LIMIT 0"); err != nil {
		return nil, err
	}
	shape := "FROM " + s.waiting
	if s.weighted {
		shape = "SELECT * EXCLUDE (" + change.Weight + ") " + shape
	}
	if s.Partials == nil {
		shape = s.Shape(shape)
	}
	if s.columns, err = b.Conn.Describe(ctx, shape); err != nil {
		return nil, err
	}
	if s.weighted {
		shape = change.Weigh(shape, 1)
	}
	if s.store, err = state.New(ctx, b.Conn, s.asStored(shape, 0)); err != nil {
		return nil, err
	}
	s.store.Partials = map[string]string{}
	for _, partial := range s.Partials {
		s.store.Partials[partial.Name] = partial.Function
	}
	s.setMixed(false)
	return s, nil
}

func (s *side) close(ctx context.Context) error {
	if err := s.conn.Exec(ctx, "DROP TABLE "+s.waiting); err != nil {
		return err
	}
	return s.store.Close(ctx)
}

// asStored adds the columns that only the store has.
func (s *side) asStored(rows string, now int64) string {
	switch {
	case s.Time != "":
		return fmt.Sprintf("SELECT *, %s AS %s FROM (%s)", duck.Ident(s.Time), state.Time, rows)
	case s.stamped:
		return fmt.Sprintf("SELECT *, (%d)::BIGINT AS %s FROM (%s)", now, touched, rows)
	}
	return rows
}

// own leaves those out.
func (s *side) own(stored string) string {
	switch {
	case s.Time != "":
		return "SELECT * EXCLUDE (" + state.Time + ") FROM (" + stored + ")"
	case s.stamped:
		return "SELECT * EXCLUDE (" + touched + ") FROM (" + stored + ")"
	}
	return stored
}

func (s *side) setMixed(mixed bool) {
	s.mixed, s.store.Merge = mixed, nil
	if s.Time == "" && (mixed || s.Partials != nil || s.Reduce != "" || s.Once) {
		s.store.Merge = s.mergedAsStored
	}
}

// merged gives, for some of its own rows, the fewest that mean the same.
func (s *side) merged(rows string) string {
	switch {
	case s.Partials != nil:
		return s.Merged(rows)
	case s.weighted:
		return change.Net(s.columns, rows, s.collated)
	case s.Reduce != "":
		return fmt.Sprintf("WITH %s AS NOT MATERIALIZED (%s) SELECT * FROM (%s)", plan.Reduced, rows, s.Reduce)
	case s.Once:
		return "SELECT DISTINCT * FROM (" + rows + ")"
	}
	return rows
}

// manyRows is the number from which it pays to net only the keys that have lost a row.
const manyRows = 1 << 16

// mergedMany is merged for so many rows, which it may read more than once.
func (s *side) mergedMany(rows string, count int64) string {
	if !s.weighted || s.Once || len(s.Key) == 0 || count < manyRows {
		return s.merged(rows)
	}
	lost := fmt.Sprintf("SELECT %s FROM (%s) WHERE %s < 0", s.keyItems(), rows, change.Weight)
	those := func(kind string) string {
		return fmt.Sprintf("SELECT s.* FROM (%s) s %s JOIN (%s) k ON %s", rows, kind, lost, s.sameKey(true))
	}
	return those("ANTI") + " UNION ALL " + s.merged(those("SEMI"))
}

// mergedAsStored gives each merged row the latest stamp of its key.
func (s *side) mergedAsStored(stored string, count int64) string {
	if !s.stamped {
		return s.mergedMany(stored, count)
	}
	stamps := fmt.Sprintf("SELECT %s max(%s) AS %[2]s FROM (%s) GROUP BY ALL", s.keyItems(), touched, stored)
	return fmt.Sprintf("SELECT s.*, k.%s FROM (%s) s JOIN (%s) k ON %s", touched, s.merged(s.own(stored)), stamps, s.sameKey(true))
}

// keyItems selects the key as k0, k1, …, each with a comma after it.
func (s *side) keyItems() (items string) {
	for i, name := range s.Key {
		items += fmt.Sprintf("%s AS k%d, ", duck.Ident(name), i)
	}
	return items
}

// sameKey is the condition that a row s has the key k. DuckDB skips row groups only for a plain =, which serves if k has no NULL.
func (s *side) sameKey(nulls bool) string {
	conditions := []string{"true"}
	for i, name := range s.Key {
		column := s.columns[slices.IndexFunc(s.columns, func(c duck.Column) bool { return c.Name == name })]
		operator := "="
		if nulls || column.Type.Children != nil {
			operator = "IS NOT DISTINCT FROM"
		}
		conditions = append(conditions, fmt.Sprintf("s.%s %s k.k%d", duck.Ident(name), operator, i))
	}
	return strings.Join(conditions, " AND ")
}

// keys are the distinct keys of some changes, in a table. The zero value stands for all.
type keys struct {
	table string
	nulls bool
}

// within selects those of some rows that have the keys.
func (s *side) within(rows string, k keys) string {
	if k.table == "" || len(s.Key) == 0 {
		return rows
	}
	return fmt.Sprintf("SELECT s.* FROM (%s) s SEMI JOIN %s k ON %s", rows, k.table, s.sameKey(k.nulls))
}

// stored selects its own rows with some keys.
func (s *side) stored(k keys) string { return s.within(s.own(s.store.All()), k) }

// plain gives what some of its own rows come to, as the stage's query reads them. mixed says that they need netting.
func (s *side) plain(rows string, mixed bool) string {
	switch {
	case !s.weighted:
		return rows
	case !mixed:
		return "SELECT * EXCLUDE (" + change.Weight + ") FROM (" + rows + ")"
	case s.Once:
		return fmt.Sprintf("SELECT * EXCLUDE (%s) FROM (%s) WHERE %[1]s > 0", change.Weight, s.merged(rows))
	}
	return fmt.Sprintf("WITH serac_net AS MATERIALIZED (%s) %s", s.merged(rows), change.Added("FROM serac_net"))
}

func (s *side) push(ctx context.Context, batch change.Batch) error {
	run := s.conn.Change
	if batch.Recurs {
		run = s.conn.Repeat
	}
	added, err := run(ctx, "INSERT INTO "+s.waiting+" SELECT * FROM ("+s.Taken(batch)+")")
	s.waitingRows, s.takesBack = s.waitingRows+added, s.takesBack || batch.Weighted && added > 0
	return err
}

// numbered gives the waiting rows their numbers, from one on.
func (s *side) numbered(from int64) string {
	if !s.Numbered {
		return "SELECT * FROM " + s.waiting
	}
	return fmt.Sprintf("SELECT *, %d + rowid AS %s FROM %s", from, plan.Number, s.waiting)
}

// delta is the waiting changes of a side, merged, as its own rows.
type delta struct {
	table string
	rows  int64
	// takesBack says that some have a negative weight, and mixed that some have one other than 1.
	takesBack, mixed bool
}

func (d delta) all() string { return "SELECT * FROM " + d.table }

// inspect looks at the weights of rows that have been netted.
func (d *delta) inspect(ctx context.Context, conn *duck.Conn) error {
	found, err := state.Integers(ctx, conn, fmt.Sprintf("SELECT count(*) FILTER (%s < 0), count(*) FILTER (%[1]s <> 1) FROM %s",
		change.Weight, d.table))
	if err == nil {
		d.takesBack, d.mixed = found[0][0] > 0, found[1][0] > 0
	}
	return err
}

// batch gives weighted rows as changes.
func (d delta) batch() change.Batch {
	switch {
	case d.takesBack:
		return change.Batch{Rows: change.Singly(d.all()), Weighted: true}
	case d.mixed:
		return change.Batch{Rows: change.Added(d.all())}
	}
	return change.Batch{Rows: "SELECT * EXCLUDE (" + change.Weight + ") FROM " + d.table}
}

// take merges the waiting changes. Until commit they are in the delta's table alone.
func (s *side) take(ctx context.Context, work *scratch, numberedFrom int64) (d delta, err error) {
	d = delta{table: s.waiting, rows: s.waitingRows}
	takesBack := s.takesBack
	s.waitingRows, s.takesBack = 0, false
	if d.rows == 0 || s.weighted && !takesBack || !s.weighted && s.store.Merge == nil && !s.Numbered {
		return d, nil
	}
	if d.table, d.rows, err = work.fill(ctx, s.mergedMany(s.numbered(numberedFrom), d.rows)); err != nil {
		return d, err
	}
	work.empty(s.waiting)
	if s.weighted {
		err = d.inspect(ctx, s.conn)
	}
	return d, err
}

// commit adds a delta to the store. now is its stamp.
func (s *side) commit(ctx context.Context, work *scratch, d delta, now int64) error {
	if d.mixed {
		s.setMixed(true)
	}
	switch {
	case d.rows == 0:
		return nil
	case s.Passing:
		work.empty(s.waiting)
		return nil
	case !s.stamped && s.Time == "":
		return s.store.Adopt(ctx, d.table, d.rows)
	case d.table == s.waiting:
		work.empty(s.waiting)
	}
	return s.store.Append(ctx, s.asStored(d.all(), now), false)
}

func (s *side) save(ctx context.Context, dir string) (SavedSlot, error) {
	runs, err := s.store.Save(ctx, dir)
	return SavedSlot{Rows: s.store.Rows(), Settled: s.settled, Mixed: s.mixed, Runs: runs}, err
}

func (s *side) restore(ctx context.Context, saved SavedSlot, dir string) error {
	s.settled = saved.Settled
	s.setMixed(saved.Mixed)
	err := s.store.Restore(ctx, saved.Runs, dir, func(wanted, stored []duck.Column) (map[string]string, error) {
		names, _ := byName(wanted, stored)
		if len(stored) < len(s.columns) {
			return nil, fmt.Errorf("its files have %d columns, and its plan %d", len(stored), len(s.columns))
		}
		for i, column := range s.columns { // their names are numbers that a planner gave
			names[strings.ToLower(column.Name)] = stored[i].Name
		}
		return names, sameFields(wanted, stored, names)
	})
	if err == nil && s.store.Rows() != saved.Rows {
		return fmt.Errorf("the checkpoint counts %d rows, and its files hold %d", saved.Rows, s.store.Rows())
	}
	return err
}

// scratch is the tables of one step.
type scratch struct {
	conn    *duck.Conn
	cleanUp string
}

// fill makes a table of a query's rows, and counts them.
func (w *scratch) fill(ctx context.Context, sql string) (table string, rows int64, err error) {
	table = state.NewTable()
	w.cleanUp += "DROP TABLE IF EXISTS " + table + "; "
	rows, err = w.conn.Int(ctx, "CREATE TABLE "+table+" AS "+sql)
	return table, rows, err
}

// empty has release empty a table. It makes it anew, since DELETE would not give its memory back.
func (w *scratch) empty(table string) {
	w.cleanUp += fmt.Sprintf("CREATE OR REPLACE TABLE %s AS FROM %[1]s LIMIT 0; ", table)
}

func (w *scratch) release(ctx context.Context) error {
	sql := w.cleanUp
	if w.cleanUp = ""; sql == "" {
		return nil
	}
	return w.conn.Exec(ctx, sql)
}
