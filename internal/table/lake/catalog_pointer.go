package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// loadPointed reads the metadata file that a catalog points to.
func (s storage) loadPointed(ctx context.Context, pointer func() (string, error)) (version, error) {
	for missing := ""; ; {
		location, err := pointer()
		if err != nil {
			return version{}, err
		}
		meta, err := s.readMetadata(ctx, location)
		if errors.Is(err, fs.ErrNotExist) && location != missing {
			missing = location // a busy writer may have moved on and deleted it
			continue
		}
		return version{meta: meta, location: location}, err
	}
}

func (s storage) firstVersion(b blueprint) (version, error) {
	location, err := s.absolute(b.location)
	if err != nil {
		return version{}, err
	}
	meta, err := table.NewMetadata(b.schema, &b.spec, b.order, location, b.properties)
	return version{meta: meta}, err
}

// commitPointed writes the next metadata file and has swap point the catalog to it.
func (s storage) commitPointed(ctx context.Context, p proposal, swap func(next version) error) (version, error) {
	next := version{meta: p.next, location: nextMetadataLocation(p.next, p.base.location)}
	if err := s.writeMetadata(ctx, next.location, p.next); err != nil {
		return version{}, notApplied{err}
	}
	err := swap(next)
	if errors.Is(err, ErrTableExists) {
		// The winner has the same folder, where this file would look like a second table.
		_ = s.remove(ctx, next.location)
	}
	if err != nil {
		return version{}, err
	}
	s.removeOldMetadata(ctx, p.base.meta, p.next)
	return next, nil
}

// metastore is Hive's or Glue's: databases of one level, names in lower case, and
// a table's pointer among its parameters.
//
// iceberg-go's catalogs for them reach files past our storage, so without fsync,
// path maps or timeouts, and their generated clients are slow to compile.
type metastore interface {
	// parameters gives ErrNoTable when there is no table of any format.
	parameters(ctx context.Context, database, name string) (map[string]string, error)
	create(ctx context.Context, database, name string, v version) error
	// swap gives ErrConflict if the table does not point to from.
	swap(ctx context.Context, database, name, from string, to version) error
	drop(ctx context.Context, database, name string) error
	rename(ctx context.Context, database, name, newDatabase, newName string) error
	icebergTables(ctx context.Context, database string) ([]string, error)
	databases(ctx context.Context) ([]string, error)
	databaseLocation(ctx context.Context, database string) (string, error)
	createDatabase(ctx context.Context, database, location string, properties map[string]string) error
	dropDatabase(ctx context.Context, database string) error
}

const (
	pointerParameter         = "metadata_location"
	previousPointerParameter = "previous_metadata_location"
	formatParameter          = "table_type"
)

func isIceberg(parameters map[string]string) bool {
	return strings.EqualFold(parameters[formatParameter], "iceberg")
}

// pointParameters makes a table's parameters point to a version, and keeps the others.
func pointParameters(parameters map[string]string, to version) map[string]string {
	if previous := parameters[pointerParameter]; previous != "" {
		parameters[previousPointerParameter] = previous
	}
	parameters[formatParameter], parameters[pointerParameter] = "ICEBERG", to.location
	return parameters
}

// metastoreCatalog is the backend over a metastore.
type metastoreCatalog struct {
	store     metastore
	warehouse string // may be empty
	files     storage
}

func newMetastoreCatalog(store metastore, properties map[string]string, files storage) (_ backend, err error) {
	c := &metastoreCatalog{store: store, files: files}
	if properties["warehouse"] != "" {
		c.warehouse, err = files.absolute(properties["warehouse"])
	}
	return c, err
}

func databaseOf(namespace []string) string { return strings.ToLower(dotted(namespace)) }

func (c *metastoreCatalog) load(ctx context.Context, id Ident) (version, error) {
	return c.files.loadPointed(ctx, func() (string, error) {
		parameters, err := c.store.parameters(ctx, databaseOf(id.Namespace), strings.ToLower(id.Name))
		if err == nil && (!isIceberg(parameters) || parameters[pointerParameter] == "") {
			err = refusal{"it is in the catalog but is not an Iceberg table"}
		}
		return parameters[pointerParameter], err
	})
}

func (c *metastoreCatalog) stage(ctx context.Context, id Ident, b blueprint) (version, error) {
	if b.location == "" {
		parent, err := c.store.databaseLocation(ctx, databaseOf(id.Namespace))
		if err != nil {
			return version{}, err
		}
		if parent == "" {
			if parent = c.defaultLocation(id.Namespace); parent == "" {
				return version{}, refusal{"its database has no location; set the catalog's 'warehouse', or give the table a LOCATION"}
			}
		}
		if b.location, err = c.files.freeLocation(ctx, joinPath(parent, folderName(strings.ToLower(id.Name)))); err != nil {
			return version{}, err
		}
	}
	return c.files.firstVersion(b)
}

