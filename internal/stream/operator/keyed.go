package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/stream/change"
	"serac/internal/stream/plan"
)

// keyed runs a query whose steps all keep rows with different keys apart. So it can run for the keys
// that have changed, and emit the difference from what it gave before. That serves any query. Where the
// query is linear in a side, it runs on that side's changes alone.
type keyed struct {
	*sided
	// followed is the version of the lookups that its output is of, or -1.
	followed int64
}

func newKeyed(ctx context.Context, b base) (Operator, error) {
	o, err := newSided(ctx, b)
	return &keyed{sided: o, followed: -1}, err
}

func (o *keyed) Push(ctx context.Context, input *plan.Node, batch change.Batch, _ change.Emit) error {
	return o.push(ctx, input, batch)
}

func (*keyed) Provisional(context.Context, plan.Rows) (string, error) { return "", nil }

// Grown waits for many changes, since each step reads the keys of all of the state, and may give rows that the next takes back.
func (o *keyed) Grown(least int64, saving bool) bool {
	var waiting int64
	for _, s := range o.sides {
		waiting += s.waitingRows
	}
	return !saving && waiting >= max(4*least, o.Rows()/4)
}

// Trim has nothing to do, since Advance has applied what waited.
func (*keyed) Trim(context.Context) error { return nil }

func (o *keyed) Advance(ctx context.Context, watermark int64, emit change.Emit) error {
	o.saved.Closed = watermark
	if err := errors.Join(o.apply(ctx, emit), o.Release(ctx)); err != nil {
		return err
	}
	return errors.Join(o.expire(ctx), o.Release(ctx))
}

// now is the stamp of the rows that are stored.
func (o *keyed) now() int64 {
	if o.TTL == 0 {
		return eventtime.Never
	}
	return o.Highest(o.node)
}

// apply takes the sides in which the query is linear last, so that a first load gives no row only to take it back.
func (o *keyed) apply(ctx context.Context, emit change.Emit) (err error) {
	whole, err := o.wholeDue(ctx)
	if err != nil {
		return err
	}
	deltas := make([]delta, len(o.sides))
	for i, s := range o.sides {
		if deltas[i], err = o.take(ctx, s); err != nil {
			return err
		}
		if s.Passive {
			err, deltas[i] = s.commit(ctx, o.work, deltas[i], o.now()), delta{}
		}
		if err != nil {
			return err
		}
	}
	together := slices.Clone(deltas)
	for i, s := range o.sides {
		if s.Linear {
			together[i] = delta{}
		}
	}
	if err := o.recompute(ctx, together, whole, emit); err != nil {
		return err
	}
	o.saved.Started = true
	return o.applyLinear(ctx, deltas, emit)
}

