package job

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// tableName is where an Iceberg table is.
type tableName struct {
	catalog *lake.Catalog
	ident   lake.Ident
}

func (j *Job) tableName(name syntax.Name) (n tableName, err error) {
	n.catalog, n.ident, err = j.session.Resolve(name)
	return n, err
}

func (n tableName) parts() []string {
	return slices.Concat([]string{n.catalog.Name()}, n.ident.Namespace, []string{n.ident.Name})
}

func (n tableName) key() string { return strings.ToLower(strings.Join(n.parts(), ".")) }

// String is the name as a user would type it.
func (n tableName) String() string {
	parts := n.parts()
	if n.catalog.Name() == lake.DefaultCatalog {
		parts = parts[1:]
	}
	for i, part := range parts {
		parts[i] = tableio.QuoteIfNeeded(part)
	}
	return strings.Join(parts, ".")
}

// sink is an Iceberg table that the job declares or writes.
type sink struct {
	tableName
	pos        syntax.Pos
	definition *lake.Definition // nil if the job only inserts into it
	writers    []*writer

	table *lake.Table      // as last seen; nil while it does not exist
	state *checkpoint.Sink // nil if nothing writes it
	// What the epoch in hand will publish.
	files   []lake.DataFile
	remove  []checkpoint.Rows
	erasure *checkpoint.Erasure
	// What this run has published.
	added, provisional int64
}

// definedAs is the table property that holds a digest of the definition from which a job created a table.
const definedAs = "serac.definition"

func (j *Job) findSink(name tableName) *sink {
	if i := slices.IndexFunc(j.sinks, func(s *sink) bool { return s.key() == name.key() }); i >= 0 {
		return j.sinks[i]
	}
	return nil
}

// addSink finds or adds a table. As with IF NOT EXISTS, its first definition holds.
func (j *Job) addSink(ctx context.Context, name syntax.Name, definition *lake.Definition) (*sink, error) {
	resolved, err := j.tableName(name)
	if err != nil {
		return nil, err
	}
	if s := j.findSink(resolved); s != nil {
		return s, nil
	}
	s := &sink{tableName: resolved, pos: name.Pos, definition: definition}
	if err := s.reload(ctx); err != nil {
		return nil, err
	}
	if s.table == nil && definition == nil {
		return nil, syntax.Errorf(name.Pos, "the table %s does not exist; declare it above with CREATE TABLE, or write CREATE TABLE %[1]s AS SELECT …", s)
	}
	j.sinks = append(j.sinks, s)
	return s, nil
}

func (s *sink) reload(ctx context.Context) error {
	table, err := s.catalog.Load(ctx, s.ident)
	if err != nil && !errors.Is(err, lake.ErrNoTable) {
		return err
	}
	s.table = table
	return nil
}

func (s *sink) digest() string {
	d := s.definition
	sum := sha256.Sum256(fmt.Append(nil, d.Schema, d.Partitions, d.Order, d.Properties, d.Location))
	return fmt.Sprintf("%x", sum[:8])
}

func (j *Job) created(table *lake.Table) bool {
	return strings.EqualFold(table.Properties()[checkpoint.CreatedBy], j.Name)
}

// outdated tells a table that this job created from an earlier definition, and
// that has no rows: a job file is free to change until it commits one, and again
// after a rewind to the start.
func (j *Job) outdated(s *sink) bool {
	if s.table == nil || s.definition == nil || !j.created(s.table) || s.table.Properties()[definedAs] == s.digest() {
		return false
	}
	if s.state != nil && s.state.Empty && s.state.Previous != nil && s.state.Pending == nil {
		return s.table.Head() != nil && s.table.Head().ID == s.state.Previous.Snapshot && len(s.files) == 0
	}
	return len(s.table.Snapshots()) == 0 && (s.state == nil || s.state.Previous == nil && s.state.Pending == nil)
}

// forgetIfEmpty lets go of a table that a rewind emptied, once it has been dropped or made anew.
func (s *sink) forgetIfEmpty() {
	if s.state != nil && s.state.Empty && s.state.Pending == nil && (s.table == nil || s.table.UUID() != s.state.UUID) {
		*s.state = checkpoint.Sink{Name: s.state.Name}
	}
}

