package job

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/eventtime"
	"serac/internal/base/suggest"
	"serac/internal/input/source"
	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/window"
)

// stream is a source as the job sees it: its columns, its rules of time, and the
// DuckDB views that show its current batch.
type stream struct {
	name      string
	declared  *syntax.CreateTable
	statement *syntax.CreateTable // with the options of hints
	config    source.Config
	traits    source.Traits
	columns   []duck.Column // in the order declared, computed ones included
	fields    []arrow.Field // the same, as tables store them
	computed  *computer     // nil if no column is computed

	eventTime   int // among columns, or -1
	policy      eventtime.Policy
	maxAhead    time.Duration
	idleTimeout time.Duration

	// batch has the physical columns, the computed ones, then those of judged.
	batch    *duck.Relation
	schema   *arrow.Schema
	judged   judged
	gathered gathered

	history, late, rejected *writer

	state      *checkpoint.Source
	reader     source.Reader
	peeked     *source.Batch
	ended      bool
	unfinished []rejection
	probation  probation
	seen       []source.PartitionState
	quiet      map[string]time.Time // since when each partition has had no record
	paused     []string
	counted    map[int64]bool // the days of history that the correction in hand has found whole
}

// The options that the job owns. Package source owns the rest.
const (
	historyOption  = "history.table"
	lateOption     = "late.table"
	rejectedOption = "rejected.table"
	maxAheadOption = "watermark.max-ahead"
	confirmOption  = "watermark.confirm"
	idleOption     = "scan.watermark.idle-timeout"
)

// wordOptions take one of a few words, in any letter case.
var wordOptions = []string{"connector", "format", "scan.startup.mode", "scan.bounded.mode", "scan.tombstones", "scan.on-data-loss"}

// OptionNames lists every option that a source can have.
func OptionNames() []string {
	return append(source.OptionNames(), historyOption, lateOption, rejectedOption, maxAheadOption, confirmOption, idleOption)
}

// Reserved reports whether a name is kept for the job's own columns.
func Reserved(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, "serac_") || slices.Contains([]string{"_late", "_watermark", "_partition", "_offset"}, name)
}

const maxConfirm = 1000

func (s *stream) key() string { return strings.ToLower(s.name) }

// view shows the batch's decoded rows; onTime, those that are not late.
func (s *stream) view() string   { return "serac_source " + s.key() }
func (s *stream) onTime() string { return "serac_on_time " + s.key() }

func (s *stream) columnNames() []string {
	names := make([]string, len(s.columns))
	for i, column := range s.columns {
		names[i] = column.Name
	}
	return names
}

// instants tells whether event times are instants, not wall-clock times.
func (s *stream) instants() bool {
	return s.eventTime < 0 || s.columns[s.eventTime].Type.Name == "TIMESTAMPTZ"
}

func (s *stream) closeReader() {
	if s.reader != nil {
		_ = s.reader.Close() // nothing was written through it
	}
	s.reader, s.peeked, s.ended, s.unfinished = nil, nil, false, nil
}

func (s *stream) close() {
	s.closeReader()
	if s.batch != nil {
		s.batch.Close()
	}
	if s.computed != nil {
		s.computed.input.Close()
	}
}

func (j *Job) findStream(name string) *stream {
	for _, s := range j.streams {
		if strings.EqualFold(s.name, name) {
			return s
		}
	}
	return nil
}

func (j *Job) addStream(ctx context.Context, st *syntax.CreateTable) error {
	if err := j.checkNewName(st.Name); err != nil {
		return err
	}
	if !st.Query.Empty() || len(st.Partitions) > 0 {
		return syntax.Errorf(st.Pos, "a table with a 'connector' is a source, and takes no AS or PARTITIONED BY; for an Iceberg table, leave 'connector' out")
	}
	s := &stream{
		name: st.Name.String(), declared: st, statement: j.hinted(st, func(syntax.Hint) bool { return true }), eventTime: -1,
		policy: eventtime.Policy{Confirm: 1}, maxAhead: time.Hour, idleTimeout: time.Minute, quiet: map[string]time.Time{},
	}
	j.streams = append(j.streams, s)
	if err := j.configure(s); err != nil {
		return err
	}
	if err := s.resolveColumns(ctx, j.conn); err != nil {
		return err
	}
	if err := s.resolveWatermark(); err != nil {
		return err
	}
	table := window.Table{Columns: s.columnNames(), OnTime: s.onTime()}
	if s.eventTime >= 0 {
		table.EventTime = s.columns[s.eventTime].Name
	}
	j.compiler.Tables[s.view()] = table
	return s.createViews(ctx, j.conn)
}

