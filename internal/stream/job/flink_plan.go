package job

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/input/source/kafka"
	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/flink"
	"serac/internal/table/lake"
)

// script translates the job, to go on from where its state is.
func (j *Job) script(ctx context.Context, record *checkpoint.Flink, settings []session.Property) (*flink.Script, error) {
	plan := &flink.Job{Name: j.Name, Zone: j.session.Zone(), Interval: j.session.Duration(session.CheckpointInterval)}
	targets := map[*writer]*flink.Target{}
	catalogs := map[*lake.Catalog]string{}
	for _, s := range j.sinks {
		if len(s.writers) == 0 {
			continue
		}
		if catalogs[s.catalog] == "" {
			name, properties := j.session.ForJava(s.catalog)
			if slices.Contains(slices.Collect(maps.Values(catalogs)), name) {
				return nil, syntax.Errorf(s.pos, "two catalogs have the 'catalog-name' %s, and Flink can attach only one of them", name)
			}
			catalogs[s.catalog], plan.Catalogs = name, append(plan.Catalogs, flink.Catalog{Name: name, Properties: properties})
		}
		ident := s.ident
		if s.table != nil {
			ident = s.table.Ident() // Flink minds the letter case
		}
		if s.table != nil && s.table.HasIdentifier() {
			return nil, syntax.Errorf(s.pos, "%s has identifier fields, and Flink would drop some rows that agree in them; on Spark, use ALTER TABLE … DROP IDENTIFIER FIELDS", s)
		}
		if len(ident.Namespace) != 1 {
			return nil, syntax.Errorf(s.pos, "%s is in a nested namespace, which Flink cannot name; use a namespace of one level", s)
		}
		table := &flink.Table{Catalog: catalogs[s.catalog], Namespace: ident.Namespace[0], Name: ident.Name, Fields: j.schema(s).Fields(), Missing: s.table == nil}
		plan.Tables = append(plan.Tables, table)
		for _, w := range s.writers {
			places, _, err := j.fit(w)
			if err != nil {
				return nil, err
			}
			targets[w] = &flink.Target{Table: table, Places: places, Pos: w.pos}
		}
	}
	for _, s := range j.streams {
		source, err := j.flinkSource(s)
		if err != nil {
			return nil, err
		}
		source.History, source.Late, source.Rejected, source.Replay = targets[s.history], targets[s.late], targets[s.rejected], record.Replays[s.key()]
		plan.Sources = append(plan.Sources, source)
	}
	for i, q := range j.queries {
		windows := j.state.Queries[i].Windows
		plan.Queries = append(plan.Queries, flink.Query{Text: q.plain, Target: *targets[q.writer], Closed: windows.Closed, After: windows.After})
	}
	return flink.Translate(ctx, j.conn, plan, flink.Options{Parallelism: record.Parallelism, StateDir: record.StateDir, From: record.From, Settings: settings})
}

func (j *Job) flinkSource(s *stream) (*flink.Source, error) {
	if o, _ := s.statement.Option(confirmOption); s.policy.Confirm > 1 {
		return nil, syntax.Errorf(o.KeyPos, "Flink has no counterpart of '%s'; remove it, or run the job locally", confirmOption)
	}
	source := &flink.Source{
		Name: s.name, View: s.view(), Statement: s.statement, Columns: s.columns, UTC: map[string]bool{},
		Options: s.config.Options, Shown: s.config.Shown, Dir: s.config.Dir, Bounded: s.traits.Bounded,
		EventTime: s.eventTime, Delay: time.Duration(s.policy.Delay) * time.Microsecond, MaxAhead: s.maxAhead, Idle: s.idleTimeout,
		Partitions: map[int]flink.Partition{}, Floor: eventtime.Never,
	}
	if s.computed != nil {
		for _, column := range s.computed.columns {
			source.UTC[column.name] = column.utc
		}
	}
	for i, q := range j.queries {
		if slices.Contains(q.streams, s) {
			source.Floor = max(source.Floor, j.state.Queries[i].Windows.Closed)
		}
	}
	for name, mark := range marksOf(s.state.Position) {
		partition := flink.Partition{Offset: mark.Offset, Watermark: source.Floor}
		if p := s.state.Partitions[name]; p != nil {
			partition.Watermark = max(p.Watermark, source.Floor)
		}
		source.Partitions[partitionNumber(name)] = partition
	}
	return source, nil
}

// marksOf reads a Kafka source's position, by partition. Any other has no mark.
func marksOf(position *source.Position) map[string]kafka.Mark {
	var stored struct{ Partitions map[string]kafka.Mark }
	_ = json.Unmarshal(position.Head(), &stored) // package source wrote it, if it is there
	return stored.Partitions
}

// movedTo is a Kafka source's position with some of its partitions at other offsets.
func movedTo(position *source.Position, offsets map[string]int64) *source.Position {
	var stored map[string]any
	if len(offsets) == 0 || json.Unmarshal(position.Head(), &stored) != nil {
		return position
	}
	marks := marksOf(position)
	for name, offset := range offsets {
		marks[name] = kafka.Mark{TopicID: marks[name].TopicID, Offset: offset, Epoch: -1}
	}
	stored["partitions"] = marks
	moved, _ := json.Marshal(stored) // it is plain data
	return position.WithHead(moved)
}

// partitionNumber is the 3 of orders/3.
func partitionNumber(name string) int {
	number, _ := strconv.Atoi(name[strings.LastIndexByte(name, '/')+1:])
	return number
}

func (s *stream) fromKafka() bool { return s.config.Options["connector"] == "kafka" }

// ReadsOnlyKafka tells whether the job can go on after its tables have been taken in from Flink.
func (j *Job) ReadsOnlyKafka() bool {
	return !slices.ContainsFunc(j.streams, func(s *stream) bool { return !s.fromKafka() })
}

// besideTables is a folder for Flink's state that is in no table's own.
func (j *Job) besideTables() string {
	if table := j.store.Table(); table != nil {
		location := strings.TrimRight(table.Location(), "/")
		return location[:strings.LastIndexByte(location, '/')+1] + "flink-state"
	}
	_, properties := j.sinks[0].catalog.ForJava()
	if !strings.Contains(properties["warehouse"], "/") {
		return "" // only the catalog's server knows
	}
	return properties["warehouse"] + "/flink-state/" + j.Name
}