// schema is the sink's columns as they are, or will be created.
func (j *Job) schema(s *sink) *arrow.Schema {
	if s.definition != nil && (s.table == nil || j.outdated(s)) {
		return s.definition.Schema
	}
	return s.table.Schema()
}

// count is how many of a table's rows meet a condition.
func (j *Job) count(ctx context.Context, table *lake.Table, condition string) (int64, error) {
	where := " WHERE (" + condition + "\n)"
	filters := tableio.Filters(ctx, j.conn, "SELECT 1 FROM ("+tableio.StandIn(table.Schema(), 0, false)+")"+where, table.Schema())
	relation, err := tableio.Scan(ctx, j.conn, table, tableio.ScanOptions{Filter: filters[0]})
	if err != nil {
		return 0, err
	}
	defer relation.Close()
	return j.conn.Int(ctx, "SELECT count(*) FROM ("+relation.SQL+")"+where)
}

// admit checks that a table can be written, and more if the job has not written it yet.
func (j *Job) admit(s *sink) error {
	if s.table != nil {
		if err := s.table.CheckWritable(); err != nil {
			return err
		}
	}
	if s.table == nil || s.state.Previous != nil || s.state.Pending != nil {
		return nil
	}
	if _, marked := s.table.Properties()[checkpoint.MarkerKey(j.Name)]; marked {
		return checkpoint.Stopf("%s holds rows of job %s that %s knows nothing of: its checkpoints were lost, and going on would repeat rows. "+
			"Restore that table, and if the copy is an older one run `serac rewind`; or drop the job's tables to start over", s, j.Name, j.store.Ident())
	}
	if others := checkpoint.OtherJobs(s.table, j.Name); len(others) > 0 && s.state.UUID != s.table.UUID() && !j.session.Bool(session.SinkShared) {
		return checkpoint.Stopf("%s is written by the job %s, and %s would load the same rows again. If the job file was renamed, add SET 'pipeline.name' = '%[2]s'; "+
			"if both jobs are to write it, add SET 'sink.shared' = 'true'", s, others[0], j.Name)
	}
	if s.table.FormatVersion() < 2 {
		return checkpoint.Stopf("%s has Iceberg format 1, in which a job cannot detect a rollback; run ALTER TABLE %[1]s SET TBLPROPERTIES ('format-version' = '2')", s)
	}
	return nil
}

// ensure makes the table exist, with a column for everything that is written to it.
func (j *Job) ensure(ctx context.Context, s *sink) error {
	if err := s.reload(ctx); err != nil {
		return err
	}
	if s.forgetIfEmpty(); s.state != nil && s.state.Previous != nil {
		if _, err := j.check(ctx, s.String(), s.state, s.table); err != nil {
			return err
		}
	}
	if j.outdated(s) {
		if err := s.catalog.Drop(ctx, s.ident); err != nil {
			return err
		}
		s.table = nil
		s.forgetIfEmpty()
	}
	if s.table == nil {
		if err := j.create(ctx, s); err != nil {
			return err
		}
	}
	if s.state == nil {
		return nil
	}
	if err := j.admit(s); err != nil {
		return j.unlessOvertaken(ctx, err)
	}
	if s.state.UUID != s.table.UUID() {
		s.state.UUID, s.state.Fields = s.table.UUID(), nil
	}
	for _, w := range s.writers {
		if err := j.bind(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) create(ctx context.Context, s *sink) (err error) {
	if s.definition == nil {
		return checkpoint.Stopf("%s was dropped; create it again", s)
	}
	definition := *s.definition
	definition.Properties = map[string]string{checkpoint.CreatedBy: strings.ToLower(j.Name), definedAs: s.digest()}
	maps.Copy(definition.Properties, s.definition.Properties)
	if s.table, err = s.catalog.Create(ctx, s.ident, definition); errors.Is(err, lake.ErrTableExists) {
		s.table, err = s.catalog.Load(ctx, s.ident)
	}
	return err
}

// unlessOvertaken blames an odd table on a newer instance, if there is one.
func (j *Job) unlessOvertaken(ctx context.Context, cause error) error {
	overtaken, err := j.store.Overtaken(ctx)
	switch {
	case err != nil:
		return err
	case overtaken:
		return checkpoint.ErrFenced
	}
	return cause
}
