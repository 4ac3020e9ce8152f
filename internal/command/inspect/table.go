package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Table is a table's history and health.
type Table struct {
	Name       Name
	Format     int
	Partitions []lake.PartitionField
	Events     []Event   // newest first
	Schemas    []Version // newest first
	Health     Health
}

// Event is a snapshot, or a move of main back to one.
type Event struct {
	Time     time.Time
	Snapshot int64
	// Kind is append, overwrite or delete; fold, rewind, erase or compaction; or rollback.
	Kind          string
	Who, What     string
	Refs          []string
	Head, OffMain bool
	// Read and RollBack are statements. RollBack is a command for a table that a job writes.
	Read, RollBack string
}

// Version is one schema, and how it differs from the one before.
type Version struct {
	Columns []Column
	Changes []string
}

// Column is a column's name and type.
type Column struct {
	Name, Type string
	id         int
}

// ReadTable describes a table.
func ReadTable(ctx context.Context, s *session.Session, name Name) (*Table, error) {
	t, err := load(ctx, s, name)
	if err != nil {
		return nil, err
	}
	table := &Table{Name: nameOf(t.Catalog(), t.Ident()), Format: t.FormatVersion(), Partitions: t.Partitions(), Events: events(t),
		Schemas: versions(t)}
	table.Health, err = healthOf(ctx, t)
	return table, err
}

// call spells a procedure's call on a table.
func call(t *lake.Table, procedure string, more ...string) string {
	name := Name(append(slices.Clone(t.Ident().Namespace), t.Ident().Name))
	for i, part := range name {
		name[i] = tableio.QuoteIfNeeded(part)
	}
	arguments := append([]string{duck.Literal(strings.Join(name, "."))}, more...)
	return fmt.Sprintf("CALL %s.system.%s(%s)", tableio.QuoteIfNeeded(t.Catalog().Name()), procedure, strings.Join(arguments, ", "))
}

func events(t *lake.Table) (events []Event) {
	var head int64
	if s := t.Head(); s != nil {
		head = s.ID
	}
	onMain, refs := map[int64]bool{}, map[int64][]string{}
	for _, s := range t.Ancestry(head) {
		onMain[s.ID] = true
	}
	for _, ref := range t.Refs() {
		// Expiry leaves a restore point with no line to the head.
		onMain[ref.SnapshotID] = onMain[ref.SnapshotID] || ref.IsRestorePoint()
		refs[ref.SnapshotID] = append(refs[ref.SnapshotID], ref.Name)
	}
	for _, s := range t.Snapshots() {
		id, job := strconv.FormatInt(s.ID, 10), s.Summary[checkpoint.JobKey]
		e := Event{
			Time: s.Time, Snapshot: s.ID, Kind: cmp.Or(s.Summary[checkpoint.OperationKey], strings.Replace(s.Operation, "replace", "compaction", 1)),
			Who: cmp.Or(s.Summary["engine-name"], "another engine"), What: changed(s.Summary), Refs: refs[s.ID], Head: s.ID == head,
			OffMain: !onMain[s.ID],
			Read:    "SELECT * FROM " + nameOf(t.Catalog(), t.Ident()).String() + " VERSION AS OF " + id,
		}
		if job != "" {
			e.Who = "job " + job + ", epoch " + s.Summary[checkpoint.EpochKey]
		}
		switch {
		case e.Head:
		case job != "" && !e.OffMain: // a rollback would leave the job's read position where it is
			e.RollBack = "serac rewind JOB.sql --to " + strconv.FormatInt(checkpoint.EpochOf(s, job), 10)
		default:
			e.RollBack = call(t, "set_current_snapshot", id)
		}
		events = append(events, e)
	}
	heads := t.Heads()
	for i := 1; i < len(heads); i++ {
		from, to := t.Snapshot(heads[i-1].Snapshot), t.Snapshot(heads[i].Snapshot)
		if from != nil && to != nil && to.Sequence < from.Sequence {
			events = append(events, Event{Time: heads[i].Since, Snapshot: to.ID, Kind: "rollback",
				What: fmt.Sprintf("main went back from %d to %d", from.ID, to.ID)})
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	slices.Reverse(events)
	return events
}

func changed(summary map[string]string) string {
	var parts []string
	for _, figure := range [][2]string{
		{"added-records", "rows added"}, {"deleted-records", "rows removed"}, {"added-position-deletes", "rows marked deleted"},
		{"added-equality-deletes", "equality deletes"}, {"added-data-files", "files added"}, {"deleted-data-files", "files removed"},
	} {
		if n := summary[figure[0]]; n != "" && n != "0" {
			parts = append(parts, figure[1]+": "+n)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no rows changed")
}

func versions(t *lake.Table) (versions []Version) {
	var before []Column
	for _, schema := range t.Schemas() {
		var v Version
		for _, f := range schema.Fields() {
			v.Columns = append(v.Columns, Column{f.Name, tableio.TypeName(f), lake.FieldID(f)})
		}
		if before != nil {
			v.Changes = differences(before, v.Columns)
		}
		versions, before = append(versions, v), v.Columns
	}
	slices.Reverse(versions)
	return versions
}

func differences(before, after []Column) (changes []string) {
	gone := map[int]Column{}
	for _, c := range before {
		gone[c.id] = c
	}
	for _, c := range after {
		was, kept := gone[c.id]
		delete(gone, c.id)
		if !kept {
			changes = append(changes, "added "+c.Name+" "+c.Type)
			continue
		}
		if was.Name != c.Name {
			changes = append(changes, "renamed "+was.Name+" to "+c.Name)
		}
		if was.Type != c.Type {
			changes = append(changes, "changed "+c.Name+" from "+was.Type+" to "+c.Type)
		}
	}
	for _, c := range before {
		if _, dropped := gone[c.id]; dropped {
			changes = append(changes, "dropped "+c.Name)
		}
	}
	if changes == nil {
		return []string{"changed the order, comments or NOT NULL of columns"}
	}
	return changes
}
