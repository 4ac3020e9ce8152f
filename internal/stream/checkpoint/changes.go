package checkpoint

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Changes is the state of a source that updates and deletes rows.
type Changes struct {
	// Highest, if a temporal join reads the source, is the greatest time that a change has had.
	Highest *int64 `json:"highest,omitempty"`
	// Key has the columns of its PRIMARY KEY, in lower case and sorted.
	Key []string `json:"key,omitempty"`
	// Sequence is the last number that a row of its changes was given.
	Sequence int64 `json:"sequence,omitempty"`
	// Copy says where its rows are as they stand. A mirror has Tables instead.
	Copy   *Copy    `json:"copy,omitempty"`
	Tables []string `json:"tables,omitempty"`
	// Chosen has the options by which a mirror last picked them.
	Chosen map[string]string `json:"chosen,omitempty"`
	// Stale counts, for each table, the changes that were rejected since it was last emptied.
	Stale map[string]int64 `json:"stale,omitempty"`
	// Log is where a database's reader stood at the commit.
	Log *Log `json:"log,omitempty"`
}

// Copy is the table with a changing source's rows.
type Copy struct {
	Sink   string `json:"sink"`
	Writer string `json:"writer"`
	// Columns maps the source's, in lower case, to how that Sink's Fields know the writer's.
	Columns map[string]string `json:"columns"`
}

// Log is how far a database's reader is behind. Its JSON is also that of a status.
type Log struct {
	LagBytes   int64   `json:"lag_bytes"`
	LagSeconds float64 `json:"lag_seconds"`
	// RetainedBytes is nil if the server keeps no log for the reader.
	RetainedBytes *int64 `json:"retained_bytes"`
	// Copying is the table whose copy is under way.
	Copying string   `json:"copying,omitempty"`
	LeftOut []string `json:"left_out,omitempty"`
}

// Layer is one write to a table: some rows go, and then some of the pending files come. The rows are
// named by value, and found when the epoch is published, so it does not matter who has moved them since.
type Layer struct {
	Files int `json:"files"`
	// Clear takes out every row.
	Clear bool `json:"clear,omitempty"`
	// By are the field ids of the columns by which rows are found.
	By []int `json:"by,omitempty"`
	// Replaces takes out the rows that agree in them with a new one.
	Replaces bool `json:"replaces,omitempty"`
	// Gone names a Parquet file of further values, which is stored with the checkpoint.
	// Unless Replaces, its last column says how many of the rows with them go.
	Gone string `json:"gone,omitempty"`
}

// Removes tells a layer that does more than add rows.
func (l Layer) Removes() bool { return l.Clear || l.Replaces || l.Gone != "" }

func goneFiles(layers []Layer) (names []string) {
	for _, layer := range layers {
		if layer.Gone != "" {
			names = append(names, layer.Gone)
		}
	}
	return names
}

// LayersOf gives the layers of only the files with some indexes.
func LayersOf(layers []Layer, files []int) (part []Layer) {
	from := 0
	for _, layer := range layers {
		first, _ := slices.BinarySearch(files, from)
		from += layer.Files
		end, _ := slices.BinarySearch(files, from)
		layer.Files = end - first
		part = append(part, layer)
	}
	return part
}

// Layers resolves some against a table and their files, and returns the files that are left. Their Gone are in Dir.
func (s *Store) Layers(table *lake.Table, stored []Layer, files []lake.DataFile) (layers []tableio.Layer, rest []lake.DataFile, err error) {
	for _, l := range stored {
		layer := tableio.Layer{Clear: l.Clear, Files: files[:l.Files]}
		files = files[l.Files:]
		var fields []arrow.Field
		var items, names []string
		for i, id := range l.By {
			field, ok := table.Column(id)
			if !ok {
				continue
			}
			t, err := duck.TypeOf(field.Type)
			if err != nil {
				return nil, nil, err
			}
			fields, names = append(fields, field), append(names, field.Name)
			items = append(items, fmt.Sprintf("CAST(#%d AS %s) AS %s", i+1, t.SQL(), duck.Ident(field.Name)))
		}
		if len(fields) < len(l.By) && (l.Replaces || len(fields) == 0) {
			return nil, nil, Broken(table.Ident().String(), "has lost a column of its key")
		}
		from := " FROM read_parquet(" + duck.Path(filepath.Join(s.dir, l.Gone)) + ", hive_partitioning = false, can_have_nan = true)"
		switch {
		case l.Replaces && l.Gone != "":
			layer.Gone = &tableio.Match{Columns: fields, SQL: "SELECT " + strings.Join(items, ", ") + from}
			fallthrough
		case l.Replaces:
			layer.Key = fields
		case l.Gone != "": // rows that differed only in a column that is gone are equal now
			rows := fmt.Sprintf("SELECT %s, #%d AS _serac_copies%s", strings.Join(items, ", "), len(l.By)+1, from)
			layer.Gone = &tableio.Match{Columns: fields, SQL: tableio.Counting(rows, names, fields, "sum(_serac_copies)"), Counted: true}
		}
		layers = append(layers, layer)
	}
	return layers, files, nil
}

// Reshaped is a table with the columns that an epoch gives it.
func Reshaped(table *lake.Table, steps []lake.Columns) (*lake.Table, error) {
	for _, columns := range steps {
		next, err := table.With(columns)
		if err != nil {
			return nil, Broken(table.Ident().String(), "was altered by someone else while the job changed its columns ("+err.Error()+")")
		}
		table = next
	}
	return table, nil
}
