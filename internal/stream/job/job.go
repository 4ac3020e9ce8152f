// Package job turns a job file into a running stream: it reads sources, judges
// their rows, feeds the queries, and commits each epoch. One goroutine owns a
// job's state. It knows nothing of flags or terminals.
package job

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"

	"serac/internal/input/source"
	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/upkeep"
	"serac/internal/stream/window"
	"serac/internal/table/lake"
)

// Options are what a job takes from outside its file.
type Options struct {
	// Path is the job file's. It gives the default name, and where relative paths start.
	Path  string
	Stdin io.Reader
	// Log receives warnings and news, a sentence at a time, from any goroutine.
	Log func(string)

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
	Name string
	// Statements are those that it was loaded from.
	Statements []syntax.Statement

	opts     Options
	session  *session.Session
	conn     *duck.Conn
	compiler *window.Compiler
	store    *checkpoint.Store

	streams    []*stream
	views      map[string]resolved
	lookups    []*lookup
	queries    []*query
	sinks      []*sink // with the tables that are declared and not written
	writers    int
	namespaces []namespace
	hints      []syntax.Hint // that give a source options
	warnings   []string      // of clauses that have no effect

	// last is the newest committed checkpoint, or nil. state is the next, as it grows.
	last, state *checkpoint.Checkpoint
	// ahead is set by a rewind.
	ahead ahead
	// patient has the job wait out an outage of any length.
	patient bool
	// forFlink lets a command go on with a job that has been handed over.
	forFlink bool
	// onWait, if set, is told what the job waits to do, and "" when it could.
	onWait func(what string)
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
	j := &Job{Statements: statements, opts: opts, session: s, conn: s.Duck(), views: map[string]resolved{}}
	if err := j.settle(ctx, statements); err != nil {
		return nil, err
	}
	if err := j.readHints(statements); err != nil {
		return nil, err
	}
	for _, statement := range statements {
		if err := j.declare(ctx, statement); err != nil {
			j.Close()
			return nil, err
		}
	}
	if err := j.addOwnTables(ctx); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// Catalog names the catalog that has the job's own tables.
func (j *Job) Catalog() string { return j.store.Catalog().Name() }

// Close frees what the job holds in the session.
func (j *Job) Close() {
	for _, s := range j.streams {
		s.close()
	}
}

// outsideDuckDB is about the most memory that a job takes beside DuckDB's.
const outsideDuckDB = 300 << 20

// settle applies the settings first: they hold for the whole job, wherever they stand.
func (j *Job) settle(ctx context.Context, statements []syntax.Statement) error {
	for _, statement := range statements {
		if _, ok := statement.(*syntax.Set); ok {
			if _, err := j.session.Apply(ctx, statement); err != nil {
				return err
			}
		}
	}
	if j.Name = j.session.Setting(session.PipelineName); j.Name == "" {
		j.Name = strings.TrimSuffix(filepath.Base(j.opts.Path), filepath.Ext(j.opts.Path))
	}
	// A dot would split the job's namespace, and a slash its folder.
	j.Name = strings.NewReplacer(".", "_", "/", "_").Replace(j.Name)
	if limit := j.session.MemoryBytes(); limit > 0 {
		// Batches and the program itself take the rest.
		if err := j.conn.DB().Configure(duck.Config{Zone: j.session.Zone().String(), MemoryBytes: max(limit/2, limit-outsideDuckDB)}); err != nil {
			return err
		}
	}
	j.compiler = &window.Compiler{Conn: j.conn, Zone: j.session.Zone(), Tables: map[string]window.Table{}, General: j.opts.General}
	return j.conn.Exec(ctx, attachStaging+"; SET file_search_path = "+duck.Literal(filepath.Dir(j.opts.Path)))
}

func (j *Job) declare(ctx context.Context, statement syntax.Statement) error {
	switch st := statement.(type) {
	case *syntax.Set:
		return nil
	case *syntax.CreateNamespace:
		catalog, name := j.session.ResolveNamespace(st.Name)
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
	case *syntax.CreateTable:
		if isSource(st) {
			return j.addStream(ctx, st)
		}
		return j.addTable(ctx, st)
	case *syntax.Insert:
		return j.addInsert(ctx, st)
	case *syntax.Select:
		return syntax.Errorf(st.Pos, "a job's results go to a table; put CREATE TABLE db.name AS or INSERT INTO db.name before this query")
	}
	handled, err := j.session.Apply(ctx, statement)
	if err == nil && !handled {
		err = syntax.Errorf(statement.Position(), "a job file holds only SET, USE, CREATE and INSERT INTO, since it is run again and again; run this with serac sql")
	}
	return err
}

// addOwnTables adds the history, late and rejected tables, and opens the checkpoint store.
func (j *Job) addOwnTables(ctx context.Context) error {
	if len(j.streams) == 0 {
		return syntax.Errorf(syntax.Pos{}, "%s has no source; add CREATE TABLE name (…) WITH ('connector' = 'filesystem', 'path' = '…')", j.opts.Path)
	}
	for _, s := range j.streams {
		if err := j.addHistory(ctx, s); err != nil {
			return err
		}
		if s.history == nil && len(j.readers(s)) == 0 {
			return syntax.Errorf(s.statement.Name.Pos, "nothing reads the source %s, so its rows would be lost; add a query on it, or set 'history.table'", s.name)
		}
	}
	var catalog *lake.Catalog
	if len(j.queries) > 0 {
		catalog = j.queries[0].writer.sink.catalog
	} else {
		catalog = j.streams[0].history.sink.catalog
	}
	j.store = checkpoint.Open(catalog, j.Name, filepath.Join(j.conn.DB().TempDir(), "checkpoint"))
	for _, s := range j.streams {
		if err := j.addQuarantine(ctx, s, catalog); err != nil {
			return err
		}
	}
	for _, s := range j.sinks {
		if s.catalog == catalog && strings.EqualFold(s.ident.String(), j.store.Ident().String()) {
			return syntax.Errorf(s.pos, "%s holds the job's checkpoints; choose another name", s)
		}
	}
	return j.store.Discard()
}

// readers are the queries over a source.
func (j *Job) readers(s *stream) (queries []*query) {
	for _, q := range j.queries {
		for _, read := range q.streams {
			if read == s {
				queries = append(queries, q)
			}
		}
	}
	return queries
}
