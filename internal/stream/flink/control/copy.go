package control

import (
	"context"
	"slices"
	"strings"

	"serac/internal/input/connector"
	"serac/internal/input/decode"
	"serac/internal/sql/syntax"
	"serac/internal/stream/flink"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/table/lake"
)

// Of all jobs over changing data, Flink gets only the one that keeps a table with a key equal to a topic of Debezium's JSON.
// Any other needs the old rows of that table, which Flink's state lacks after a hand-over.

// copied is the job's changing source, or nil if it has none. It refuses a job that is not of that one kind.
func (j *Control) copied() (*job.Stream, error) {
	at := slices.IndexFunc(j.Streams, func(s *job.Stream) bool { return s.Traits.Changing })
	if at < 0 {
		return nil, nil
	}
	s := j.Streams[at]
	st, options := s.Statement, s.Config.Options
	refuse := func(at syntax.Pos, what, mend string) error {
		return syntax.Errorf(at, "%s cannot run on Flink, which of changing data only copies Debezium's JSON from Kafka "+
			"into a table with a key; %srun the job locally", what, mend)
	}
	option := func(key, mend string) error {
		o, _ := st.Option(key)
		return refuse(o.KeyPos, "'"+key+"' = '"+o.Value+"'", mend)
	}
	format := "format"
	if options[format] == "" {
		format = connector.ValueFormat
	}
	own := slices.IndexFunc(j.Queries, func(q *job.Query) bool { return q.Into != nil && q.Into == s.Copy() })
	_, current := st.Option("current.table")
	switch {
	case s.Config.Mirror:
		return nil, refuse(st.Name.Pos, "a mirror", "")
	case !s.FromKafka():
		return nil, option("connector", "")
	case !strings.EqualFold(options[format], decode.DebeziumJSON):
		return nil, option(format, "")
	case st.Key == nil:
		return nil, refuse(st.Name.Pos, "a changing source with no key", "declare its PRIMARY KEY (…) NOT ENFORCED, or ")
	case s.History != nil:
		return nil, option("history.table", "remove it, or ")
	case current:
		return nil, option("current.table", "write that table with a query instead, or ")
	case len(j.Streams) > 1:
		return nil, refuse(st.Name.Pos, "a changing source beside another source", "give each a job of its own, or ")
	case own < 0:
		return nil, refuse(j.Queries[0].Pos, "this query", "select just the source's columns, all and unchanged, into a table of its own; or ")
	case len(j.Queries) > 1:
		return nil, refuse(j.Queries[1-min(own, 1)].Pos, "a second query", "remove it, or ")
	}
	return s, nil
}

// checkUpserts refuses a table in which Flink's deletes would miss rows: they go by its key, within one partition.
func checkUpserts(ctx context.Context, source *job.Stream) error {
	s := source.Copy().Sink
	if len(s.KeyColumns()) == 0 {
		return syntax.Errorf(s.Pos, "%s has no key, by which Flink could replace its rows; "+
			"run ALTER TABLE %[1]s SET IDENTIFIER FIELDS %s, or run the job locally", s, strings.Join(source.Config.Key, ", "))
	}
	return checkPartitions(ctx, s)
}

func checkPartitions(ctx context.Context, s *iceberg.Sink) error {
	key := s.KeyColumns()
	var partitions []lake.PartitionField
	if s.Table == nil || s.Outdated() {
		partitions = s.Definition.Partitions
	} else {
		files, err := s.Table.Files(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(files, func(f lake.DataFile) bool { return !s.Table.CurrentlyPartitioned(f) }) {
			return syntax.Errorf(s.Pos, "%s has files of an earlier partitioning, whose rows Flink would not replace; "+
				"first run CALL system.rewrite_data_files('%[1]s')", s)
		}
		partitions = s.Table.Partitions()
	}
	for _, p := range partitions {
		if !slices.ContainsFunc(key, func(name string) bool { return strings.EqualFold(name, p.Column) }) {
			return syntax.Errorf(s.Pos, "%s is partitioned by %s, which is not in its key, so Flink would not find a row's old partition; "+
				"partition it by columns of the key, or run the job locally", s, p.Column)
		}
	}
	return nil
}

// flinkCopy describes the copy of the source that copied has found.
func (j *Control) flinkCopy(ctx context.Context, s *job.Stream, target flink.Target) (*flink.Copy, error) {
	if err := checkUpserts(ctx, s); err != nil {
		return nil, err
	}
	offsets, err := j.loadOffsets(ctx)
	if err != nil {
		return nil, err
	}
	ident := j.offsetsIdent()
	c := &flink.Copy{Picks: j.Queries[0].Result().Origins, Target: target, Offsets: &flink.Table{
		Catalog: target.Table.Catalog, Namespace: ident.Namespace[0], Name: ident.Name, Fields: offsetsSchema.Fields(), Missing: offsets == nil,
	}}
	for _, name := range s.Config.Key {
		c.Key = append(c.Key, slices.IndexFunc(s.ColumnNames(), func(column string) bool { return strings.EqualFold(column, name) }))
	}
	return c, nil
}
