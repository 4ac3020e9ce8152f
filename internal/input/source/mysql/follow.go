package mysql

import (
	"slices"
	"strings"
	"time"

	"serac/internal/input/replication"
)

// lookEvery is how often the catalog is read with no statement to ask for it, unless it is large.
const lookEvery = 10 * time.Second

// look finds new tables, and gives up those that are due and cannot be copied. The others are left to the log, which is behind.
func (r *reader) look() error {
	started := time.Now()
	v, err := r.source.askServer(r.sql)
	if err != nil {
		return err
	}
	tables, err := r.listPatiently(v)
	if err != nil {
		return err
	}
	if err := append(v.faults(), r.source.tableFaults(tables, len(r.tables) > 0)...).Err(); err != nil {
		return err
	}
	row, err := r.sql.one("SELECT GET_LOCK(" + presence(r.head) + ", 0)")
	if err != nil {
		return err
	}
	logged, err := r.sql.logged()
	if err != nil {
		return err
	}
	r.Warn(v.warnings(tables))
	if err := r.compare(tables, logged); err != nil {
		return err
	}
	r.server, r.outdated, r.followed = v, false, map[string]*table{}
	for _, t := range r.tables {
		if !t.Gone {
			r.followed[v.fold(t.Name)] = t
		}
	}
	pause := lookEvery
	if row[0] != "1" { // an earlier instance has yet to go
		pause = time.Second
	}
	r.lookedAt, r.nextLook = time.Now(), time.Now().Add(max(pause, 20*time.Since(started)))
	return nil
}

// listPatiently makes sure of a table that is due and is not listed. DDL may hide one from MariaDB's catalog, where a query waits for it.
func (r *reader) listPatiently(v *server) ([]*listed, error) {
	for attempts := 3; ; attempts-- {
		tables, err := r.source.list(r.sql, v, "")
		hidden := func(t *table) bool {
			isListed := slices.ContainsFunc(tables, func(now *listed) bool { return now.Name == t.Name && now.unfit == "" })
			return t.Waiting() && !isListed && r.sql.exec("SELECT 1 FROM "+t.quoted()+" LIMIT 0") == nil
		}
		if err != nil || attempts == 0 || !slices.ContainsFunc(r.tables, hidden) {
			return tables, err
		}
	}
}

func (r *reader) compare(tables []*listed, logged *gtids) error {
	for _, t := range r.tables {
		if !t.Gone && (t.Schema != r.server.database || !r.Options.Wants(t.Schema, t.Name)) {
			r.abandon(t)
		}
	}
	present := map[*table]*listed{}
	for _, now := range tables {
		if now.unfit == "" {
			present[r.source.entryFor(&r.tables, now)] = now
		}
	}
	for _, t := range r.tables {
		switch now := present[t]; {
		case now == nil && t.Waiting():
			r.abandon(t)
		case now == nil && t.Gone:
		case t.Gone || t.Due && !t.same(now.definition):
			if err := r.source.succeed(&now.definition, t); err != nil {
				return err
			}
			t.define(now.definition)
			r.distrust(t)
		case now == nil || !t.same(now.definition):
			if r.doubted[t] == nil {
				r.doubted[t] = logged
			}
		default:
			delete(r.doubted, t)
		}
		if err := r.rebind(t); err != nil {
			return err
		}
	}
	return nil
}

// rebind has a table copied again if the job has been edited to read other columns of it.
func (r *reader) rebind(t *table) error {
	if r.Mirror || t.Gone {
		return nil
	}
	d := t.definition
	err := r.source.succeed(&d, t)
	switch {
	case err != nil && t.Due:
		return err
	case err != nil || !d.FeedsAsBefore(&t.Table): // the catalog may have what the entry lacks
		r.copyAgain(t, "the source reads other columns of it")
		t.After = nil
	case !slices.Equal(d.Columns, t.Columns):
		t.define(d)
		r.note(t)
	}
	return nil
}

// resolveDoubts acts on the changes of the catalog that the log has passed with no word of them.
func (r *reader) resolveDoubts() {
	for t, by := range r.doubted {
		if r.read.covers(by) {
			delete(r.doubted, t)
			r.copyAgain(t, "it has changed with no statement in the log")
		}
	}
}

