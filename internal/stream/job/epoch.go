package job

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// EnsureTables creates what the job declares. A new job does this only when it
// first has something to write, so that a misconfigured one leaves nothing behind.
func (j *Job) EnsureTables(ctx context.Context) error {
	for _, n := range j.namespaces {
		err := j.Retry(ctx, "create a namespace", func(ctx context.Context) error {
			if err := n.catalog.CreateNamespace(ctx, n.name, n.properties); !errors.Is(err, lake.ErrNamespaceExists) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, s := range j.Sinks {
		if err := j.Retry(ctx, "create "+s.String(), func(ctx context.Context) error { return j.EnsureTable(ctx, s) }); err != nil {
			return err
		}
	}
	return nil
}

// Flush writes a sink's staged rows to data files, in its present schema and
// partitioning, and returns them. The epoch in hand will publish them.
func (j *Job) Flush(ctx context.Context, s *Sink, prefix string) (files []lake.DataFile, err error) {
	for _, w := range s.Writers {
		if w.rows == 0 {
			continue
		}
		err := j.Retry(ctx, "write to "+s.String(), func(ctx context.Context) error {
			if err := j.EnsureTable(ctx, s); err != nil {
				return err
			}
			written, err := w.flush(ctx, prefix)
			files = append(files, written...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	s.files = append(s.files, files...)
	return files, nil
}

// Retract has the epoch in hand take back the provisional rows.
func (j *Job) Retract() {
	for _, s := range j.Sinks {
		s.retract()
	}
	for _, s := range j.Streams {
		s.State.Unfinished, s.State.Digest = 0, ""
	}
	j.State.Ended, j.State.Early = false, false
}

func (s *Sink) retract() {
	if s.State != nil && s.State.Provisional != nil {
		s.Remove, s.State.Provisional = append(s.Remove, *s.State.Provisional), nil
	}
}

func (j *Job) writeOpen(ctx context.Context, open OpenWindows) error {
	switch open {
	case RenewOpen:
		return j.renewProvisional(ctx)
	case WriteOpen:
		return j.writeProvisional(ctx)
	}
	return nil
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
func (j *Job) renewProvisional(ctx context.Context) error {
	for _, s := range j.Sinks {
		if !j.State.HasProvisional() || !s.TakesResults() {
			continue
		}
		if _, err := j.RedoProvisional(ctx, s, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sink) TakesResults() bool {
	return slices.ContainsFunc(s.Writers, func(w *Writer) bool { return w.Query != nil })
}

// RedoProvisional replaces a sink's provisional rows with its queries' open
// windows, and counts those of the new rows that are within some bounds.
func (j *Job) RedoProvisional(ctx context.Context, s *Sink, within *checkpoint.Rows) (rows int64, err error) {
	work := context.WithoutCancel(ctx)
	s.retract()
	for _, w := range s.Writers {
		if w.Query == nil {
			continue
		}
		if err := w.Query.Failed(w.Query.Provisional(work, w.Query.Emit)); err != nil {
			return 0, err
		}
		if within != nil {
			bound := w.Query.Bound()
			if rows, err = j.Conn.Int(work, "SELECT count(*) FROM "+w.table+" WHERE "+macros.Within(stagedName(bound), w.Columns[bound].Type.Name, within.Ranges)); err != nil {
				return 0, err
			}
		}
	}
	return rows, j.flushProvisional(ctx, s)
}

func (j *Job) flushProvisional(ctx context.Context, s *Sink) error {
	files, err := j.Flush(ctx, s, tableio.ProvisionalPrefix)
	s.Added, s.Provisional = s.Added-s.Provisional, 0 // this run's earlier ones are replaced
	if err != nil || len(files) == 0 {
		return err
	}
	s.State.Provisional = j.OpenRows(s)
	for _, file := range files {
		s.State.Provisional.Files = append(s.State.Provisional.Files, file.Path())
		s.Provisional += file.Rows()
	}
	return nil
}

// OpenRows describes a sink's provisional rows by their windows' bounds, where
// those tell them from every other row of the table.
func (j *Job) OpenRows(s *Sink) *checkpoint.Rows {
	var rows *checkpoint.Rows
	for _, w := range s.Writers {
		if w.Query == nil {
			return &checkpoint.Rows{Optional: true}
		}
		column, from := w.Query.OpenRows(w.Query.Closed)
		if column < 0 || !w.Query.Windowed() || !j.StoresUnchanged(w, column) || len(checkpoint.OtherJobs(s.Table, j.Name)) > 0 {
			return &checkpoint.Rows{}
		}
		own := &checkpoint.Rows{Field: w.Field(column), Ranges: []eventtime.Range{{From: from, To: eventtime.Forever}}}
		if rows != nil && (rows.Field != own.Field || !slices.Equal(rows.Ranges, own.Ranges)) {
			return &checkpoint.Rows{}
		}
		rows = own
	}
	return rows
}

// StoresUnchanged tells whether the sink keeps one of the writer's columns in its own type.
func (j *Job) StoresUnchanged(w *Writer, column int) bool {
	places, _, err := j.Fit(w)
	if err != nil || places[column] < 0 {
		return false
	}
	t, err := duck.TypeOf(j.Schema(w.Sink).Field(places[column]).Type)
	return err == nil && t.SQL() == w.Columns[column].Type.SQL()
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

// Commit ends the epoch in hand: data files, then the checkpoint, then each sink.
func (j *Job) Commit(ctx context.Context, open OpenWindows) error {
	work := context.WithoutCancel(ctx)
	if err := j.deliverGathered(work, j.Streams...); err != nil {
		return err
	}
	for _, q := range j.Queries {
		if err := q.advance(work); err != nil {
			return err
		}
		if !q.Swollen() {
			continue
		}
		if err := q.Failed(q.Trim(work)); err != nil {
			return err
		}
	}
	for _, s := range j.Sinks {
		if _, err := j.Flush(ctx, s, ""); err != nil {
			return err
		}
	}
	if err := j.writeOpen(ctx, open); err != nil {
		return err
	}
	for _, s := range j.Sinks {
		if err := j.Retry(ctx, "read "+s.String(), func(ctx context.Context) error { return j.owe(ctx, s) }); err != nil {
			return err
		}
	}
	for i, q := range j.Queries {
		var err error
		if j.State.Queries[i].Windows, err = q.Save(work, j.Store.Dir()); err != nil {
			return err
		}
	}
	if err := j.CommitCheckpoint(ctx, j.State.Clone()); err != nil {
		return err
	}
	j.State.Operation = ""
	return j.Publish(ctx, false)
}

// owe records in the checkpoint's draft what the epoch owes a sink.
func (j *Job) owe(ctx context.Context, s *Sink) error {
	if len(s.files) == 0 && len(s.Remove) == 0 && s.Erasure == nil {
		return nil
	}
	pending := &checkpoint.Pending{Remove: s.Remove, CompleteThrough: s.completeThrough(), Erasure: s.Erasure}
	for _, rows := range s.Remove { // an epoch that could never be published must not be committed
		if _, err := checkpoint.Locate(ctx, s.Table, rows); err != nil {
			return j.UnlessOvertaken(ctx, err)
		}
	}
	var err error
	if pending.Add, err = Encode(s.Table, s.files); err != nil {
		return err
	}
	s.Added += tableio.RowsIn(s.files)
	s.State.Pending, s.files, s.Remove, s.Erasure = pending, nil, nil, nil
	return nil
}
