package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"
	"syscall"

	"serac/internal/input/decode"
)

// filesPartition names the one partition that a source's files form.
const filesPartition = "files"

// A pendingFile has, or may have, input left.
type pendingFile struct {
	entry
	index int      // of its mark, or -1 until it has one
	mark  fileMark // Bytes is 0 if the file is new
	// head is the text up to the end of the first record.
	head []byte
	// before and share place the file in the run's progress, in stored bytes.
	before, share int64
}

func (m fileMark) holdsFor(s stamp) bool { return s == stamp{m.Size, m.Modified} }

func (f *pendingFile) markAt(consumed prefix, s stamp, end bool) fileMark {
	return fileMark{
		Name: f.name, Gone: f.held != nil, prefix: consumed, fingerprint: fingerprintOf(f.head[:min(int64(len(f.head)), consumed.Bytes)]),
		Size: s.size, Modified: s.modified, End: end,
	}
}

// A fileReader reads what each look at the files finds: once, or for as long as it follows them.
type fileReader struct {
	*pipeline
	files     *tracker
	submitted int64 // the progress of the last batch
	// barren has the files that gave no record. They get no mark, and are left alone until they change.
	barren map[string]stamp
	// unfinished has the files whose last line has been reported.
	unfinished map[string]stamp
	// due has the files in which the last look found input left.
	due map[string]stamp
}

func openFiles(ctx context.Context, p *pipeline) (Reader, error) {
	r := &fileReader{pipeline: p, files: newTracker(p.settings, p.position.Files), barren: map[string]stamp{}, unfinished: map[string]stamp{}}
	first, err := r.files.look(ctx)
	if err != nil {
		return nil, err
	}
	r.files.opened, r.files.stalled = true, func() { p.setDrained(false) }
	r.measure(first)
	p.partition = filesPartition
	p.start(ctx, func(ctx context.Context) error {
		defer r.files.release(func(witness) bool { return true })
		return r.produce(ctx, first)
	})
	return r, nil
}

func (r *fileReader) produce(ctx context.Context, sc *scan) (err error) {
	waiting := outage{settings: r.settings, subject: "its files"}
	for moves := 0; ; sc, err = r.files.look(ctx) {
		before := r.submitted
		if err == nil {
			err = r.readScan(ctx, sc)
		}
		if moves++; err == nil || r.submitted > before {
			moves = 0
		}
		if err == nil && r.monitor > 0 && r.files.folderGone {
			err = errNoFolder
		}
		r.setDrained(err == nil)
		switch cause := passing(err); {
		case errors.Is(err, errMoved) && moves < maxRelistings:
			continue
		case r.monitor == 0, err != nil && cause == "":
			return err
		case err == nil:
			waiting.end()
		default:
			waiting.note(cause)
		}
		if err := sleep(ctx, r.monitor); err != nil {
			return err
		}
	}
}

// passing describes a fault that a later look may not find, or else returns "".
func passing(err error) string {
	if fault, ok := errors.AsType[unreadable](err); ok {
		return strings.Replace(err.Error(), fault.Error(), fault.cause.Error()+"; later files wait until it is whole or removed", 1)
	}
	if errors.Is(err, errNoFolder) {
		return "the folder of 'path' is gone"
	}
	if _, ok := errors.AsType[syscall.Errno](err); ok || errors.Is(err, errMoved) {
		return err.Error()
	}
	return ""
}

