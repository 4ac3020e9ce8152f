package hive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// openLedger finds what has been taken from the folder so far. An entry with a
// digest that no files have marks a partition whose rows in the table are unknown.
func (m *migration) openLedger(ctx context.Context) (err error) {
	if m.Before != nil {
		m.ledger, err = readLedger(m.Before)
		if err != nil {
			return err
		}
	}
	f, l := m.Folder, m.ledger
	switch {
	case l == nil:
		m.ledger = &ledger{Folder: f.Root, Keys: f.Keys, Partitions: map[string]entry{}}
		err = m.claimFiles(ctx)
	case !f.isAt(l.Folder):
		err = fmt.Errorf("table %s was migrated from %s, not %s; name that folder, or if it has moved give --map-path", m.Before.Ident(),
			l.Folder, f.Root)
	case !slices.EqualFunc(l.Keys, f.Keys, strings.EqualFold):
		err = fmt.Errorf("the folder was partitioned by (%s), and now is by (%s); migrate it into a new table", strings.Join(l.Keys, ", "),
			strings.Join(f.Keys, ", "))
	case !l.holds(m.Before):
		m.Notes = append(m.Notes, "the table was rolled back or replaced since the last run, so every partition is taken anew")
		for id := range l.Partitions {
			l.Partitions[id] = unknown
		}
	}
	if err != nil {
		return err
	}
	m.noteJobs()
	l = m.ledger
	l.Copy, l.Text = l.Copy || m.opts.Copy, m.opts.Text.Over(l.Text)
	for _, given := range m.opts.KeyTypes {
		if !slices.ContainsFunc(f.Keys, func(key string) bool { return strings.EqualFold(key, given.Name) }) {
			return fmt.Errorf("--partition-type names %s, but the folder is partitioned by (%s)", given.Name, strings.Join(f.Keys, ", "))
		}
		if name := strings.ToLower(given.Name); !slices.Contains(l.Typed, name) {
			l.Typed = append(l.Typed, name)
		}
	}
	return nil
}

func (m *migration) noteJobs() {
	if m.Before == nil {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(m.Before.Properties())) {
		if job, ok := strings.CutPrefix(key, lake.MarkerPrefix); ok {
			m.Notes = append(m.Notes, "job "+job+" writes this table too; "+
				"rows that both it and the folder have are there twice, which serac shadow shows")
		}
	}
}

var unknown = entry{Digest: []byte{0}}

// claimFiles takes over a table that migrate did not make: an empty one, or one that add_files filled from the folder.
func (m *migration) claimFiles(ctx context.Context) error {
	if m.Before == nil {
		return nil
	}
	m.ledger.Schema = m.Before.SchemaID()
	for _, key := range m.Folder.Keys {
		m.ledger.Typed = append(m.ledger.Typed, strings.ToLower(key))
	}
	files, err := m.Before.Files(ctx)
	for _, file := range files {
		id, ours := m.partitionOf(file)
		if !ours {
			return fmt.Errorf("table %s has rows that serac migrate did not take from the folder, so --sync could add them twice; "+
				"migrate into a new table, or compare the two with serac shadow", m.Before.Ident())
		}
		m.ledger.Partitions[id] = unknown
	}
	return err
}

// partitionOf returns the id of the partition from which a file was adopted, if it was.
func (m *migration) partitionOf(file lake.DataFile) (id string, ok bool) {
	name, ok := m.Folder.catalog.Within(m.Folder.Root, file.Path())
	keys, p := parsePath(name)
	return p.id(), ok && len(keys) == len(m.Folder.Keys)
}

// compare sorts the partitions by what has happened to them since the ledger, which it
// brings up to date. It reports whether any has changed.
func (m *migration) compare() bool {
	entries, keys := m.ledger.Partitions, m.Folder.Keys
	gone := maps.Clone(entries)
	for _, p := range m.Folder.Partitions {
		id, label := p.id(), Label(keys, p.Values)
		switch added, unchanged := entries[id].since(p.Files); {
		case entries[id].Digest == nil:
			m.New, m.take = append(m.New, label), append(m.take, p)
		case !unchanged:
			m.Rewritten, m.take, m.replace = append(m.Rewritten, label), append(m.take, p), append(m.replace, p)
		case len(added) > 0:
			m.Grown, m.take = append(m.Grown, label), append(m.take, &Partition{p.Dir, p.Values, added})
		}
		entries[id] = entryOf(p.Files)
		delete(gone, id)
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		if _, p := parsePath(id + "file"); gone[id].Digest != nil {
			m.Removed, m.replace, entries[id] = append(m.Removed, Label(keys, p.Values)), append(m.replace, p), entry{}
		}
	}
	return !m.Level()
}

