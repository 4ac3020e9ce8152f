package mysql

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
	"serac/internal/input/replication"
)

// A keyed table is copied by ranges of its key. Each is one short statement with a snapshot of its own, so DDL never waits long,
// and the log since before the first puts every row right. Any other is copied by one statement, under a snapshot whose
// transactions are known exactly. A copy counts only if the table's definition is the same before and after.

// A bound is literals for the first columns of a key. A range is the rows after one bound, up to and with the next. Nil is no limit.
type bound []string

// copying is one attempt at a table.
type copying struct {
	*reader
	table    *table
	now      *listed
	progress connector.Copying
	layout   *replication.Layout
	columns  []column
	// query lacks only its WHERE.
	query string
	// fresh says that the table is empty, and that no key can be in two ranges.
	fresh bool
}

// copyTable makes one attempt. It leaves the table Due if that was altered meanwhile.
func (r *reader) copyTable(ctx context.Context, t *table, waiting int) error {
	now, err := r.describe(t)
	if err != nil {
		return err
	}
	if now == nil {
		return r.look()
	}
	if err := r.source.succeed(&now.definition, t); err != nil {
		return err
	}
	if t.why != "" {
		r.Logf("%s is copied again, since %s", t.String(), t.why)
		t.why = ""
	}
	c := &copying{reader: r, table: t, now: now, progress: connector.Copying{Table: t.String(), Waiting: waiting}}
	failure := c.run(ctx)
	if failure != nil {
		r.dismissCopiers() // one may be within a result, or have a lock
	}
	after, err := r.describe(t)
	if err != nil {
		return cmp.Or(failure, err)
	}
	if code := codeOf(failure); after == nil || !after.same(now.definition) || code == gomysql.ER_TABLE_DEF_CHANGED {
		t.After = nil
		return r.look()
	}
	if failure != nil {
		return failure
	}
	if t.Until, err = r.sql.logged(); err != nil {
		return err
	}
	if r.head.Copied && (t.Whole || c.progress.Rows <= c.rangeRows()) {
		r.ahead = t.Until
	}
	if r.Shadow == nil {
		r.Logf("copied %s: %d rows", t.String(), c.progress.Rows)
	}
	t.Due, t.After, t.Whole = false, nil, true
	r.note(t)
	return r.cut(ctx)
}

func (c *copying) run(ctx context.Context) (err error) {
	t, keyed := c.table, c.source.keyed(&c.now.definition)
	first, err := c.copier(ctx, 0)
	if err != nil {
		return err
	}
	// The catalog does not list the columns that the user has no right to.
	if err := first.exec("SELECT * FROM " + t.quoted() + " LIMIT 0"); denied(err) {
		return replication.Faultf("some columns of %s cannot be read; GRANT SELECT ON %s TO %s, or leave it out with 'table-name'",
			t, t.quoted(), c.server.account)
	} else if err != nil {
		return err
	}
	if t.After != nil && len(t.After) <= c.now.sorted && keyed && t.same(c.now.definition) {
		c.Logf("%s: going on with its copy", t.String())
	} else {
		t.define(c.now.definition)
		t.After, t.Before, c.fresh = nil, nil, true
		if keyed {
			t.Seen, err = c.visible(ctx, first)
		} else {
			t.Seen, err = c.snapshot(ctx, first, t)
		}
		if err != nil {
			return err
		}
		c.Truncate(c.Options.Logged(&t.Table))
	}
	var expressions []string
	for i, described := range t.Columns {
		if col := t.Facts[i].column(); c.Options.Reads(described) {
			c.columns, expressions = append(c.columns, col), append(expressions, col.selected(described.Name))
		}
	}
	c.layout, c.query = c.Options.Copied(&t.Table), "SELECT "+strings.Join(expressions, ", ")+" FROM "+t.quoted()
	if !keyed {
		if err := c.copyRanges(ctx, []bound{nil, nil}); err != nil {
			return err
		}
		return first.exec("COMMIT")
	}
	for {
		bounds, err := c.nextBounds(first)
		if err != nil {
			return err
		}
		if err := c.copyRanges(ctx, bounds); err != nil || bounds[len(bounds)-1] == nil {
			return err
		}
	}
}

// rangeRows is about how many make a batch.
func (c *copying) rangeRows() int64 {
	return min(max(int64(c.BatchBytes)/max(c.now.rowBytes, 1), 100), 50_000)
}