// measure places the files of a scan in the run's progress. New input ends being caught up
// here, since a large file may be copied or checked for long before its first batch.
func (r *fileReader) measure(sc *scan) {
	total, due, news := r.submitted, map[string]stamp{}, false
	for i := range sc.pending {
		f := &sc.pending[i]
		due[f.name], news = f.stamp, news || r.due[f.name] != f.stamp
		f.before, f.share = total, f.size
		if _, compressed := splitExtension(f.location); !compressed && f.mark.Bytes < f.size {
			f.share -= f.mark.Bytes
		}
		total += f.share
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total, r.due, r.drained = total, due, r.drained && !news
}

func (r *fileReader) readScan(ctx context.Context, sc *scan) error {
	r.measure(sc)
	for _, loss := range sc.losses {
		r.logf("%s", loss.what)
		lost := &pendingFile{index: loss.mark, mark: r.files.marks[loss.mark], before: r.submitted}
		lost.name, lost.mark.Gone = lost.mark.Name, true
		b := &Batch{workspace: r.takeWorkspace(), unit: "line", Rejects: []Reject{{Offset: lost.mark.lastLine() + 1, Raw: []byte{}, Reason: loss.what}}}
		r.label(b, lost, lost.mark, 0)
		if err := r.submit(ctx, b, noWork); err != nil {
			return err
		}
	}
	barren := map[string]stamp{}
	for i := range sc.pending {
		f := &sc.pending[i]
		if r.monitor == 0 && r.unfinished[f.name] == f.stamp {
			continue
		}
		if f.index >= 0 || r.barren[f.name] != f.stamp || f.age() < 2*quietTime {
			if err := r.readFile(ctx, sc, f); err != nil {
				return f.explain(err)
			}
		}
		if f.index < 0 && f.age() > quietTime {
			barren[f.name] = f.stamp
		}
	}
	r.barren = barren
	return nil
}

// label makes b the batch that ends at mark, with left stored bytes to go.
func (r *fileReader) label(b *Batch, f *pendingFile, mark fileMark, left int64) {
	if mark.End {
		left = 0
	}
	r.submitted = f.before + f.share - min(max(left, 0), f.share)
	b.Partition, b.Origin, b.progress = filesPartition, f.name, r.submitted
	if b.Unfinished {
		r.unfinished[f.name] = stamp{mark.Size, mark.Modified}
		return
	}
	t := r.files
	if f.index < 0 {
		f.index = len(t.marks)
	}
	t.marks = setMark(t.marks, f.index, mark)
	changes := map[int]fileMark{f.index: mark}
	for i := range t.unsaved {
		changes[i] = t.marks[i]
	}
	clear(t.unsaved)
	b.advance = func(p *position) {
		for i, mark := range changes {
			p.set(int64(i), mark)
		}
	}
}

func (r *fileReader) readFile(ctx context.Context, sc *scan, pending *pendingFile) error {
	f, err := r.files.open(ctx, pending.entry)
	if err != nil {
		return err
	}
	defer f.close()
	if pending.head, err = f.head(r.settings); err != nil {
		return err
	}
	// A new file has no mark to show that it was truncated and written again since the
	// listing. Its copy must then be read first, or those rows would be late.
	if !pending.mark.fits(pending.head) || pending.index < 0 && f.stamp != pending.stamp && sc.overtaken() {
		return errMoved
	}
	if format := r.formatOf(pending.location); format == formatParquet {
		err = r.readParquet(ctx, pending, f)
	} else if err = r.readText(ctx, pending, f, format); err == nil && r.monitor > 0 && f.local != nil && pending.index >= 0 {
		r.files.keep(pending.index, f)
	}
	if isChanged(err) {
		r.files.release(func(w witness) bool { return w.mark == pending.index })
		return errMoved
	}
	return err
}

// newInput decides what the end of a file means.
func (s *settings) newInput(e entry, f *file, t *text) *textInput {
	in := &textInput{cutter: cutter{text: t, size: s.BatchBytes}, transcoded: t.transcoded, followed: s.monitor > 0}
	if t.start >= 0 {
		in.size = int(min(int64(in.size), f.size+1)) // a small file needs only a small buffer
	}
	r, rotated := parseRotation(e.name)
	rotated = e.outside || rotated && r.suffixed && r.tag != "" && path.Ext(r.live) != ""
	_, compressed := splitExtension(e.location)
	quiet := f.age() > quietTime
	// A writer may go on for a moment in a file that has been rotated, but no longer.
	in.canGrow = !rotated || !quiet
	in.needsBreak = in.followed && s.store == nil && (rotated || !compressed)
	in.growing = in.needsBreak && !quiet
	return in
}

func (r *fileReader) readText(ctx context.Context, pending *pendingFile, f *file, format string) error {
	var read atomic.Int64
	t, err := openText(countingReader{f.from(0), &read}, r.encoding)
	if err != nil {
		return err
	}
	in := r.newInput(pending.entry, f, t)
	in.label = func(b *Batch, after prefix, end bool) {
		mark := pending.markAt(after, f.stamp, end)
		mark.Document = in.document
		r.label(b, pending, mark, f.size-read.Load())
	}
	if ok, err := in.readHead(r.settings, format); !ok || err != nil {
		return err
	}
	if pending.mark.Bytes > 0 { // a file is read on as it was begun
		in.document = pending.mark.Document
	}
	pending.head = in.throughFirstRecord(pending.head)
	switch mark := pending.mark; {
	case mark.Bytes == 0:
	case t.start >= 0 && t.start+mark.Bytes <= f.size: // the scan has checked the prefix
		read.Store(t.start + mark.Bytes)
		in.text, in.size = countingReader{f.from(read.Load()), &read}, int(min(int64(in.size), f.size-read.Load()+1))
		in.buffer, in.consumed, in.err = nil, mark.prefix, nil
		err = in.checkLastLine()
	default:
		err = in.verify(ctx, mark.prefix)
	}
	if err != nil {
		return err
	}
	if err = r.readRecords(ctx, in); errors.Is(err, errCompression) {
		return fmt.Errorf("after line %d, %w", in.consumed.Lines, err)
	}
	if in.waiting && f.age() > quietTime && r.unfinished[pending.name] != f.stamp {
		r.unfinished[pending.name] = f.stamp
		if in.document.Is {
			r.logf("%s ends before its JSON is closed, and the rest is read once it comes", pending.name)
		} else {
			r.logf("%s ends in a record with no line break, which is read once it has one", pending.name)
		}
	}
	return err
}

// throughFirstRecord cuts a file's head after its first record.
func (in *textInput) throughFirstRecord(head []byte) []byte {
	if in.document.Is {
		if start, end := new(decode.Document).Next(head); end > start {
			return head[:end]
		}
		return head
	}
	rest := head
	if in.layout != nil {
		rest = head[min(in.layout.Start, len(head)):]
	}
	_, rest, _ = bytes.Cut(bytes.TrimLeft(rest, " \t\r\n"), []byte("\n"))
	return head[:len(head)-len(rest)]
}

// probeFiles checks the head of the first file that is not empty.
func probeFiles(ctx context.Context, s *settings) error {
	s.Log = nil
	t := newTracker(s, nil)
	sc, err := t.look(ctx)
	if err != nil || len(sc.pending) == 0 {
		return err
	}
	first := sc.pending[0].entry
	if err := t.probe(ctx, first); err != nil && (s.monitor == 0 || errors.Is(err, fs.ErrPermission) || passing(err) == "") {
		return first.explain(err)
	}
	return nil
}

func (t *tracker) probe(ctx context.Context, e entry) error {
	f, err := t.open(ctx, e)
	if err != nil {
		return err
	}
	defer f.close()
	format := t.formatOf(e.location)
	if format == formatParquet {
		return withParquet(ctx, t.settings, f, func(*parquetFile) error { return nil })
	}
	text, err := openText(f.from(0), t.encoding)
	if err != nil {
		return err
	}
	_, err = t.newInput(e, f, text).readHead(t.settings, format)
	return err
}
