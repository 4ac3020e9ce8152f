package job

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
)

// OpenWindows says what an epoch does about provisional rows.
type OpenWindows int

const (
	// LeaveOpen writes none, and leaves those that the sinks hold.
	LeaveOpen OpenWindows = iota
	// RenewOpen writes the open windows again, if the sinks hold them.
	RenewOpen
	// WriteOpen writes them, with any unfinished last lines, because the input has ended.
	WriteOpen
)

// Retract has the epoch in hand take back the provisional rows.
func (j *Job) Retract() {
	for _, s := range j.Sinks {
		s.Retract()
	}
	for _, s := range j.Streams {
		s.State.Unfinished, s.State.Digest = 0, ""
	}
	j.State.Ended, j.State.Early = false, false
}

// renewLater has the epoch in hand write a sink's provisional rows again, if the sinks hold those.
func (j *Job) renewLater(s sink.Sink) {
	if !slices.Contains(j.stale, s) {
		j.stale = append(j.stale, s)
	}
}

func (j *Job) writeOpen(ctx context.Context, open OpenWindows) error {
	stale := j.stale
	j.stale = nil
	switch open {
	case RenewOpen:
		return j.renewProvisional(ctx, j.Sinks)
	case WriteOpen:
		return j.writeProvisional(ctx)
	}
	return j.renewProvisional(ctx, stale)
}

// writeProvisional writes the open windows, and last lines that may be half
// written, to files of their own. Nothing else may be staged.
func (j *Job) writeProvisional(ctx context.Context) error {
	work := context.WithoutCancel(ctx)
	j.Retract()
	for _, s := range j.Streams {
		s.State.Unfinished, s.State.Digest = int64(len(s.unfinished)), s.unfinishedDigest()
		if err := j.reject(work, s, s.unfinished); err != nil {
			return err
		}
	}
	for _, s := range j.Sinks {
		if _, err := j.RedoProvisional(ctx, s, nil); err != nil {
			return err
		}
	}
	j.State.Ended = true
	return nil
}

// renewProvisional writes the open windows again, if the sinks hold them. Unfinished lines stay as they are.
func (j *Job) renewProvisional(ctx context.Context, sinks []sink.Sink) error {
	for _, s := range sinks {
		if !j.State.HasProvisional() || len(j.QueriesInto(s)) == 0 {
			continue
		}
		if _, err := j.RedoProvisional(ctx, s, nil); err != nil {
			return err
		}
	}
	return nil
}

// RedoProvisional replaces a sink's provisional rows with its queries' open
// windows, and counts those of the new rows whose bounds are within some ranges. An epoch may do so once.
func (j *Job) RedoProvisional(ctx context.Context, s sink.Sink, within []eventtime.Range) (rows int64, err error) {
	work := context.WithoutCancel(ctx)
	s.Retract()
	j.stale = slices.DeleteFunc(j.stale, func(other sink.Sink) bool { return other == s })
	for _, q := range j.QueriesInto(s) {
		if may, err := j.mayBeProvisional(ctx, q); err != nil {
			return 0, err
		} else if !may {
			continue
		}
		if err := j.Engine.Provisional(work, q.Result()); err != nil {
			return 0, err
		}
		if within != nil {
			if rows, err = q.Writer.CountWithin(work, within); err != nil {
				return 0, err
			}
		}
	}
	if err := j.flush(ctx, s, true); err != nil {
		return 0, err
	}
	if table, ok := s.(*iceberg.Sink); ok && table.State != nil && table.State.Provisional != nil {
		open := j.OpenRows(table)
		open.Files, open.Values = table.State.Provisional.Files, table.State.Provisional.Values
		table.State.Provisional = open
	}
	return rows, nil
}

// mayBeProvisional is false if a query's provisional row could replace another, which taking it back would not restore.
func (j *Job) mayBeProvisional(ctx context.Context, q *Query) (bool, error) {
	if !q.Waits() || q.Into == nil || len(q.Into.Sink.KeyColumns()) == 0 {
		return true, nil
	}
	s := q.Into.Sink
	if shared := len(s.Writers) > 1; q.Overwrites() || shared || !q.Windowed() {
		return !q.Overwrites() && !shared, nil
	}
	err := j.Retry(ctx, "read "+s.String(), func(ctx context.Context) error {
		if err := s.Ensure(ctx); err != nil {
			return err
		}
		return s.NoteForeign(ctx, j.Conn)
	})
	open := eventtime.Always
	_, open.From = q.Result().OpenRows(q.Closed())
	return !slices.ContainsFunc(s.State.ForeignBounds, open.Overlaps), err
}

// OpenRows describes a table's provisional rows by their windows' bounds, where
// those tell them from every other row of it.
func (j *Job) OpenRows(s *iceberg.Sink) *checkpoint.Rows {
	var rows *checkpoint.Rows
	for _, w := range j.writersOf(s) {
		q := w.query
		if q == nil {
			return &checkpoint.Rows{Optional: true}
		}
		column, from := q.Result().OpenRows(q.Closed())
		if column < 0 || !q.Windowed() || !q.Into.StoresUnchanged(column) || len(checkpoint.OtherJobs(s.Table, j.Name)) > 0 {
			return &checkpoint.Rows{}
		}
		own := &checkpoint.Rows{Field: q.Into.Field(column), Ranges: []eventtime.Range{{From: from, To: eventtime.Forever}}}
		if rows != nil && (rows.Field != own.Field || !slices.Equal(rows.Ranges, own.Ranges)) {
			return &checkpoint.Rows{}
		}
		rows = own
	}
	return rows
}

func (s *Stream) unfinishedDigest() string {
	if len(s.unfinished) == 0 {
		return ""
	}
	digest := sha256.New()
	for _, r := range s.unfinished {
		digest.Write(fmt.Appendf(nil, "%q %d %q\n", r.Origin, r.Offset, r.Raw))
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}
