package correct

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
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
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
func (j *rewinder) findAhead(ctx context.Context, tables map[string]*iceberg.Sink) error {
	j.ahead = ahead{epochs: map[string]int64{}}
	all := maps.Clone(tables)
	for _, s := range j.Tables {
		if all[s.Key()] != nil || len(s.Writers) == 0 {
			continue
		}
		if err := s.Reload(ctx); err != nil {
			return err
		}
		all[s.Key()] = s
	}
	maps.DeleteFunc(all, func(key string, s *iceberg.Sink) bool {
		if state := j.State.Sinks[key]; s.Table == nil || state != nil && state.UUID != "" && state.UUID != s.Table.UUID() {
			return true
		}
		marker := checkpoint.Look(s.Table, j.Name).Marker
		return marker == nil || marker.Epoch <= j.Last.Epoch
	})
	if len(all) == 0 {
		return nil
	}
	if overtaken, err := j.Store.Overtaken(ctx); err != nil || overtaken { // an instance has just committed
		return err
	}
	for key, s := range all {
		tables[key] = s
		j.catchUp(key, s)
	}
	for _, s := range j.Streams {
		if j.State.Sources[s.Key()] == nil {
			j.State.Sources[s.Key()] = s.Describe()
		}
		if state := j.State.Sources[s.Key()]; state.History == nil && state.Read() == 0 && s.History != nil {
			state.History = &checkpoint.History{Sink: s.History.Sink.Key()}
		}
	}
	return nil
}

func (j *rewinder) catchUp(key string, s *iceberg.Sink) {
	if j.State.Sinks[key] == nil {
		j.State.Sinks[key] = &checkpoint.Sink{Name: s.Parts()}
	}
	state, found := j.State.Sinks[key], checkpoint.Look(s.Table, j.Name)
	for _, snapshot := range found.Chain {
		epoch := checkpoint.EpochOf(snapshot, j.Name)
		if epoch > j.Last.Epoch && snapshot.Summary[checkpoint.OperationKey] == "erase" {
			j.ahead.erased = max(j.ahead.erased, epoch)
		}
		if state.Previous == nil && epoch > 0 {
			state.Base = 0
		} else if state.Previous == nil && state.Base == 0 {
			state.Base = snapshot.ID
		}
	}
	state.UUID, state.Previous, state.Pending = s.Table.UUID(), found.Marker, nil
	j.ahead.epochs[key] = found.Marker.Epoch
	if state.Fields == nil {
		state.Fields = map[string]map[string]int{}
	}
	for _, w := range s.Writers {
		if w.Kind == "" {
			continue
		}
		fields := map[string]int{}
		for _, field := range s.Table.Schema().Fields() { // by name, for the columns that were added since
			fields[strings.ToLower(field.Name)] = lake.FieldID(field)
		}
		maps.Copy(fields, state.Fields[w.ID])
		state.Fields[w.ID] = fields
	}
}

func (a ahead) explain(j *rewinder) string {
	return fmt.Sprintf("The tables hold epochs up to %d, and %s only up to %d: an older copy of it was restored.",
		a.last(), j.Store.Ident(), j.Last.Epoch)
}

// refuseAccept keeps --accept from doubling rows while a rewind can take just those out.
func (j *rewinder) refuseAccept(ctx context.Context, tables map[string]*iceberg.Sink) error {
	if !j.ahead.any() {
		return nil
	}
	to, snapshot, err := j.findEpoch(ctx, Target{}, tables, false)
	if err == nil && to.Epoch == j.Last.Epoch {
		_, err = j.planRewind(ctx, to, snapshot, tables)
		if err == nil {
			return job.Refuse("%s With --accept, the rows of those epochs would be written twice; "+
				"run `serac rewind %s` without it, and then the job", j.ahead.explain(j), j.Path)
		}
	}
	if _, refused := errors.AsType[*job.Refusal](err); refused {
		return nil
	}
	return err
}

// numberAfterAhead keeps new records of stdin and HTTP from taking the offsets of those that the tables keep.
func (j *rewinder) numberAfterAhead(ctx context.Context, r *rewinding, tables map[string]*iceberg.Sink) error {
	for _, s := range j.Streams {
		if s.Traits.Replayable {
			continue
		}
		state := r.next.Sources[s.Key()]
		held, _, err := j.countRecords(ctx, replayPlan{name: s.Key(), then: state, tables: tables})
		if err == nil {
			state.Position, err = source.AfterLine(state.Position, s.Config.Options["connector"], held.last)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkLostFiles stands in for the list of files that the lost checkpoints had: the
// source must still give every row that its history would lose.
func (j *rewinder) checkLostFiles(ctx context.Context, r *rewinding, s *job.Stream, tables map[string]*iceberg.Sink) error {
	if s.History == nil || s.Expansion() != nil { // nothing has the records as they were
		r.plan = append(r.plan, "  source "+s.Name+": the list of the files read since is lost too; make sure that all of them are still there")
		return nil
	}
	key := s.History.Sink.Key()
	back := r.next.Sinks[key]
	if back == nil || back.Pending == nil {
		return nil
	}
	table := tables[key].Table
	var columns []string
	for _, field := range s.Config.Columns.Fields() {
		if s.Config.Metadata[field.Name] == "" && table.Schema().HasField(field.Name) {
			columns = append(columns, field.Name)
		}
	}
	digests := "SELECT hash(0, " + duck.Idents(columns) + ") FROM "
	if err := j.Conn.Exec(ctx, "CREATE OR REPLACE TABLE serac_kept (digest UBIGINT)"); err != nil {
		return err
	}
	if err := j.readAgain(ctx, s, r.next.Sources[s.Key()].Position, "INSERT INTO serac_kept "+digests); err != nil {
		return job.Refuse("the job cannot go back, since it could not read its records again: %v", err)
	}
	sql := ""
	for _, snapshot := range []*lake.Snapshot{table.Head(), table.Snapshot(*back.Pending.Reset.Snapshot)} {
		if snapshot == nil {
			continue
		}
		rows, err := tableio.Scan(ctx, j.Conn, table, tableio.ScanOptions{Snapshot: snapshot})
		if err != nil {
			return err
		}
		defer rows.Close()
		sql += digests + "(" + rows.SQL + ") EXCEPT ALL "
	}
	lost, err := j.Conn.Int(ctx, "SELECT count(*) FROM ("+sql+"FROM serac_kept)")
	if err == nil && lost > 0 {
		err = job.Refuse("the job cannot go back, since it could not read its records again: %d rows of %s are no longer in the files of %s; "+
			"put those back, or go on with --accept", lost, s.History.Sink, s.Name)
	}
	return err
}

// readAgain runs a statement, which ends in FROM, on each batch that a source's files give after a position.
func (j *rewinder) readAgain(ctx context.Context, s *job.Stream, position *source.Position, statement string) error {
	config := s.Config
	config.Options = maps.Clone(config.Options)
	delete(config.Options, "source.monitor-interval")
	reader, err := j.Open(ctx, config, position)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }() // nothing was written through it
	rows := j.Conn.DB().Register(config.Columns)
	defer rows.Close()
	for b := range reader.Batches() {
		for part := range b.Parts() {
			rows.Set(part.Rows)
			if _, err := j.Conn.Repeat(ctx, statement+rows.SQL()); err != nil {
				return err
			}
		}
		b.Done()
	}
	return reader.Err()
}
