package job

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/input/decode"
	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/change"
	"serac/internal/stream/sink"
	"serac/internal/table/tableio"
)

// All of this touches sinks, so the last epoch must have landed.

func (j *Job) replicas() iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		for _, s := range j.Streams {
			for _, r := range s.replicas {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// scratch is what to let go of when some changes have been applied.
type scratch []func()

func (s *scratch) release() {
	for _, drop := range slices.Backward(*s) {
		drop()
	}
}

// table runs a query once.
func (s *scratch) table(ctx context.Context, conn *duck.Conn, sql string) (string, error) {
	name, drop, err := tableio.Materialize(ctx, conn, sql)
	if err == nil {
		*s = append(*s, drop)
	}
	return name, err
}

// adds is the condition on a change whose row is there afterwards.
var adds = fmt.Sprintf("serac_op IN (%d, %d)", decode.Insert, decode.After)

// apply gives a replica's waiting changes to its history, its copy and its queries.
func (j *Job) apply(ctx context.Context, r *replica) error {
	if r.rows == 0 {
		return nil
	}
	work := context.WithoutCancel(ctx)
	var held scratch
	defer held.release()
	relation := j.Conn.DB().Register(r.schema)
	defer relation.Close()
	relation.SetUnordered(r.Batches...)
	changes, err := j.completed(ctx, r, "SELECT "+r.staged()+", serac_op, serac_n, serac_offset, serac_origin FROM "+relation.SQL(), &held)
	if err != nil {
		return err
	}
	if err := j.record(work, r, changes, delivery{origins: r.origins}.origin()); err != nil {
		return err
	}
	net, err := r.net(work, j.Conn, changes, &held)
	if err != nil {
		return err
	}
	if net.Gone, err = j.goneOfThoseRead(ctx, r, net, &held); err != nil {
		return err
	}
	old, err := j.replaced(ctx, r, net, &held)
	if err != nil {
		return err
	}
	if err := j.writeCopy(ctx, r, net); err != nil {
		return err
	}
	r.Reset()
	r.backlog = backlog{Retained: r.Retained}
	if len(r.stream.replicas) > 1 { // each table of a mirror would keep as much memory as it ever took
		r.Retained = sink.Retained{}
	}
	return j.update(ctx, r, net, old)
}

// staged selects the columns in their own types. That restores a UUID, which Arrow carries as text.
func (r *replica) staged() string {
	items := make([]string, len(r.columns))
	for i, column := range r.columns {
		items[i] = fmt.Sprintf("CAST(%s AS %s) AS %[1]s", sink.Column(i), column.Type.SQL())
	}
	return strings.Join(items, ", ")
}

// record gives changes to the replica's versions and history, if it has those.
func (j *Job) record(ctx context.Context, r *replica, changes, origin string) error {
	s := r.stream
	if err := j.addVersions(ctx, r, changes); err != nil || s.History == nil {
		return err
	}
	before := s.History.Rows()
	err := s.History.Stage(ctx, fmt.Sprintf("SELECT %s, false, %s, serac_offset, ['%s'][serac_op + 1], serac_n FROM (%s) ORDER BY serac_n",
		sink.Columns(sink.All(len(r.columns))), origin, strings.Join(decode.OpNames, "', '"), changes), r.bytes/max(r.rows, 1))
	s.State.History.Rows += s.History.Rows() - before
	return err
}

// net gives what some changes come to, under the replica's columns. With a key that is the last of each; with none, the sum of equal rows.
func (r *replica) net(ctx context.Context, conn *duck.Conn, changes string, held *scratch) (rows sink.Rows, err error) {
	all := sink.Columns(sink.All(len(r.columns)))
	rows.Unique = r.key
	switch {
	case !r.known, r.onlyAddsInOrder():
		rows.SQL, rows.Count = "SELECT "+all+" FROM ("+changes+")", r.rows
		if r.known {
			rows.By = r.key
		}
		return rows, nil
	case r.key == nil:
		weighted := fmt.Sprintf("SELECT %s, CASE WHEN %s THEN 1 ELSE -1 END AS %s FROM (%s)", all, adds, change.Weight, changes)
		rows, drop, err := sink.Net(ctx, conn, r.columns, false, weighted, rows)
		if err == nil {
			*held = append(*held, drop)
		}
		return rows, err
	}
	key := sink.Columns(r.key)
	last, err := held.table(ctx, conn, fmt.Sprintf("SELECT %s, serac_last >> 1 AS serac_n, serac_last & 1 = 1 AS serac_adds FROM "+
		"(SELECT %[1]s, max(serac_n * 2 + (%s)::INT) AS serac_last FROM (%s) GROUP BY ALL)", key, adds, changes))
	if err != nil {
		return rows, err
	}
	rows.By = r.key
	rows.SQL = fmt.Sprintf("SELECT %s FROM (%s) SEMI JOIN (SELECT serac_n FROM %s WHERE serac_adds) USING (serac_n)", all, changes, last)
	if rows.Count, err = conn.Int(ctx, "SELECT count(*) FROM "+last+" WHERE serac_adds"); err != nil {
		return rows, err
	}
	if rows.Count == r.rows { // each is the only change of its key
		rows.SQL = "SELECT " + all + " FROM (" + changes + ")"
	}
	rows.Gone, err = sink.IfAny(ctx, conn, "SELECT "+key+" FROM "+last+" WHERE NOT serac_adds")
	return rows, err
}

// onlyAddsInOrder tells that the waiting changes add rows whose keys rise, as a snapshot's and new rows' do. Each is then the only one of its key.
func (r *replica) onlyAddsInOrder() bool {
	if len(r.key) != 1 || len(r.omitted) > 0 {
		return false
	}
	last := int64(math.MinInt64)
	for _, batch := range r.Batches {
		ops := batch.Column(r.schema.FieldIndices("serac_op")[0]).(*array.Int8).Int8Values()
		if slices.ContainsFunc(ops, func(op int8) bool { return decode.Op(op) != decode.Insert && decode.Op(op) != decode.After }) {
			return false
		}
		var rises bool
		switch keys := batch.Column(r.key[0]).(type) {
		case *array.Int64:
			last, rises = rising(last, keys.Int64Values())
		case *array.Int32:
			last, rises = rising(last, keys.Int32Values())
		}
		if !rises {
			return false
		}
	}
	return true
}

func rising[T int32 | int64](last int64, values []T) (int64, bool) {
	for _, value := range values {
		if int64(value) <= last {
			return last, false
		}
		last = int64(value)
	}
	return last, true
}

// touched selects the keys of the rows that a net change replaces or removes.
func touched(net sink.Rows) string {
	keys := "SELECT " + sink.Columns(net.By) + " FROM (" + net.SQL + ")"
	if net.Gone == "" {
		return keys
	}
	return keys + " UNION ALL " + net.Gone
}

// goneOfThoseRead is a net change's Gone, without the rows from before the source's start. The copy is right to lack those.
func (j *Job) goneOfThoseRead(ctx context.Context, r *replica, net sink.Rows, held *scratch) (string, error) {
	if !net.Counted || net.Gone == "" || !source.SkipsEarlierRows(r.stream.State.Start) {
		return net.Gone, nil
	}
	table, err := j.findInCopy(ctx, r, net.By, net.Gone, true, held)
	if err != nil {
		return "", err
	}
	return sink.IfAny(context.WithoutCancel(ctx), j.Conn, fmt.Sprintf("SELECT *, count(*) AS %s FROM %s GROUP BY ALL", sink.Copies, table))
}

// replaced selects the rows of the copy that a net change takes out, if a query needs them; or is "".
func (j *Job) replaced(ctx context.Context, r *replica, net sink.Rows, held *scratch) (string, error) {
	values := net.Gone
	if !net.Counted && net.By != nil {
		values = touched(net)
	}
	if values == "" || !slices.ContainsFunc(j.followers(r), func(q *Query) bool { return q.by == nil }) {
		return "", nil
	}
	table, err := j.findInCopy(ctx, r, net.By, values, net.Counted, held)
	if err != nil {
		return "", err
	}
	return sink.IfAny(context.WithoutCancel(ctx), j.Conn, "FROM "+table)
}

func (j *Job) findInCopy(ctx context.Context, r *replica, by []int, values string, counted bool, held *scratch) (table string, err error) {
	err = j.Retry(ctx, "read "+r.copy.Sink.String(), func(ctx context.Context) error {
		reading, err := r.reading(ctx)
		if err != nil {
			return err
		}
		var drop func()
		if table, drop, err = r.copy.Sink.Find(ctx, reading, by, values, counted); err == nil {
			*held = append(*held, drop)
		}
		return err
	})
	return table, err
}

// writeCopy writes rows that have the replica's columns.
func (j *Job) writeCopy(ctx context.Context, r *replica, rows sink.Rows) error {
	picked := func(sql string, columns []int, more string) string {
		items := make([]string, len(columns))
		for i, column := range columns {
			items[i] = "serac_in." + sink.Column(r.picks[column]) + " AS " + sink.Column(column)
		}
		return "SELECT " + strings.Join(items, ", ") + more + " FROM (" + sql + ") serac_in"
	}
	all := sink.All(len(r.picks))
	rows.Writer, rows.By, rows.Unique = r.copy.Writer, r.places(rows.By), r.places(rows.Unique)
	if rows.SQL != "" {
		rows.SQL = picked(rows.SQL, all, "")
	}
	switch {
	case rows.Count == 0 && rows.Gone == "" && !rows.Clear:
		return nil
	case rows.Gone == "":
	case rows.Counted:
		rows.By, rows.Gone = all, picked(rows.Gone, all, ", "+sink.Copies)
	default:
		rows.Gone = picked(rows.Gone, rows.By, "")
	}
	return j.Retry(ctx, "write to "+r.copy.Sink.String(), func(ctx context.Context) error { return r.copy.Sink.Write(ctx, rows) })
}

// places finds some of the replica's columns among those of the copy's writer.
func (r *replica) places(columns []int) (places []int) {
	for _, column := range columns {
		places = append(places, r.place(column))
	}
	return places
}

// truncate takes out all of a replica's rows. Its history gets a delete for each.
func (j *Job) truncate(ctx context.Context, r *replica, origin string, offset int64) error {
	work, s := context.WithoutCancel(ctx), r.stream
	if s.History != nil || r.versions != nil {
		if err := j.apply(ctx, r); err != nil {
			return err
		}
		err := j.scanCopy(ctx, r, func(rows string) error {
			count, err := j.Conn.Int(work, "SELECT count(*) FROM ("+rows+")")
			if err == nil {
				err = j.record(work, r, fmt.Sprintf("SELECT *, %d AS serac_op, %d + row_number() OVER () AS serac_n, %d AS serac_offset FROM (%s)",
					decode.Delete, s.State.Changes.Sequence, offset, rows), duck.Literal(origin))
			}
			if s.State.Changes.Sequence += count; err != nil || s.History == nil {
				return err
			}
			return j.Flush(ctx, s.History.Sink)
		})
		if err != nil {
			return err
		}
	}
	return j.takeAllBack(ctx, r, func() error {
		r.backlog = backlog{}
		delete(s.State.Changes.Stale, r.name)
		return j.writeCopy(ctx, r, sink.Rows{Clear: true})
	})
}
