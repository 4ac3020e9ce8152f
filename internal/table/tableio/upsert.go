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

// PlanUpsert completes a change to the head so that it also adds new files, whose rows take the place of all earlier
// ones with the same key. Within each layer of new files the keys differ, and a later layer wins. Nothing is committed.
func PlanUpsert(
	ctx context.Context, conn *duck.Conn, t *lake.Table, c lake.Change, key []arrow.Field, layers [][]lake.DataFile,
) (lake.Change, error) {
	var fresh []lake.Task
	layerOf := map[string]int{}
	for i, layer := range layers {
		for _, f := range layer {
			fresh, layerOf[f.Path()] = append(fresh, lake.Task{File: f}), i+1
		}
	}
	keys, drop, err := keysOf(ctx, conn, t, fresh, key, layerOf)
	if err != nil {
		return c, err
	}
	defer drop()
	older, err := mayHoldKeys(ctx, conn, t, key, keys)
	if err != nil {
		return c, err
	}
	older = slices.DeleteFunc(older, func(task lake.Task) bool { return holds(c.Remove, task.File) })
	for _, f := range c.Add { // what is left of the files that the change rewrites
		older = append(older, lake.Task{File: f})
	}
	older = append(older, fresh[:len(fresh)-len(layers[len(layers)-1])]...)
	c.Add = append(c.Add, lake.FilesOf(fresh)...)
	c, _, err = removeKeys(ctx, conn, t, c, older, key, keys, layerOf)
	return c, err
}

func holds(files []lake.DataFile, f lake.DataFile) bool {
	return slices.ContainsFunc(files, func(other lake.DataFile) bool { return other.Path() == f.Path() })
}

func keyNames(key []arrow.Field) (names []string) {
	for _, f := range key {
		names = append(names, f.Name)
	}
	return names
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
	return fmt.Sprintf("[%s][(%s >> %d) + 1]", strings.Join(layers, ","), RowID, positionBits)
}

// keysOf makes a table of the keys in some files, each with its _serac_layer.
func keysOf(
	ctx context.Context, conn *duck.Conn, t *lake.Table, tasks []lake.Task, key []arrow.Field, layerOf map[string]int,
) (table string, drop func(), err error) {
	rows, err := Read(ctx, conn, t, tasks, ScanOptions{Schema: arrow.NewSchema(key, nil), RowIDs: true})
	if err != nil {
		return "", nil, err
	}
	defer rows.Close()
	return Materialize(ctx, conn, fmt.Sprintf("SELECT %s, %s AS _serac_layer FROM (%s)", duck.Idents(keyNames(key)),
		rows.layerSQL(layerOf), rows.SQL))
}

// mayHoldKeys lists the files at the head whose bounds meet those of a table of keys.
func mayHoldKeys(ctx context.Context, conn *duck.Conn, t *lake.Table, key []arrow.Field, keys string) ([]lake.Task, error) {
	var items []string
	for _, name := range keyNames(key) {
		items = append(items, fmt.Sprintf("min(%s)::VARCHAR, max(%[1]s)::VARCHAR", duck.Ident(name)))
	}
	bounds, err := conn.Strings(ctx, "SELECT "+strings.Join(items, ", ")+" FROM "+keys)
	if err != nil {
		return nil, err
	}
	condition := "true"
	for i, f := range key {
		least, most := bounds[0][2*i], bounds[0][2*i+1]
		if f.Type.ID() != arrow.TIMESTAMP && !strings.ContainsRune(least+most, 0) { // the text of an old time may round its offset
			condition += fmt.Sprintf(" AND %s >= %s AND %[1]s <= %[3]s", duck.Ident(f.Name), duck.Literal(least), duck.Literal(most))
		}
	}
	filters := Filters(ctx, conn, "SELECT 1 FROM ("+StandIn(t.Schema(), 0, false)+") WHERE "+condition, t.Schema())
	plan, err := t.Plan(ctx, t.Head(), filters[0])
	return plan.Tasks, err
}

// removeKeys adds to a change the removal of the rows of some files whose keys a table has in a later layer, and counts
// those rows. The files are the table's, or among those that the change adds.
func removeKeys(
	ctx context.Context, conn *duck.Conn, t *lake.Table, c lake.Change, tasks []lake.Task,
	key []arrow.Field, keys string, layerOf map[string]int,
) (lake.Change, int64, error) {
	if len(tasks) == 0 {
		return c, 0, nil
	}
	// Finding a row that is deleted already does no harm, and costs less than leaving all such rows out.
	rows, err := read(ctx, conn, t, tasks, make([]lake.Positions, len(tasks)), ScanOptions{Schema: arrow.NewSchema(key, nil), RowIDs: true})
	if err != nil {
		return c, 0, err
	}
	defer rows.Close()
	on := "k._serac_layer > " + rows.layerSQL(layerOf)
	for _, name := range keyNames(key) {
		on += fmt.Sprintf(" AND o.%s = k.%[1]s", duck.Ident(name))
	}
	hits, err := rows.positions(ctx, conn, fmt.Sprintf("SELECT o.%s FROM (%s) o SEMI JOIN %s k ON %s", RowID, rows.SQL, keys, on))
	if err != nil {
		return c, 0, err
	}
	mergeOnRead := !strings.EqualFold(t.Properties()["write.merge.mode"], "copy-on-write")
	edit, removed, err := planRemoval(ctx, conn, t, rows.Tasks, hits, "", mergeOnRead)
	for _, f := range edit.Remove {
		if holds(c.Add, f) {
			c.Add = slices.DeleteFunc(c.Add, func(other lake.DataFile) bool { return other.Path() == f.Path() })
		} else {
			c.Remove = append(c.Remove, f)
		}
	}
	c.Add = append(c.Add, edit.Add...)
	return c, removed, err
}

// PlanCatchUp completes the change of a compaction that some rows have been deleted under. then has the files that
// it read, as they were, and now those of them that the table still has. It finds the copies of those rows by the
// table's key, and tells whether that found just them.
func PlanCatchUp(ctx context.Context, conn *duck.Conn, t *lake.Table, c lake.Change, then, now []lake.Task) (lake.Change, bool, error) {
	key := t.Key()
	var keys [2]string
	for i, tasks := range [][]lake.Task{then, now} {
		rows, err := Read(ctx, conn, t, tasks, ScanOptions{Schema: arrow.NewSchema(key, nil)})
		if err != nil {
			return c, false, err
		}
		defer rows.Close()
		keys[i] = rows.SQL
	}
	gone, drop, err := Materialize(ctx, conn, "SELECT *, 1 AS _serac_layer FROM (("+keys[0]+") EXCEPT ALL ("+keys[1]+"))")
	if err != nil {
		return c, false, err
	}
	defer drop()
	wanted, err := conn.Int(ctx, "SELECT count(*) FROM "+gone)
	if err != nil {
		return c, false, err
	}
	copies := make([]lake.Task, len(c.Add))
	for i, f := range c.Add {
		copies[i].File = f
	}
	c.Add = slices.Clone(c.Add)
	c, removed, err := removeKeys(ctx, conn, t, c, copies, key, gone, nil)
	return c, removed == wanted, err
}
