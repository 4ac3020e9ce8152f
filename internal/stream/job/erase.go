package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/erase"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// Erasure says which rows to erase.
type Erasure struct {
	Where syntax.Text
	// Containing is text by which rejected records match, or "".
	Containing string
}

// Erased is one table's line of a receipt.
type Erased struct {
	Table string
	Rows  int64
	// FilesRead and Left are what reading everything back found.
	FilesRead int
	Left      int64
}

// Receipt is what an erasure did.
type Receipt struct {
	Plan   []string
	Tables []Erased // none if nothing was done
	// Beyond lists what it could not judge or reach.
	Beyond []string
}

// erasing is an erasure in hand.
type erasing struct {
	*Job
	Erasure
	Receipt
	names   []string // that the condition reads
	targets []*erasedTable
	due     bool
}

type erasedTable struct {
	*sink
	key, condition string
	rows           int64
}

// Erase removes rows from everything that the job has stored. With a nil confirm it only plans.
func (j *Job) Erase(ctx context.Context, what Erasure, confirm Confirm) (*Receipt, error) {
	names, err := conditionNames(ctx, j.conn, what.Where)
	if err != nil {
		return nil, err
	}
	if what.Where, err = sqltree.PlannableCondition(ctx, j.conn, what.Where); err != nil {
		return nil, err
	}
	var e *erasing
	confirmed := false
	_, err = j.seize(ctx, func() (bool, error) {
		e = &erasing{Job: j, Erasure: what, names: names}
		if err := j.retry(ctx, "plan the erasure", e.plan); err != nil || confirm == nil {
			return false, err
		}
		if e.due && !confirmed {
			if err := confirm(e.Plan, j.running()); err != nil {
				return false, err
			}
			confirmed = true
		}
		return e.due || j.state.Scrubbing, nil
	})
	if err != nil || confirm == nil || !e.due {
		if err != nil {
			return nil, err
		}
		return &e.Receipt, nil
	}
	if err := e.commitErasure(ctx); err != nil {
		return nil, err
	}
	if err := j.scrub(ctx); err != nil {
		return nil, err
	}
	return &e.Receipt, e.verify(ctx)
}

func (e *erasing) plan(ctx context.Context) error {
	if e.last == nil {
		return refuse("job %s has not run in this warehouse", e.Name)
	}
	e.Receipt, e.targets, e.due = Receipt{}, nil, false
	var invalid error
	judged := false
	for _, key := range slices.Sorted(maps.Keys(e.state.Sinks)) {
		s, _, err := e.storedSink(e.state.Sinks[key])
		if err == nil {
			err = s.reload(ctx)
		}
		if err != nil {
			return err
		}
		if s.state = e.state.Sinks[key]; s.table == nil {
			continue
		}
		target := &erasedTable{sink: s, key: key, condition: e.Where.String()}
		if raw, reason, rejected := s.rejectedColumns(); rejected {
			if e.Containing == "" {
				e.Beyond = append(e.Beyond, s.String()+" holds rejected records as bytes; add --containing TEXT to search them")
				continue
			}
			target.condition = fmt.Sprintf("regexp_matches(hex(%s), '^(..)*%X') OR contains(%s, %s)", raw, e.Containing, reason, duck.Literal(e.Containing))
		} else if err := e.judges(ctx, tableio.StandIn(s.table.Schema(), 0, false)); err != nil {
			invalid, e.Beyond = err, append(e.Beyond, s.String()+" lacks the condition's columns, so its rows and history stay")
			continue
		} else if name := e.shadowed(s); name != "" {
			e.Beyond = append(e.Beyond, fmt.Sprintf("%s has %s only as a count or sum, so its rows and history stay", s, name))
			continue
		} else {
			judged = true
		}
		if err := e.preview(ctx, target); err != nil {
			return err
		}
	}
	if !judged && invalid != nil {
		return invalid
	}
	return e.planState(ctx)
}

func (e *erasing) preview(ctx context.Context, t *erasedTable) error {
	outlook, err := erase.Preview(ctx, e.conn, t.table, t.condition)
	if err != nil {
		return err
	}
	reading, err := erase.Verify(ctx, e.conn, t.table, t.condition) // it also sees orphans
	if err != nil {
		return err
	}
	t.rows = outlook.Rows // provisional ones included
	e.targets, e.due = append(e.targets, t), e.due || reading.Matches > 0
	line := fmt.Sprintf("  %s: matching rows %d; to be lost: snapshots %d, restore points %d", t, outlook.Rows, len(t.table.Snapshots()), len(outlook.RestorePoints))
	if len(outlook.Refs) > 0 {
		line += "; " + strings.Join(outlook.Refs, ", ") + " will move to a copy without the rows"
	}
	e.Plan = append(e.Plan, line)
	for _, path := range outlook.Adopted {
		e.Beyond = append(e.Beyond, path+" has a match, and is outside the table's folder")
	}
	if len(outlook.DroppedColumns) > 0 {
		e.Beyond = append(e.Beyond, fmt.Sprintf("older files of %s still have its dropped columns %s", t, strings.Join(outlook.DroppedColumns, ", ")))
	}
	return nil
}

