package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"serac/internal/input/source"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// When an older copy of the checkpoint table is restored, the other tables are ahead
// of it. Going on would write their newest rows again, so a rewind takes those out.

// ahead is what the tables say of epochs whose checkpoints are lost.
type ahead struct {
	epochs map[string]int64 // of each table that is ahead, by key
	erased int64            // the last of them that was an erase, or 0
}

func (a ahead) any() bool { return len(a.epochs) > 0 }

func (a ahead) last() int64 { return slices.Max(append(slices.Collect(maps.Values(a.epochs)), 0)) }

// findAhead fills in j.ahead, and adds to j.state and tables what the lost checkpoints knew of each table.
func (j *Job) findAhead(ctx context.Context, tables map[string]*sink) error {
	j.ahead = ahead{epochs: map[string]int64{}}
	all := maps.Clone(tables)
	for _, s := range j.sinks {
		if all[s.key()] != nil || len(s.writers) == 0 {
			continue
		}
		if err := s.reload(ctx); err != nil {
			return err
		}
		all[s.key()] = s
	}
	maps.DeleteFunc(all, func(key string, s *sink) bool {
		if state := j.state.Sinks[key]; s.table == nil || state != nil && state.UUID != "" && state.UUID != s.table.UUID() {
			return true
		}
		marker := checkpoint.Look(s.table, j.Name).Marker
		return marker == nil || marker.Epoch <= j.last.Epoch
	})
	if len(all) == 0 {
		return nil
	}
	if overtaken, err := j.store.Overtaken(ctx); err != nil || overtaken { // an instance has just committed
		return err
	}
	for key, s := range all {
		tables[key] = s
		j.catchUp(key, s)
	}
	for _, s := range j.streams {
		if j.state.Sources[s.key()] == nil {
			j.state.Sources[s.key()] = s.describe()
		}
		if state := j.state.Sources[s.key()]; state.History == nil && state.Read() == 0 && s.history != nil {
			state.History = &checkpoint.History{Sink: s.history.sink.key()}
		}
	}
	return nil
}

func (j *Job) catchUp(key string, s *sink) {
	if j.state.Sinks[key] == nil {
		j.state.Sinks[key] = &checkpoint.Sink{Name: s.parts()}
	}
	state, found := j.state.Sinks[key], checkpoint.Look(s.table, j.Name)
	for _, snapshot := range found.Chain {
		epoch := checkpoint.EpochOf(snapshot, j.Name)
		if epoch > j.last.Epoch && snapshot.Summary[checkpoint.OperationKey] == "erase" {
			j.ahead.erased = max(j.ahead.erased, epoch)
		}
		if state.Previous == nil && epoch > 0 {
			state.Base = 0
		} else if state.Previous == nil && state.Base == 0 {
			state.Base = snapshot.ID
		}
	}
	state.UUID, state.Previous, state.Pending = s.table.UUID(), found.Marker, nil
	j.ahead.epochs[key] = found.Marker.Epoch
	if state.Fields == nil {
		state.Fields = map[string]map[string]int{}
	}
	for _, w := range s.writers {
		if w.kind == "" {
			continue
		}
		fields := map[string]int{}
		for _, field := range s.table.Schema().Fields() { // by name, for the columns that were added since
			fields[strings.ToLower(field.Name)] = lake.FieldID(field)
		}
		maps.Copy(fields, state.Fields[w.id])
		state.Fields[w.id] = fields
	}
}

func (a ahead) explain(j *Job) string {
	return fmt.Sprintf("The tables hold epochs up to %d, and %s only up to %d: an older copy of it was restored.", a.last(), j.store.Ident(), j.last.Epoch)
}

