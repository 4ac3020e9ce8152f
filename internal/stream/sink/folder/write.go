package folder

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/sql/duck"
	"serac/internal/stream/sink"
	"serac/internal/table/filestore"
)

const chunkBytes = 4 << 20

// writing is one parcel of files in the making.
type writing struct {
	*folder
	*sink.Packer
	stem  string
	named int
	times map[string]time.Time // of the partitions that it adds to
}

func (f *folder) Write(ctx context.Context, rows sink.Rows) error {
	if f.Withholds(rows) {
		return nil
	}
	w := &writing{folder: f, stem: newStem(f.Epoch()), times: map[string]time.Time{}}
	sql := "SELECT *, " + f.valuesSQL() + " AS serac_partition FROM (" + f.Select(rows.Writer, rows.SQL) + ")"
	err := f.Pack(rows, func(p *sink.Packer) error {
		if w.Packer = p; f.format == nil {
			return w.parquet(ctx, sql)
		}
		return w.text(ctx, sql)
	})
	if err != nil || f.success == nil {
		return err
	}
	maps.Copy(w.times, f.State.Unmarked)
	f.State.Unmarked = w.times
	return nil
}

// enter gives the folder of the partition with some values, as valuesSQL spells them.
func (w *writing) enter(spelled string) (string, error) {
	partition, values, err := w.partitionOf(spelled)
	if err == nil && w.success != nil {
		w.times[partition], err = w.success.timeOf(values)
	}
	if err != nil {
		return "", w.Stopf("%v", err)
	}
	return partition, nil
}

func (w *writing) newFile(partition string) []byte {
	w.named++
	return fmt.Appendf(nil, "%s%s-%04d.%s", partition, w.stem, w.named, w.extension)
}

// newStem starts the names of some files. The epoch in it tells which of them a rewind has made stale.
func newStem(epoch int64) string {
	return fmt.Sprintf("part-%08d-%s", epoch, strings.ToLower(rand.Text()[:16]))
}

// sampleFile is the File of its sink.Target.
func (f *folder) sampleFile() string {
	partition := ""
	for _, name := range f.names {
		partition += escape(name) + "=/"
	}
	w := &writing{folder: f, stem: newStem(1)}
	return filestore.Join(f.root, string(w.newFile(partition)))
}

// textFile is a partition's latest.
type textFile struct {
	partition   string
	path, lines []byte
	size        int64
}

func (w *writing) text(ctx context.Context, sql string) error {
	open, buffered := map[string]*textFile{}, 0
	flush := func(files ...*textFile) {
		for _, file := range files {
			if len(file.lines) > 0 {
				w.Add(file.path, file.lines)
			}
			buffered, file.lines = buffered-len(file.lines), nil
		}
	}
	err := sink.Each(ctx, w.Host.Conn, sql, func(columns []arrow.Array, row int) (err error) {
		spelled := columns[len(columns)-1].(*array.String).Value(row)
		file := open[spelled]
		if file == nil {
			file = &textFile{}
			if file.partition, err = w.enter(spelled); err != nil {
				return err
			}
			open[strings.Clone(spelled)] = file
		}
		before := len(file.lines)
		if file.path == nil || file.size >= w.fileBytes {
			flush(file)
			before, file.path, file.lines, file.size = 0, w.newFile(file.partition), slices.Clone(w.firstLine), 0
		}
		if file.lines, err = w.row(file.lines, columns, row); err != nil {
			return w.Stopf("%v", err)
		}
		file.lines = append(file.lines, '\n')
		file.size, buffered = file.size+int64(len(file.lines)-before), buffered+len(file.lines)-before
		if buffered >= chunkBytes {
			flush(slices.Collect(maps.Values(open))...)
		}
		return nil
	})
	flush(slices.Collect(maps.Values(open))...)
	return err
}

// parquet has DuckDB write a folder for each partition, named by a digest, since its own spelling of values is not Hive's.
func (w *writing) parquet(ctx context.Context, sql string) error {
	conn := w.Host.Conn
	partitions, err := conn.Strings(ctx, "SELECT p, md5(p) FROM (SELECT DISTINCT serac_partition AS p FROM ("+sql+")) ORDER BY p")
	if err != nil {
		return err
	}
	dir := filepath.Join(conn.DB().TempDir(), w.stem)
	defer func() { _ = os.RemoveAll(dir) }() // its parent goes with the process
	var items []string
	for _, column := range w.stored {
		items = append(items, sink.Value(column.Index)+" AS "+duck.Ident(column.Name))
	}
	err = conn.Exec(ctx, fmt.Sprintf("COPY (SELECT %s, md5(serac_partition) AS serac_folder FROM (%s)) TO %s "+
		"(FORMAT parquet, COMPRESSION %s, PARTITION_BY serac_folder)", strings.Join(items, ", "), sql, duck.Literal(dir), w.compression))
	if err != nil {
		return err
	}
	for _, found := range partitions {
		partition, err := w.enter(found[0])
		if err != nil {
			return err
		}
		written := filepath.Join(dir, "serac_folder="+found[1])
		files, err := os.ReadDir(written)
		for i := 0; err == nil && i < len(files); i++ {
			err = w.copy(filepath.Join(written, files[i].Name()), w.newFile(partition))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writing) copy(from string, path []byte) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	for {
		chunk, err := io.ReadAll(io.LimitReader(file, chunkBytes))
		if err != nil || len(chunk) == 0 {
			return err
		}
		w.Add(path, chunk)
	}
}
