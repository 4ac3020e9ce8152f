package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"serac/internal/base/eventtime"
	"serac/internal/stream/plan"
	"serac/internal/stream/state"
)

// sweeps is how often, in one TTL, a state is looked through. Each sweep that finds something rewrites it.
const sweeps = 8

// sweepDue tells whether the watermark has moved far enough since the last sweep.
func (o *sided) sweepDue() bool {
	watermark := o.saved.Closed
	return o.TTL > 0 && o.node.Frees == "" && watermark != eventtime.Never && (o.saved.Swept == nil || watermark-*o.saved.Swept >= o.TTL/sweeps)
}

// expire drops the keys that no row has touched for the TTL. It emits nothing, so their output stays.
// A side whose rows each stand by themselves drops them one by one.
func (o *sided) expire(ctx context.Context) error {
	if !o.sweepDue() {
		return nil
	}
	o.saved.Swept = new(o.saved.Closed)
	horizon := o.saved.Closed - o.TTL
	old, err := o.oldKeys(ctx, horizon)
	if err != nil {
		return err
	}
	for _, s := range o.all() {
		var kept string
		switch by := o.aging(s); {
		case s.Lasts, s == o.memory && slices.ContainsFunc(o.sides, func(s *side) bool { return s.Lasts && len(s.Key) > 0 }):
			continue
		case s.Linear && !s.weighted:
			kept = fmt.Sprintf("SELECT * FROM (%s) WHERE %s >= %d", s.store.All(), s.stamp(), horizon)
		case len(by.Key) > 0:
			kept = fmt.Sprintf("SELECT s.* FROM (%s) s ANTI JOIN %s k ON %s", s.store.All(), old, by.sameKey(true))
		default:
			continue
		}
		if err := o.keepOnly(ctx, s, kept); err != nil {
			return err
		}
	}
	return nil
}

// aging is a side with just the key by which its rows grow old.
func (o *sided) aging(s *side) *side {
	return &side{Side: &plan.Side{Key: s.Key[:max(0, len(s.Key)-o.node.Ageless)]}, columns: s.columns}
}

// oldKeys makes a table of the keys whose rows, in all sides, are from before a time.
func (o *sided) oldKeys(ctx context.Context, horizon int64) (table string, err error) {
	var stamps []string
	for _, s := range o.sides {
		if err := o.stampUnstamped(ctx, s); err != nil {
			return "", err
		}
		if by := o.aging(s); len(by.Key) > 0 {
			stamps = append(stamps, fmt.Sprintf("SELECT %s %s AS stamp FROM (%s)", by.keyItems(), s.stamp(), s.store.All()))
		}
	}
	if stamps == nil {
		return "", nil
	}
	table, _, err = o.work.fill(ctx, fmt.Sprintf("SELECT * EXCLUDE (stamp) FROM (%s) GROUP BY ALL HAVING max(stamp) < %d",
		strings.Join(stamps, " UNION ALL "), horizon))
	return table, err
}

// stamp spells the time by which a stored row ages.
func (s *side) stamp() string {
	if s.Time != "" {
		return "epoch_us(" + state.Time + ")"
	}
	return touched
}

// stampUnstamped lets the rows that were stored with no TTL, or before any event time, age from now on.
func (o *sided) stampUnstamped(ctx context.Context, s *side) error {
	if !s.stamped {
		return nil
	}
	lacks := fmt.Sprintf("coalesce(%s < %d, true)", touched, eventtime.Earliest)
	n, err := o.Conn.Int(ctx, fmt.Sprintf("SELECT count(*) FROM (%s) WHERE %s", s.store.All(), lacks))
	if err != nil || n == 0 {
		return err
	}
	return s.store.Replace(ctx, fmt.Sprintf("SELECT * REPLACE (if(%s, %d, %s) AS %[3]s) FROM (%s)", lacks, o.Highest(o.node), touched, s.store.All()))
}

func (o *sided) keepOnly(ctx context.Context, s *side, kept string) error {
	left, err := o.Conn.Int(ctx, "SELECT count(*) FROM ("+kept+")")
	if err != nil || left == s.store.Rows() {
		return err
	}
	o.saved.Expired += s.store.Rows() - left
	s.settled = min(s.settled, left)
	return s.store.Replace(ctx, kept)
}