func (c *metastoreCatalog) defaultLocation(namespace []string) string {
	if c.warehouse == "" {
		return ""
	}
	return joinPath(c.warehouse, folderName(databaseOf(namespace))+".db")
}

func (c *metastoreCatalog) commit(ctx context.Context, id Ident, p proposal) (version, error) {
	database, name := databaseOf(id.Namespace), strings.ToLower(id.Name)
	return c.files.commitPointed(ctx, p, func(next version) error {
		if p.base.location == "" {
			return c.store.create(ctx, database, name, next)
		}
		return c.store.swap(ctx, database, name, p.base.location, next)
	})
}

func (c *metastoreCatalog) register(ctx context.Context, id Ident, metadataLocation string) error {
	meta, err := c.files.readMetadata(ctx, metadataLocation)
	if err != nil {
		return err
	}
	return c.store.create(ctx, databaseOf(id.Namespace), strings.ToLower(id.Name), version{meta: meta, location: metadataLocation})
}

func (c *metastoreCatalog) drop(ctx context.Context, id Ident) error {
	return c.store.drop(ctx, databaseOf(id.Namespace), strings.ToLower(id.Name))
}

func (c *metastoreCatalog) rename(ctx context.Context, from, to Ident) error {
	if strings.EqualFold(from.String(), to.String()) {
		return errors.New("this catalog keeps every name in lower case")
	}
	return c.store.rename(ctx, databaseOf(from.Namespace), strings.ToLower(from.Name), databaseOf(to.Namespace), strings.ToLower(to.Name))
}

func (c *metastoreCatalog) tables(ctx context.Context, namespace []string) ([]string, error) {
	return c.store.icebergTables(ctx, databaseOf(namespace))
}

func (c *metastoreCatalog) namespaces(ctx context.Context, _ scope) ([][]string, error) {
	names, err := c.store.databases(ctx)
	all := make([][]string, len(names))
	for i, name := range names {
		all[i] = []string{name}
	}
	return all, err
}

func (c *metastoreCatalog) createNamespace(ctx context.Context, namespace []string, properties map[string]string) (err error) {
	if len(namespace) > 1 {
		return refusal{"this catalog's namespaces have one level; is the first part a catalog that was not declared?"}
	}
	location, others := c.defaultLocation(namespace), map[string]string{}
	for key, value := range properties {
		if key != "location" {
			others[key] = value
		} else if location, err = c.files.absolute(value); err != nil {
			return err
		}
	}
	return c.store.createDatabase(ctx, databaseOf(namespace), location, others)
}

func (c *metastoreCatalog) dropNamespace(ctx context.Context, namespace []string) error {
	return c.store.dropDatabase(ctx, databaseOf(namespace))
}

func (c *metastoreCatalog) close() error { return nil }

// commentOf returns a column's comment for the metastore's own list. One that someone
// gave it there stays, unless the table has its own, or had that one and lost it.
func commentOf(meta table.Metadata, f iceberg.NestedField, listed string) string {
	spelled := func(doc string) string { return shorten(strings.Join(strings.Fields(doc), " ")) }
	if f.Doc != "" || listed == "" {
		return spelled(f.Doc)
	}
	for _, schema := range meta.Schemas() {
		if old, ok := schema.FindFieldByID(f.ID); ok && spelled(old.Doc) == listed {
			return ""
		}
	}
	return listed
}

// hiveType names a type for the metastore's own column list, which Iceberg readers do not use.
func hiveType(t iceberg.Type) string {
	switch t := t.(type) {
	case iceberg.BooleanType, iceberg.Int32Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.DateType, iceberg.BinaryType:
		return t.String()
	case iceberg.Int64Type:
		return "bigint"
	case iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return "timestamp"
	case iceberg.FixedType:
		return "binary"
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	case *iceberg.ListType:
		return "array<" + hiveType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + hiveType(t.KeyType) + "," + hiveType(t.ValueType) + ">"
	case *iceberg.StructType:
		fields := make([]string, len(t.FieldList))
		for i, f := range t.FieldList {
			fields[i] = f.Name + ":" + hiveType(f.Type)
		}
		return "struct<" + strings.Join(fields, ",") + ">"
	}
	return "string"
}
