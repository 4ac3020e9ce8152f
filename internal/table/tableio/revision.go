package tableio

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// Layer is one step of a Revision: some rows go, and then new files come.
type Layer struct {
	// Clear takes out every row.
	Clear bool
	Gone  *Match
	// Key, if set, has each new row take the place of all earlier ones with its values in these columns.
	Key   []arrow.Field
	Files []lake.DataFile
}

// A Revision is a table's head with changes that are not committed. It can be read, and made into one commit.
type Revision struct {
	table  *lake.Table
	change lake.Change
	// Unfound counts the rows that a Counted match named, and that were not there.
	Unfound int64
	// TakenOut is set by Change. It counts the rows that layers have removed or replaced, since the last that cleared the table.
	TakenOut int64

	cleared bool
	hits    map[string]*removed // by the path of a file
	order   []string
}

// removed are the rows that a file loses.
type removed struct {
	task      lake.Task
	positions lake.Positions
}

// Revise starts from a change to the head, which may be empty.
func Revise(t *lake.Table, c lake.Change) *Revision {
	c.Add, c.Remove = slices.Clone(c.Add), slices.Clone(c.Remove)
	return &Revision{table: t, change: c, hits: map[string]*removed{}}
}

// keysAtOnce bounds the memory of a search for the rows that layers replace.
const keysAtOnce = 2_000_000

// Apply adds some layers. Those that replace rows by one key share a pass over the table.
func (r *Revision) Apply(ctx context.Context, conn *duck.Conn, layers ...Layer) error {
	for len(layers) > 0 {
		first, n := layers[0], 1
		if first.Clear {
			r.cleared, r.change.Add, r.hits, r.order = true, nil, map[string]*removed{}, nil
		}
		var err error
		switch {
		case first.Key != nil:
			for rows := RowsIn(first.Files); n < len(layers) && layers[n].joins(first) && rows < keysAtOnce; n++ {
				rows += RowsIn(layers[n].Files)
			}
			err = r.replace(ctx, conn, layers[:n])
		case first.Gone != nil:
			err = r.remove(ctx, conn, *first.Gone)
			fallthrough
		default:
			r.change.Add = append(r.change.Add, first.Files...)
		}
		if err != nil {
			return err
		}
		layers = layers[n:]
	}
	return nil
}

func (l Layer) joins(first Layer) bool {
	return !l.Clear && slices.Equal(namesOf(l.Key), namesOf(first.Key))
}

// tasks lists the files that may hold rows which pass a filter.
func (r *Revision) tasks(ctx context.Context, filter lake.Filter) (tasks []lake.Task, err error) {
	if !r.cleared {
		plan, err := r.table.Plan(ctx, r.table.Head(), filter)
		if err != nil {
			return nil, err
		}
		tasks = slices.DeleteFunc(plan.Tasks, func(task lake.Task) bool { return holds(r.change.Remove, task.File) })
	}
	for _, f := range r.change.Add {
		tasks = append(tasks, lake.Task{File: f})
	}
	return tasks, nil
}

func holds(files []lake.DataFile, f lake.DataFile) bool {
	return slices.ContainsFunc(files, func(other lake.DataFile) bool { return other.Path() == f.Path() })
}

// Files lists those that have its rows.
func (r *Revision) Files(ctx context.Context) ([]lake.Task, error) {
	return r.tasks(ctx, lake.Filter{})
}

// Read gives some columns, and the RowID, of the rows that some of its Files still have.
func (r *Revision) Read(ctx context.Context, conn *duck.Conn, tasks []lake.Task, columns []arrow.Field) (*Relation, error) {
	deleted, err := r.table.Deleted(ctx, tasks)
	if err != nil {
		return nil, err
	}
	for i, task := range tasks {
		if hits := r.hits[task.File.Path()]; hits != nil {
			deleted[i].AddAll(hits.positions)
		}
	}
	return read(ctx, conn, r.table, tasks, deleted, ScanOptions{Schema: arrow.NewSchema(columns, nil), RowIDs: true})
}

// Find is Read for the rows that match. The match's columns are among those read.
func (r *Revision) Find(ctx context.Context, conn *duck.Conn, m Match, columns []arrow.Field) (*Relation, error) {
	bounds, filter, err := m.bounds(ctx, conn, r.table)
	if err != nil {
		return nil, err
	}
	tasks, err := r.tasks(ctx, filter)
	if err != nil {
		return nil, err
	}
	rows, err := r.Read(ctx, conn, tasks, columns)
	if err == nil {
		rows.SQL = m.among("FROM ("+rows.SQL+") WHERE "+bounds, "true")
	}
	return rows, err
}

