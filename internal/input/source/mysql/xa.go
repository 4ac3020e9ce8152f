package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	binlog "github.com/go-mysql-org/go-mysql/replication"
)

// An XA transaction logs its rows when it is prepared, and a later transaction commits it or rolls it back. Its events wait
// in memory until then. A position holds only the names of its tables, which are copied again if the events are no longer there.

// A preparation is an XA transaction's work on the tables that are wanted.
type preparation struct {
	tables []string
	// numbers are the log's for them.
	numbers []uint64
	events  []event
	bytes   int
	dropped bool
}

const (
	// anyTable is a name that no table has.
	anyTable = ""
	// preparedBytes is how much of all preparations is kept.
	preparedBytes = 64 << 20
)

func (p *preparation) drop() { p.events, p.bytes, p.dropped = nil, 0, true }

func preparedOf(stored map[string][]string) map[string]*preparation {
	prepared := map[string]*preparation{}
	for xid, tables := range stored {
		prepared[xid] = &preparation{tables: tables, dropped: true}
	}
	return prepared
}

func (r *reader) preparedTables() map[string][]string {
	stored := map[string][]string{}
	for xid, p := range r.prepared {
		stored[xid] = p.tables
	}
	return stored
}

// keep holds on to a description or some rows, if they are of a wanted table.
func (r *reader) keep(e event) {
	p, number := r.tx.xa, tableNumber(e.body)
	if e.kind == binlog.TABLE_MAP_EVENT {
		schema, name, _ := describedName(e.body)
		if r.server.fold(string(schema)) != r.server.database || !r.Options.Wants(r.server.database, string(name)) {
			return
		}
		if folded := r.server.fold(string(name)); !slices.Contains(p.tables, folded) {
			p.tables = append(p.tables, folded)
		}
		if !slices.Contains(p.numbers, number) {
			p.numbers = append(p.numbers, number)
		}
	}
	if p.dropped || !slices.Contains(p.numbers, number) {
		return
	}
	e.body = slices.Clip(slices.Clone(e.body))
	p.events, p.bytes = append(p.events, e), p.bytes+len(e.body)
	total := p.bytes
	for _, other := range r.prepared {
		total += other.bytes
	}
	if total > preparedBytes {
		p.drop()
	}
}

func (r *reader) takePrepare(ctx context.Context, e event) error {
	if r.tx.xa == nil {
		panic(garbled("it is in no XA transaction"))
	}
	onePhase, format, global, branch := e.body[0] != 0, little(e.body[1:5]), little(e.body[5:9]), little(e.body[9:13])
	xid := fmt.Sprintf("%x,%x,%d", e.body[13:13+global], e.body[13+global:13+global+branch], format)
	r.prepared[xid], r.tx.xa = r.tx.xa, nil
	if onePhase {
		if err := r.settle(ctx, xid, true); err != nil {
			return err
		}
	}
	r.commit(e)
	return nil
}

// xidIn reads one as the servers log it: XA COMMIT X'61',X”,1.
func xidIn(w words) string {
	var parts []string
	for i, each := range w {
		if each.kind == text || each.kind == bare && i > 0 && w[i-1].text == "," && !each.is("X") {
			parts = append(parts, strings.ToLower(each.text))
		}
	}
	return strings.Join(parts, ",")
}

// settle applies a preparation as the work of the transaction in hand, or forgets it.
func (r *reader) settle(ctx context.Context, xid string, commits bool) error {
	const why = "the rows of an XA transaction were not kept until its commit"
	p := r.prepared[xid]
	for name, t := range r.followed { // MariaDB may have logged the commit, and not yet shown it, when a snapshot began
		if commits && t.Before != nil && !t.Before.has(r.tx.id) && t.Seen.has(r.tx.id) && (p == nil || slices.Contains(p.tables, name)) {
			r.copyAgain(t, "an XA transaction committed just as its copy began")
		}
	}
	switch {
	case !commits:
	case p == nil || slices.Contains(p.tables, anyTable):
		r.missed(r.tables, why)
	case p.dropped:
		for _, name := range p.tables {
			if t := r.followed[name]; t != nil {
				r.missed([]*table{t}, why)
			}
		}
	default:
		for _, e := range p.events {
			if err := r.take(ctx, e); err != nil {
				return err
			}
		}
	}
	delete(r.prepared, xid)
	return nil
}