func (e *erasing) planState(ctx context.Context) error {
	for _, s := range e.streams {
		if s.state.Replay != "" {
			return refuse("source %s has records waiting to be replayed after a rewind; run the job first", s.name)
		}
		if s.traits.Replayable {
			e.Beyond = append(e.Beyond, fmt.Sprintf("the source %s itself (%s) still has the records", s.name, s.config.Shown["connector"]))
		}
	}
	for _, q := range e.queries {
		if q.Windowed() && !e.rebuilds(ctx, q) && !e.judgesState(ctx, q) && slices.ContainsFunc(e.targets, func(t *erasedTable) bool { return t.sink == q.writer.sink }) {
			e.Beyond = append(e.Beyond, fmt.Sprintf("the source rows behind %s, from which a fold or an open window would write the erased rows again; erase by the source's own columns first", q.writer.sink))
		}
		switch {
		case !q.Windowed() || e.rebuilds(ctx, q):
		case e.judgesState(ctx, q):
			e.due = true // with no history, only the state can say
		default:
			e.Beyond = append(e.Beyond, fmt.Sprintf("the open windows of %s lack the condition's columns, and have no history with them to be rebuilt from", q.writer.sink))
		}
	}
	e.Beyond = append(e.Beyond, "backups, copies, and the old versions that a versioned bucket keeps")
	if !e.due {
		e.Plan = []string{fmt.Sprintf("No row that job %s has stored matches; nothing is changed.", e.Name)}
	} else {
		e.Plan = slices.Insert(e.Plan, 0, fmt.Sprintf("Erasing from job %s cannot be undone, and no rewind can go back before it.", e.Name))
		e.Plan = append(e.Plan, "  Open windows are rebuilt, and every earlier checkpoint is destroyed.")
		if e.partlyFolded() {
			e.Plan = append(e.Plan, "  Late rows are folded in first.")
		}
	}
	e.Plan = append(e.Plan, "Beyond its reach:")
	for _, line := range e.Beyond {
		e.Plan = append(e.Plan, "  "+line)
	}
	return nil
}

// partlyFolded tells when the history cannot say which late rows the open windows hold.
func (j *Job) partlyFolded() bool {
	return slices.ContainsFunc(j.streams, func(s *stream) bool {
		return s.state.Unfolded > 0 && s.state.Unfolded < s.state.Late && s.history != nil
	})
}

// commitErasure is the epoch that takes the rows out of each main and of the open windows.
func (e *erasing) commitErasure(ctx context.Context) error {
	if err := e.restore(ctx); err != nil {
		return err
	}
	if e.partlyFolded() {
		if _, err := e.fold(ctx); err != nil {
			return err
		}
	}
	if err := e.separateProvisional(ctx); err != nil {
		return err
	}
	if err := e.loadHistories(ctx); err != nil {
		return err
	}
	for _, q := range e.queries {
		if err := e.retry(ctx, "rebuild the open windows", func(ctx context.Context) error { return q.failed(e.cleanState(ctx, q)) }); err != nil {
			return err
		}
	}
	for _, t := range e.targets {
		if err := e.retry(ctx, "erase from "+t.String(), func(ctx context.Context) error { return e.cleanTable(ctx, t) }); err != nil {
			return err
		}
		if e.state.Scrub = append(e.state.Scrub, t.key); e.findSink(t.tableName) == nil {
			e.sinks = append(e.sinks, t.sink) // the job file no longer writes it
		}
	}
	e.state.Operation, e.state.Erased, e.state.Scrubbing = "erase", e.epoch()+1, true
	return e.commitWith(ctx, e.renewProvisional)
}

// separateProvisional writes the provisional rows anew if someone has compacted them in with
// others. The erasure can then replace their files whole, and no file is changed twice in its epoch.
func (e *erasing) separateProvisional(ctx context.Context) error {
	mixed := false
	for _, q := range e.queries {
		s := q.writer.sink
		if s.state.Provisional == nil {
			continue
		}
		if err := e.retry(ctx, "read "+s.String(), func(ctx context.Context) error {
			files, err := checkpoint.Locate(ctx, s.table, *s.state.Provisional)
			mixed = mixed || files == nil
			return err
		}); err != nil {
			return err
		}
	}
	if !mixed {
		return nil
	}
	return e.commitWith(ctx, e.renewProvisional)
}