// planRemoval takes out the rows of the partitions that are replaced. Adopted files
// go unread, since they may be gone from the folder.
func (m *migration) planRemoval(ctx context.Context) (change lake.Change, err error) {
	if len(m.replace) == 0 {
		return change, nil
	}
	t := m.Table
	rough, exact, err := m.conditions(ctx)
	if err != nil {
		return change, err
	}
	filter := tableio.Filters(ctx, m.conn, "SELECT 1 FROM ("+tableio.StandIn(t.Schema(), 0, false)+") WHERE "+rough, t.Schema())[0]
	plan, err := t.Plan(ctx, t.Head(), filter)
	if err != nil {
		return change, err
	}
	replaced := map[string]bool{}
	for _, p := range m.replace {
		replaced[p.id()] = true
	}
	var adopted, others []lake.Task
	for _, task := range plan.Tasks {
		if id, ours := m.partitionOf(task.File); !ours {
			others = append(others, task)
		} else if replaced[id] {
			adopted = append(adopted, task)
		}
	}
	m.content.progress("removing rows", 0, 0)
	change, err = m.removeRows(ctx, others, exact)
	if err != nil {
		return change, err
	}
	deleted, err := t.Deleted(ctx, adopted)
	for i := range deleted {
		m.RowsRemoved += adopted[i].File.Rows() - deleted[i].Count()
	}
	change.Remove = append(change.Remove, lake.FilesOf(adopted)...)
	return change, err
}

// removeRows takes rows out of the table's own files, which a copy or a compaction wrote.
func (m *migration) removeRows(ctx context.Context, tasks []lake.Task, condition string) (change lake.Change, err error) {
	r, err := tableio.Read(ctx, m.conn, m.Table, tasks, tableio.ScanOptions{RowIDs: true})
	if err != nil {
		return change, err
	}
	defer r.Close()
	rows := " FROM (" + r.SQL + ") t WHERE " + condition
	if m.opts.DryRun {
		m.RowsRemoved, err = m.conn.Int(ctx, "SELECT count(*)"+rows)
	} else {
		change, m.RowsRemoved, err = r.Plan(ctx, m.conn, m.Table, tableio.Edit{Remove: "SELECT " + tableio.RowID + rows})
	}
	return change, err
}

// conditions returns one that skips files, and one that is true of exactly the replaced partitions' rows in t.
func (m *migration) conditions(ctx context.Context) (rough, exact string, err error) {
	rows, err := keyRows(m.replace, m.keys)
	if err != nil {
		return "", "", err
	}
	// Apart, since a folder that was renamed from 01 to 1 is both removed and listed.
	values := map[string][]lake.Value{}
	for _, listed := range []bool{true, false} {
		part, err := keyValues(ctx, m.conn, slices.DeleteFunc(slices.Clone(m.replace), func(p *Partition) bool {
			return listed == (p.Files == nil)
		}), m.keys)
		if err != nil {
			return "", "", err
		}
		maps.Copy(values, part)
	}
	rough, exact = "true", "true"
	for k, column := range m.keys {
		name, tests := duck.Ident(column.Name), []string{}
		literals := map[string]bool{}
		for _, v := range values {
			if v[k] != nil {
				literals[tableio.Literal(column.Type, v[k])] = true
			} else if len(tests) == 0 {
				tests = append(tests, name+" IS NULL")
			}
		}
		if len(literals) > 0 {
			tests = append(tests, name+" IN ("+strings.Join(slices.Sorted(maps.Keys(literals)), ", ")+")")
		}
		rough += " AND (" + strings.Join(tests, " OR ") + ")"
		exact += fmt.Sprintf(" AND t.%s IS NOT DISTINCT FROM k.k%d", name, k)
	}
	return rough, "EXISTS (SELECT 1 FROM (" + rows + ") k WHERE " + exact + ")", nil
}
