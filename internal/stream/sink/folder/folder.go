// Package folder is the sink that adds files to Hive-style folders. A file gets its name and its bytes before its epoch is
// committed, so putting it in place a second time changes nothing.
//
// An entry of its parcels is a file's path within the folder, and the next of its bytes.
package folder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/encode"
	"serac/internal/table/filestore"
)

type folder struct {
	*sink.Outbox
	partitioning
	success *success // nil if no file marks a partition as whole
	files   filestore.Storage
	root    string

	extension   string
	format      encode.Format // nil for Parquet
	header      bool
	compression string
	fileBytes   int64

	stored    []encode.Column // those that are in the files
	row       encode.Row
	firstLine []byte
}

// Open implements sink.Open.
func Open(host *sink.Host, table *syntax.CreateTable) (sink.Sink, error) {
	f := &folder{Outbox: sink.NewOutbox(host, table, "filesystem")}
	o := f.Options
	f.root = o.Required("path", "the folder to write")
	if local, ok := filestore.LocalPath(f.root); ok {
		if !filepath.IsAbs(local) {
			local = filepath.Join(host.Dir, local)
		}
		var err error
		if f.root, err = filepath.Abs(local); err != nil {
			return nil, err
		}
	}
	o.Required("format", "which is 'parquet', 'csv' or 'json'")
	switch f.extension = o.Word("format", "parquet", "csv", "json"); f.extension {
	case "parquet":
		f.compression = o.Word("parquet.compression", "snappy", "zstd", "gzip", "uncompressed")
	case "csv":
		f.format, f.header = f.CSV("csv."), o.Bool("csv.header")
	case "json":
		f.format, f.extension = f.JSON("json.", "SQL", "ISO-8601"), "jsonl"
	}
	f.fileBytes = o.Size("sink.rolling-policy.file-size", 128<<20)
	// Every file ends with its epoch.
	for _, name := range []string{"rollover-interval", "check-interval", "inactivity-interval"} {
		o.Duration("sink.rolling-policy."+name, 0)
	}
	o.Accept("sink.shuffle-by-partition.enable")
	if o.Bool("auto-compaction") {
		o.Fail("auto-compaction", "files are never rewritten; remove this, and for fewer files set a longer 'execution.checkpointing.interval'")
	}
	f.nullName, f.success = o.Text("partition.default-name", "__HIVE_DEFAULT_PARTITION__"), readSuccess(o, host.Session.Zone())
	f.Where, f.Promise = "the folder "+o.Shown("path"), "exactly once, as "+strings.ToLower(o.Shown("format"))
	var err error
	if f.files, err = host.Session.Storage(o.Under("s3.", "gcs.", "adls.", "client.")); err != nil {
		o.Fail("path", "%v", err)
	}
	if table.Location != "" {
		o.Fail("", "its place is 'path'; remove LOCATION")
	}
	return f, o.Err()
}

func (f *folder) Attach(w *sink.Writer) (err error) {
	if err := cmp.Or(f.Plain(), f.OnlyAppends(w), f.Fit(w)); err != nil {
		return err
	}
	if f.success != nil && f.success.byWatermark && !w.Timed {
		return f.Options.Errorf(triggerOption, "the query's sources have no WATERMARK to tell a partition's end; add one, or use 'process-time'")
	}
	if f.stored != nil {
		return nil
	}
	if err := f.partitionBy(&f.Shape); err != nil {
		return err
	}
	f.Target = sink.Target{Option: "path", File: f.sampleFile()}
	if f.success != nil {
		if err := f.success.fit(f.Options, f.names); err != nil {
			return err
		}
	}
	f.stored = slices.DeleteFunc(slices.Clone(f.Columns), func(c encode.Column) bool { return slices.Contains(f.places, c.Index) })
	if len(f.stored) == 0 {
		return f.Options.Errorf("", "every column is in PARTITIONED BY, so its files would be empty; add another")
	}
	if f.format != nil {
		f.row, err = f.format.For(f.stored)
	}
	if err == nil && f.header {
		f.firstLine, err = f.format.(encode.CSV).Header(f.stored)
		f.firstLine = append(f.firstLine, '\n')
	}
	if err != nil {
		return f.Options.Errorf("format", "%v", err)
	}
	return nil
}

func (f *folder) Probe(ctx context.Context) error {
	local, ok := f.files.Local(f.root)
	if !ok {
		if _, _, err := f.files.Children(ctx, f.root); err != nil {
			return f.Hidden(fmt.Errorf("the sink %s: cannot list %s; check its 'path' and the store's login: %w", f, f.Where, err))
		}
		return nil
	}
	info, err := os.Stat(local)
	for ; errors.Is(err, fs.ErrNotExist); info, err = os.Stat(local) {
		local = filepath.Dir(local)
	}
	const mayWrite = 2
	if err == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	} else if err == nil {
		err = syscall.Access(local, mayWrite)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return f.Options.Errorf("path", "cannot write in %s: %v; name a folder that this user may write or make", f.Where, errno)
	}
	return err
}

// Prepare adds the success files that are due, after the rows that they speak for.
func (f *folder) Prepare(ctx context.Context, completeThrough string) error {
	if f.success == nil {
		f.State.Unmarked, f.State.Due = nil, noTime
		return f.Outbox.Prepare(ctx, completeThrough)
	}
	whole, next := f.success.due(f.State.Unmarked, completeThrough, f.Draft.Ended && !f.State.Withheld)
	err := f.Pack(sink.Rows{}, func(p *sink.Packer) error {
		for _, partition := range whole {
			p.Add([]byte(partition+f.success.name), nil)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, partition := range whole {
		delete(f.State.Unmarked, partition)
	}
	f.State.Due = next
	return f.Outbox.Prepare(ctx, completeThrough)
}

func (f *folder) Publish(ctx context.Context, conn *duck.Conn) error {
	for len(f.State.Outbox) > 0 {
		if err := f.place(ctx, conn, f.State.Outbox[0]); err != nil {
			return f.Hidden(err)
		}
		f.Delivered()
	}
	return nil
}

// place puts a parcel's files together, and then each in its folder.
func (f *folder) place(ctx context.Context, conn *duck.Conn, parcel checkpoint.Parcel) error {
	dir, err := os.MkdirTemp(conn.DB().TempDir(), "files")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // its parent goes with the process
	var paths []string
	drafts := map[string]string{}
	err = f.Unpack(ctx, parcel, func(entry [][]byte) error {
		path := string(entry[0])
		if drafts[path] == "" {
			paths, drafts[path] = append(paths, path), filepath.Join(dir, strconv.Itoa(len(paths)))
		}
		file, err := os.OpenFile(drafts[path], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return err
		}
		_, err = file.Write(entry[1])
		return errors.Join(err, file.Close())
	})
	for i := 0; err == nil && i < len(paths); i++ {
		to := filestore.Join(f.root, paths[i])
		if err = f.files.Place(ctx, drafts[paths[i]], to); err == nil && f.Inherited(parcel) {
			f.files.RemoveDrafts(to)
		}
	}
	return err
}

func (*folder) Close() {}
