package hive

import (
	"fmt"
	"slices"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// The name of a file's column means what it meant when the table first took files: their
// writer knows nothing of a later RENAME, and a table has one name mapping for all its adopted files.

// findNames takes the columns as they are now for files that are the table's first.
func (m *migration) findNames() (err error) {
	since := m.Table.SchemaID()
	if m.ledger != nil {
		since = m.ledger.Schema
	}
	if m.Copied {
		m.names = m.Table.NamesSince(since)
		return nil
	}
	m.names, err = m.Table.MappedNames(since)
	return err
}

// Names says which of a table's columns the names in the folder's files stand for, as taking those files did.
func (f *Folder) Names(t *lake.Table) (*lake.Names, error) {
	l, err := readLedger(t)
	switch {
	case err != nil:
		return nil, err
	case l != nil && l.Copy && f.isAt(l.Folder):
		return t.NamesSince(l.Schema), nil
	}
	return t.MappedNames(0)
}

// checkNamesakes looks at the names that one column has given up and another has taken.
// Only a folder that is synced, and that shows no sign of the change, still means the first.
func (m *migration) checkNamesakes(matches []lake.Match, prefix string) error {
	for _, match := range matches {
		name, meaning := prefix+match.Field.Name, "a column that was dropped"
		if match.Column != nil {
			meaning = "the column that is now " + match.Column.Name
		}
		switch {
		case !match.Namesake:
		case m.ledger == nil || lake.Twin(matches, match) != "":
			return fmt.Errorf("in the files that table %s has taken, %s is %s, so it cannot take files in which that is the new column; "+
				"copy their rows with INSERT INTO %[1]s BY NAME FROM read_parquet(%[4]s), or migrate the folder into a new table",
				m.id, name, meaning, duck.Literal(m.Folder.Root+"/**/*.parquet"))
		case match.Column != nil:
			m.Notes = append(m.Notes, "the files' "+name+" is still "+meaning+", and not the table's new column of that name")
		}
		if err := m.checkNamesakes(match.Children, name+"."); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) checkNames() error {
	fields := slices.Clone(m.content.Fields)
	for _, key := range m.Folder.KeyFields() {
		if indexOf(fields, key.Name) < 0 {
			fields = append(fields, key)
		}
	}
	return m.checkNamesakes(m.names.Match(fields), "")
}
