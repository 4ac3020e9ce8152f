package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// sided is what the operators whose state is sides have in common.
type sided struct {
	base
	sides []*side
	// memory has the stage's output as it stands, or is nil.
	memory *side
	work   *scratch
	// saved has the state's counters. Its slots are made by Save.
	saved Saved
}

func newSided(ctx context.Context, b base) (*sided, error) {
	o := &sided{base: b, work: &scratch{conn: b.Conn}, saved: Saved{Closed: eventtime.Never, After: eventtime.Never}}
	for _, planned := range b.node.Sides {
		s, err := newSide(ctx, b, planned, b.idle[planned.Input])
		if err != nil {
			return nil, err
		}
		o.sides = append(o.sides, s)
	}
	if !b.node.Remembers {
		return o, nil
	}
	var err error
	output := &plan.Side{Input: &plan.Node{Changing: true}, Key: b.node.OutputKey}
	o.memory, err = newSide(ctx, b, output, b.node.Empty())
	return o, err
}

// all lists the sides, and then the memory.
func (o *sided) all() []*side {
	if o.memory == nil {
		return o.sides
	}
	return append(slices.Clip(o.sides), o.memory)
}

func (o *sided) push(ctx context.Context, input *plan.Node, batch change.Batch) error {
	for _, s := range o.sides {
		if s.Input != input {
			continue
		}
		if err := s.push(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// take gives a side's waiting changes, numbered after all earlier ones.
func (o *sided) take(ctx context.Context, s *side) (delta, error) {
	from := o.saved.Numbered
	if s.Numbered {
		o.saved.Numbered += s.waitingRows
	}
	return s.take(ctx, o.work, from)
}

func (o *sided) Closed() int64 { return o.saved.Closed }

func (o *sided) Rows() (n int64) {
	for _, s := range o.all() {
		n += s.store.Rows() + s.waitingRows
	}
	return n
}

func (o *sided) Release(ctx context.Context) error { return o.work.release(ctx) }

func (o *sided) Close(ctx context.Context) error {
	err := o.Release(ctx)
	for _, s := range o.all() {
		err = errors.Join(err, s.close(ctx))
	}
	return err
}

func (o *sided) Save(ctx context.Context, dir string) (Saved, error) {
	saved := o.saved
	for _, s := range o.all() {
		slot, err := s.save(ctx, dir)
		if err != nil {
			return Saved{}, fmt.Errorf("cannot save a query's state: %w", err)
		}
		saved.Slots = append(saved.Slots, slot)
	}
	return saved, nil
}

func (o *sided) Restore(ctx context.Context, saved Saved, dir string) error {
	o.saved, o.saved.Slots = saved, nil
	if saved.Rows() == 0 {
		return nil
	}
	if len(saved.Slots) != len(o.all()) {
		return fmt.Errorf("its state has %d parts, and its plan %d", len(saved.Slots), len(o.all()))
	}
	for i, s := range o.all() {
		if err := s.restore(ctx, saved.Slots[i], dir); err != nil {
			return fmt.Errorf("cannot restore its state: %w", err)
		}
	}
	return saved.discard(dir)
}

func (o *sided) Rewrite(ctx context.Context) error {
	for _, s := range o.all() {
		rows := s.store.All()
		if s.store.Merge != nil {
			rows = s.store.Merge(rows, s.store.Rows())
		}
		if err := s.store.Replace(ctx, rows); err != nil {
			return err
		}
	}
	return nil
}

func (o *sided) Kept() (queries []string) {
	for _, s := range o.sides {
		queries = append(queries, s.labelled()[0])
	}
	return queries
}

// labelled selects the stored rows with the user's names beside ours. If a name stands for several columns, as
// after a join, there is a query for each.
func (s *side) labelled() []string {
	columns := map[string][]string{}
	for _, column := range s.columns {
		for _, label := range s.Labels[column.Name] {
			label = strings.ToLower(label)
			columns[label] = append(columns[label], column.Name)
		}
	}
	var queries []string
	for i, more := 0, true; more; i++ {
		items := ""
		more = false
		for _, label := range slices.Sorted(maps.Keys(columns)) {
			names := columns[label]
			items += ", " + duck.Ident(names[min(i, len(names)-1)]) + " AS " + duck.Ident(label)
			more = more || i+1 < len(names)
		}
		queries = append(queries, "SELECT *"+items+" FROM ("+s.store.All()+")")
	}
	return queries
}

// matching selects the stored rows that meet a condition, and the others. It gives "" if the side lacks the condition's columns.
func (s *side) matching(ctx context.Context, condition string) (matches, others string) {
	var names []string
	for _, column := range s.store.Columns() {
		names = append(names, column.Name)
	}
	others = s.store.All()
	for _, rows := range s.labelled() {
		where := func(rows, test string) string {
			return fmt.Sprintf("SELECT %s FROM (%s) WHERE (%s\n) %s", duck.Idents(names), rows, condition, test)
		}
		if _, err := s.conn.Describe(ctx, where(rows, "")); err != nil {
			return "", ""
		}
		matches += " UNION ALL " + where(rows, "")
		others = where(strings.Replace(rows, s.store.All(), others, 1), "IS NOT TRUE")
	}
	return strings.TrimPrefix(matches, " UNION ALL "), others
}

// remove takes the rows that meet a condition out of some sides, and emits nothing.
func remove(ctx context.Context, sides []*side, condition string) error {
	for _, s := range sides {
		if _, others := s.matching(ctx, condition); others != "" {
			if err := s.store.Replace(ctx, others); err != nil {
				return err
			}
		}
	}
	return nil
}

// emitNet emits what some weighted rows come to, and has the memory, if any, take that too.
func (o *sided) emitNet(ctx context.Context, weighted string, now int64, emit change.Emit) (err error) {
	columns := o.node.Columns
	if o.memory != nil { // a query's own names need not differ
		columns = o.memory.columns
	}
	var d delta
	if d.table, d.rows, err = o.work.fill(ctx, change.Net(columns, weighted, o.node.Collated)); err != nil || d.rows == 0 {
		return err
	}
	if err := d.inspect(ctx, o.Conn); err != nil {
		return err
	}
	if err := emit(ctx, d.batch()); err != nil || o.memory == nil {
		return err
	}
	return o.memory.commit(ctx, o.work, d, now)
}

// over runs the node's Closing over some rows of each side or part.
func (o *sided) over(rows []string) string {
	lookups := plan.Rows{}
	for _, lookup := range o.node.Lookups {
		lookups[lookup] = o.idle[lookup]
	}
	return plan.Bind(o.node.Over(rows), lookups)
}
