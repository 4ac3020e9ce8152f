package job

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink"
)

// An updating query, and any other that Refills, is corrected in one way: its state and its sink are computed again
// whole, from the copies of its changing sources and the history of the others. A checkpoint has a digest of what each
// such sink was computed by. To change that, or the job file, is to ask for a refill.

// Past has the rows of the sources that only add them, and the versions of the others.
type Past interface {
	// Serves refuses some queries if computing them again would lose rows.
	Serves(context.Context, []*Query) error
	// Give gives all of a source's rows. If ordered, they come as each partition had them, which decides ties.
	Give(ctx context.Context, s *Stream, ordered bool, give change.Emit) error
}

// digest covers all that the rows and the state of a query's sink are computed by. It is "" if that is never refilled.
func (j *Job) digest(q *Query) string {
	writers := j.QueriesInto(q.Writer.Sink)
	if !q.Updating() && !slices.ContainsFunc(writers, func(w *Query) bool { return w.Refills() }) {
		return ""
	}
	digest := sha256.New()
	var add func(*plan.Node)
	add = func(node *plan.Node) {
		digest.Write(fmt.Appendln(nil, node.ID, duck.Definitions(node.Columns)))
		for _, input := range node.Inputs {
			add(input)
		}
	}
	for _, writer := range writers {
		digest.Write(fmt.Appendln(nil, writer.Writer.ID))
		if writer.Refills() {
			digest.Write([]byte(writer.Layout()))
		} else {
			add(writer.Result())
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

func (j *Job) stateOf(q *Query) *checkpoint.Query { return j.State.Queries[slices.Index(j.Queries, q)] }

// unfilled tells a query whose sink was not computed as the job file now says.
func (j *Job) unfilled(q *Query) bool { return j.stateOf(q).Filled != j.digest(q) }

// RefillDue tells whether Refill has anything to do.
func (j *Job) RefillDue() bool { return slices.ContainsFunc(j.Queries, j.unfilled) }

// Unfilled lists the queries that Refill would compute again.
func (j *Job) Unfilled() []*Query { return j.Together(j.unfilled) }

// Together lists some queries, and those that can only be refilled with them: the other writers of their sinks,
// and those that pass rows to or from them and might give other ones the second time.
func (j *Job) Together(wanted func(*Query) bool) (queries []*Query) {
	feeds := func(a, b *Query) bool {
		return slices.Contains(b.Result().Upstream(), a.Result()) && (a.Refills() || a.Result().Varies != "")
	}
	tied := func(q *Query) bool {
		return wanted(q) || slices.ContainsFunc(queries, func(other *Query) bool {
			return other.Writer.Sink == q.Writer.Sink || feeds(q, other) || feeds(other, q)
		})
	}
	for found := -1; found < len(queries); {
		found, queries = len(queries), slices.DeleteFunc(slices.Clone(j.Queries), func(q *Query) bool { return j.copies(q) || !tied(q) })
	}
	return queries
}

// With is Together for one query.
func (j *Job) With(q *Query) []*Query {
	return j.Together(func(other *Query) bool { return other == q })
}

// Appending lists the sources whose history some queries would be refilled from, after a checkpoint.
func Appending(c *checkpoint.Checkpoint, queries ...*Query) (streams []*Stream) {
	for _, q := range queries {
		for _, s := range q.Sources {
			state := c.Sources[s.Key()]
			if (!s.Traits.Changing || q.readsVersions(s)) && state != nil && state.OnTime+state.Late > 0 && !slices.Contains(streams, s) {
				streams = append(streams, s)
			}
		}
	}
	return streams
}

// Unkept tells a source whose rows no table has: neither a history nor a copy.
func (s *Stream) Unkept() bool { return s.History == nil && !s.Traits.Changing }

// Forgetful is the first of those whose history does not go back to its first row, or nil.
func Forgetful(c *checkpoint.Checkpoint, queries ...*Query) *Stream {
	for _, s := range Appending(c, queries...) {
		if h := c.Sources[s.Key()].History; h == nil || h.From() != eventtime.Never || h.Missed > 0 {
			return s
		}
	}
	return nil
}

// Refill brings the copies, and the sinks and states of the queries that are unfilled, level with the job file, in the epoch in hand.
func (j *Job) Refill(ctx context.Context, past Past) error {
	for _, s := range j.Streams {
		if s.Copy() == nil {
			continue
		}
		if r := s.replicas[0]; r.moved() {
			if err := j.moveCopy(ctx, r); err != nil {
				return err
			}
		}
		s.State.Changes.Copy = s.replicas[0].described()
	}
	queries := j.Unfilled()
	if err := past.Serves(ctx, queries); err != nil {
		return err
	}
	if err := j.refill(ctx, queries, past); err != nil {
		return err
	}
	j.Filled(queries)
	for i, q := range j.Queries {
		j.State.Queries[i].Filled = j.digest(q)
	}
	return nil
}

// Filled notes that some queries are as the job file says, from as far back as can be had.
func (j *Job) Filled(queries []*Query) {
	for _, q := range queries {
		j.stateOf(q).Filled, j.stateOf(q).Behind = j.digest(q), false
	}
}

// refill computes some queries again. past may be nil if all of their sources change.
func (j *Job) refill(ctx context.Context, queries []*Query, past Past) error {
	return j.RefillSome(ctx, queries, past, func(*Query) bool { return true })
}

// RefillSome computes some queries again, and empties the sink of each for which clears says so.
func (j *Job) RefillSome(ctx context.Context, queries []*Query, past Past, clears func(*Query) bool) error {
	var sinks []sink.Sink
	for _, q := range queries {
		// What has been printed cannot be taken back, unless the sink shows that.
		if q.muted = q.Into == nil && !q.Updating(); q.muted || slices.Contains(sinks, q.Writer.Sink) {
			continue
		}
		sinks = append(sinks, q.Writer.Sink)
		if !clears(q) {
			continue
		}
		if err := j.empty(ctx, q); err != nil {
			return err
		}
	}
	ordered := slices.ContainsFunc(queries, func(q *Query) bool {
		return q.Refills() || slices.ContainsFunc(q.Result().Upstream(), func(n *plan.Node) bool {
			return n.InOrder || slices.ContainsFunc(n.Slots, func(s *plan.Slot) bool { return !s.Aggregating })
		})
	})
	flush := func() (err error) {
		for i := 0; i < len(sinks) && err == nil; i++ {
			err = j.Flush(ctx, sinks[i])
		}
		return err
	}
	err := j.Engine.Refill(context.WithoutCancel(ctx), planned(queries), j.SettledClock, func(_ context.Context, source *plan.Node, give change.Emit) error {
		return j.feed(ctx, source, past, ordered, func(work context.Context, batch change.Batch) error {
			if err := give(context.WithoutCancel(work), batch); err != nil {
				return err
			}
			return flush()
		})
	})
	for _, q := range queries {
		q.muted = false
	}
	for _, s := range sinks {
		j.renewLater(s)
	}
	if err != nil {
		return err
	}
	return flush()
}

func planned(queries []*Query) (all []*plan.Query) {
	for _, q := range queries {
		all = append(all, q.Query)
	}
	return all
}

// empty takes all rows out of a query's sink, if the job may have put any there.
func (j *Job) empty(ctx context.Context, q *Query) error {
	written := slices.ContainsFunc(q.Sources, (*Stream).HasRows)
	if q.Into != nil {
		state := q.Into.Sink.State
		written = slices.ContainsFunc(j.Streams, (*Stream).HasRows) || state.Previous != nil && !state.Empty
	}
	if !written {
		return nil
	}
	j.warnOfKeptKeys(q)
	return j.Retry(ctx, "write to "+q.Writer.Sink.String(), func(ctx context.Context) error { return q.Writer.Clear(ctx) })
}

// feed gives all rows of a source.
func (j *Job) feed(ctx context.Context, source *plan.Node, past Past, ordered bool, give change.Emit) error {
	for r := range j.replicas() {
		if r.node == source {
			return j.scanAsNode(ctx, r, func(rows string) error { return give(ctx, change.Batch{Rows: rows}) })
		}
	}
	if s := j.StreamOf(source); s.HasRows() {
		return past.Give(ctx, s, ordered, give)
	}
	return nil
}

// Outdate asks for a refill of some queries.
func (j *Job) Outdate(queries []*Query) {
	for _, q := range queries {
		j.stateOf(q).Filled = checkpoint.Outdated
	}
}

// Forget is Outdate that also drops their state. They emit nothing until the refill.
func (j *Job) Forget(ctx context.Context, queries []*Query) error {
	j.Outdate(queries)
	for _, q := range queries {
		q.muted = true
	}
	return j.Engine.Refill(ctx, planned(queries), j.Clock, nil)
}

// ReadsFrom tells whether a query would be refilled from a table: a copy, a mirrored one or a history.
func (j *Job) ReadsFrom(q *Query, table sink.Sink) bool {
	for r := range j.replicas() {
		if r.copy != nil && r.copy.Sink == table && q != r.query && slices.Contains(q.Result().Sources(), r.node) {
			return true
		}
	}
	keptThere := func(s *Stream) bool { return s.History != nil && s.History.Sink == table }
	return q.Refills() && slices.ContainsFunc(Appending(j.State, q), keptThere)
}

// copies tells a query whose table is a copy.
func (j *Job) copies(q *Query) bool {
	return slices.ContainsFunc(q.Sources, func(s *Stream) bool { return s.Copy() != nil && s.replicas[0].query == q })
}
