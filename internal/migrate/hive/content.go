package hive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"serac/internal/input/sniff"
	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Progress is told which step is under way. A total of 0 means that DuckDB knows
// how far it is. Any goroutine may call it.
type Progress func(step string, done, total int64)

// ReadOptions say how a folder's files are read.
type ReadOptions struct {
	Text sniff.Options
	// InPlace takes only what a table can adopt.
	InPlace  bool
	Progress Progress
}

// Content is what some of a folder's files hold.
type Content struct {
	// Fields are the columns of all the files together, without those that only the paths give.
	Fields []arrow.Field
	Format sniff.Format
	Rows   int64
	Bytes  int64

	folder     *Folder
	conn       *duck.Conn
	opts       ReadOptions
	partitions []*Partition
	files      []*dataFile
	survey     *sniff.Survey     // nil for Parquet
	origins    map[string]string // for each lower-case dotted name, the file that gave its type
	dir        string
}

type dataFile struct {
	lake.FolderFile
	partition int
	footer    *lake.Footer
	local     string
}

// Read examines the files of some partitions: the footers of Parquet, or all of CSV and JSON.
func (f *Folder) Read(ctx context.Context, conn *duck.Conn, partitions []*Partition, opts ReadOptions) (c *Content, err error) {
	c = &Content{folder: f, conn: conn, opts: opts, partitions: partitions, origins: map[string]string{}}
	for i, p := range partitions {
		for _, file := range p.Files {
			c.files, c.Bytes = append(c.files, &dataFile{FolderFile: file, partition: i}), c.Bytes+file.Size
		}
	}
	if len(c.files) == 0 {
		return c, nil
	}
	c.Format, err = c.findFormat(ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case c.Format == sniff.Parquet:
		err = c.readFooters(ctx)
	case opts.InPlace:
		err = fmt.Errorf("%s is %s, and a table can adopt only Parquet; use serac migrate --copy, which rewrites the rows", c.files[0].Path,
			strings.ToUpper(string(c.Format)))
	default:
		err = c.readText(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close removes the local copies of files.
func (c *Content) Close() {
	if c.dir != "" {
		_ = os.RemoveAll(c.dir) // or it goes with the database's temporary folder
	}
}

// Notes tell the choices that were made in reading text.
func (c *Content) Notes() []string {
	if c.survey == nil {
		return nil
	}
	return c.survey.Notes
}

func (c *Content) progress(step string, done, total int64) {
	if c.opts.Progress != nil {
		c.opts.Progress(step, done, total)
	}
}

// findFormat goes by the files' extensions, or else by the first one's first bytes.
func (c *Content) findFormat(ctx context.Context) (sniff.Format, error) {
	var found sniff.Format
	var first string
	for _, file := range c.files {
		if name := map[string]string{".orc": "ORC", ".avro": "Avro"}[strings.ToLower(path.Ext(file.Name))]; name != "" {
			return "", unreadable(file, name)
		}
		switch format, _ := sniff.FormatOf(file.Name); {
		case found == "":
			found, first = format, file.Name
		case format != "" && format != found && c.opts.Text.Format == "":
			return "", fmt.Errorf("%s is %s, but %s is %s; move one of them out of the folder", file.Path, format, first, found)
		}
	}
	found = cmp.Or(c.opts.Text.Format, found)
	if found != "" {
		return found, nil
	}
	return c.formatByContent(ctx, c.files[0])
}

func (c *Content) formatByContent(ctx context.Context, file *dataFile) (sniff.Format, error) {
	head, err := c.folder.catalog.FirstBytes(ctx, file.FolderFile, 8)
	if err != nil {
		return "", err
	}
	for magic, name := range map[string]string{"ORC": "ORC", "Obj\x01": "Avro", "SEQ\x06": "a SequenceFile", "RCF\x01": "an RCFile"} {
		if rest, ok := bytes.CutPrefix(head, []byte(magic)); ok &&
			(name != "ORC" || bytes.ContainsFunc(rest, func(r rune) bool { return r < ' ' || r > '~' })) {
			return "", unreadable(file, name)
		}
	}
	switch _, packed := sniff.FormatOf(file.Name); {
	case bytes.HasPrefix(head, []byte("PAR1")):
		return sniff.Parquet, nil
	case packed != "":
		return "", fmt.Errorf("the name of %s does not say its format; give --from csv or --from json", file.Path)
	case bytes.HasPrefix(head, []byte("{")), bytes.HasPrefix(bytes.Join(bytes.Fields(head), nil), []byte("[{")):
		return sniff.JSONLines, nil
	}
	return sniff.CSV, nil
}

var errUnreadable = errors.New("which Serac cannot read; have Hive or Spark write the table as Parquet " +
	"(CREATE TABLE … STORED AS PARQUET AS SELECT …), and migrate that folder")

func unreadable(file *dataFile, format string) error {
	return fmt.Errorf("%s is %s, %w", file.Path, format, errUnreadable)
}

// each works on several files at once, since a remote one is mostly waiting.
func (c *Content) each(ctx context.Context, step string, work func(context.Context, *dataFile) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next, done atomic.Int64
	total := int64(len(c.files))
	for range min(16, total) {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < total && ctx.Err() == nil; i = next.Add(1) - 1 {
				if err := work(ctx, c.files[i]); err != nil {
					return err
				}
				c.progress(step, done.Add(1), total)
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (c *Content) readFooters(ctx context.Context) error {
	var shapes sync.Map // so that files which are alike share their columns
	err := c.each(ctx, "reading footers", func(ctx context.Context, file *dataFile) (err error) {
		file.footer, err = c.folder.catalog.ReadFooter(ctx, file.FolderFile)
		if err != nil {
			if _, named := c.formatByContent(ctx, file); errors.Is(named, errUnreadable) {
				return named
			}
			return err
		}
		first, _ := shapes.LoadOrStore(file.footer.Shape, file.footer)
		if first := first.(*lake.Footer); first != file.footer {
			file.footer.Fields, file.footer.Shape = first.Fields, first.Shape
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, group := range c.byShape() {
		for _, file := range group {
			c.Rows += file.footer.Rows
		}
		if file := group[0]; c.opts.InPlace && file.footer.Unfit != "" {
			return cannotAdopt(file, fmt.Errorf("%s, which Iceberg's readers cannot read in place", file.footer.Unfit))
		}
		c.Fields, err = c.merge(c.Fields, group[0].footer.Fields, "", group[0].Path)
		if err != nil {
			return err
		}
	}
	return nil
}

func cannotAdopt(file *dataFile, why error) error {
	return fmt.Errorf("%s cannot be adopted: %w; use serac migrate --copy, which rewrites the rows", file.Path, why)
}

func (c *Content) byShape() [][]*dataFile {
	return tableio.GroupBy(c.files, func(f *dataFile) string { return f.footer.Shape })
}

// fetch gives each file a local path.
func (c *Content) fetch(ctx context.Context) (err error) {
	if c.dir != "" {
		return nil
	}
	c.dir, err = os.MkdirTemp(c.conn.DB().TempDir(), "folder-")
	if err != nil {
		return err
	}
	return c.each(ctx, "fetching files", func(ctx context.Context, file *dataFile) (err error) {
		file.local, err = c.folder.catalog.Fetch(ctx, file.FolderFile, c.dir)
		return err
	})
}

func (c *Content) readText(ctx context.Context) error {
	if err := c.fetch(ctx); err != nil {
		return err
	}
	opts := c.opts.Text
	opts.Format = c.Format
	c.survey = sniff.New(opts)
	var done int64
	c.survey.Progress = func(bytes int64) {
		done += bytes
		c.progress("finding the types", done, c.Bytes)
	}
	for _, file := range c.files {
		if err := c.survey.Add(ctx, file.local, file.Path); err != nil {
			return err
		}
	}
	if err := c.survey.Finish(); err != nil {
		return err
	}
	c.Fields, c.Rows = sniff.Fields(c.survey.Columns), c.survey.Rows()
	return nil
}

// Omit leaves out the columns for which omit is true, as if no file had them.
func (c *Content) Omit(omit func(arrow.Field) bool) {
	c.Fields = slices.DeleteFunc(c.Fields, omit)
	if c.survey != nil {
		c.survey.Columns = slices.DeleteFunc(c.survey.Columns, func(column *sniff.Column) bool { return omit(column.Field()) })
	}
}
