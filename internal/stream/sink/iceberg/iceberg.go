// Package iceberg is the sink that is an Iceberg table. It creates the table, follows its
// columns by field id, writes data files, and publishes each epoch's exactly once.
package iceberg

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
	"serac/internal/stream/sink"
	"serac/internal/table/lake"
)

// Sink is an Iceberg table that the job declares or writes.
type Sink struct {
	Name
	sink.Tally
	takenOut, takingOut int64 // by the epochs that are published, and by the one that is being
	Pos                 syntax.Pos
	Definition          *lake.Definition // nil if the job only inserts into it
	Writers             []*Writer

	Table *lake.Table      // as last seen; nil while it does not exist
	State *checkpoint.Sink // nil if nothing writes it
	// Remove and Erasure are what the epoch in hand will publish beside its new files.
	Remove  []checkpoint.Rows
	Erasure *checkpoint.Erasure

	host *sink.Host
	draft
}

// New loads nothing yet. definition may be nil.
func New(host *sink.Host, name Name, at syntax.Pos, definition *lake.Definition) *Sink {
	return &Sink{Name: name, Pos: at, Definition: definition, host: host}
}

// Resume implements sink.Sink.
func (s *Sink) Resume(draft *checkpoint.Checkpoint) {
	s.State = nil
	if len(s.Writers) == 0 {
		return
	}
	if draft.Sinks[s.Key()] == nil {
		draft.Sinks[s.Key()] = &checkpoint.Sink{Name: s.Parts()}
	}
	s.State = draft.Sinks[s.Key()]
	s.State.Gone = false
	s.forgetIfEmpty()
}

// TakesResults tells whether a query writes the table.
func (s *Sink) TakesResults() bool {
	return slices.ContainsFunc(s.Writers, func(w *Writer) bool { return w.Kind == "" })
}

// Fit checks that the table can take what is written to it.
func (s *Sink) Fit() error {
	for _, w := range s.Writers {
		if err := s.admit(); err != nil {
			return err
		}
		if w.Kind == Mirror { // the table takes its columns
			continue
		}
		if _, _, err := w.Fit(); err != nil {
			return err
		}
	}
	return s.checkKey()
}

// Explain implements sink.Sink.
func (s *Sink) Explain() string {
	if s.Table != nil {
		return s.String()
	}
	var partitions []string
	for _, p := range s.Definition.Partitions {
		partitions = append(partitions, p.String())
	}
	if len(partitions) == 0 {
		return s.String() + " (will be created)"
	}
	return s.String() + " (will be created, partitioned by " + strings.Join(partitions, ", ") + ")"
}

// definedAs is the table property that holds a digest of the definition from which a job created a table.
const definedAs = "serac.definition"

// Reload loads the table, if it exists.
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
	text := fmt.Append(nil, d.Schema, d.Partitions, d.Order, d.Properties, d.Location)
	if len(d.Key) > 0 { // a table that an earlier release made must keep its digest
		text = fmt.Append(text, d.Key)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

func (s *Sink) created() bool {
	return strings.EqualFold(s.Table.Properties()[checkpoint.CreatedBy], s.host.Name)
}

// Outdated tells a table that this job created from an earlier definition, and
// that has no rows: a job file is free to change until it commits one, and again
// after a rewind to the start.
func (s *Sink) Outdated() bool {
	if s.Table == nil || s.Definition == nil || !s.created() || s.Table.Properties()[definedAs] == s.digest() {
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
func (s *Sink) Schema() *arrow.Schema {
	if s.Definition != nil && (s.Table == nil || s.Outdated()) {
		return s.Definition.Schema
	}
	return s.Table.Schema()
}

// admit checks that a table can be written, and more if the job has not written it yet.
func (s *Sink) admit() error {
	if s.Table != nil {
		if err := s.Table.CheckWritable(); err != nil {
			return err
		}
	}
	if s.Table == nil || s.State.Previous != nil || s.State.Pending != nil {
		return nil
	}
	if _, marked := s.Table.Properties()[checkpoint.MarkerKey(s.host.Name)]; marked {
		return checkpoint.Stopf("%s holds rows of job %s that %s knows nothing of: its checkpoints were lost, and going on would repeat rows. "+
			"Restore that table, and if the copy is an older one run `serac rewind`; or drop the job's tables to start over",
			s, s.host.Name, s.host.Store.Ident())
	}
	if others := checkpoint.OtherJobs(s.Table, s.host.Name); len(others) > 0 && s.State.UUID != s.Table.UUID() &&
		!s.host.Session.Bool(session.SinkShared) {
		return checkpoint.Stopf("%s is written by the job %s, and %s would load the same rows again. "+
			"If the job file was renamed, add SET 'pipeline.name' = '%[2]s'; "+
			"if both jobs are to write it, add SET 'sink.shared' = 'true'", s, others[0], s.host.Name)
	}
	if s.Table.FormatVersion() < 2 {
		return checkpoint.Stopf("%s has Iceberg format 1, in which a job cannot detect a rollback; "+
			"run ALTER TABLE %[1]s SET TBLPROPERTIES ('format-version' = '2')", s)
	}
	return nil
}

// Ensure makes the table exist, with a column for everything that is written to it.
func (s *Sink) Ensure(ctx context.Context) error {
	if err := s.Reload(ctx); err != nil {
		return err
	}
	s.forgetIfEmpty()
	if s.State != nil && s.State.Previous != nil {
		if err := s.Check(ctx); err != nil {
			return err
		}
	}
	if s.Outdated() {
		if err := s.Catalog.Drop(ctx, s.Ident); err != nil {
			return err
		}
		s.Table = nil
		s.forgetIfEmpty()
	}
	if s.Table == nil {
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	if s.State == nil {
		return nil
	}
	if err := s.admit(); err != nil {
		return s.host.UnlessOvertaken(ctx, err)
	}
	if err := s.checkKey(); err != nil {
		return err
	}
	if s.State.UUID != s.Table.UUID() {
		s.State.UUID, s.State.Fields = s.Table.UUID(), nil
	}
	if s.Mirrored() {
		table, err := checkpoint.Reshaped(s.Table, s.columns)
		if err == nil {
			s.Table = table
		}
		return err
	}
	for _, w := range s.Writers {
		if err := w.bind(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sink) create(ctx context.Context) (err error) {
	if s.Definition == nil {
		return checkpoint.Stopf("%s was dropped; create it again", s)
	}
	definition := *s.Definition
	definition.Properties = map[string]string{checkpoint.CreatedBy: strings.ToLower(s.host.Name), definedAs: s.digest()}
	maps.Copy(definition.Properties, s.Definition.Properties)
	s.Table, err = s.Catalog.Create(ctx, s.Ident, definition)
	if errors.Is(err, lake.ErrTableExists) {
		s.Table, err = s.Catalog.Load(ctx, s.Ident)
	}
	return err
}

// Encode spells data files as a checkpoint stores them.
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
