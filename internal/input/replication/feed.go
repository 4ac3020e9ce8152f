package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
)

// A Fault is what no new connection would mend. Its message says what will.
type Fault struct{ error }

// Lasts tells those who do not know this package.
func (Fault) Lasts() {}

// Faultf makes a Fault.
func Faultf(format string, args ...any) error { return Fault{fmt.Errorf(format, args...)} }

// CopyAgain ends the message of a Fault that says that some of the log is lost.
const CopyAgain = "No change is skipped in silence: run it once with --copy-again, which copies every table again"

// Head is embedded in the head of a connector's positions.
type Head struct {
	connector.Tag
	// Changes is how many have been read. They are the offsets.
	Changes int64 `json:"changes,omitempty"`
	// AsOf is the server's time when it logged the last of them, or was known to have no more.
	AsOf time.Time `json:"as_of,omitzero"`
}

// A Feed is the Reader of a database. Its connector gives it changes as the log has them, and it cuts
// those into a batch for each table. Only the last batch of a cut between transactions moves the position,
// and the others are Open. But for the Reader's methods and Report, it is for the goroutine that produces.
type Feed[H any] struct {
	*connector.Pipeline
	Options *Options
	// Held says that some table is ahead of the log, so that no cut may let an epoch end.
	Held bool

	changes  int64
	gathered []*lines // in the order of their first change
	byLayout map[*Layout]*lines
	bytes    int
	since    time.Time // of the first of them
	entries  map[int64]any
	open     bool
	started  chan struct{}

	// The pipeline's lock guards the rest.
	head, covered, committed H
	standing                 connector.Standing
	told                     []string
	afterLast                func(H)
}

// lines are one table's changes that are in no batch yet.
type lines struct {
	layout  *Layout
	text    []byte
	changes int64
}

// NewFeed starts at a position, with its head and the number of changes that that has.
func NewFeed[H any](o *Options, at *connector.Position, head H, changes int64) *Feed[H] {
	f := &Feed[H]{
		Options: o, changes: changes, head: head, covered: head, committed: head, started: make(chan struct{}),
		byLayout: map[*Layout]*lines{}, entries: map[int64]any{}, standing: connector.Standing{Retained: -1},
	}
	f.Pipeline = connector.NewPipeline(o.Settings, at, &f.head)
	f.Partition, f.Covered = "log", func() { f.covered = f.head }
	return f
}

// Run calls connect, once the first position is committed, and again after any error but a Fault.
// Each call goes on where the last one was cut off.
func (f *Feed[H]) Run(ctx context.Context, connect func(ctx context.Context, connected func()) error) {
	f.Start(ctx, func(ctx context.Context) error {
		select {
		case <-f.started:
		case <-ctx.Done():
			return ctx.Err()
		}
		outage := connector.Outage{Settings: f.Settings, Subject: "the database"}
		for failures := 1; ; failures++ {
			err := connect(ctx, func() { outage.End(); failures = 1 })
			if _, fault := errors.AsType[Fault](err); fault || err == nil || ctx.Err() != nil {
				return err
			}
			if f.Options.Shadow != nil || f.Options.Bounded() && failures == boundedAttempts {
				return errors.New(f.Options.Hide(err))
			}
			if err := outage.BackOff(ctx, f.Options.Hide(err)); err != nil {
				return err
			}
		}
	})
}

// boundedAttempts is how often a run that ends by itself connects. Its next run loses nothing.
const boundedAttempts = 9

// Committed implements connector.Reader.
func (f *Feed[H]) Committed() {
	f.Lock()
	f.committed = f.covered
	head, last := f.committed, f.afterLast
	select {
	case <-f.started:
	default:
		close(f.started)
	}
	f.Unlock()
	if last != nil {
		last(head)
	}
}

// AfterLast has each later call of Committed pass its head on. It is for a run that has read to its end, and hung up.
func (f *Feed[H]) AfterLast(confirm func(H)) {
	f.Lock()
	defer f.Unlock()
	f.afterLast = confirm
}

// Durable is the head of the last position that is in a checkpoint. The server may forget the log before it.
func (f *Feed[H]) Durable() H {
	f.Lock()
	defer f.Unlock()
	return f.committed
}

// Report changes what Standing gives.
func (f *Feed[H]) Report(change func(*connector.Standing)) {
	f.Lock()
	defer f.Unlock()
	change(&f.standing)
}

// Watch keeps the Standing's figures fresh until ctx ends, also while the job takes no batch. ask measures them for a head.
func (f *Feed[H]) Watch(ctx context.Context, ask func(context.Context, H) (connector.Standing, error)) {
	var level time.Time // when nothing was left to read
	for pause := time.Duration(0); connector.Sleep(ctx, pause) == nil; pause = watchEvery {
		now, err := ask(ctx, f.Durable())
		if err != nil { // the reader tells of an outage
			continue
		}
		if now.LagBytes == 0 {
			level = time.Now()
		}
		f.Report(func(s *connector.Standing) {
			s.LagBytes, s.Lag, s.Retained = now.LagBytes, min(now.Lag, time.Since(level).Truncate(time.Second)), now.Retained
		})
	}
}

