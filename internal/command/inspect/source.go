package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

const (
	shownRows  = 10
	shownChars = 300
	// judgedRows bounds the late rows that a histogram reads.
	judgedRows = 1_000_000
)

// Source is what became of a source's records.
type Source struct {
	job.SourceStatus
	Delay    time.Duration
	Changing bool
	// Lateness is of the newest late rows, or of all if Whole.
	Lateness               []Lateness
	Whole                  bool
	LateRows, RejectedRows Sample
	Problem                error
}

// Lateness counts the late rows that missed the watermark by more than the step before, and at most By.
type Lateness struct {
	By    time.Duration // 0 for all the rest
	Rows  int64
	Share float64 // of late rows
	// Delay is the watermark delay at which these would be on time, and Caught the share of late rows that would.
	Delay  time.Duration
	Caught float64
}

// Sample is the newest rows of a table, as text.
type Sample struct {
	Table   Name
	Columns []string
	Rows    [][]string
}

var latenessSteps = []time.Duration{
	100 * time.Millisecond, time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute,
	time.Hour, 6 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour, 0,
}

func readSource(ctx context.Context, s *session.Session, c *checkpoint.Checkpoint, status job.SourceStatus) Source {
	state := c.Sources[status.Name]
	source := Source{SourceStatus: status, Delay: time.Duration(state.Delay) * time.Microsecond}
	for _, sink := range c.Sinks {
		if fields, ok := sink.Fields[job.OwnWriter("late", status.Name)]; ok && status.Late > 0 {
			source.Problem = errors.Join(source.Problem, source.readLate(ctx, s, sink.Name, fields[strings.ToLower(state.EventTime)],
				fields["_watermark"]))
		}
		if fields, ok := sink.Fields[job.OwnWriter("rejected", status.Name)]; ok && status.Rejected > 0 {
			source.Problem = errors.Join(source.Problem, source.readRejected(ctx, s, sink.Name, fields))
		}
	}
	return source
}

// column quotes the present name of a column, which the job knows by its id.
func column(t *lake.Table, id int) (string, error) {
	if f, ok := t.Column(id); ok {
		return duck.Ident(f.Name), nil
	}
	return "", fmt.Errorf("%s has lost a column that the job wrote", t.Ident())
}

func (source *Source) readLate(ctx context.Context, s *session.Session, name Name, timeID, watermarkID int) error {
	t, err := load(ctx, s, name)
	if err != nil {
		return err
	}
	at, err := column(t, timeID)
	watermark, lost := column(t, watermarkID)
	err = errors.Join(err, lost)
	if err != nil {
		return err
	}
	counts := make([]string, len(latenessSteps))
	for i, step := range latenessSteps {
		counts[i] = fmt.Sprintf("count(*) FILTER (WHERE %d = 0 OR epoch_us(%s) - epoch_us(%s) <= %[1]d)", step.Microseconds(), watermark, at)
	}
	cells, whole, err := newest(ctx, s, t, judgedRows, "SELECT "+strings.Join(counts, ", ")+" FROM recent")
	if err != nil {
		return err
	}
	source.Lateness, source.Whole = histogram(cells[0], source.Delay), whole
	var names, values []string
	for _, f := range t.Schema().Fields() {
		names, values = append(names, f.Name), append(values, duck.Ident(f.Name)+"::VARCHAR")
	}
	source.LateRows, err = sample(ctx, s, t, names, values)
	return err
}

// histogram takes how many rows are within each step. It leaves out the empty steps at both ends.
func histogram(within []string, delay time.Duration) (steps []Lateness) {
	total, _ := strconv.ParseInt(within[len(within)-1], 10, 64)
	var before int64
	for i, by := range latenessSteps {
		rows, _ := strconv.ParseInt(within[i], 10, 64)
		if rows > 0 && before < total {
			steps = append(steps, Lateness{By: by, Rows: rows - before, Share: float64(rows-before) / float64(total), Delay: delay + by,
				Caught: float64(rows) / float64(total)})
		}
		before = rows
	}
	return steps
}

func (source *Source) readRejected(ctx context.Context, s *session.Session, name Name, fields map[string]int) error {
	t, err := load(ctx, s, name)
	if err != nil {
		return err
	}
	names, values := []string{"_reason", "_raw", "_partition", "_offset"}, []string(nil)
	for _, name := range names {
		value, err := column(t, fields[name])
		if err != nil {
			return err
		}
		if name == "_raw" { // bytes that are not UTF-8 are shown as escapes
			value = fmt.Sprintf("coalesce(try(decode(%s)), %[1]s::VARCHAR)", value)
		}
		values = append(values, value+"::VARCHAR")
	}
	source.RejectedRows, err = sample(ctx, s, t, names, values)
	return err
}

func sample(ctx context.Context, s *session.Session, t *lake.Table, names, values []string) (Sample, error) {
	values = slices.Clone(values)
	for i, value := range values {
		values[i] = fmt.Sprintf("left(%s, %d) || if(length(%[1]s) > %[2]d, '…', '')", value, shownChars)
	}
	rows, _, err := newest(ctx, s, t, shownRows, fmt.Sprintf("SELECT %s FROM recent ORDER BY %s DESC LIMIT %d", strings.Join(values, ", "),
		tableio.RowID, shownRows))
	return Sample{nameOf(t.Catalog(), t.Ident()), names, rows}, err
}
