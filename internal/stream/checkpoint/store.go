package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// CreatedBy is the table property that names the job that created a table.
const CreatedBy = "serac.created-by"

// Namespace holds a job's own tables.
func Namespace(job string) []string { return []string{namespacePrefix + job} }

// Store is a job's checkpoint table. Each snapshot holds one checkpoint, as the
// file checkpoint.json beside the files of its open windows and positions. So a job needs no
// local disk, and no cleaner takes its state for orphans.
type Store struct {
	catalog     *lake.Catalog
	job         string
	dir         string
	table       *lake.Table // nil until it exists
	marker      *Marker     // of the checkpoint that the next one replaces
	stateFileIn map[string]string
	written     map[string]lake.DataFile // by name, for the commit in hand
}

const (
	namespacePrefix = "job_"
	tableName       = "checkpoints"
	recordName      = "checkpoint.json"
)

// Open returns a job's store. Files of open windows pass through the local folder dir.
func Open(catalog *lake.Catalog, job, dir string) *Store {
	return &Store{catalog: catalog, job: job, dir: dir, stateFileIn: map[string]string{}, written: map[string]lake.DataFile{}}
}

// Ident is the checkpoint table's name.
func (s *Store) Ident() lake.Ident {
	return lake.Ident{Namespace: Namespace(s.job), Name: tableName}
}

// Catalog is the one that has the checkpoint table.
func (s *Store) Catalog() *lake.Catalog { return s.catalog }

// JobOf names the job whose checkpoint table has this name.
func JobOf(id lake.Ident) (job string, ok bool) {
	if len(id.Namespace) != 1 || id.Name != tableName {
		return "", false
	}
	return strings.CutPrefix(id.Namespace[0], namespacePrefix)
}

// Table is the version of the checkpoint table that was last seen, or nil.
func (s *Store) Table() *lake.Table { return s.table }

// Dir is the local folder for files of open windows.
func (s *Store) Dir() string { return s.dir }

// Latest reads the newest checkpoint, which the next Commit replaces. It is nil
// for a job that has none.
func (s *Store) Latest(ctx context.Context) (*Checkpoint, error) {
	table, err := s.catalog.Load(ctx, s.Ident())
	if errors.Is(err, lake.ErrNoTable) {
		s.table, s.marker = nil, nil
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found := Look(table, s.job)
	s.table, s.marker = table, found.Marker
	if s.marker == nil && table.Head() == nil {
		return nil, nil
	}
	if s.marker != nil {
		if decision, _ := descent(found); decision == Done {
			if c, err := s.At(ctx, table.Head()); err != nil || c.Nonce == s.marker.Nonce {
				return c, err
			}
		}
	}
	return nil, s.tampered()
}

func (s *Store) tampered() error {
	return Stopf("%s was changed by something other than the job. Undo that with CALL system.set_current_snapshot; "+
		"to take the job back, use `serac rewind`", s.Ident())
}

// At reads the checkpoint that a snapshot of the table holds.
func (s *Store) At(ctx context.Context, snapshot *lake.Snapshot) (*Checkpoint, error) {
	if err := s.Fetch(ctx, snapshot, []string{recordName}); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(s.dir, recordName))
	if err != nil {
		return nil, err
	}
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > Format {
		return nil, Stopf("job %s was last run by a newer Serac (checkpoint format %d; this one reads up to %d); upgrade Serac", s.job,
			version.Format, Format)
	}
	c := new(Checkpoint)
	if version.Format == 1 {
		c, err = readFormat1(data)
	} else {
		err = json.Unmarshal(data, c)
	}
	if err != nil {
		return nil, s.unreadable(err)
	}
	maps.Copy(s.stateFileIn, c.StateFileIn)
	if err := s.loadPositions(ctx, snapshot, c); err != nil {
		return nil, err
	}
	return c, nil
}

func (s *Store) unreadable(err error) error {
	return Stopf("the checkpoint in %s cannot be read: %v", s.Ident(), err)
}