func (e *erasing) cleanState(ctx context.Context, q *query) (err error) {
	if !q.Windowed() {
		return nil
	}
	if e.rebuilds(ctx, q) {
		counted := func(s *stream) string { return fmt.Sprintf("(NOT _late OR %t)", s.state.Unfolded == 0) }
		p := &past{job: e.Job, streams: q.streams, filter: counted}
		if err := q.NoteErased(ctx, doomed{p, e}); err != nil {
			return errors.Join(err, p.close(ctx))
		}
		p.filter = func(s *stream) string {
			if e.judgesStream(ctx, s) {
				return counted(s) + " AND (" + e.Where.String() + "\n) IS NOT TRUE"
			}
			return counted(s)
		}
		err = errors.Join(q.Rebuild(ctx, p, q.emit), p.close(ctx))
		if refusal := (*Refusal)(nil); errors.As(err, &refusal) && e.judgesState(ctx, q) {
			err = q.Remove(ctx, e.Where.String(), q.emit)
		}
	} else if e.judgesState(ctx, q) {
		err = q.Remove(ctx, e.Where.String(), q.emit)
	}
	if err != nil {
		return err
	}
	return q.Resave(ctx)
}

// cleanTable cleans a table's tags and branches, and plans the change of its main.
func (e *erasing) cleanTable(ctx context.Context, t *erasedTable) error {
	table, err := erase.CleanRefs(ctx, e.conn, t.table, t.condition)
	if err != nil {
		return err
	}
	if t.table = table; table.Head() == nil {
		return nil
	}
	provisional, renewed := t.state.Provisional, []string(nil)
	if provisional != nil && t.takesResults() {
		renewed = provisional.Files
	}
	change, rows, err := erase.PlanMain(ctx, e.conn, table, t.condition, renewed...)
	if err != nil {
		return err
	}
	pending := &checkpoint.Erasure{Seen: lastSequence(table)}
	for _, file := range change.Remove {
		pending.Remove = append(pending.Remove, file.Path())
	}
	if pending.Add, err = encode(table, change.Add); err != nil {
		return err
	}
	t.erasure, t.rows = pending, max(t.rows, rows)
	if provisional != nil && renewed == nil { // unfinished lines stay provisional in their new files
		provisional.Files = slices.DeleteFunc(provisional.Files, func(path string) bool { return slices.Contains(pending.Remove, path) })
		for _, file := range change.Add {
			if strings.HasPrefix(file.Name(), tableio.ProvisionalPrefix) {
				provisional.Files = append(provisional.Files, file.Path())
			}
		}
	}
	for _, s := range e.streams {
		if s.history != nil && s.history.sink == t.sink && s.eventTime >= 0 {
			return e.recount(ctx, s, t.condition)
		}
	}
	return nil
}

// recount lowers the rows that a fold expects for each day of a history by those erased.
func (e *erasing) recount(ctx context.Context, s *stream, condition string) error {
	relation, err := tableio.Scan(ctx, e.conn, s.history.sink.table, tableio.ScanOptions{})
	if err != nil {
		return err
	}
	defer relation.Close()
	var counts [2]map[int64]int64
	for i, where := range []string{"true", condition} {
		sql, err := s.history.stored(s.history.sink.table, "SELECT * FROM ("+relation.SQL+") WHERE ("+where+"\n)")
		if err != nil {
			return err
		}
		if counts[i], err = e.countDays(ctx, s, sql); err != nil {
			return err
		}
	}
	for day, erased := range counts[1] {
		if s.state.History.Days[day] == counts[0][day] { // a day that was not whole stays so
			s.state.History.Days[day] -= erased
		}
	}
	return nil
}

// verify reads everything back.
func (e *erasing) verify(ctx context.Context) error {
	var left []string
	for _, t := range e.targets {
		var reading erase.Reading
		if err := e.retry(ctx, "read back "+t.String(), func(ctx context.Context) (err error) {
			reading, err = erase.Verify(ctx, e.conn, t.table, t.condition)
			return err
		}); err != nil {
			return err
		}
		if e.Tables = append(e.Tables, Erased{t.String(), t.rows, reading.Files, reading.Matches}); reading.Matches > 0 {
			left = append(left, t.String())
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("matching rows are still in %s. Either an open window wrote them again, so erase by the source's own columns first, "+
			"or someone else wrote the table meanwhile; then run this erase again", strings.Join(left, ", "))
	}
	return nil
}

func encode(table *lake.Table, files []lake.DataFile) (encoded [][]byte, err error) {
	for _, file := range files {
		data, err := table.EncodeFile(file)
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, data)
	}
	return encoded, nil
}
