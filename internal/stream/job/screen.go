package job

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/eventtime"
	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/change"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/plan"
	"serac/internal/stream/sink"
	"serac/internal/table/lake"
)

// With 'query.on-error' = 'reject', a record that breaks what any query computes of it at once is rejected like one that does not
// decode, before it can move a watermark. What breaks later is no one record, and goes to a table of its own.

// Rejects tells whether the job has that setting.
func (j *Job) Rejects() bool { return strings.EqualFold(j.Session.Setting(session.OnError), "reject") }

// addRejectedResults adds that table.
func (j *Job) addRejectedResults(ctx context.Context, catalog *lake.Catalog) (err error) {
	if !j.Rejects() {
		return nil
	}
	name := syntax.Name{Parts: slices.Concat([]string{catalog.Name()}, checkpoint.Namespace(j.Name), []string{"rejected_results"})}
	j.rejectedResults, err = j.addOwn(ctx, &Stream{Name: "the queries"}, "rejected", name, lake.Definition{Schema: RejectedSchema})
	j.writers[len(j.writers)-1].streams = j.Streams
	return err
}

// rejectResults stages the rows of a query, each as JSON and with its reason.
func (j *Job) rejectResults(ctx context.Context, stage *plan.Node, rows string) error {
	const width = 256
	return j.rejectedResults.Stage(ctx, fmt.Sprintf("SELECT encode(raw), reason, %s, NULL FROM (%s) serac_rejected(raw, reason)",
		duck.Literal("the query into "+stage.Into), rows), width)
}

// stored selects some rows of a node as its table would store them, if it has one.
func (j *Job) stored(node *plan.Node, rows string) string {
	at := slices.IndexFunc(j.Queries, func(q *Query) bool { return q.Result() == node && q.Into != nil })
	if at < 0 {
		return rows
	}
	items, err := j.Queries[at].Into.Fitted()
	if err != nil { // the write says so
		return rows
	}
	return fmt.Sprintf("SELECT %s FROM (%s) serac_written(%s)", strings.Join(items, ", "), rows, sink.Columns(sink.All(len(node.Columns))))
}

// breaking finds up to so many of a source's rows that break a query. They have the columns of its batch.
func (j *Job) breaking(ctx context.Context, s *Stream, rows arrow.RecordBatch, most int) ([]change.Fault, error) {
	defer s.batch.Set()
	probes := j.Engine.Probes(s.Node, s.BatchSQL("", "<=", eventtime.Late))
	return change.Faults(rows.NumRows(), most, func(from, to int64) error {
		s.batch.Set(rows.NewSlice(from, to))
		return change.Try(ctx, j.Conn, probes...)
	})
}

// screen rejects those of a batch's rows that do, if the job is to.
func (j *Job) screen(ctx context.Context, s *Stream, rows arrow.RecordBatch, reasons map[int]string) error {
	if !j.Rejects() {
		return nil
	}
	faults, err := j.breaking(ctx, s, rows, -1)
	for _, fault := range faults {
		s.judged.verdicts[fault.Row], reasons[int(fault.Row)] = eventtime.Rejected, "a query fails on it: "+fault.Reason
	}
	return err
}

// nameCulprit adds, to the failure of a delivery, the record that has caused it.
func (j *Job) nameCulprit(ctx context.Context, s *Stream, d delivery, failure error) error {
	if !change.ByData(failure) {
		return failure
	}
	faults, _ := j.breaking(ctx, s, d.rows, 1) // the failure is reported without it
	if len(faults) == 0 {
		return failure
	}
	return fmt.Errorf("%w\nThe record is %s", failure, d.where(faults[0].Row))
}
