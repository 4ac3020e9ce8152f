package lake

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
)

// Columns are a table's columns and key as a checkpoint can store them, to be put in force with the rows that have them.
type Columns struct {
	Schema json.RawMessage `json:"schema"`
	// After is the last field id that the table had given out.
	After int `json:"after"`
}

// Reshape plans new columns in place of all. Each takes over the id at its place in ids, and so the values,
// unless that is 0 or the type cannot be widened to its own. Only the key is NOT NULL, and a key that Iceberg forbids is left out.
// It returns the id of each, and nil Columns if nothing changes.
func (t *Table) Reshape(ctx context.Context, fields []arrow.Field, ids []int, key []string) (*Columns, []int, error) {
	a := t.Alter()
	old := a.columns
	a.columns, a.identifiers, ids = nil, nil, slices.Clone(ids)
	for i, f := range fields {
		column, err := a.successor(old, ids[i], f)
		if err != nil {
			return nil, nil, err
		}
		a.columns, ids[i] = append(a.columns, column), column.ID
	}
	for _, column := range old {
		if slices.Contains(ids, column.ID) {
			continue
		}
		a.dropped = append(a.dropped, column)
		if err := a.checkUnused(column); err != nil {
			return nil, nil, err
		}
	}
	for i, column := range a.columns {
		if indexOfName(a.columns[:i], column.Name) >= 0 {
			return nil, nil, fmt.Errorf("two columns would be named %s, since letter case does not count; rename one", column.Name)
		}
	}
	if Identifies(fields, key) {
		if err := a.SetKey(key); err != nil {
			return nil, nil, err
		}
	}
	if err := a.checkDropped(ctx); err != nil || a.schema().Equals(t.meta.CurrentSchema()) {
		return nil, ids, err
	}
	text, err := json.Marshal(a.schema())
	return &Columns{text, t.meta.LastColumnID()}, ids, err
}

// Identifies tells whether Iceberg allows some columns as a key.
func Identifies(fields []arrow.Field, key []string) bool {
	return Definition{Schema: arrow.NewSchema(fields, nil), Key: key}.Validate() == nil
}

// successor is the column that follows the one with an id, if there is one.
func (a *Alteration) successor(old siblings, id int, f arrow.Field) (iceberg.NestedField, error) {
	f.Nullable = true
	ids := a.ids
	made, err := ids.fields([]arrow.Field{f})
	if err != nil {
		return iceberg.NestedField{}, err
	}
	if at := slices.IndexFunc(old, func(c iceberg.NestedField) bool { return c.ID == id }); at >= 0 {
		column := old[at]
		column.Name, column.Required = f.Name, false
		if arrow.TypeEqual(toArrowType(column.Type), toArrowType(made[0].Type)) || widens(made[0].Type, column.Type) {
			return column, nil
		}
		if widens(column.Type, made[0].Type) {
			column.Type = made[0].Type
			return column, nil
		}
	}
	a.ids = ids
	return made[0], nil
}

// With returns the table with other columns, which its next Commit puts in force together with its change of files.
func (t *Table) With(columns Columns) (*Table, error) {
	schema := new(iceberg.Schema)
	if err := json.Unmarshal(columns.Schema, schema); err != nil {
		return nil, fmt.Errorf("the new columns of table %s cannot be read: %w", t.id, err)
	}
	if t.meta.LastColumnID() != columns.After {
		return nil, fmt.Errorf("table %s has gained a column meanwhile", t.id)
	}
	a := t.Alter()
	a.columns, a.identifiers = schema.Fields(), schema.IdentifierFieldIDs
	return a.Stage()
}
