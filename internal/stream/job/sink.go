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

// TableName is where an Iceberg table is.
type TableName struct {
	Catalog *lake.Catalog
	Ident   lake.Ident
}

func (j *Job) tableName(name syntax.Name) (n TableName, err error) {
	n.Catalog, n.Ident, err = j.Session.Resolve(name)
	return n, err
}

func (n TableName) Parts() []string {
	return slices.Concat([]string{n.Catalog.Name()}, n.Ident.Namespace, []string{n.Ident.Name})
}

func (n TableName) Key() string { return strings.ToLower(strings.Join(n.Parts(), ".")) }

// String is the name as a user would type it.
func (n TableName) String() string {
	parts := n.Parts()
	if n.Catalog.Name() == lake.DefaultCatalog {
		parts = parts[1:]
	}
	for i, part := range parts {
		parts[i] = tableio.QuoteIfNeeded(part)
	}
	return strings.Join(parts, ".")
}

// Sink is an Iceberg table that the job declares or writes.
type Sink struct {
	TableName
	Pos        syntax.Pos
	Definition *lake.Definition // nil if the job only inserts into it
	Writers    []*Writer

	Table *lake.Table      // as last seen; nil while it does not exist
	State *checkpoint.Sink // nil if nothing writes it
	// What the epoch in hand will publish.
	files   []lake.DataFile
	Remove  []checkpoint.Rows
	Erasure *checkpoint.Erasure
	// What this run has published.
	Added, Provisional int64
}

// definedAs is the table property that holds a digest of the definition from which a job created a table.
const definedAs = "serac.definition"

func (j *Job) FindSink(name TableName) *Sink {
	if i := slices.IndexFunc(j.Sinks, func(s *Sink) bool { return s.Key() == name.Key() }); i >= 0 {
		return j.Sinks[i]
	}
	return nil
}

// addSink finds or adds a table. As with IF NOT EXISTS, its first definition holds.
func (j *Job) addSink(ctx context.Context, name syntax.Name, definition *lake.Definition) (*Sink, error) {
	resolved, err := j.tableName(name)
	if err != nil {
		return nil, err
	}
	if s := j.FindSink(resolved); s != nil {
		return s, nil
	}
	s := &Sink{TableName: resolved, Pos: name.Pos, Definition: definition}
	if err := s.Reload(ctx); err != nil {
		return nil, err
	}
	if s.Table == nil && definition == nil {
		return nil, syntax.Errorf(name.Pos, "the table %s does not exist; declare it above with CREATE TABLE, or write CREATE TABLE %[1]s AS SELECT …", s)
	}
	j.Sinks = append(j.Sinks, s)
	return s, nil
}

func (s *Sink) Reload(ctx context.Context) error {
	table, err := s.Catalog.Load(ctx, s.Ident)
	if err != nil && !errors.Is(err, lake.ErrNoTable) {
		return err
	}
	s.Table = table
	return nil
}

func (s *Sink) digest() string {
	d := s.Definition
	sum := sha256.Sum256(fmt.Append(nil, d.Schema, d.Partitions, d.Order, d.Properties, d.Location))
	return fmt.Sprintf("%x", sum[:8])
}

func (j *Job) created(table *lake.Table) bool {
	return strings.EqualFold(table.Properties()[checkpoint.CreatedBy], j.Name)
}

// outdated tells a table that this job created from an earlier definition, and
// that has no rows: a job file is free to change until it commits one, and again
// after a rewind to the start.
func (j *Job) outdated(s *Sink) bool {
	if s.Table == nil || s.Definition == nil || !j.created(s.Table) || s.Table.Properties()[definedAs] == s.digest() {
		return false
	}
	if s.State != nil && s.State.Empty && s.State.Previous != nil && s.State.Pending == nil {
		return s.Table.Head() != nil && s.Table.Head().ID == s.State.Previous.Snapshot && len(s.files) == 0
	}
	return len(s.Table.Snapshots()) == 0 && (s.State == nil || s.State.Previous == nil && s.State.Pending == nil)
}

// forgetIfEmpty lets go of a table that a rewind emptied, once it has been dropped or made anew.
func (s *Sink) forgetIfEmpty() {
	if s.State != nil && s.State.Empty && s.State.Pending == nil && (s.Table == nil || s.Table.UUID() != s.State.UUID) {
		*s.State = checkpoint.Sink{Name: s.State.Name}
	}
}

