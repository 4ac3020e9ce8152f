package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
)

// filesPartition names the one partition that a source's files form.
const filesPartition = "files"

// A pendingFile has, or may have, input left.
type pendingFile struct {
	entry
	mark fileMark // Bytes is 0 if the file is new
	// before and share place the file in the run's progress, in stored bytes.
	before, share int64
}

func (m fileMark) holdsFor(s stamp) bool { return s == stamp{m.Size, m.Modified} }

func newMark(name string, consumed prefix, s stamp, end bool) fileMark {
	return fileMark{Name: name, prefix: consumed, Size: s.size, Modified: s.modified, End: end}
}

// label makes b the batch that ends at mark, with left stored bytes to go.
func (f *pendingFile) label(b *Batch, mark fileMark, left int64) {
	if mark.End {
		left = 0
	}
	b.Partition, b.Origin = filesPartition, f.name
	b.progress = f.before + f.share - min(max(left, 0), f.share)
	b.advance = func(p *position) { p.set(mark) }
}

type filePlan struct {
	pending   []pendingFile
	refreshed []fileMark
}

func (p *filePlan) total() int64 {
	if len(p.pending) == 0 {
		return 0
	}
	last := p.pending[len(p.pending)-1]
	return last.before + last.share
}

func (p *filePlan) add(e entry, mark fileMark) {
	share := e.size
	if _, compressed := splitExtension(e.location); !compressed && mark.Bytes < e.size {
		share -= mark.Bytes
	}
	p.pending = append(p.pending, pendingFile{e, mark, p.total(), share})
}

// planFiles puts the known files first, in their recorded order, and then the
// new ones. It checks all known files before any is read, so that a run is
// refused before it has written anything.
func planFiles(ctx context.Context, s *settings, start position) (*filePlan, error) {
	entries, err := listFiles(s)
	if err != nil && (len(start.Files) == 0 || !errors.Is(err, errNoFiles)) {
		return nil, err
	}
	byName := make(map[string]entry, len(entries))
	for _, e := range entries {
		byName[e.name] = e
	}
	plan := &filePlan{}
	for _, mark := range start.Files {
		e, ok := byName[mark.Name]
		if !ok {
			continue
		}
		if !mark.holdsFor(e.stamp) {
			if mark, err = recheck(ctx, s, e, mark); err != nil {
				return nil, e.explain(err)
			}
			plan.refreshed = append(plan.refreshed, mark)
		}
		if !mark.End {
			plan.add(e, mark)
		}
	}
	for _, e := range entries {
		if _, known := start.index[e.name]; !known && e.size > 0 {
			plan.add(e, fileMark{})
		}
	}
	return plan, nil
}

func (e entry) explain(err error) error { return fmt.Errorf("%s: %w", e.name, withoutPath(err)) }

// recheck returns the mark of a file whose size or time has changed, if what
// was read of it has not.
func recheck(ctx context.Context, s *settings, e entry, mark fileMark) (fileMark, error) {
	f, err := e.open()
	if err != nil {
		return mark, err
	}
	defer f.close()
	if s.formatOf(e.location) == formatParquet {
		_, err := parquetPrefix(ctx, f, mark)
		return newMark(e.name, mark.prefix, f.stamp, mark.End), err
	}
	t, err := openText(f.from(0), s.encoding)
	if err != nil {
		return mark, err
	}
	c := cutter{text: t, size: peekSize}
	err = c.verify(ctx, mark.prefix)
	return newMark(e.name, mark.prefix, f.stamp, c.atEnd() && len(c.buffer) == 0), err
}

func changedError(unit string, count int64) error {
	return fmt.Errorf("the file has changed within the part that the job has read, which ends at %s %d; "+
		"restore it, or give the new content a new file name to have all of it read as new input", unit, count)
}

// verify consumes the text up to a prefix, and checks that it is that prefix.
func (c *cutter) verify(ctx context.Context, want prefix) error {
	lastLine := want.Lines
	if want.Open {
		lastLine++
	}
	if err := c.skipTo(ctx, want.Bytes); err != nil {
		return err
	}
	if c.consumed != want {
		return changedError("line", lastLine)
	}
	c.fill(peekSize)
	if rest := bytes.TrimLeft(c.buffer, "\r"); want.Open && len(rest) > 0 && rest[0] != '\n' {
		return fmt.Errorf("line %d had no line break when the job read it as a whole record, and has since been continued; "+
			"put the new text on a line of its own, or load the file with a new job", lastLine)
	}
	return nil
}

func (p *pipeline) readFiles(ctx context.Context, pending []pendingFile) error {
	for i := range pending {
		if err := p.readFile(ctx, &pending[i]); err != nil {
			return pending[i].explain(err)
		}
	}
	return nil
}

func (p *pipeline) readFile(ctx context.Context, pending *pendingFile) error {
	f, err := pending.open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil // removed since the listing, which is as if before it
	} else if err != nil {
		return err
	}
	defer f.close()
	format := p.formatOf(pending.location)
	if format == formatParquet {
		return p.readParquet(ctx, pending, f)
	}
	var read atomic.Int64
	t, err := openText(countingReader{f.from(0), &read}, p.encoding)
	if err != nil {
		return err
	}
	in := &textInput{cutter: cutter{text: t, size: p.BatchBytes}, transcoded: t.transcoded, canGrow: true}
	if t.start >= 0 {
		in.size = int(min(int64(in.size), f.size+1)) // a small file needs only a small buffer
	}
	in.label = func(b *Batch, after prefix, end bool) {
		pending.label(b, newMark(pending.name, after, f.stamp, end), f.size-read.Load())
	}
	if ok, err := in.readHead(p.settings, format); !ok || err != nil {
		return err
	}
	switch mark := pending.mark; {
	case mark.Bytes == 0:
	case t.start >= 0 && mark.holdsFor(f.stamp):
		read.Store(t.start + mark.Bytes)
		in.text = countingReader{f.from(read.Load()), &read}
		in.buffer, in.consumed, in.err = nil, mark.prefix, nil
	default:
		if err := in.verify(ctx, mark.prefix); err != nil {
			return err
		}
	}
	if err = p.readRecords(ctx, in); errors.Is(err, errCompression) {
		return fmt.Errorf("after line %d, %w", in.consumed.Lines, err)
	}
	return err
}

// probeFiles checks the head of the first file that is not empty.
func probeFiles(ctx context.Context, s *settings) error {
	plan, err := planFiles(ctx, s, position{})
	if err != nil || len(plan.pending) == 0 {
		return err
	}
	first := plan.pending[0].entry
	if err := probeFile(ctx, s, first); err != nil {
		return first.explain(err)
	}
	return nil
}

func probeFile(ctx context.Context, s *settings, e entry) error {
	f, err := e.open()
	if err != nil {
		return err
	}
	defer f.close()
	format := s.formatOf(e.location)
	if format == formatParquet {
		return withParquet(ctx, s, f, func(*parquetFile) error { return nil })
	}
	t, err := openText(f.from(0), s.encoding)
	if err != nil {
		return err
	}
	in := &textInput{cutter: cutter{text: t, size: peekSize}}
	_, err = in.readHead(s, format)
	return err
}

// contextReader stops a long copy when its context ends.
type contextReader struct {
	io.Reader
	ctx context.Context
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
