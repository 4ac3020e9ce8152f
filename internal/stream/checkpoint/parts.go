package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"serac/internal/table/lake"
)

// A row of the checkpoint table is one part of a named file. We write each file
// as a data file of its own, so that a checkpoint shares those that did not
// change. Reading goes by rows, and so survives another engine's compaction.
var partSchema = arrow.NewSchema([]arrow.Field{
	{Name: "name", Type: arrow.BinaryTypes.String},
	{Name: "size", Type: arrow.PrimitiveTypes.Int64},
	{Name: "start", Type: arrow.PrimitiveTypes.Int64},
	{Name: "bytes", Type: arrow.BinaryTypes.Binary},
}, nil)

const partBytes = 4 << 20

// Fetch copies named files of a snapshot into Dir.
func (s *Store) Fetch(ctx context.Context, snapshot *lake.Snapshot, names []string) error {
	plan, err := s.table.Plan(ctx, snapshot, lake.Filter{})
	if err != nil {
		return err
	}
	missing := map[string]int64{} // bytes; -1 until the first part gives the size
	for _, name := range names {
		missing[name] = -1
		if err := os.WriteFile(filepath.Join(s.dir, name), nil, 0o600); err != nil {
			return err
		}
	}
	files := lake.FilesOf(plan.Tasks)
	slices.SortFunc(files, func(a, b lake.DataFile) int { return cmp.Compare(a.Bytes(), b.Bytes()) }) // the record is small
	for _, file := range files {
		if name, known := s.stateFileIn[file.Path()]; len(missing) > 0 && (!known || missing[name] != 0) {
			if err := s.extract(ctx, file, missing); err != nil {
				return err
			}
		}
	}
	for name := range missing {
		return Stopf("%s has lost rows of %s, so the job cannot resume from it. Use `serac rewind` to go back to an earlier epoch",
			s.Ident(), name)
	}
	return nil
}

// extract writes a data file's parts of the missing files, and notes if it holds exactly one whole file.
func (s *Store) extract(ctx context.Context, file lake.DataFile, missing map[string]int64) error {
	reader, err := s.table.ReadFile(ctx, file)
	if err != nil {
		return err
	}
	defer reader.Release()
	rest := map[string]int64{} // of each name here, the bytes that are elsewhere
	for reader.Next() {
		batch := reader.RecordBatch()
		if !slices.EqualFunc(batch.Schema().Fields(), partSchema.Fields(), func(a, b arrow.Field) bool { return a.Type.ID() == b.Type.ID() }) {
			return s.tampered()
		}
		for i := range int(batch.NumRows()) {
			name, size := strings.Clone(batch.Column(0).(*array.String).Value(i)), batch.Column(1).(*array.Int64).Value(i)
			part := batch.Column(3).(*array.Binary).Value(i)
			if _, seen := rest[name]; !seen {
				rest[name] = size
			}
			rest[name] -= int64(len(part))
			if missing[name] == 0 {
				continue
			}
			if err := writeAt(filepath.Join(s.dir, name), part, batch.Column(2).(*array.Int64).Value(i)); err != nil {
				return err
			}
			if missing[name] < 0 {
				missing[name] = size
			}
			missing[name] -= int64(len(part))
			if missing[name] == 0 {
				delete(missing, name)
			}
		}
	}
	if err := reader.Err(); err != nil {
		return err
	}
	for name, elsewhere := range rest {
		if len(rest) == 1 && elsewhere == 0 {
			s.stateFileIn[file.Path()] = name
		}
	}
	return nil
}

func writeAt(path string, part []byte, offset int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(part, offset)
	return errors.Join(err, f.Close())
}

// arrange plans the change after which the table holds exactly a checkpoint's files.
func (s *Store) arrange(ctx context.Context, c *Checkpoint) (change lake.Change, err error) {
	live, err := s.table.Files(ctx)
	if err != nil {
		return change, err
	}
	needed, kept := c.StateFiles(), map[string]string{}
	var inherited []string // the files to take out of data files that are not ours
	for _, name := range needed {
		_, err := os.Stat(filepath.Join(s.dir, name))
		if err != nil && !slices.ContainsFunc(live, func(f lake.DataFile) bool { return s.stateFileIn[f.Path()] == name }) {
			inherited = append(inherited, name)
		}
	}
	if err := s.fetchAll(ctx, inherited); err != nil {
		return change, err
	}
	inMemory := c.positionFiles()
	needed = append(needed, slices.Sorted(maps.Keys(inMemory))...)
	for _, file := range live {
		if i := slices.Index(needed, s.stateFileIn[file.Path()]); i >= 0 {
			kept[file.Path()] = needed[i]
			needed = slices.Delete(needed, i, i+1)
		} else {
			change.Remove = append(change.Remove, file)
		}
	}
	for _, name := range append(needed, recordName) {
		file, done := s.written[name]
		if !done && name == recordName { // it comes last, when the others have their places
			c.StateFileIn = maps.Clone(kept)
			inMemory[name], _ = json.Marshal(c) // it is plain data
		}
		if !done {
			file, err = s.upload(ctx, name, inMemory[name])
			if err != nil {
				return change, err
			}
		}
		s.written[name], kept[file.Path()] = file, name
		change.Add = append(change.Add, file)
	}
	s.stateFileIn = kept
	return change, nil
}

// fetchAll fetches files of the head, and leaves none of them half written.
func (s *Store) fetchAll(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	err := s.Fetch(ctx, s.table.Head(), names)
	for _, name := range names {
		if err != nil {
			_ = os.Remove(filepath.Join(s.dir, name)) // it may not have been made
		}
	}
	return err
}

// upload writes a named file as a data file. One with no content is in Dir.
func (s *Store) upload(ctx context.Context, name string, content []byte) (lake.DataFile, error) {
	if content != nil {
		return s.writeParts(ctx, name, bytes.NewReader(content), int64(len(content)))
	}
	f, err := os.Open(filepath.Join(s.dir, name))
	if err != nil {
		return lake.DataFile{}, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return lake.DataFile{}, err
	}
	return s.writeParts(ctx, name, f, info.Size())
}

func (s *Store) writeParts(ctx context.Context, name string, f io.Reader, size int64) (lake.DataFile, error) {
	parts := func(yield func(arrow.RecordBatch, error) bool) {
		builder := array.NewRecordBuilder(memory.DefaultAllocator, partSchema)
		defer builder.Release()
		buffer := make([]byte, min(partBytes, size))
		for start := int64(0); start < size; start += partBytes {
			part := buffer[:min(partBytes, size-start)]
			if _, err := io.ReadFull(f, part); err != nil {
				yield(nil, err)
				return
			}
			builder.Field(0).(*array.StringBuilder).Append(name)
			builder.Field(1).(*array.Int64Builder).Append(size)
			builder.Field(2).(*array.Int64Builder).Append(start)
			builder.Field(3).(*array.BinaryBuilder).Append(part)
			if !yield(builder.NewRecordBatch(), nil) {
				return
			}
		}
	}
	reader := array.ReaderFromIter(partSchema, parts)
	defer reader.Release()
	files, err := s.table.WriteRecords(ctx, reader, size)
	if err != nil {
		return lake.DataFile{}, err
	}
	return files[0], nil
}
