package postgres

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"serac/internal/input/replication"
)

// awaited is a harmless change of a table that the catalog has shown, and that holds once the log has come so far.
type awaited struct {
	table *table
	now   *definition // nil if it was dropped
	at    pglogrepl.LSN
}

// lookEvery is how often the catalog is read, unless it is large.
const lookEvery = time.Second

// look compares the catalog with the tables as they are known, and has the publication hold just those that are wanted.
func (r *reader) look(ctx context.Context) error {
	started := time.Now()
	tables, err := r.source.list(ctx, r.sql, r.head)
	if err != nil {
		return err
	}
	if !r.head.Borrowed {
		if tables, err = r.publish(ctx, tables); err != nil {
			return err
		}
	}
	if err := r.source.tableFaults(tables, len(r.tables) > 0).Err(); err != nil {
		return err
	}
	r.Warn(r.source.warnings(tables))
	present, later := map[*table]bool{}, []awaited(nil)
	for _, now := range tables {
		if now.Unfit != "" || now.Published == 0 {
			continue
		}
		t := r.source.entryFor(&r.tables, now)
		present[t] = true
		if harmless, err := r.compare(ctx, t, now); err != nil {
			return err
		} else if harmless && !t.same(now.definition) {
			later = append(later, awaited{table: t, now: &now.definition})
		}
	}
	r.followed = map[uint32]*table{}
	for _, t := range r.tables {
		renamed := slices.ContainsFunc(tables, func(now *listed) bool { return now.OID == t.OID })
		switch {
		case present[t] || t.Gone:
		case renamed || t.Due:
			r.abandon(t)
		default: // the log still has its last changes
			later = append(later, awaited{table: t})
		}
		if !t.Gone {
			r.followed[t.OID] = t
		}
	}
	r.nextLook = time.Now().Add(max(lookEvery, 20*time.Since(started)))
	return r.await(ctx, later)
}

// compare has a table copied again, unless its rows are as the log says.
func (r *reader) compare(ctx context.Context, t *table, now *listed) (harmless bool, err error) {
	if err := r.source.bind(&now.definition, t); err != nil {
		return false, err
	}
	now.As = t.As
	var why string
	if !t.Gone && !t.Due {
		why = t.unlogged(now.definition, func(oid uint32) (empty bool) {
			_ = r.sql.QueryRow(ctx, "SELECT coalesce(pg_relation_size($1::oid) = 0, false)", oid).Scan(&empty) // in doubt it is copied
			return empty
		})
		if why == "" {
			return true, nil
		}
		r.Logf("%s is copied again, since %s", t.String(), why)
	}
	if t.Gone || !t.Due || t.OID != now.OID {
		t.definition = now.definition
		r.distrust(t)
	}
	return false, nil
}

// distrust drops a table's changes until it has been copied.
func (r *reader) distrust(t *table) {
	t.Gone, t.Due, t.Block, t.Seen, r.distrusted = false, true, 0, nil, true
	t.layout = nil
	r.forget(t)
	r.note(t)
}

func (r *reader) abandon(t *table) {
	r.Logf("%s is no longer followed; its table keeps the rows that it has", t.String())
	t.Gone = true
	r.forget(t)
	r.note(t)
	if r.followed[t.OID] == t {
		delete(r.followed, t.OID)
	}
}

// forget drops what was awaited for a table.
func (r *reader) forget(t *table) {
	r.awaited = slices.DeleteFunc(r.awaited, func(a awaited) bool { return a.table == t })
}

func (r *reader) await(ctx context.Context, later []awaited) error {
	later = slices.DeleteFunc(later, func(a awaited) bool {
		return slices.ContainsFunc(r.awaited, func(earlier awaited) bool { return earlier.table == a.table })
	})
	if len(later) == 0 {
		return nil
	}
	at, err := mark(ctx, r.sql)
	for _, a := range later {
		a.at = at
		r.awaited = append(r.awaited, a)
	}
	return err
}

// arrive applies what was awaited up to where the log is.
func (r *reader) arrive() {
	for len(r.awaited) > 0 && r.awaited[0].at <= r.head.LSN {
		a := r.awaited[0]
		r.awaited = r.awaited[1:]
		if a.now == nil {
			r.abandon(a.table)
		} else {
			r.redefine(a.table, *a.now)
		}
	}
}

func (r *reader) redefine(t *table, now definition) {
	if t.layout == nil || !slices.Equal(t.Columns, now.Columns) {
		t.layout = r.Options.Logged(&now.Table)
	}
	if !slices.Equal(t.Columns, now.Columns) {
		r.Announce(t.layout)
	}
	if !t.same(now) {
		t.definition = now
		r.note(t)
	}
}

// match finds which of a table's columns the log has described, or has the table copied again.
func (r *reader) match(ctx context.Context, t *table, logged *pglogrepl.RelationMessage) error {
	found, err := describe(ctx, r.sql, r.head, t.OID)
	if err != nil {
		return err
	}
	now := t.definition
	if len(found) > 0 {
		if harmless, err := r.compare(ctx, t, found[0]); err != nil || !harmless {
			return err
		}
		now = found[0].definition
		now.Schema, now.Name = t.Schema, t.Name // look follows a renaming
		// What was read earlier must not come into force after this.
		r.awaited = slices.DeleteFunc(r.awaited, func(a awaited) bool { return a.table == t && (a.now == nil || !a.now.same(now)) })
	}
	if at, clear := t.asLogged(now, logged); clear && (r.Mirror || r.Key != nil || logged.ReplicaIdentity == 'f') {
		r.redefine(t, at)
	} else if len(found) > 0 {
		r.Logf("%s is copied again, since its columns or its identity have changed several times", t.String())
		r.distrust(t)
	} else {
		r.abandon(t)
	}
	return nil
}

// publish brings the publication level with some tables, and returns them as they are then.
func (r *reader) publish(ctx context.Context, tables []*listed) ([]*listed, error) {
	var wanted []uint32
	var statements []string
	alter := "ALTER PUBLICATION " + quoted(r.head.Publication)
	for _, t := range tables {
		if t.Unfit == "" && t.Published == 0 {
			statements = append(statements, alter+" ADD TABLE ONLY "+quoted(t.Schema, t.Name))
		}
		if !t.Unsafe {
			wanted = append(wanted, t.OID)
		}
	}
	var unwanted []string
	err := r.sql.QueryRow(ctx, `SELECT ARRAY(SELECT 'ONLY ' || prrelid::regclass FROM pg_publication_rel
		JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1 AND prrelid <> ALL (coalesce($2::oid[], '{}')))`,
		r.head.Publication, wanted).Scan(&unwanted)
	if err != nil {
		return nil, err
	}
	if len(unwanted) > 0 { // first, since the application's updates may be failing
		statements = slices.Insert(statements, 0, alter+" DROP TABLE "+strings.Join(unwanted, ", "))
	}
	if len(statements) == 0 {
		return tables, nil
	}
	for _, statement := range statements {
		// The lock that it needs keeps no read or write waiting.
		if _, err := r.sql.Exec(ctx, statement); codeOf(err) == undefinedObject {
			return nil, replication.Faultf("the publication %s is gone. %s", r.head.Publication, replication.CopyAgain)
		} else if err != nil && codeOf(err) != undefinedTable {
			return nil, err
		}
	}
	return r.source.list(ctx, r.sql, r.head)
}

const undefinedTable = "42P01"