func (j *Job) configure(s *stream) error {
	s.config = source.Config{
		Name: s.name, Options: map[string]string{}, Shown: map[string]string{}, Dir: filepath.Dir(j.opts.Path),
		Zone: j.session.Zone(), Stdin: j.opts.Stdin, BatchBytes: j.opts.BatchBytes, Metadata: map[string]string{}, Log: j.opts.Log,
	}
	var physical []arrow.Field
	for _, column := range s.statement.Columns {
		name := strings.ToLower(column.Name)
		switch {
		case Reserved(name):
			return syntax.Errorf(column.Pos, "Serac uses the name %s for a column of its own; choose another", column.Name)
		case column.Metadata != "" && column.Computed.Empty():
			s.config.Metadata[column.Name] = column.Metadata
			fallthrough
		case column.Computed.Empty():
			physical = append(physical, column.Field())
		}
	}
	s.config.Columns = arrow.NewSchema(physical, nil)
	for _, o := range s.statement.Options {
		if err := s.setOption(o); err != nil {
			return err
		}
	}
	if s.config.Options["connector"] == "stdin" && slices.ContainsFunc(j.streams, func(other *stream) bool {
		return other != s && other.config.Options["connector"] == "stdin"
	}) {
		return syntax.Errorf(s.statement.Pos, "only one source can read stdin; use views to reshape it in several ways")
	}
	err := source.Validate(s.config)
	if err == nil {
		s.traits = source.TraitsOf(s.config)
		return nil
	}
	at := s.statement.Name.Pos
	if fault := (*source.OptionError)(nil); errors.As(err, &fault) {
		if o, ok := s.statement.Option(fault.Option); ok {
			at = o.ValuePos
		}
	}
	return syntax.Errorf(at, "%v", err)
}

func (s *stream) setOption(o syntax.Option) error {
	if known := OptionNames(); !slices.Contains(known, o.Key) {
		return syntax.Errorf(o.KeyPos, "'%s' is not an option of a source; %s", o.Key, suggest.Hint(o.Key, known))
	}
	value, err := session.Expand(o)
	if err != nil {
		return err
	}
	switch o.Key {
	case historyOption, lateOption, rejectedOption:
	case confirmOption:
		if s.policy.Confirm, err = strconv.Atoi(value); err != nil || s.policy.Confirm < 1 || s.policy.Confirm > maxConfirm {
			return syntax.Errorf(o.ValuePos, "'%s' is a number of rows from 1 to %d", o.Key, maxConfirm)
		}
	case maxAheadOption, idleOption:
		length, err := syntax.ParseDuration(value)
		if err != nil || length < 0 {
			return syntax.Errorf(o.ValuePos, "'%s' is a length of time such as '30 s', '5 min' or '1 h'", o.Key)
		}
		if o.Key == idleOption {
			s.idleTimeout = length
		} else {
			s.maxAhead = length
		}
	default:
		if slices.Contains(wordOptions, o.Key) {
			value = strings.ToLower(value)
		}
		s.config.Options[o.Key], s.config.Shown[o.Key] = value, o.Value
	}
	return nil
}

func (s *stream) resolveWatermark() error {
	w := s.statement.Watermark
	if w == nil {
		return nil
	}
	s.policy.Delay = w.Delay.Microseconds()
	s.eventTime = slices.IndexFunc(s.columns, func(c duck.Column) bool { return strings.EqualFold(c.Name, w.Column) })
	if s.eventTime < 0 {
		return syntax.Errorf(w.Pos, "%s is not a column of %s; %s", w.Column, s.name, suggest.Hint(w.Column, s.columnNames()))
	}
	if t := s.fields[s.eventTime].Type; t.ID() != arrow.TIMESTAMP {
		return syntax.Errorf(w.Pos, "the event time %s is a %s; declare it TIMESTAMP (for numbers, with 'timestamp.format' = 'epoch_s' or 'epoch_ms'), or compute one, as in ts AS epoch_ms(%[1]s)",
			w.Column, s.columns[s.eventTime].Type.SQL())
	}
	return nil
}

func (s *stream) createViews(ctx context.Context, conn *duck.Conn) error {
	fields := s.config.Columns.Fields()
	if s.computed != nil {
		fields = append(fields, s.computed.fields...)
	}
	s.schema = arrow.NewSchema(append(fields, judgedFields(s.instants())...), nil)
	s.batch = conn.DB().Register(s.schema)
	if err := conn.Exec(ctx, "CREATE VIEW "+duck.Ident(s.view())+" AS "+s.batchSQL("", "<=", eventtime.Late)); err != nil {
		return err
	}
	return s.showBatch(ctx, conn)
}

// showBatch makes windows read the current batch. A correction shows them history instead.
func (s *stream) showBatch(ctx context.Context, conn *duck.Conn) error {
	return conn.Exec(ctx, "CREATE OR REPLACE VIEW "+duck.Ident(s.onTime())+" AS "+s.batchSQL("", "=", eventtime.OnTime))
}

// batchSQL selects the declared columns, then more, of the batch's rows whose verdict compares so.
func (s *stream) batchSQL(more, comparison string, verdict eventtime.Verdict) string {
	items := make([]string, len(s.columns))
	for i, column := range s.columns { // the cast restores a computed UUID, which Arrow carries as text
		items[i] = fmt.Sprintf("CAST(%s AS %s) AS %[1]s", duck.Ident(column.Name), column.Type.SQL())
	}
	return fmt.Sprintf("SELECT %s%s FROM %s WHERE serac_verdict %s %d", strings.Join(items, ", "), more, s.batch.SQL(), comparison, verdict)
}