// loadPositions makes the positions of a checkpoint that was just read whole.
func (s *Store) loadPositions(ctx context.Context, snapshot *lake.Snapshot, c *Checkpoint) error {
	files := c.positionFiles()
	var names []string
	for name, content := range files {
		if content == nil { // an upgrade makes them in memory
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	if err := s.Fetch(ctx, snapshot, names); err != nil {
		return err
	}
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(s.dir, name))
		if err != nil {
			return err
		}
		files[name] = content
	}
	for _, source := range c.Sources {
		if err := errors.Join(source.Start.Load(files), source.Position.Load(files)); err != nil {
			return s.unreadable(err)
		}
	}
	return nil
}

// Commit makes one attempt to commit a checkpoint, whose new files of open
// windows are in Dir. After an error other than ErrFenced or a *Stop, call it
// again with the same checkpoint: the attempt may have landed.
func (s *Store) Commit(ctx context.Context, c *Checkpoint, completeThrough string) error {
	c.Format, c.DuckDB = Format, duck.Version()
	if s.table == nil {
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	table, err := s.table.Reload(ctx)
	if errors.Is(err, lake.ErrNoTable) {
		return s.tampered()
	} else if err != nil {
		return err
	}
	switch decision, _ := Decide(Look(table, s.job), Sink{UUID: s.table.UUID(), Previous: s.marker}, c.Epoch, c.Nonce); decision {
	case Done:
	case Publish:
		s.table = table
		change, err := s.arrange(ctx, c)
		if err != nil {
			return err
		}
		change = stamp(change, c, completeThrough)
		change.Summary[ReadKey] = strconv.FormatInt(c.Totals().Read(), 10)
		table, err = table.Commit(ctx, change)
		if errors.Is(err, lake.ErrConflict) {
			clear(s.written) // whoever came first may have removed them as orphans
			return err
		} else if err != nil {
			return err
		}
	case Superseded:
		return ErrFenced
	default:
		return s.tampered()
	}
	s.table, s.marker = table, Look(table, s.job).Marker
	return s.Discard()
}

// Discard forgets the files of the commit in hand.
func (s *Store) Discard() error {
	clear(s.written)
	if err := os.RemoveAll(s.dir); err != nil {
		return err
	}
	return os.Mkdir(s.dir, 0o700)
}

func (s *Store) create(ctx context.Context) (err error) {
	definition := lake.Definition{Schema: partSchema, Properties: map[string]string{CreatedBy: strings.ToLower(s.job)}}
	s.table, err = s.catalog.Create(ctx, s.Ident(), definition)
	if errors.Is(err, lake.ErrTableExists) {
		s.table, err = s.catalog.Load(ctx, s.Ident())
	}
	if err != nil {
		return fmt.Errorf("cannot create %s: %w", s.Ident(), err)
	}
	return nil
}

// Overtaken tells whether the table holds a newer checkpoint than the one this store last read or wrote.
func (s *Store) Overtaken(ctx context.Context) (bool, error) {
	table, err := s.catalog.Load(ctx, s.Ident())
	if errors.Is(err, lake.ErrNoTable) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	marker := Look(table, s.job).Marker
	return marker != nil && (s.marker == nil || marker.Epoch > s.marker.Epoch), nil
}

// stamp adds an epoch's summary and marker to a change.
func stamp(change lake.Change, c *Checkpoint, completeThrough string) lake.Change {
	change.Summary = map[string]string{
		JobKey: c.Job, EpochKey: strconv.FormatInt(c.Epoch, 10), CompleteThroughKey: completeThrough,
	}
	if c.Operation != "" {
		change.Summary[OperationKey] = c.Operation
	}
	key, epoch, nonce := MarkerKey(c.Job), c.Epoch, c.Nonce
	change.Properties = func(snapshot lake.Snapshot) map[string]string {
		marker, _ := json.Marshal(Marker{epoch, nonce, snapshot.Sequence, snapshot.ID}) // it is plain data
		return map[string]string{key: string(marker)}
	}
	return change
}
