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

// ensureTables creates what the job declares. A new job does this only when it
// first has something to write, so that a misconfigured one leaves nothing behind.
func (r *run) ensureTables(ctx context.Context) error {
	if r.ensured {
		return nil
	}
	for _, n := range r.namespaces {
		err := r.retry(ctx, "create a namespace", func(ctx context.Context) error {
			if err := n.catalog.CreateNamespace(ctx, n.name, n.properties); !errors.Is(err, lake.ErrNamespaceExists) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, s := range r.sinks {
		if err := r.retry(ctx, "create "+s.String(), func(ctx context.Context) error { return r.ensure(ctx, s) }); err != nil {
			return err
		}
	}
	r.ensured = true
	return nil
}

// flush writes a sink's staged rows to data files, in its present schema and
// partitioning, and returns them. The epoch in hand will publish them.
func (j *Job) flush(ctx context.Context, s *sink, prefix string) (files []lake.DataFile, err error) {
	for _, w := range s.writers {
		if w.rows == 0 {
			continue
		}
		err := j.retry(ctx, "write to "+s.String(), func(ctx context.Context) error {
			if err := j.ensure(ctx, s); err != nil {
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

// retract has the epoch in hand take back the provisional rows.
func (j *Job) retract() {
	for _, s := range j.sinks {
		s.retract()
	}
	for _, s := range j.streams {
		s.state.Unfinished, s.state.Digest = 0, ""
	}
	j.state.Ended, j.state.Early = false, false
}

func (s *sink) retract() {
	if s.state != nil && s.state.Provisional != nil {
		s.remove, s.state.Provisional = append(s.remove, *s.state.Provisional), nil
	}
}

// writeProvisional writes the open windows, and last lines that may be half
// written, to files of their own. Nothing else may be staged.
func (j *Job) writeProvisional(ctx context.Context) error {
	work := context.WithoutCancel(ctx)
	j.retract()
	for _, s := range j.streams {
		s.state.Unfinished, s.state.Digest = int64(len(s.unfinished)), s.unfinishedDigest()
		if err := j.reject(work, s, s.unfinished); err != nil {
			return err
		}
	}
	for _, s := range j.sinks {
		if _, err := j.redoProvisional(ctx, s, nil); err != nil {
			return err
		}
	}
	j.state.Ended = true
	return nil
}

// renewProvisional writes the open windows again, if the sinks hold them. Unfinished lines stay as they are.
func (j *Job) renewProvisional(ctx context.Context) error {
	for _, s := range j.sinks {
		if !j.state.HasProvisional() || !s.takesResults() {
			continue
		}
		if _, err := j.redoProvisional(ctx, s, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) takesResults() bool {
	return slices.ContainsFunc(s.writers, func(w *writer) bool { return w.query != nil })
}

// redoProvisional replaces a sink's provisional rows with its queries' open
// windows, and counts those of the new rows that are within some bounds.
func (j *Job) redoProvisional(ctx context.Context, s *sink, within *checkpoint.Rows) (rows int64, err error) {
	work := context.WithoutCancel(ctx)
	s.retract()
	for _, w := range s.writers {
		if w.query == nil {
			continue
		}
		if err := w.query.failed(w.query.Provisional(work, w.query.emit)); err != nil {
			return 0, err
		}
		if within != nil {
			bound := w.query.Bound()
			if rows, err = j.conn.Int(work, "SELECT count(*) FROM "+w.table+" WHERE "+macros.Within(stagedName(bound), w.columns[bound].Type.Name, within.Ranges)); err != nil {
				return 0, err
			}
		}
	}
	return rows, j.flushProvisional(ctx, s)
}

func (j *Job) flushProvisional(ctx context.Context, s *sink) error {
	files, err := j.flush(ctx, s, tableio.ProvisionalPrefix)
	s.added, s.provisional = s.added-s.provisional, 0 // this run's earlier ones are replaced
	if err != nil || len(files) == 0 {
		return err
	}
	s.state.Provisional = j.openRows(s)
	for _, file := range files {
		s.state.Provisional.Files = append(s.state.Provisional.Files, file.Path())
		s.provisional += file.Rows()
	}
	return nil
}

// openRows describes a sink's provisional rows by their windows' bounds, where
// those tell them from every other row of the table.
func (j *Job) openRows(s *sink) *checkpoint.Rows {
	var rows *checkpoint.Rows
	for _, w := range s.writers {
		if w.query == nil {
			return &checkpoint.Rows{Optional: true}
		}
		column, from := w.query.OpenRows(w.query.Closed)
		if column < 0 || !w.query.Windowed() || !j.storesUnchanged(w, column) || len(checkpoint.OtherJobs(s.table, j.Name)) > 0 {
			return &checkpoint.Rows{}
		}
		own := &checkpoint.Rows{Field: w.field(column), Ranges: []eventtime.Range{{From: from, To: eventtime.Forever}}}
		if rows != nil && (rows.Field != own.Field || !slices.Equal(rows.Ranges, own.Ranges)) {
			return &checkpoint.Rows{}
		}
		rows = own
	}
	return rows
}

// storesUnchanged tells whether the sink keeps one of the writer's columns in its own type.
func (j *Job) storesUnchanged(w *writer, column int) bool {
	places, _, err := j.fit(w)
	if err != nil || places[column] < 0 {
		return false
	}
	t, err := duck.TypeOf(j.schema(w.sink).Field(places[column]).Type)
	return err == nil && t.SQL() == w.columns[column].Type.SQL()
}

func (s *stream) unfinishedDigest() string {
	if len(s.unfinished) == 0 {
		return ""
	}
	digest := sha256.New()
	for _, r := range s.unfinished {
		digest.Write(fmt.Appendf(nil, "%q %d %q\n", r.origin, r.Offset, r.Raw))
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

// commit ends the epoch in hand: data files, then the checkpoint, then each sink.
func (j *Job) commit(ctx context.Context, provisional bool) error {
	if provisional {
		return j.commitWith(ctx, j.writeProvisional)
	}
	return j.commitWith(ctx, nil)
}

// commitWith calls provisional, if there is one, once the final rows are in files.
func (j *Job) commitWith(ctx context.Context, provisional func(context.Context) error) error {
	work := context.WithoutCancel(ctx)
	if err := j.deliverGathered(work, j.streams...); err != nil {
		return err
	}
	for _, q := range j.queries {
		if err := q.advance(work); err != nil {
			return err
		}
		if !q.Swollen() {
			continue
		}
		if err := q.failed(q.Trim(work)); err != nil {
			return err
		}
	}
	for _, s := range j.sinks {
		if _, err := j.flush(ctx, s, ""); err != nil {
			return err
		}
	}
	if provisional != nil {
		if err := provisional(ctx); err != nil {
			return err
		}
	}
	for _, s := range j.sinks {
		if err := j.retry(ctx, "read "+s.String(), func(ctx context.Context) error { return j.owe(ctx, s) }); err != nil {
			return err
		}
	}
	for i, q := range j.queries {
		var err error
		if j.state.Queries[i].Windows, err = q.Save(work, j.store.Dir()); err != nil {
			return err
		}
	}
	if err := j.commitCheckpoint(ctx, j.state.Clone()); err != nil {
		return err
	}
	j.state.Operation = ""
	return j.publish(ctx, false)
}

// owe records in the checkpoint's draft what the epoch owes a sink.
func (j *Job) owe(ctx context.Context, s *sink) error {
	if len(s.files) == 0 && len(s.remove) == 0 && s.erasure == nil {
		return nil
	}
	pending := &checkpoint.Pending{Remove: s.remove, CompleteThrough: s.completeThrough(), Erasure: s.erasure}
	for _, rows := range s.remove { // an epoch that could never be published must not be committed
		if _, err := checkpoint.Locate(ctx, s.table, rows); err != nil {
			return j.unlessOvertaken(ctx, err)
		}
	}
	var err error
	if pending.Add, err = encode(s.table, s.files); err != nil {
		return err
	}
	s.added += tableio.RowsIn(s.files)
	s.state.Pending, s.files, s.remove, s.erasure = pending, nil, nil, nil
	return nil
}