func (r *Revision) remove(ctx context.Context, conn *duck.Conn, m Match) error {
	rows, err := r.Find(ctx, conn, m, m.Columns)
	if err != nil {
		return err
	}
	defer rows.Close()
	found, err := r.hit(ctx, conn, rows, rows.SQL)
	if err != nil || !m.Counted {
		return err
	}
	wanted, err := conn.Int(ctx, "SELECT coalesce(sum("+countColumn+"), 0)::BIGINT FROM "+m.values())
	r.Unfound += wanted - found
	return err
}

// hit takes out the rows that a query selects from a relation, and counts them.
func (r *Revision) hit(ctx context.Context, conn *duck.Conn, from *Relation, rows string) (found int64, err error) {
	hits, err := from.positions(ctx, conn, "SELECT "+RowID+" FROM ("+rows+")")
	for i, positions := range hits {
		path := from.Tasks[i].File.Path()
		if positions.Count() == 0 {
			continue
		}
		if r.hits[path] == nil {
			r.hits[path], r.order = &removed{task: from.Tasks[i]}, append(r.order, path)
		}
		r.hits[path].positions.AddAll(positions)
		found += positions.Count()
	}
	return found, err
}

const layerColumn = "_serac_layer"

// replace applies layers with one Key. A row goes if a later layer has its key, among its new rows or its Gone.
func (r *Revision) replace(ctx context.Context, conn *duck.Conn, layers []Layer) error {
	key, layerOf := layers[0].Key, map[string]int{}
	var fresh []lake.Task
	var parts []string
	for i, layer := range layers {
		for _, f := range layer.Files {
			fresh, layerOf[f.Path()] = append(fresh, lake.Task{File: f}), i+1
		}
		if layer.Gone != nil {
			parts = append(parts, fmt.Sprintf("SELECT *, %d FROM (%s)", i+1, layer.Gone.SQL))
		}
	}
	options := ScanOptions{Schema: arrow.NewSchema(key, nil), RowIDs: true}
	added, err := Read(ctx, conn, r.table, fresh, options)
	if err != nil {
		return err
	}
	defer added.Close()
	own := fmt.Sprintf("SELECT %s, %s AS %s FROM (%s)", duck.Idents(namesOf(key)), added.layerSQL(layerOf), layerColumn, added.SQL)
	keys, drop, err := Materialize(ctx, conn, strings.Join(append([]string{own}, parts...), " UNION ALL "))
	if err != nil {
		return err
	}
	defer drop()
	m := Match{Columns: key, SQL: "FROM " + keys}
	bounds, filter, err := m.bounds(ctx, conn, r.table)
	if err != nil {
		return err
	}
	older, err := r.tasks(ctx, filter)
	if err != nil {
		return err
	}
	older = append(older, fresh[:len(fresh)-len(layers[len(layers)-1].Files)]...)
	r.change.Add = append(r.change.Add, lake.FilesOf(fresh)...)
	if len(older) == 0 {
		return nil
	}
	// Finding a row that is deleted already does no harm, and costs less than leaving all such rows out.
	rows, err := read(ctx, conn, r.table, older, make([]lake.Positions, len(older)), options)
	if err != nil {
		return err
	}
	defer rows.Close()
	later := "true"
	if len(layers) > 1 {
		later = "k." + layerColumn + " > " + rows.layerSQL(layerOf)
	}
	_, err = r.hit(ctx, conn, rows, m.among("FROM ("+rows.SQL+") WHERE "+bounds, later))
	return err
}

// layerSQL spells the layer of a row's file, which is 0 for one that is in none.
func (r *Relation) layerSQL(layerOf map[string]int) string {
	if len(layerOf) == 0 || len(r.Tasks) == 0 {
		return "0"
	}
	layers := make([]string, len(r.Tasks))
	for i, task := range r.Tasks {
		layers[i] = fmt.Sprint(layerOf[task.File.Path()])
	}
	return ByFile(layers)
}

// Change writes the delete files, or the copies, that the revision needs. Nothing is committed.
func (r *Revision) Change(ctx context.Context, conn *duck.Conn) (lake.Change, error) {
	c := r.change
	if r.cleared {
		var err error
		if c.Remove, err = r.table.Files(ctx); err != nil {
			return c, err
		}
	}
	tasks, hits := make([]lake.Task, len(r.order)), make([]lake.Positions, len(r.order))
	for i, path := range r.order {
		tasks[i], hits[i] = r.hits[path].task, r.hits[path].positions
	}
	mergeOnRead := !strings.EqualFold(r.table.Properties()["write.merge.mode"], "copy-on-write")
	edit, rows, err := planRemoval(ctx, conn, r.table, tasks, hits, "", mergeOnRead)
	r.TakenOut = rows
	for _, f := range edit.Remove {
		if holds(c.Add, f) {
			c.Add = slices.DeleteFunc(c.Add, func(other lake.DataFile) bool { return other.Path() == f.Path() })
		} else {
			c.Remove = append(c.Remove, f)
		}
	}
	c.Add = append(c.Add, edit.Add...)
	return c, err
}
