// Package lake owns the Iceberg table format: catalogs, table versions, scan
// planning, commits and the storage under them. It is the only importer of
// iceberg-go and exposes none of its types; columns are described in Arrow.
//
// It must not know SQL or DuckDB. It never evaluates a row: it says which files
// to read, and records the files that someone else wrote.
//
// iceberg-go supplies the metadata model, the manifest codec and the partition
// transforms. Its transactions, scans and maintenance calls are not used, since
// several of them lose or bring back rows and its retries rebase blindly.
package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

var (
	// ErrNoTable means that the catalog answered and has no such table.
	ErrNoTable = errors.New("does not exist")
	// ErrTableExists means that the name is taken.
	ErrTableExists = errors.New("already exists")
	// ErrNoNamespace means that the catalog answered and has no such namespace.
	ErrNoNamespace = errors.New("does not exist")
	// ErrNamespaceExists means that the namespace is there already.
	ErrNamespaceExists = errors.New("already exists")
	// ErrConflict means that a commit surely did not land, because the table
	// changed after it was loaded. Other commit errors may leave the outcome open.
	ErrConflict = errors.New("another writer changed the table first")
	// errNotApplied is matched by the other errors of a commit that surely did not land.
	errNotApplied = errors.New("nothing was changed")
)

// Ident names a table within a catalog.
type Ident struct {
	Namespace []string
	Name      string
}

func (id Ident) String() string {
	return strings.Join(append(slices.Clone(id.Namespace), id.Name), ".")
}

// Hook wraps every storage and catalog call, so that a test can fail one before
// it acts, after it acts, or keep call and run it later. Calls are never nested.
// op is one of load, create, commit, drop, rename, list, read, write, stat and remove.
type Hook func(op, target string, call func() error) error

func (h Hook) run(op, target string, call func() error) error {
	if h == nil {
		return call()
	}
	return h(op, target, call)
}

// hooked is run for a call with a result. The result is not touched after an
// error, because the hook may still be running the call.
func hooked[T any](h Hook, op, target string, call func() (T, error)) (T, error) {
	result := new(T)
	err := h.run(op, target, func() (err error) {
		*result, err = call()
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return *result, nil
}

// Options are what every catalog takes, whatever its type.
type Options struct {
	Hook  Hook
	Paths PathMap
}

// version is one state of a table as a catalog hands it out.
type version struct {
	meta     table.Metadata
	location string // of the metadata file; empty until the table is created
	grant
}

// grant is what a catalog says of a table when it is loaded, and does not repeat after a commit.
type grant struct {
	remote remoteIO // nil when the catalog's own properties reach the files
	token  string   // for calls about this table, in place of the catalog's
	barred error    // why Serac may not read the manifests itself
}

// blueprint is a Definition in the format's own terms.
type blueprint struct {
	schema     *iceberg.Schema
	spec       iceberg.PartitionSpec
	order      table.SortOrder
	location   string // empty for the catalog's choice
	properties iceberg.Properties
	empty      bool // no rows come with the table
}

// proposal is one commit, in both forms that catalogs take: the whole next
// metadata for those that swap a pointer, and the steps for those that apply
// them on a server. A base with no location creates the table.
type proposal struct {
	base         version
	next         table.Metadata
	requirements []table.Requirement
	updates      []table.Update
}

// backend is one type of catalog. Names are exact here, and each method is one
// attempt. It reports the package's sentinel errors only when they are certain.
type backend interface {
	load(ctx context.Context, id Ident) (version, error)
	// stage returns a new table's first version without making it visible. If the table
	// is to start empty, or the catalog cannot stage, it may create it: the version then has a location.
	stage(ctx context.Context, id Ident, b blueprint) (version, error)
	commit(ctx context.Context, id Ident, p proposal) (version, error)
	register(ctx context.Context, id Ident, metadataLocation string) error
	drop(ctx context.Context, id Ident) error
	rename(ctx context.Context, from, to Ident) error
	tables(ctx context.Context, namespace []string) ([]string, error)
	// namespaces lists at least those in a scope, nested ones too.
	namespaces(ctx context.Context, s scope) ([][]string, error)
	createNamespace(ctx context.Context, namespace []string, properties map[string]string) error
	dropNamespace(ctx context.Context, namespace []string) error
	close() error
}

// Catalog is a named set of tables. It is safe for concurrent use.
type Catalog struct {
	name       string
	properties map[string]string
	backend    backend
	files      storage
}

// Open returns the catalog that Iceberg's usual properties describe. It creates nothing.
func Open(name string, properties map[string]string, opts Options) (*Catalog, error) {
	files := storage{paths: opts.Paths}
	var b backend
	kind, err := typeOfCatalog(properties)
	if err == nil {
		files.remote, err = remoteFromProperties(properties)
	}
	if err == nil {
		b, err = kind.open(name, properties, files)
	}
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", name, err)
	}
	files.hook = opts.Hook
	return &Catalog{name: name, properties: properties, backend: b, files: files}, nil
}

// Name returns the name that SQL knows the catalog by.
func (c *Catalog) Name() string { return c.name }

// Close releases the catalog's connections.
func (c *Catalog) Close() error { return c.backend.close() }

// Load returns the table's current version. The name matches without regard to case.
func (c *Catalog) Load(ctx context.Context, id Ident) (*Table, error) {
	t, err := c.loadExact(ctx, id)
	if !errors.Is(err, ErrNoTable) {
		return t, err
	}
	stored, found, lookupErr := c.spelling(ctx, id)
	if lookupErr != nil && !closed(lookupErr) {
		return nil, lookupErr
	}
	if !found {
		return nil, err
	}
	return c.loadExact(ctx, stored)
}

func (c *Catalog) loadExact(ctx context.Context, id Ident) (*Table, error) {
	v, err := hooked(c.files.hook, "load", id.String(), func() (version, error) { return c.backend.load(ctx, id) })
	if errors.Is(err, ErrNoTable) {
		return nil, fmt.Errorf("table %s %w", id, ErrNoTable)
	}
	if err != nil {
		return nil, fmt.Errorf("load table %s: %w", id, err)
	}
	return newTable(c, id, v), nil
}

// Create makes an empty table, and its namespace if need be.
func (c *Catalog) Create(ctx context.Context, id Ident, d Definition) (*Table, error) {
	t, err := c.stage(ctx, id, d, true)
	if err != nil {
		return nil, err
	}
	if t.premature {
		return newTable(c, t.id, t.loaded), nil
	}
	return t.apply(ctx, nil, nil)
}

// Stage returns a table that can be written to but does not exist yet. Its first
// Commit creates it together with its rows. A catalog that cannot do that has the
// table from now on, empty, so a caller that fails must Abandon it.
func (c *Catalog) Stage(ctx context.Context, id Ident, d Definition) (*Table, error) {
	return c.stage(ctx, id, d, false)
}

// Abandon returns the cause for which a staged table gets no rows, and drops
// the table if it had to be created ahead of them. It does nothing for a nil cause.
func (t *Table) Abandon(ctx context.Context, cause error) error {
	if cause == nil || !t.premature {
		return cause
	}
	ctx = context.WithoutCancel(ctx)
	now, err := t.Reload(ctx)
	if err == nil && now.MetadataLocation() == t.MetadataLocation() && !errors.As(cause, new(mayLand)) {
		if t.catalog.Drop(ctx, t.id) == nil {
			return cause
		}
	}
	return fmt.Errorf("%w; this catalog creates a table ahead of its rows, so %s is there and may be empty", cause, t.id)
}

func (c *Catalog) stage(ctx context.Context, id Ident, d Definition, empty bool) (*Table, error) {
	b, err := d.blueprint()
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", id, err)
	}
	b.empty = empty
	if id, err = c.claim(ctx, id); err != nil {
		return nil, err
	}
	v, err := hooked(c.files.hook, "load", id.String(), func() (version, error) { return c.backend.stage(ctx, id, b) })
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", id, err)
	}
	t := newTable(c, id, v)
	t.premature = v.location != ""
	return t, nil
}