const watchEvery = 2 * time.Second

// Standing implements connector.DatabaseReader.
func (f *Feed[H]) Standing() connector.Standing {
	f.Lock()
	defer f.Unlock()
	return f.standing
}

// Partitions has the log as the only one.
func (f *Feed[H]) Partitions() []connector.PartitionState {
	standing := f.Standing()
	return []connector.PartitionState{{Name: f.Partition, Lag: standing.LagBytes, CaughtUp: standing.LagBytes == 0 && standing.Copying == nil}}
}

// Tell logs a line, unless this run has before. Any goroutine may call it.
func (f *Feed[H]) Tell(line string) {
	f.Lock()
	known := slices.Contains(f.told, line)
	if !known {
		f.told = append(f.told, line)
	}
	f.Unlock()
	if !known {
		f.Logf("%s", line)
	}
}

// Note has the next position hold an entry, which is plain data that nothing changes afterwards.
func (f *Feed[H]) Note(number int, entry any) { f.entries[int64(number)] = entry }

// Change adds one: write appends its line, or the two of an update, each with its line feed.
func (f *Feed[H]) Change(layout *Layout, write func(text []byte) []byte) {
	l := f.linesOf(layout)
	before := len(l.text)
	l.text = write(l.text)
	l.changes++
	f.bytes += len(l.text) - before
}

// Announce has a mirror take a table's new columns, although no row may have them. The table's earlier layouts are not used again.
func (f *Feed[H]) Announce(layout *Layout) { f.linesOf(layout) }

func (f *Feed[H]) linesOf(layout *Layout) *lines {
	l := f.byLayout[layout]
	if l == nil {
		if len(f.gathered) == 0 {
			f.since = time.Now()
		}
		l = &lines{layout: layout}
		f.gathered, f.byLayout[layout] = append(f.gathered, l), l
	}
	return l
}

// Truncate adds the removal of all of a table's rows.
func (f *Feed[H]) Truncate(layout *Layout) {
	f.Change(layout, func(text []byte) []byte { return append(decode.AppendOp(text, decode.Truncate), '\n') })
}

// maxAge is how long changes wait for others.
const maxAge = 50 * time.Millisecond

// Due tells, between transactions, whether to Cut.
func (f *Feed[H]) Due() bool {
	return f.open && !f.Held || f.bytes >= f.BatchBytes/2 || len(f.gathered) > 0 && time.Since(f.since) >= maxAge
}

// Full tells, within a transaction, whether to Spill.
func (f *Feed[H]) Full() bool { return f.bytes >= f.BatchBytes }

// Unsent tells whether a Cut would have anything to give, beside its head.
func (f *Feed[H]) Unsent() bool { return len(f.gathered) > 0 || len(f.entries) > 0 || f.open }

// Spill submits the changes so far, as batches that are Open.
func (f *Feed[H]) Spill(ctx context.Context) error {
	gathered := f.gathered
	f.gathered, f.bytes = nil, 0
	clear(f.byLayout)
	for _, l := range gathered {
		if err := f.submit(ctx, l.layout, l.text, l.changes, false); err != nil {
			return err
		}
	}
	return nil
}

// Cut submits the changes so far, which end a transaction. head gives the position after so many changes in all.
func (f *Feed[H]) Cut(ctx context.Context, head func(changes int64) H) error {
	if err := f.Spill(ctx); err != nil || f.Held {
		return err
	}
	next, entries := head(f.changes), f.entries
	f.entries, f.open = map[int64]any{}, false
	b := f.NewDraft("change")
	b.Partition, b.Origin = f.Partition, f.Partition
	b.Advance = func(list *connector.List) {
		f.head = next
		for number, entry := range entries {
			list.Set(number, entry)
		}
	}
	return f.Submit(ctx, b, nil)
}

func (f *Feed[H]) submit(ctx context.Context, layout *Layout, text []byte, changes int64, fresh bool) error {
	b, first := f.NewDraft("change"), f.changes+1
	f.changes, f.open = f.changes+changes, true
	if b.Scratch != layout {
		var err error
		if b.Decoder, err = decode.New(layout.schema, layout.values); err != nil {
			return Faultf("%s: %v", layout.name, err)
		}
		b.Scratch = layout
	}
	text = slices.Grow(text, decode.Padding)
	b.Partition, b.Origin, b.Shape, b.Fresh, b.Open = f.Partition, layout.name, layout.shape, fresh, true
	if !layout.lines.Logged {
		b.Leave = func() { buffers.Put(&text) }
	}
	return f.Submit(ctx, b, func(d *decode.Decoder) error {
		d.TabbedLines(&layout.lines, text, first)
		for _, note := range d.Substitutions() {
			f.Tell("warning: " + layout.name + "." + note)
		}
		return nil
	})
}
