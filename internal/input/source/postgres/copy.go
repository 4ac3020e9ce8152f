package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

// A table is copied by ranges of its blocks. Each range is a short transaction under the table's one snapshot, so no
// lock lasts long, and DDL can come in between. A copy counts only if the table's definition has held throughout.

// copyDue copies every table that is.
func (r *reader) copyDue(ctx context.Context) error {
	defer r.dismissCopiers()
	for slices.ContainsFunc(r.tables, (*table).Waiting) { // a copy may find more
		err := replication.CopyEach(r.Feed, r.tables, func(t *table, waiting int) error { return r.copyTable(ctx, t, waiting) })
		if err != nil {
			return err
		}
	}
	r.distrusted = false
	return nil
}

// extent is a table under a snapshot.
type extent struct {
	definition
	name string // of the snapshot
	seen snapshot
	// blocks is how many its longest leaf has, and all how many they all have.
	blocks, all int64
	// Toasted says that some value may be large enough for an update to leave it out of the log.
	toasted bool
}

// copyTable makes one attempt. It leaves the table Due if that was altered meanwhile.
func (r *reader) copyTable(ctx context.Context, t *table, waiting int) error {
	if err := r.awaitWriters(ctx, t); err != nil {
		return err
	}
	exporter, err := r.copier(ctx, 0)
	if err != nil {
		return err
	}
	tx, err := exporter.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }() // it only read
	e, err := r.measure(ctx, exporter, t)
	if err != nil || e == nil {
		return errors.Join(err, r.look(ctx))
	}
	// Rows that an earlier attempt has left are put right by the log since its snapshot, if each change has a whole row.
	resumes := t.Block > 0 && t.Key != nil && !e.toasted && t.same(e.definition) && (r.Mirror || r.Key != nil)
	if !resumes {
		t.definition, t.Seen, t.Block, t.layout = e.definition, &e.seen, 0, nil
		r.Truncate(r.Options.Logged(&t.Table))
	} else {
		r.Logf("%s: going on with its copy", t.String())
	}
	if r.head.Copied && (t.Whole || e.all <= r.rangeBlocks()) {
		r.ahead = e.seen.Until
	}
	rows, err := r.copyRanges(ctx, t, e, !resumes, waiting)
	now, failure := describe(ctx, r.sql, r.head, t.OID)
	if failure != nil {
		return errors.Join(err, failure)
	}
	if len(now) == 0 || r.Options.Bind(&now[0].Table, &t.Table) != nil || !t.holds(now[0].definition) || now[0].String() != t.String() {
		r.dismissCopiers() // one that failed is in a transaction still
		t.Block = 0
		return r.look(ctx)
	}
	if err != nil {
		return err
	}
	if r.Shadow == nil {
		r.Logf("copied %s: %d rows", t.String(), rows)
	}
	t.Due, t.Block, t.Whole = false, 0, true
	r.note(t)
	return r.cut(ctx)
}

// awaitWriters waits for the transactions that are writing a table. Their earlier changes may be in neither
// the log, if it was not published then, nor a snapshot that is taken before they end.
func (r *reader) awaitWriters(ctx context.Context, t *table) error {
	oids := []uint32{t.OID}
	for _, l := range t.Leaves {
		oids = append(oids, l.OID)
	}
	slow := time.AfterFunc(patience, func() { r.Logf("waiting for the transactions that are writing %s to end, to copy it", t.String()) })
	defer slow.Stop()
	for writers := []string(nil); ; {
		err := r.sql.QueryRow(ctx, `SELECT ARRAY(SELECT DISTINCT virtualtransaction FROM pg_locks WHERE granted AND relation = ANY ($1)
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND coalesce(virtualtransaction = ANY ($2), true))`,
			oids, writers).Scan(&writers)
		if err != nil || len(writers) == 0 {
			return err
		}
		if err := connector.Sleep(ctx, quiet); err != nil {
			return err
		}
	}
}