// Register adds an existing table to the catalog by its metadata file.
func (c *Catalog) Register(ctx context.Context, id Ident, metadataLocation string) (*Table, error) {
	metadataLocation, err := c.files.absolute(metadataLocation)
	if err != nil {
		return nil, err
	}
	if _, err := c.files.readMetadata(ctx, metadataLocation); err != nil {
		return nil, fmt.Errorf("register table %s: %w", id, err)
	}
	if id, err = c.claim(ctx, id); err != nil {
		return nil, err
	}
	err = c.files.hook.run("create", id.String(), func() error { return c.backend.register(ctx, id, metadataLocation) })
	if err != nil {
		return nil, fmt.Errorf("register table %s: %w", id, err)
	}
	return c.loadExact(ctx, id)
}

// LoadFile reads a table from its metadata file, through this catalog's storage.
// The table belongs to no catalog, so it cannot be changed.
func (c *Catalog) LoadFile(ctx context.Context, metadataLocation string) (*Table, error) {
	meta, err := c.files.readMetadata(ctx, metadataLocation)
	if err != nil {
		return nil, err
	}
	t := newTable(c, Ident{Name: metadataLocation}, version{meta: meta, location: metadataLocation})
	t.catalog = nil
	return t, nil
}

// Drop takes the table out of the catalog and leaves its files.
func (c *Catalog) Drop(ctx context.Context, id Ident) error {
	id, err := c.existing(ctx, id)
	if err != nil {
		return err
	}
	if err := c.files.hook.run("drop", id.String(), func() error { return c.backend.drop(ctx, id) }); err != nil {
		return fmt.Errorf("drop table %s: %w", id, err)
	}
	return nil
}

// Rename gives the table another name. Its files stay where they are.
func (c *Catalog) Rename(ctx context.Context, from, to Ident) error {
	from, err := c.existing(ctx, from)
	if err != nil {
		return err
	}
	if strings.EqualFold(from.String(), to.String()) && from.Name != to.Name {
		to.Namespace = from.Namespace // only the letter case changes
	} else if to, err = c.claim(ctx, to); err != nil {
		return err
	}
	if err := c.files.hook.run("rename", from.String(), func() error { return c.backend.rename(ctx, from, to) }); err != nil {
		return fmt.Errorf("rename table %s to %s: %w", from, to, err)
	}
	return nil
}
