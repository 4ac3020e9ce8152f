package iceberg

import (
	"slices"
	"strings"

	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Name is where an Iceberg table is.
type Name struct {
	Catalog *lake.Catalog
	Ident   lake.Ident
}

// Resolve finds where a name points.
func Resolve(s *session.Session, name syntax.Name) (n Name, err error) {
	n.Catalog, n.Ident, err = s.Resolve(name)
	return n, err
}

// Parts are the catalog, the namespace and the table.
func (n Name) Parts() []string {
	return slices.Concat([]string{n.Catalog.Name()}, n.Ident.Namespace, []string{n.Ident.Name})
}

// Key is the name in a checkpoint.
func (n Name) Key() string { return strings.ToLower(strings.Join(n.Parts(), ".")) }

// String is the name as a user would type it.
func (n Name) String() string {
	parts := n.Parts()
	if n.Catalog.Name() == lake.DefaultCatalog {
		parts = parts[1:]
	}
	for i, part := range parts {
		parts[i] = tableio.QuoteIfNeeded(part)
	}
	return strings.Join(parts, ".")
}