// distrust drops a table's changes until it has been copied.
func (r *reader) distrust(t *table) {
	t.Gone, t.Due, t.After, r.distrusted = false, true, nil, true
	delete(r.doubted, t)
	r.note(t)
}

func (r *reader) copyAgain(t *table, why string) {
	if !t.Due && !t.Gone {
		t.why = why
		r.distrust(t)
	}
}

// missed has those of some tables copied again whose copies lack the transaction in hand.
func (r *reader) missed(tables []*table, why string) {
	for _, t := range tables {
		if t.takes(r.tx.id) {
			r.copyAgain(t, why)
		}
	}
}

func (r *reader) abandon(t *table) {
	r.Logf("%s is no longer followed; its table keeps the rows that it has", t.String())
	t.Gone, t.why = true, ""
	delete(r.doubted, t)
	r.note(t)
}

func (r *reader) layoutOf(t *table) *replication.Layout {
	if t.layout == nil {
		t.layout = r.Options.Logged(&t.Table)
	}
	return t.layout
}

// obey does what a statement in the log means for the tables. doubtful says that it failed in part, or may be of a temporary table.
func (r *reader) obey(s statement, doubtful bool) error {
	ours := s.concerns(r.server.database)
	r.outdated = r.outdated || ours || s.effect == grants
	switch {
	case s.effect == harmless || s.effect == grants:
	case s.effect == writes && ours: // through a view, a trigger or a function, it may have written any
		r.missed(r.tables, "a session has logged a statement in place of its rows (see binlog_format)")
	case s.effect == writes:
		r.Tell("warning: a session has logged a statement on another database in place of its rows (see binlog_format). " +
			"If that writes to " + r.server.database + " through a view, a trigger or a function, run the job once with --copy-again")
	case s.effect == dropsDatabase:
		if mayBe(s.names[0].table, r.server.database) {
			r.missed(r.tables, "its database was dropped")
		}
	default:
		for _, t := range r.tables {
			if t.takes(r.tx.id) && s.mayName(t.Schema, t.Name) {
				if err := r.obeyFor(t, s, doubtful); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *reader) obeyFor(t *table, s statement, doubtful bool) error {
	fold := r.server.fold
	exact := fold(s.names[0].schema) == t.Schema && fold(s.names[0].table) == fold(t.Name)
	keepsKey := !slices.ContainsFunc(s.droppedIndexes, func(index string) bool { return mayBe(index, t.KeyIndex) })
	switch {
	case s.effect == createsIfAbsent && exact:
	case s.effect == truncates && exact && !doubtful:
		r.Truncate(r.layoutOf(t))
	case s.effect == adjusts && keepsKey && s.added == nil:
	case s.effect == adjusts && keepsKey && exact && !doubtful:
		return r.extend(t, s.added)
	default:
		r.copyAgain(t, "the log has "+s.verb+" for it")
	}
	return nil
}

// extend gives a table the columns that a statement has added at its end, and that are NULL in all of its rows.
// Their types come from the catalog. If they have changed since, the statement that did it comes before an epoch can end.
func (r *reader) extend(t *table, added []string) error {
	now, err := r.describe(t)
	if err != nil {
		return err
	}
	logged, err := r.sql.logged()
	if err != nil {
		return err
	}
	had := len(t.Columns)
	named := func(c replication.Column, name string) bool { return strings.EqualFold(c.Name, name) }
	if now == nil || !t.same(now.first(had)) || !slices.EqualFunc(now.first(had + len(added)).Columns[had:], added, named) {
		r.copyAgain(t, "its columns have changed several times")
		return nil
	}
	d := now.first(had + len(added))
	if err := r.source.succeed(&d, t); err != nil {
		return err
	}
	if r.Shadow == nil { // which ends where it is told, and whose rows nobody sees before
		r.ahead = logged
	}
	t.define(d)
	delete(r.doubted, t)
	r.Announce(r.layoutOf(t))
	r.note(t)
	return nil
}

// describe gives nil for a table that is not there, or cannot be followed.
func (r *reader) describe(t *table) (*listed, error) {
	found, err := r.source.list(r.sql, r.server, t.Name)
	if err != nil || len(found) == 0 || found[0].unfit != "" {
		return nil, err
	}
	return found[0], nil
}
