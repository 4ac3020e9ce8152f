package lake

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"serac/internal/table/catalog"
)

// A table's key is Iceberg's identifier fields: the columns in which no two rows agree.

// HasIdentifier tells whether some columns are declared to identify a row.
func (t *Table) HasIdentifier() bool { return len(t.meta.CurrentSchema().IdentifierFieldIDs) > 0 }

// Key returns the columns of the table's key. It has none if a field of that is inside a struct.
func (t *Table) Key() (columns []arrow.Field) {
	for _, id := range t.meta.CurrentSchema().IdentifierFieldIDs {
		column, ok := t.Column(id)
		if !ok {
			return nil
		}
		columns = append(columns, column)
	}
	return columns
}

// identify makes some columns NOT NULL, and returns their ids.
func identify(columns []iceberg.NestedField, names []string) (ids []int, err error) {
	for _, name := range names {
		i := indexOfName(columns, name)
		if i < 0 {
			return nil, noColumn(columns, catalog.Dotted([]string{name}))
		}
		column := &columns[i]
		_, primitive := column.Type.(iceberg.PrimitiveType)
		switch {
		case slices.Contains(ids, column.ID):
			return nil, fmt.Errorf("the key names the column %s twice; remove one", name)
		case !primitive || column.Type.Equals(iceberg.PrimitiveTypes.Float32) || column.Type.Equals(iceberg.PrimitiveTypes.Float64):
			return nil, fmt.Errorf("the table format allows no column of type %s in a key; declare %s as a number that is exact, text or a time",
				typeName(column.Type), name)
		}
		column.Required, ids = true, append(ids, column.ID)
	}
	return ids, nil
}

// SetKey makes some columns the key, and NOT NULL. The caller has seen that the rows allow both.
func (a *Alteration) SetKey(names []string) (err error) {
	a.columns = slices.Clone(a.columns)
	a.identifiers, err = identify(a.columns, names)
	return err
}

// DropFromKey takes some columns out of the key.
func (a *Alteration) DropFromKey(names []string) error {
	for _, name := range names {
		i := indexOfName(a.columns, name)
		if i < 0 || !slices.Contains(a.identifiers, a.columns[i].ID) {
			return fmt.Errorf("%s is not an identifier field; SHOW CREATE TABLE lists them as the PRIMARY KEY", name)
		}
		a.identifiers = slices.DeleteFunc(slices.Clone(a.identifiers), func(id int) bool { return id == a.columns[i].ID })
	}
	return nil
}