// refuseAccept keeps --accept from doubling rows while a rewind can take just those out.
func (j *Job) refuseAccept(ctx context.Context, tables map[string]*sink) error {
	if !j.ahead.any() {
		return nil
	}
	to, snapshot, err := j.findEpoch(ctx, Target{}, tables, false)
	if err == nil && to.Epoch == j.last.Epoch {
		if _, err = j.planRewind(ctx, to, snapshot, tables); err == nil {
			return refuse("%s With --accept, the rows of those epochs would be written twice; "+
				"run `serac rewind %s` without it, and then the job", j.ahead.explain(j), j.opts.Path)
		}
	}
	if _, refused := errors.AsType[*Refusal](err); refused {
		return nil
	}
	return err
}

// numberAfterAhead keeps new records of stdin and HTTP from taking the offsets of those that the tables keep.
func (j *Job) numberAfterAhead(ctx context.Context, r *rewinding, tables map[string]*sink) error {
	for _, s := range j.streams {
		if s.traits.Replayable {
			continue
		}
		state := r.next.Sources[s.key()]
		held, _, err := j.countRecords(ctx, replayPlan{name: s.key(), then: state, tables: tables})
		if err == nil {
			state.Position, err = source.AfterLine(state.Position, s.config.Options["connector"], held.last)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkLostFiles stands in for the list of files that the lost checkpoints had: the
// source must still give every row that its history would lose.
func (j *Job) checkLostFiles(ctx context.Context, r *rewinding, s *stream, tables map[string]*sink) error {
	if s.history == nil {
		r.plan = append(r.plan, "  source "+s.name+": the list of the files read since is lost too; make sure that all of them are still there")
		return nil
	}
	key := s.history.sink.key()
	back := r.next.Sinks[key]
	if back == nil || back.Pending == nil {
		return nil
	}
	table := tables[key].table
	var columns []string
	for _, field := range s.config.Columns.Fields() {
		if s.config.Metadata[field.Name] == "" && table.Schema().HasField(field.Name) {
			columns = append(columns, field.Name)
		}
	}
	digests := "SELECT hash(0, " + duck.Idents(columns) + ") FROM "
	if err := j.conn.Exec(ctx, "CREATE OR REPLACE TABLE serac_kept (digest UBIGINT)"); err != nil {
		return err
	}
	if err := j.readAgain(ctx, s, r.next.Sources[s.key()].Position, "INSERT INTO serac_kept "+digests); err != nil {
		return refuse("the job cannot go back, since it could not read its records again: %v", err)
	}
	sql := ""
	for _, snapshot := range []*lake.Snapshot{table.Head(), table.Snapshot(*back.Pending.Reset.Snapshot)} {
		if snapshot == nil {
			continue
		}
		rows, err := tableio.Scan(ctx, j.conn, table, tableio.ScanOptions{Snapshot: snapshot})
		if err != nil {
			return err
		}
		defer rows.Close()
		sql += digests + "(" + rows.SQL + ") EXCEPT ALL "
	}
	lost, err := j.conn.Int(ctx, "SELECT count(*) FROM ("+sql+"FROM serac_kept)")
	if err == nil && lost > 0 {
		err = refuse("the job cannot go back, since it could not read its records again: %d rows of %s are no longer in the files of %s; "+
			"put those back, or go on with --accept", lost, s.history.sink, s.name)
	}
	return err
}

// readAgain runs a statement, which ends in FROM, on each batch that a source's files give after a position.
func (j *Job) readAgain(ctx context.Context, s *stream, position *source.Position, statement string) error {
	config := s.config
	config.Options = maps.Clone(config.Options)
	delete(config.Options, "source.monitor-interval")
	reader, err := j.opts.Open(ctx, config, position)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }() // nothing was written through it
	rows := j.conn.DB().Register(config.Columns)
	defer rows.Close()
	for b := range reader.Batches() {
		for part := range b.Parts() {
			rows.Set(part.Rows)
			if _, err := j.conn.Repeat(ctx, statement+rows.SQL()); err != nil {
				return err
			}
		}
		b.Done()
	}
	return reader.Err()
}
