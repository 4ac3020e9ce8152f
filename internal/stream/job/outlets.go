package job

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
	"serac/internal/table/lake"
)

// Outlets are the job's folders, topics and receivers.
func (j *Job) Outlets() (outlets []sink.Outlet) {
	for _, s := range j.Sinks {
		if outlet, ok := s.(sink.Outlet); ok {
			outlets = append(outlets, outlet)
		}
	}
	return outlets
}

// addOutletTables adds a rejected table for each outlet that may refuse a row.
func (j *Job) addOutletTables(ctx context.Context, catalog *lake.Catalog) error {
	for _, outlet := range j.Outlets() {
		box := outlet.Box()
		if !box.Rejects {
			continue
		}
		owner := &Stream{Name: box.String(), Statement: box.Table}
		w, err := j.addNamed(ctx, owner, catalog, rejectedOption, "rejected", lake.Definition{Schema: RejectedSchema})
		if err != nil {
			return err
		}
		box.Rejected, j.writers[len(j.writers)-1].streams = w.Writer, j.Streams
	}
	return nil
}

// dropOutlets notes those that the job file no longer has. Only a blackhole of the same name takes rows that are still owed.
func (j *Job) dropOutlets() error {
	for _, key := range slices.Sorted(maps.Keys(j.State.Outlets)) {
		o := j.State.Outlets[key]
		if o.Gone || slices.ContainsFunc(j.Sinks, func(s sink.Sink) bool { return s.Key() == key }) {
			continue
		}
		rows, _ := o.Owed(math.MaxInt64)
		rows += int64(len(o.Refused))
		heir := j.connected[strings.ToLower(o.Name)]
		if rows > 0 && (heir == nil || !strings.HasPrefix(heir.Key(), "blackhole ")) {
			return checkpoint.Stopf("the job file no longer has the sink %s, whose outbox holds rows (%d) that may not have reached %s. "+
				"Put it back for one run; or, to drop them, declare it with 'connector' = 'blackhole'", o.Name, rows, o.Where)
		}
		if rows > 0 {
			j.Dropped = append(j.Dropped, fmt.Sprintf("the rows (%d) that were still owed to %s are dropped", rows, o.Where))
		}
		j.State.Outlets[key] = &checkpoint.Outlet{Name: o.Name, Where: o.Where, Rows: o.Rows, Rejected: o.Rejected, Gone: true}
	}
	return nil
}

// ProbeOutlets finds a wrong address, login or schema before anything is written.
func (j *Job) ProbeOutlets(ctx context.Context) error {
	for _, outlet := range j.Outlets() {
		if err := outlet.Probe(ctx); err != nil {
			return err
		}
	}
	return nil
}

// OutletsDue tells whether an outlet needs an epoch, though no input has come. The last one must have landed.
func (j *Job) OutletsDue() bool {
	return j.Last != nil && j.Last.Unsettled(j.Now()) || j.State.Unsettled(j.Now())
}

// OutletsOverdue tells whether an outlet now asks for the open windows that were kept from it.
func (j *Job) OutletsOverdue() bool {
	return slices.ContainsFunc(j.Outlets(), func(o sink.Outlet) bool { return o.Box().Overdue() })
}

// EmptyOutboxes delivers all that the outlets are owed, or fails.
func (j *Job) EmptyOutboxes(ctx context.Context) error {
	j.Drains = true
	defer func() { j.Drains = false }()
	return j.publishOutlets(ctx, j.lane())
}

// publishOutlets comes after the tables, which an outlet that is down must not keep waiting.
func (j *Job) publishOutlets(ctx context.Context, on lane) error {
	for _, outlet := range j.Outlets() {
		// A rewind commits a state that the sinks have not resumed, and leaves its outboxes to the next run.
		if box := outlet.Box(); box.Draft != j.State || len(box.State.Outbox) == 0 {
			continue
		}
		publish := func(ctx context.Context) error { return outlet.Publish(ctx, on.conn) }
		if err := j.retry(ctx, on, "deliver to "+outlet.String(), publish); err != nil {
			return err
		}
	}
	return nil
}

// warnOfKeptKeys comes before a query's sink is filled anew. The keys that a topic has been sent are not stored, and
// the topic cannot tell them from those of its other writers.
func (j *Job) warnOfKeptKeys(q *Query) {
	if outlet, ok := q.Writer.Sink.(sink.Outlet); ok && q.Writer.KeepsKeys && outlet.Box().Used() {
		j.Alarm(fmt.Sprintf("%s is computed again, and all of its rows are sent again. A key that has no row now keeps its last message in %s. %s",
			outlet, outlet.Box().Where, j.NewTopicMend(q)))
	}
}

// NewTopicMend says how to get a topic that has just a query's rows.
func (j *Job) NewTopicMend(q *Query) string {
	fill := fmt.Sprintf("`serac backfill %s %s`", j.Path, q.Writer.Sink)
	if slices.ContainsFunc(q.Sources, (*Stream).Unkept) {
		fill = fmt.Sprintf("`serac rewind %s --to 0` and then the job", j.Path)
	}
	return "For a topic with no such key, give the sink a new, empty 'topic', and run " + fill
}

// stageRefused moves the rows that outlets have refused from the draft to their rejected tables.
func (j *Job) stageRefused(ctx context.Context) error {
	const atOnce, width = 500, 256
	for _, outlet := range j.Outlets() {
		box := outlet.Box()
		for some := range slices.Chunk(box.State.Refused, atOnce) {
			rows := make([]string, len(some))
			for i, r := range some {
				rows[i] = fmt.Sprintf("(unhex('%x'), decode(unhex('%x')), %s, NULL)", r.Raw, r.Reason, duck.Literal(box.String()))
			}
			if err := box.Rejected.Stage(ctx, "VALUES "+strings.Join(rows, ", "), width); err != nil {
				return err
			}
		}
		box.State.Refused = nil
	}
	return nil
}

// SinkStatus is the part of a Status about one folder, topic or receiver.
type SinkStatus struct {
	Name  string `json:"name"`
	Where string `json:"where"`
	// Rows counts all that have been committed for it. Waiting are those of earlier epochs that it has not taken yet.
	Rows     int64 `json:"rows"`
	Waiting  int64 `json:"waiting"`
	Rejected int64 `json:"rejected"`
	// Withheld says that the input has ended, and it lacks the rows of open windows.
	Withheld bool   `json:"open_windows_withheld,omitempty"`
	Problem  string `json:"problem,omitempty"`
}

// DescribeOutlets lists those that the job file had at a checkpoint.
func DescribeOutlets(c *checkpoint.Checkpoint) (sinks []SinkStatus) {
	for _, key := range slices.Sorted(maps.Keys(c.Outlets)) {
		if o := c.Outlets[key]; !o.Gone {
			waiting, _ := o.Owed(c.Epoch)
			sinks = append(sinks, SinkStatus{o.Name, o.Where, o.Rows, waiting, o.Rejected, o.Withheld && c.Ended, o.Problem})
		}
	}
	return sinks
}
