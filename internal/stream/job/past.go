package job

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// past shows some streams' history tables through the views that queries read.
type past struct {
	job     *Job
	streams []*stream
	// filter, if set, gives a further condition on a stream's rows, which have _late.
	filter    func(*stream) string
	relations []*tableio.Relation
}

// close points the views at the current batch again.
func (p *past) close(ctx context.Context) error {
	for _, relation := range p.relations {
		relation.Close()
	}
	p.relations = nil
	for _, s := range p.streams {
		if err := s.showBatch(ctx, p.job.conn); err != nil {
			return err
		}
	}
	return nil
}

// stored selects a writer's columns, under its own names and types, from a scan of its sink.
func (w *writer) stored(table *lake.Table, scan string) (string, error) {
	fields, items := table.Schema().Fields(), make([]string, len(w.columns))
	for i, column := range w.columns {
		value := "NULL" // a column that the job has not written yet
		if at := lake.FieldIndex(fields, w.field(i)); at >= 0 {
			value = duck.Ident(fields[at].Name)
		} else if _, written := w.sink.state.Fields[w.id][w.columnKey(i)]; written {
			return "", refuse("%s no longer has the column %s, so it does not hold the rows as they were read", w.sink, column.Name)
		}
		items[i] = fmt.Sprintf("CAST(%s AS %s) AS %s", value, column.Type.SQL(), duck.Ident(column.Name))
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM (" + scan + ")", nil
}

// scan selects a stream's history within some ranges, opening only the files that may hold them.
func (p *past) scan(ctx context.Context, s *stream, ranges []eventtime.Range) (string, error) {
	table, column := s.history.sink.table, s.columns[s.eventTime]
	filter := lake.Filter{Op: lake.Or}
	for _, r := range ranges {
		field := s.history.field(s.eventTime)
		filter.Operands = append(filter.Operands, lake.Filter{Op: lake.And, Operands: []lake.Filter{
			{Op: lake.GreaterOrEqual, Field: field, Value: max(r.From, eventtime.Earliest)},
			{Op: lake.Less, Field: field, Value: min(r.To, -eventtime.Earliest)},
		}})
	}
	relation, err := tableio.Scan(ctx, p.job.conn, table, tableio.ScanOptions{Filter: filter})
	if err != nil {
		return "", err
	}
	p.relations = append(p.relations, relation)
	sql, err := s.history.stored(table, relation.SQL)
	return "SELECT * FROM (" + sql + ") WHERE " + macros.Within(duck.Ident(column.Name), column.Type.Name, ranges), err
}

func (p *past) show(ctx context.Context, s *stream, ranges []eventtime.Range, condition string) error {
	if len(ranges) == 0 || !s.hasRows() {
		return s.showBatch(ctx, p.job.conn) // it is empty
	}
	sql, err := p.scan(ctx, s, ranges)
	if err != nil {
		return err
	}
	return p.job.conn.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE VIEW %s AS SELECT %s FROM (%s) WHERE %s", duck.Ident(s.onTime()), duck.Idents(s.columnNames()), sql, condition))
}

// ShowLate implements window.Past. Rows that were folded before may be among them, which changes nothing.
func (p *past) ShowLate(ctx context.Context) error {
	for _, s := range p.streams {
		if err := p.covers(ctx, s, s.state.UnfoldedTimes); err != nil {
			return err
		}
		if err := p.show(ctx, s, s.state.UnfoldedTimes, "_late"); err != nil {
			return err
		}
	}
	return nil
}

// Show implements window.Past.
func (p *past) Show(ctx context.Context, ranges []eventtime.Range) error {
	for _, s := range p.streams {
		condition := "true"
		if p.filter != nil {
			condition = p.filter(s)
		}
		if err := p.show(ctx, s, ranges, condition); err != nil {
			return err
		}
	}
	return nil
}

// Covers implements window.Past.
func (p *past) Covers(ctx context.Context, ranges []eventtime.Range) error {
	for _, s := range p.streams {
		if err := p.covers(ctx, s, ranges); err != nil {
			return err
		}
	}
	return nil
}

// covers compares, for each day that the ranges touch, the history's rows with the number written.
func (p *past) covers(ctx context.Context, s *stream, ranges []eventtime.Range) error {
	ranges = eventtime.Merge(ranges, 0)
	if after := s.state.History.After; len(ranges) > 0 && after != eventtime.Never && ranges[0].From <= after {
		return refuse("%s holds all rows of %s only after %s, and earlier ones are needed. To fill it, run `serac rewind %s --to 0` and then the job",
			s.history.sink, s.name, s.formatTime(after), p.job.opts.Path)
	}
	var days []eventtime.Range
	for _, day := range slices.Sorted(maps.Keys(s.state.History.Days)) {
		whole := eventtime.Range{From: day * eventtime.Day, To: (day + 1) * eventtime.Day}
		if !s.counted[day] && slices.ContainsFunc(ranges, func(r eventtime.Range) bool { return r.From < whole.To && whole.From < r.To }) {
			days = append(days, whole)
		}
	}
	if len(days) == 0 {
		return nil
	}
	sql, err := p.scan(ctx, s, eventtime.Merge(days, 0))
	if err != nil {
		return err
	}
	held, err := p.job.countDays(ctx, s, sql)
	if err != nil {
		return err
	}
	for _, whole := range days {
		day := whole.From / eventtime.Day
		if written := s.state.History.Days[day]; held[day] != written {
			return refuse("%s has %d rows for %s (UTC), and the job wrote %d, so a result from it would be wrong. "+
				"Bring the rows back with CALL system.rollback_to_snapshot, or read them again after `serac rewind %s`",
				s.history.sink, held[day], time.UnixMicro(whole.From).UTC().Format(time.DateOnly), written, p.job.opts.Path+" --to 0")
		}
		s.counted[day] = true
	}
	return nil
}

// countDays counts a query's rows for each day of a stream's event time.
func (j *Job) countDays(ctx context.Context, s *stream, sql string) (map[int64]int64, error) {
	rows, err := j.conn.Strings(ctx, fmt.Sprintf("SELECT serac_pane(epoch_us(%s), %d, 0, 0), count(*) FROM (%s) GROUP BY 1", duck.Ident(s.columns[s.eventTime].Name), eventtime.Day, sql))
	days := map[int64]int64{}
	for _, row := range rows { // DuckDB spelled the numbers
		day, _ := strconv.ParseInt(row[0], 10, 64)
		days[day], _ = strconv.ParseInt(row[1], 10, 64)
	}
	return days, err
}

// remember notes, for a later fold, the days of a batch's rows and the times of its late ones.
func (s *stream) remember(times []int64, late int) {
	if late > 0 {
		for i, verdict := range s.judged.verdicts {
			if verdict == eventtime.Late {
				s.state.UnfoldedTimes = append(s.state.UnfoldedTimes, eventtime.Range{From: times[i], To: times[i] + 1})
			}
		}
		s.state.UnfoldedTimes = eventtime.Coarsen(s.state.UnfoldedTimes, 32)
	}
	history := s.state.History
	if history == nil {
		return
	}
	if history.Days == nil {
		history.Days = map[int64]int64{}
	}
	var day, rows int64
	for i, t := range times {
		if s.judged.verdicts[i] == eventtime.Rejected {
			continue
		}
		if t < day*eventtime.Day || t >= (day+1)*eventtime.Day {
			if rows > 0 {
				history.Days[day] += rows
			}
			day, rows = eventtime.FloorDiv(t, eventtime.Day), 0
		}
		rows++
	}
	if rows > 0 {
		history.Days[day] += rows
	}
}

// filesRead counts the files that the scans have opened.
func (p *past) filesRead() int {
	paths := map[string]bool{}
	for _, relation := range p.relations {
		for _, task := range relation.Tasks {
			paths[task.File.Path()] = true
		}
	}
	return len(paths)
}