const measureTable = `SELECT pg_export_snapshot(), pg_snapshot_xmax(s)::text::int8,
	ARRAY(SELECT x::text::int8 FROM pg_snapshot_xip(s) x), coalesce(blocks, 0), coalesce(total, 0), coalesce(toasted, false)
FROM pg_current_snapshot() s, (
	SELECT max(pg_relation_size(oid)) / current_setting('block_size')::int AS blocks,
		sum(pg_relation_size(oid))::int8 / current_setting('block_size')::int AS total,
		bool_or(reltoastrelid <> 0 AND relreplident <> 'f' AND pg_relation_size(reltoastrelid) > 0) AS toasted
	FROM pg_class WHERE oid = ANY ($1)) sizes`

// measure takes the snapshot. It gives nil if the table is no longer the one that was listed.
func (r *reader) measure(ctx context.Context, exporter *pgx.Conn, t *table) (*extent, error) {
	found, err := describe(ctx, exporter, r.head, t.OID)
	if err != nil || len(found) == 0 || found[0].Unfit != "" || found[0].Published == 0 {
		return nil, err
	}
	e := &extent{definition: found[0].definition}
	e.As = t.As
	if r.Mirror && e.String() != t.String() {
		return nil, nil
	}
	if err := r.source.bind(&e.definition, t); err != nil {
		return nil, err
	}
	var oids []uint32
	for _, l := range e.Leaves {
		oids = append(oids, l.OID)
	}
	var next int64
	var running []int64
	if err := exporter.QueryRow(ctx, measureTable, oids).Scan(&e.name, &next, &running, &e.blocks, &e.all, &e.toasted); err != nil {
		return nil, err
	}
	e.seen.Next = uint32(next) // the log has no epoch in its ids
	for _, id := range running {
		e.seen.Running = append(e.seen.Running, uint32(id))
	}
	e.seen.Until, err = mark(ctx, r.sql)
	return e, err
}

// rangeBlocks is about how many make a batch.
func (r *reader) rangeBlocks() int64 { return int64(max(r.BatchBytes>>13, 1)) }

func (r *reader) copyRanges(ctx context.Context, t *table, e *extent, fresh bool, waiting int) (rows int64, err error) {
	first, step := t.Block, max(r.rangeBlocks()*e.blocks/max(e.all, 1), 1)
	ranges := int(max((e.blocks-first+step-1)/step, 1))
	if _, err := r.copier(ctx, min(r.Options.Copiers, ranges)); err != nil {
		return 0, err
	}
	var names []string
	for _, c := range t.Columns {
		if r.Options.Reads(c) {
			names = append(names, quoted(c.Name))
		}
	}
	from := quoted(t.Schema, t.Name)
	if !t.Partitioned {
		from = "ONLY " + from
	}
	read := func(ctx context.Context, worker, number int, out *replication.Rows) error {
		start := first + int64(number)*step
		_, err := r.copiers[worker+1].PgConn().CopyTo(ctx, out, fmt.Sprintf("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "+
			"SET TRANSACTION SNAPSHOT '%s'; COPY (SELECT %s FROM %s WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)') TO STDOUT; COMMIT",
			e.name, strings.Join(names, ", "), from, start, start+step))
		return err
	}
	copying := connector.Copying{Table: t.String(), Waiting: waiting}
	return r.CopyRanges(ctx, r.Options.Copied(&t.Table), ranges, fresh, read, func(done int, rows int64) error {
		t.Block = first + int64(done)*step
		copying.Share, copying.Rows = min(float64(t.Block)/float64(max(e.blocks, 1)), 1), rows
		r.Report(func(s *connector.Standing) { s.Copying = new(copying) })
		if t.Whole {
			return nil
		}
		r.note(t)
		return r.cut(ctx)
	})
}

// copier opens the connections up to one. The first holds the snapshot.
func (r *reader) copier(ctx context.Context, number int) (*pgx.Conn, error) {
	for len(r.copiers) <= number {
		conn, err := r.source.connect(ctx)
		if err != nil {
			return nil, err
		}
		r.copiers = append(r.copiers, conn)
	}
	return r.copiers[number], nil
}

func (r *reader) dismissCopiers() {
	for _, conn := range r.copiers {
		hangUp(conn)
	}
	r.copiers = nil
}