// nextBounds walks the key's index for a few ranges for each copier. The first bound is where the copy is.
func (c *copying) nextBounds(asked *conn) ([]bound, error) {
	t := c.table
	bounds, names := []bound{t.After}, c.keyNames()
	for len(names) > 0 && len(bounds) <= 4*c.Options.Copiers {
		var next bound
		err := asked.each(fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %[1]s LIMIT 1 OFFSET %[4]d", strings.Join(names, ", "), t.quoted(),
			c.where(bounds[len(bounds)-1], nil), c.rangeRows()-1), func(row [][]byte) error {
			for i, value := range row {
				next = append(next, t.Facts[t.Key[i]-1].literal(value))
			}
			return nil
		})
		bounds = append(bounds, next)
		if err != nil || next == nil {
			return bounds, err
		}
	}
	if len(names) == 0 {
		bounds = append(bounds, nil)
	}
	return bounds, nil
}

// keyNames are those of the columns that a bound has.
func (c *copying) keyNames() (names []string) {
	for _, name := range c.table.KeyNames()[:c.now.sorted] {
		names = append(names, quoted(name))
	}
	return names
}

// literal spells a value so that it is compared by the column's type and collation.
func (f facts) literal(value []byte) string {
	switch kindOf(f.Kind).family {
	case integer, decimal:
		return string(value)
	case chars:
		return fmt.Sprintf("_%s x'%x'", f.Charset, value)
	case octets:
		return fmt.Sprintf("x'%x'", value)
	}
	return literal(string(value))
}

// where spells out the comparisons, since the servers use no index for (a, b) > (1, 2).
func (c *copying) where(after, upTo bound) string {
	names := c.keyNames()
	compare := func(b bound, strictly, lastly string) string {
		last := len(b) - 1
		condition := names[last] + lastly + b[last]
		for i := last - 1; i >= 0; i-- {
			condition = fmt.Sprintf("(%s%s%s OR %[1]s = %[3]s AND %[4]s)", names[i], strictly, b[i], condition)
		}
		return condition
	}
	switch {
	case after != nil && upTo != nil:
		return " WHERE " + compare(after, " > ", " > ") + " AND " + compare(upTo, " < ", " <= ")
	case after != nil:
		return " WHERE " + compare(after, " > ", " > ")
	case upTo != nil:
		return " WHERE " + compare(upTo, " < ", " <= ")
	}
	return ""
}

func (c *copying) copyRanges(ctx context.Context, bounds []bound) error {
	t, ranges, earlier := c.table, len(bounds)-1, c.progress.Rows
	if _, err := c.copier(ctx, min(c.Options.Copiers, ranges)-1); err != nil {
		return err
	}
	queries := make([]string, ranges)
	for i := range queries {
		queries[i] = c.query + c.where(bounds[i], bounds[i+1])
	}
	read := func(ctx context.Context, worker, number int, out *replication.Rows) error {
		return c.readRange(ctx, c.copiers[worker], queries[number], out)
	}
	_, err := c.CopyRanges(ctx, c.layout, ranges, c.fresh, read, func(done int, rows int64) error {
		if bounds[done] != nil {
			t.After = bounds[done]
		}
		c.progress.Rows = earlier + rows
		c.progress.Share = min(float64(c.progress.Rows)/float64(max(c.now.rows, 1)), 0.99)
		c.Report(func(s *connector.Standing) { s.Copying = new(c.progress) })
		if t.Whole {
			return nil
		}
		c.note(t)
		return c.cut(ctx)
	})
	return err
}

func (c *copying) readRange(ctx context.Context, from *conn, query string, out *replication.Rows) error {
	defer context.AfterFunc(ctx, func() { _ = from.socket.Close() })()
	var line []byte
	return from.each(query, func(row [][]byte) error {
		if len(row) != len(c.columns) {
			return errGarbled
		}
		line = line[:0]
		for i, value := range row {
			if value == nil {
				line = decode.AppendNull(line)
			} else {
				line = c.columns[i].copied(line, value)
			}
		}
		line = append(line, '\n')
		_, err := out.Write(line[1:]) // with no Op, it has no tab before its first value
		return err
	})
}

// copier opens the connections up to one.
func (r *reader) copier(ctx context.Context, number int) (*conn, error) {
	for len(r.copiers) <= number {
		c, err := r.source.connect(ctx)
		if err != nil {
			return nil, err
		}
		r.copiers = append(r.copiers, c)
	}
	return r.copiers[number], nil
}

func (r *reader) dismissCopiers() {
	for _, c := range r.copiers {
		c.hangUp()
	}
	r.copiers = nil
}