// Schema is the sink's columns as they are, or will be created.
func (j *Job) Schema(s *Sink) *arrow.Schema {
	if s.Definition != nil && (s.Table == nil || j.outdated(s)) {
		return s.Definition.Schema
	}
	return s.Table.Schema()
}

// CountRows is how many of a table's rows meet a condition.
func (j *Job) CountRows(ctx context.Context, table *lake.Table, condition string) (int64, error) {
	where := " WHERE (" + condition + "\n)"
	filters := tableio.Filters(ctx, j.Conn, "SELECT 1 FROM ("+tableio.StandIn(table.Schema(), 0, false)+")"+where, table.Schema())
	relation, err := tableio.Scan(ctx, j.Conn, table, tableio.ScanOptions{Filter: filters[0]})
	if err != nil {
		return 0, err
	}
	defer relation.Close()
	return j.Conn.Int(ctx, "SELECT count(*) FROM ("+relation.SQL+")"+where)
}

// admit checks that a table can be written, and more if the job has not written it yet.
func (j *Job) admit(s *Sink) error {
	if s.Table != nil {
		if err := s.Table.CheckWritable(); err != nil {
			return err
		}
	}
	if s.Table == nil || s.State.Previous != nil || s.State.Pending != nil {
		return nil
	}
	if _, marked := s.Table.Properties()[checkpoint.MarkerKey(j.Name)]; marked {
		return checkpoint.Stopf("%s holds rows of job %s that %s knows nothing of: its checkpoints were lost, and going on would repeat rows. "+
			"Restore that table, and if the copy is an older one run `serac rewind`; or drop the job's tables to start over", s, j.Name, j.Store.Ident())
	}
	if others := checkpoint.OtherJobs(s.Table, j.Name); len(others) > 0 && s.State.UUID != s.Table.UUID() && !j.Session.Bool(session.SinkShared) {
		return checkpoint.Stopf("%s is written by the job %s, and %s would load the same rows again. If the job file was renamed, add SET 'pipeline.name' = '%[2]s'; "+
			"if both jobs are to write it, add SET 'sink.shared' = 'true'", s, others[0], j.Name)
	}
	if s.Table.FormatVersion() < 2 {
		return checkpoint.Stopf("%s has Iceberg format 1, in which a job cannot detect a rollback; run ALTER TABLE %[1]s SET TBLPROPERTIES ('format-version' = '2')", s)
	}
	return nil
}

// EnsureTable makes the table exist, with a column for everything that is written to it.
func (j *Job) EnsureTable(ctx context.Context, s *Sink) error {
	if err := s.Reload(ctx); err != nil {
		return err
	}
	if s.forgetIfEmpty(); s.State != nil && s.State.Previous != nil {
		if _, err := j.check(ctx, s.String(), s.State, s.Table); err != nil {
			return err
		}
	}
	if j.outdated(s) {
		if err := s.Catalog.Drop(ctx, s.Ident); err != nil {
			return err
		}
		s.Table = nil
		s.forgetIfEmpty()
	}
	if s.Table == nil {
		if err := j.create(ctx, s); err != nil {
			return err
		}
	}
	if s.State == nil {
		return nil
	}
	if err := j.admit(s); err != nil {
		return j.UnlessOvertaken(ctx, err)
	}
	if s.State.UUID != s.Table.UUID() {
		s.State.UUID, s.State.Fields = s.Table.UUID(), nil
	}
	for _, w := range s.Writers {
		if err := j.bind(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) create(ctx context.Context, s *Sink) (err error) {
	if s.Definition == nil {
		return checkpoint.Stopf("%s was dropped; create it again", s)
	}
	definition := *s.Definition
	definition.Properties = map[string]string{checkpoint.CreatedBy: strings.ToLower(j.Name), definedAs: s.digest()}
	maps.Copy(definition.Properties, s.Definition.Properties)
	if s.Table, err = s.Catalog.Create(ctx, s.Ident, definition); errors.Is(err, lake.ErrTableExists) {
		s.Table, err = s.Catalog.Load(ctx, s.Ident)
	}
	return err
}

// UnlessOvertaken blames an odd table on a newer instance, if there is one.
func (j *Job) UnlessOvertaken(ctx context.Context, cause error) error {
	overtaken, err := j.Store.Overtaken(ctx)
	switch {
	case err != nil:
		return err
	case overtaken:
		return checkpoint.ErrFenced
	}
	return cause
}

func Encode(table *lake.Table, files []lake.DataFile) (encoded [][]byte, err error) {
	for _, file := range files {
		data, err := table.EncodeFile(file)
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, data)
	}
	return encoded, nil
}