// wholeDue tells whether all of the output is to be computed, whatever has changed.
func (o *keyed) wholeDue(ctx context.Context) (bool, error) {
	if o.node.Follows {
		was := o.followed
		if o.followed = 0; o.LookupsVersion != nil {
			o.followed = o.LookupsVersion()
		}
		return was != o.followed, nil
	}
	if o.saved.Started || slices.ContainsFunc(o.sides, func(s *side) bool { return s.Linear || len(s.Key) > 0 }) {
		return false, nil
	}
	for _, s := range o.sides { // the partials of no rows, which are not NULL
		if s.Partials != nil {
			if err := s.push(ctx, change.Batch{Rows: o.idle[s.Input]}); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// keysOf finds the keys that some rows of each side have. It gives all if one of those sides has no key.
func (o *keyed) keysOf(ctx context.Context, rows []string) (k keys, err error) {
	var parts, nulls []string
	for i, s := range o.sides {
		switch {
		case rows[i] == "":
		case len(s.Key) == 0:
			return k, nil
		default:
			parts = append(parts, "SELECT "+s.keyItems()+" FROM ("+rows[i]+")")
			for at := range s.Key {
				nulls = append(nulls, fmt.Sprintf("k%d IS NULL", at))
			}
		}
	}
	if k.table, _, err = o.work.fill(ctx, strings.Join(parts, " UNION ALL ")); err != nil {
		return k, err
	}
	n, err := o.Conn.Int(ctx, "SELECT count(*) FROM "+k.table+" WHERE "+strings.Join(nulls, " OR "))
	k.nulls = n > 0
	return k, err
}

// recompute applies the changes of some sides together.
func (o *keyed) recompute(ctx context.Context, deltas []delta, whole bool, emit change.Emit) (err error) {
	changed := make([]string, len(deltas))
	for i, d := range deltas {
		if d.rows > 0 {
			changed[i] = d.all()
		}
	}
	if !whole && slices.Max(append([]string{""}, changed...)) == "" {
		return nil
	}
	var k keys
	if !whole && o.Rows() > 0 {
		if k, err = o.keysOf(ctx, changed); err != nil {
			return err
		}
	}
	before, after := make([]string, len(deltas)), make([]string, len(deltas))
	for i, s := range o.sides {
		stored, err := o.gather(ctx, s, k)
		if err != nil {
			return err
		}
		before[i] = s.plain(stored, s.mixed)
		if after[i] = before[i]; changed[i] != "" {
			after[i] = s.plain(stored+" UNION ALL "+changed[i], s.mixed || deltas[i].mixed)
		}
	}
	if err := o.replace(ctx, k, o.over(before), o.over(after), emit); err != nil {
		return err
	}
	for i, s := range o.sides {
		if err := s.commit(ctx, o.work, deltas[i], o.now()); err != nil {
			return err
		}
	}
	return nil
}

// gather selects a side's stored rows with some keys. They are copied if the query is to read them twice.
func (o *keyed) gather(ctx context.Context, s *side, k keys) (string, error) {
	if o.memory != nil || k.table == "" || len(s.Key) == 0 || s.store.Rows() == 0 {
		return s.stored(k), nil
	}
	table, _, err := o.work.fill(ctx, s.stored(k))
	return "SELECT * FROM " + table, err
}

// replace emits the difference between the output for some keys before a change and after it.
func (o *keyed) replace(ctx context.Context, k keys, before, after string, emit change.Emit) error {
	keyless := !slices.ContainsFunc(o.sides, func(s *side) bool { return s.Linear || len(s.Key) > 0 })
	gaveNone := !o.saved.Started || o.Rows() == 0 && !keyless
	switch {
	case o.memory != nil && gaveNone:
		table, rows, err := o.work.fill(ctx, change.Weigh(after, 1))
		if err != nil || rows == 0 {
			return err
		}
		d := delta{table: table, rows: rows}
		return errors.Join(emit(ctx, d.batch()), o.memory.commit(ctx, o.work, d, o.now()))
	case o.memory != nil:
		before = negated(o.memory.stored(k))
	case gaveNone:
		return emit(ctx, change.Batch{Rows: after})
	default:
		before = change.Weigh(before, -1)
	}
	return o.emitNet(ctx, change.Weigh(after, 1)+" UNION ALL "+before, o.now(), emit)
}

func negated(weighted string) string {
	return fmt.Sprintf("SELECT * REPLACE (-%s AS %[1]s) FROM (%s)", change.Weight, weighted)
}

// applyLinear runs the query on each linear side's changes in turn, with the other sides as they stand by then.
func (o *keyed) applyLinear(ctx context.Context, deltas []delta, emit change.Emit) error {
	var outputs []string
	nets := slices.ContainsFunc(deltas, func(d delta) bool { return d.takesBack })
	for i, s := range o.sides {
		if !s.Linear || deltas[i].rows == 0 {
			continue
		}
		batch, err := o.through(ctx, i, deltas[i])
		switch {
		case err != nil || batch.Rows == "":
		case nets: // one side's new row may meet another's old one, which then goes
			var table string
			table, _, err = o.work.fill(ctx, batch.WithWeights().Rows)
			outputs = append(outputs, "SELECT * FROM "+table)
		default:
			err = emit(ctx, batch)
		}
		if err == nil {
			err = s.commit(ctx, o.work, deltas[i], o.now())
		}
		if err != nil {
			return err
		}
	}
	if outputs == nil {
		return nil
	}
	return o.emitNet(ctx, strings.Join(outputs, " UNION ALL "), o.now(), emit)
}

// through gives the changes that follow from those of one linear side. They have no Rows if there can be none.
func (o *keyed) through(ctx context.Context, changed int, d delta) (batch change.Batch, err error) {
	rows := make([]string, len(o.sides))
	rows[changed] = d.all()
	var k keys
	for i, s := range o.sides {
		if i == changed {
			continue
		}
		if s.Linear && s.store.Rows() == 0 {
			return batch, nil
		}
		// The query's own join finds the rows, unless they must be netted first or it is to run twice.
		if k.table == "" && (s.mixed || d.takesBack) {
			if k, err = o.keysOf(ctx, onlyAt(rows, changed)); err != nil {
				return batch, err
			}
		}
		if rows[i] = s.plain(s.stored(k), s.mixed); d.takesBack && k.table != "" {
			table, _, err := o.work.fill(ctx, rows[i])
			if err != nil {
				return batch, err
			}
			rows[i] = "SELECT * FROM " + table
		}
	}
	own := change.Batch{Rows: d.all()}
	if o.sides[changed].weighted {
		own = d.batch()
	}
	return own.Through(func(some string) string {
		rows[changed] = some
		return o.over(rows)
	}), nil
}

func onlyAt(rows []string, at int) []string {
	only := make([]string, len(rows))
	only[at] = rows[at]
	return only
}

func (o *keyed) Restate(ctx context.Context, emit change.Emit) error {
	rows := make([]string, len(o.sides))
	for i, s := range o.sides {
		rows[i] = s.plain(s.stored(keys{}), s.mixed)
	}
	o.saved.Started = false
	err := o.replace(ctx, keys{}, "", o.over(rows), emit)
	o.saved.Started = true
	return errors.Join(err, o.Release(ctx))
}

func (o *keyed) Remove(ctx context.Context, condition string, emit change.Emit) error {
	return errors.Join(o.remove(ctx, condition, emit), o.Release(ctx))
}

func (o *keyed) remove(ctx context.Context, condition string, emit change.Emit) error {
	if err := errors.Join(o.apply(ctx, emit), o.Release(ctx)); err != nil {
		return err
	}
	matches, before, after := make([]string, len(o.sides)), make([]string, len(o.sides)), make([]string, len(o.sides))
	for i, s := range o.sides {
		matches[i], after[i] = s.matching(ctx, condition)
	}
	if slices.Max(append([]string{""}, matches...)) != "" && o.node.Changing {
		k, err := o.keysOf(ctx, matches)
		if err != nil {
			return err
		}
		for i, s := range o.sides {
			before[i] = s.plain(s.stored(k), s.mixed)
			if after[i] == "" {
				after[i] = before[i]
			} else {
				after[i] = s.plain(s.within(s.own(after[i]), k), s.mixed)
			}
		}
		if err := o.replace(ctx, k, o.over(before), o.over(after), emit); err != nil {
			return err
		}
	}
	return remove(ctx, o.sides, condition)
}
