// Package job is a job file, planned, and its state. It takes in the sources' rows,
// judges them, feeds the queries, commits epochs and recovers from the last. One
// goroutine owns that state. It knows nothing of flags or terminals, nor of when to do
// what: packages run, correct and control drive it.
package job

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"serac/internal/input/source"
	"serac/internal/session"
	"serac/internal/sql/dialect"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/engine"
	"serac/internal/stream/plan"
	"serac/internal/stream/planner"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/iceberg"
	"serac/internal/stream/upkeep"
	"serac/internal/table/lake"
)

// Options are what a job takes from outside its file.
type Options struct {
	// Path is the job file's. It gives the default name, and where relative paths start.
	Path  string
	Stdin io.Reader
	// Log receives warnings and news, a sentence at a time, from any goroutine.
	// Alarm is the same for what someone should look at. It is Log if nil.
	Log, Alarm func(string)

	// Comparing has Warnings name each expression to which Flink or Spark would give another value.
	Comparing bool
	// Shadow says that its databases' readers only check another job's, which has tested the servers.
	Shadow bool

	// The rest are for tests. Their zero values are the product's behaviour.
	Now        func() time.Time
	BatchBytes int
	// General keeps queries off their faster routes.
	General bool
	// EpochBatches commits after so many batches, whatever the time.
	EpochBatches int
	// Attempts is how often a failed storage or catalog call is tried, with no pause between.
	Attempts  int
	StateRows int64
	Upkeep    upkeep.Policy
	// Open stands in for source.Open.
	Open func(context.Context, source.Config, *source.Position) (source.Reader, error)
}

// Job is a checked and planned job file. Loading it writes nothing.
type Job struct {
	Options
	// Host has its name, session, checkpoint store and last checkpoint.
	sink.Host
	// Statements are those that it was loaded from.
	Statements []syntax.Statement

	Plan    *plan.Plan
	Engine  *engine.Engine
	Streams []*Stream
	Queries []*Query
	// Sinks includes those that are declared and not written. Tables are the Iceberg ones among them.
	Sinks  []sink.Sink
	Tables []*iceberg.Sink
	// Warnings are of clauses that have no effect.
	Warnings []string
	// Edits says how a run takes up each query that is new or edited, and Dropped what the job file no longer has.
	Edits, Dropped []string

	// State is the draft of the next checkpoint, as it grows.
	State *checkpoint.Checkpoint
	// LostEpoch is the last epoch that the tables hold and the checkpoints have lost, or 0. New ones come after it.
	LostEpoch int64
	// ForFlink lets a command go on with a job that has been handed over.
	ForFlink bool
	// Instance is that of a run which would wait out a correction. Correcting names a command that is one, and Corrected says that it is done.
	Instance, Correcting string
	Corrected            bool
	// Backfilling lets a query be edited in any way. Its Misfit then says what its state does not bear.
	Backfilling bool
	// OnWait, if set, is told what the job waits to do, and "" when it could.
	OnWait func(what string)

	planner         *planner.Planner
	dialects        *dialect.Binder
	rejectedResults *iceberg.Writer // nil unless the job Rejects
	lookups         []*lookup
	tablesByKey     map[string]*iceberg.Sink
	connected       map[string]sink.Sink // those with a 'connector', by lower-case name
	selected        sink.Sink            // of the queries that name none
	stale           []sink.Sink          // see renewLater
	writers         []writer
	namespaces      []namespace
	hints           []syntax.Hint // that give a source options
	ticked          int64         // see tick
	patient         bool          // it waits out an outage of any length
}

type namespace struct {
	catalog    *lake.Catalog
	name       []string
	properties map[string]string
}

// Load plans a job's statements. A fault in them is a *syntax.Error. A session serves one Job.
func Load(ctx context.Context, s *session.Session, statements []syntax.Statement, opts Options) (*Job, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Open == nil {
		opts.Open = source.Open
	}
	if opts.Log == nil {
		opts.Log = func(string) {}
	}
	if opts.Alarm == nil {
		opts.Alarm = opts.Log
	}
	j := &Job{
		Options: opts, Host: sink.Host{Session: s, Conn: s.Duck(), Warn: opts.Log, Alert: opts.Alarm, Dir: filepath.Dir(opts.Path)},
		Statements: statements,
		connected:  map[string]sink.Sink{}, tablesByKey: map[string]*iceberg.Sink{},
	}
	if err := j.settle(ctx, statements); err != nil {
		return nil, err
	}
	if err := j.readHints(statements); err != nil {
		return nil, err
	}
	j.Statements = slices.Clone(statements)
	for i, statement := range statements {
		err := s.Provide(ctx, statement.Position().File)
		if err == nil {
			j.Statements[i], err = j.dialects.Statement(ctx, statement)
		}
		if err == nil {
			err = j.declare(ctx, j.Statements[i])
		}
		if err != nil {
			j.Close()
			return nil, err
		}
	}
	for _, finish := range []func(context.Context) error{j.addOwnTables, j.startEngine} {
		if err := finish(ctx); err != nil {
			j.Close()
			return nil, err
		}
	}
	return j, nil
}

// Catalog names the catalog that has the job's own tables.
func (j *Job) Catalog() string { return j.Store.Catalog().Name() }

// Close frees what the job holds in the session.
func (j *Job) Close() {
	for _, s := range j.Streams {
		s.close()
	}
	for _, outlet := range j.Outlets() {
		outlet.Close()
	}
}

// settle applies the settings first: they hold for the whole job, wherever they stand.
func (j *Job) settle(ctx context.Context, statements []syntax.Statement) error {
	for _, statement := range statements {
		switch statement.(type) {
		case *syntax.Set, *syntax.Reset:
			if _, err := j.Session.Apply(ctx, statement); err != nil {
				return err
			}
		}
	}
	if j.Session.Setting(session.AuditID)+j.Session.Setting(session.AuditBranch) != "" {
		return errors.New("a job publishes each epoch, so spark.wap.id and spark.wap.branch are only for serac sql; leave them out")
	}
	j.Name = j.Session.Setting(session.PipelineName)
	if j.Name == "" {
		j.Name = strings.TrimSuffix(filepath.Base(j.Path), filepath.Ext(j.Path))
	}
	// A dot would split the job's namespace, and a slash its folder.
	j.Name = strings.NewReplacer(".", "_", "/", "_").Replace(j.Name)
	j.planner = &planner.Planner{Conn: j.Conn, Zone: j.Session.Zone(), Tables: plannerTables{j}, General: j.General}
	j.dialects, j.Warnings = j.Session.Binder(j.planner.Describe), j.Session.Notes()
	if j.dialects.Streaming = true; j.Comparing {
		j.dialects.Warn = func(warning string) { j.Warnings = append(j.Warnings, warning) }
	}
	return j.Conn.Exec(ctx, sink.AttachStaging+"; SET file_search_path = "+duck.Literal(filepath.Dir(j.Path)))
}

func (j *Job) declare(ctx context.Context, statement syntax.Statement) error {
	switch st := statement.(type) {
	case *syntax.Set, *syntax.Reset:
		return nil
	case *syntax.CreateNamespace:
		catalog, name := j.Session.ResolveNamespace(st.Name)
		properties := map[string]string{}
		for _, o := range st.Options {
			if err := session.CheckProperty(o); err != nil {
				return err
			}
			properties[o.Key] = o.Value
		}
		j.namespaces = append(j.namespaces, namespace{catalog, name, properties})
		return nil
	case *syntax.CreateView:
		return j.addView(ctx, st)
	case *syntax.CreateMirror:
		return j.addMirror(st)
	case *syntax.CreateTable:
		if j.isSource(st) {
			return j.addStream(ctx, st)
		}
		return j.addCreate(ctx, st)
	case *syntax.Insert:
		return j.addInsert(ctx, st)
	case *syntax.Select:
		return j.addSelect(ctx, st)
	}
	handled, err := j.Session.Apply(ctx, statement)
	if err == nil && !handled {
		err = syntax.Errorf(statement.Position(), "a job file holds only SET, USE, CREATE and INSERT INTO, since it is run again and again; "+
			"run this with serac sql")
	}
	return err
}

// addOwnTables adds the history, late and rejected tables, and opens the checkpoint store.
func (j *Job) addOwnTables(ctx context.Context) error {
	if len(j.Streams) == 0 {
		return syntax.Errorf(syntax.Pos{}, "%s has no source; "+
			"add CREATE TABLE name (…) WITH ('connector' = 'filesystem', 'path' = '…')", j.Path)
	}
	for _, s := range j.Streams {
		if err := j.addHistory(ctx, s); err != nil {
			return err
		}
		if _, kept := s.Statement.Option(currentOption); s.History == nil && len(j.Readers(s)) == 0 && !kept && s.mirror == nil {
			return syntax.Errorf(s.Statement.Name.Pos, "nothing reads the source %s, so its rows would be lost; "+
				"add a query on it, or set 'history.table'", s.Name)
		}
	}
	catalog := j.ownCatalog()
	j.Store = checkpoint.Open(catalog, j.Name, filepath.Join(j.Conn.DB().TempDir(), "checkpoint"))
	for _, s := range j.Streams {
		if err := j.addQuarantine(ctx, s, catalog); err != nil {
			return err
		}
		if s.Traits.Changing && s.mirror == nil {
			if err := j.addCopy(ctx, s, catalog); err != nil {
				return err
			}
		}
	}
	if err := j.addRejectedResults(ctx, catalog); err != nil {
		return err
	}
	if err := j.addOutletTables(ctx, catalog); err != nil {
		return err
	}
	for _, s := range j.Tables {
		if s.Catalog == catalog && strings.EqualFold(s.Ident.String(), j.Store.Ident().String()) {
			return syntax.Errorf(s.Pos, "%s holds the job's checkpoints; choose another name", s)
		}
	}
	if err := j.checkLoops(); err != nil {
		return err
	}
	return j.Store.Discard()
}

// Readers are the queries over a source.
func (j *Job) Readers(s *Stream) (queries []*Query) {
	for _, q := range j.Queries {
		for _, read := range q.Sources {
			if read == s {
				queries = append(queries, q)
			}
		}
	}
	return queries
}

// FoldInterval is how often a run folds, or 0.
func (j *Job) FoldInterval() time.Duration { return j.Session.Duration(session.FoldInterval) }

// ownCatalog is that of the first mirror, or else of the first query's table, or of the first history table, or the session's.
func (j *Job) ownCatalog() *lake.Catalog {
	for _, s := range j.Streams {
		if s.mirror != nil {
			return s.mirror.catalog
		}
	}
	for _, w := range j.writers {
		if table := iceberg.Of(w.Writer); table != nil {
			return table.Sink.Catalog
		}
	}
	catalog, _ := j.Session.ResolveNamespace(syntax.Name{Parts: checkpoint.Namespace(j.Name)})
	return catalog
}
