package flink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
)

// Script is a job in Flink's SQL.
type Script struct {
	// Digest is the same for two scripts if one can resume from the other's savepoint.
	Digest string
	// Secrets are the options whose values must not be shown.
	Secrets []session.Property
	// Updated are the tables that need a RowColumn, after their others.
	Updated []*Table

	statements []statement
	comments   []string // for the next statement
}

type statement struct {
	comments []string
	// shown has variables where sent has secrets.
	shown, sent string
	// creates marks a statement that Serac has no need to send, since it creates tables itself.
	creates bool
}

func (s *Script) comment(text string) {
	s.comments = append(s.comments, strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == ';' || r == '$' { // the SQL client, or envsubst, would act on it
			return ' '
		}
		return r
	}, text))
}

func (s *Script) add(sql string) { s.addBoth(sql, sql) }

func (t *translator) view(name, query string) {
	t.script.add("CREATE TEMPORARY VIEW " + name + " AS\n" + query)
}

func (s *Script) addBoth(shown, sent string) {
	s.statements, s.comments = append(s.statements, statement{comments: s.comments, shown: shown, sent: sent}), nil
}

func (s *Script) addWith(sql string, options []session.Property) {
	var shown, sent []string
	for _, p := range options {
		shown, sent = append(shown, quote(p.Key)+" = "+quote(p.Shown)), append(sent, quote(p.Key)+" = "+quote(p.Value))
	}
	s.Secrets = append(s.Secrets, options...)
	s.addBoth(sql+" WITH "+bracket(strings.Join(shown, ",\n")), sql+" WITH "+bracket(strings.Join(sent, ",\n")))
}

func (s *Script) set(settings ...session.Property) {
	for _, p := range settings {
		s.Secrets = append(s.Secrets, p)
		s.addBoth("SET "+quote(p.Key)+" = "+quote(p.Shown), "SET "+quote(p.Key)+" = "+quote(p.Value))
	}
}

// String is the script for Flink's SQL client. It holds no secret.
func (s *Script) String() string {
	var text strings.Builder
	var variables []string
	for _, p := range s.Secrets {
		if p.Shown != p.Value {
			variables = append(variables, session.Variables(p.Shown)...)
		}
	}
	if slices.Sort(variables); len(variables) > 0 {
		names := strings.NewReplacer("${", "", "}", "").Replace(strings.Join(slices.Compact(variables), ", "))
		text.WriteString("-- Fill in these variables first, as with envsubst: " + names + "\n")
	}
	for i, st := range s.statements {
		if i > 0 && (len(st.comments) > 0 || strings.Contains(st.shown, "\n")) {
			text.WriteString("\n")
		}
		for _, comment := range st.comments {
			text.WriteString("-- " + comment + "\n")
		}
		text.WriteString(st.shown + ";\n")
	}
	return text.String()
}

// Translate writes a job as a script. What it refuses is a *syntax.Error.
func Translate(ctx context.Context, conn *duck.Conn, job *Job, opts Options) (_ *Script, err error) {
	defer func() {
		if r := recover(); r != nil {
			failed, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = failed.error
		}
	}()
	t := &translator{ctx: ctx, conn: conn, job: job, script: &Script{}, options: opts, writers: map[*Table]int{}}
	t.loadFunctions()
	trees := make([]sqltree.Node, len(job.Queries))
	var alignments []alignment
	for i, q := range job.Queries {
		t.text, t.at = q.Text, q.Target.Pos
		trees[i] = t.parse()
		alignments = append(alignments, t.windowsOf(trees[i])...)
	}
	t.chooseShift(alignments)
	t.findPeers(trees)
	t.settings(opts)
	t.catalogs()
	first := len(t.script.statements)
	var inserts []string
	for _, s := range job.Sources {
		if s.Copy != nil {
			inserts = append(inserts, t.copy(s)...)
		} else {
			inserts = append(inserts, t.source(s)...)
		}
	}
	for i, q := range job.Queries {
		t.text, t.at = q.Text, q.Target.Pos
		inserts = append(inserts, t.insert(q, trees[i]))
	}
	t.missingTables()
	if t.shift != 0 {
		t.script.comment(fmt.Sprintf("%s is the event time less %v, which stands in for the windows' offset.", timeColumn, t.shift))
	}
	if len(job.Queries) > 0 {
		t.script.comment("RAND() here has Flink refuse a query that it would plan as an updating one, whose rows it would write many times.")
	}
	t.script.add("EXECUTE STATEMENT SET BEGIN\n\n" + strings.Join(inserts, ";\n\n") + ";\n\nEND")
	// Flink names operators by how they are chained, which differs when each has one instance.
	digest := sha256.New()
	digest.Write(fmt.Append(nil, opts.Parallelism == 1))
	for _, st := range t.script.statements[first:] {
		if st.creates {
			continue
		}
		definition, _, _ := strings.Cut(st.shown, " WITH (\n") // options, such as the brokers' address, may change
		digest.Write([]byte(definition))
	}
	t.script.Digest = fmt.Sprintf("%x", digest.Sum(nil)[:12])
	return t.script, nil
}

// stateURL gives a local folder the scheme that Flink insists on.
func stateURL(dir string) string {
	if u, err := url.Parse(dir); err == nil && u.Scheme != "" {
		return strings.TrimRight(dir, "/")
	}
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return "file://" + dir
}

func savepointDir(stateDir string) string { return stateURL(stateDir) + "/savepoints" }

func (t *translator) settings(opts Options) {
	plain := session.Plain
	// A job that ends by itself gives up soon, as it does locally. Another waits out about ten minutes of faults.
	restarts := "20"
	if !slices.ContainsFunc(t.job.Sources, func(s *Source) bool { return !s.Bounded }) {
		restarts = "3"
	}
	settings := []session.Property{
		plain("pipeline.name", t.job.Name), plain("execution.runtime-mode", "streaming"), plain("parallelism.default",
			fmt.Sprint(opts.Parallelism)),
		plain("table.local-time-zone", "UTC"), plain("table.exec.legacy-cast-behaviour", "DISABLED"), plain("table.exec.state.ttl", "0 ms"),
		plain("table.optimizer.reuse-optimize-block-with-digest-enabled",
			"true"), plain("table.optimizer.non-deterministic-update.strategy", "TRY_RESOLVE"),
		plain("execution.checkpointing.interval", fmt.Sprint(max(t.job.Interval.Milliseconds(), 100),
			" ms")), plain("execution.checkpointing.mode", "EXACTLY_ONCE"),
		plain("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
		// The older sink loses the last files of a writer that ends a checkpoint before the others.
		plain("table.exec.iceberg.use-v2-sink", "true"),
		plain("restart-strategy.type", "exponential-delay"), plain("restart-strategy.exponential-delay.attempts-before-reset-backoff", restarts),
	}
	settings = append(settings, t.updateSettings()...)
	folder := func(key, value string) session.Property { // it may be in a warehouse that a variable names
		shown := value
		for _, catalog := range t.job.Catalogs {
			shown = session.Hide(shown, slices.DeleteFunc(slices.Clone(catalog.Properties),
				func(p session.Property) bool { return p.Key != "warehouse" }))
		}
		return session.Property{Key: key, Shown: shown, Value: value}
	}
	if opts.StateDir != "" {
		settings = append(settings, folder("execution.checkpointing.dir", stateURL(opts.StateDir)+"/checkpoints"),
			folder("execution.checkpointing.savepoint-dir", savepointDir(opts.StateDir)))
	}
	if opts.From != "" {
		settings = append(settings, folder("execution.state-recovery.path", stateURL(opts.From)))
	}
	t.script.comment("The job " + t.job.Name + ", written by serac export for Flink 2 with the Kafka connector and Iceberg's runtime.")
	t.script.comment("Instants are held as TIMESTAMP in UTC until they are stored. Stop the job without --drain, " +
		"which would close its open windows.")
	t.script.set(append(settings, opts.Settings...)...)
}

func (t *Table) sql() string {
	return ident(t.Catalog) + "." + ident(t.Namespace) + "." + ident(t.Name)
}

func (t *Table) names() (names []string) {
	for _, field := range t.Fields {
		names = append(names, ident(field.Name))
	}
	return names
}

// insertInto takes options of Iceberg's sink. That names its operators after the table, so a second one needs a suffix.
func (t *translator) insertInto(table *Table, query string, options ...string) string {
	t.writers[table]++
	if t.writers[table] > 1 {
		options = append(options, fmt.Sprintf("'uid-suffix' = 'table %d writer %d'", slices.Index(t.job.Tables, table), t.writers[table]))
	}
	hint := ""
	if options != nil {
		hint = " /*+ OPTIONS(" + strings.Join(options, ", ") + ") */"
	}
	return "INSERT INTO " + table.sql() + hint + "\n" + query
}

var catalogClasses = map[string]string{"jdbc": "org.apache.iceberg.jdbc.JdbcCatalog", "glue": "org.apache.iceberg.aws.glue.GlueCatalog"}

func (t *translator) catalogs() {
	for _, catalog := range t.job.Catalogs {
		options := []session.Property{session.Plain("type", "iceberg")}
		for _, p := range catalog.Properties {
			if class := catalogClasses[p.Value]; p.Key == "type" && class != "" {
				p = session.Plain("catalog-impl", class)
			} else if p.Key == "type" {
				p.Key = "catalog-type"
			}
			options = append(options, p)
		}
		t.script.addWith("CREATE CATALOG "+ident(catalog.Name), options)
	}
}

// missingTables creates those that do not exist. The queries have been translated, and so have told which need a RowColumn.
func (t *translator) missingTables() {
	first := len(t.script.statements)
	var namespaces []string
	for _, table := range t.job.Tables {
		if !table.Missing {
			continue
		}
		if len(t.script.statements) == first {
			t.script.comment("Flink cannot declare hidden partitioning. To have the tables made as the job defines them, export with --hand-over.")
		}
		if namespace := ident(table.Catalog) + "." + ident(table.Namespace); !slices.Contains(namespaces, namespace) {
			namespaces = append(namespaces, namespace)
			t.script.add("CREATE DATABASE IF NOT EXISTS " + namespace)
		}
		var columns []string
		for _, field := range table.Fields {
			typ, _ := duck.TypeOf(field.Type) // arrange refuses one that Flink lacks
			columns = append(columns, ident(field.Name)+" "+spell(typ, true)+map[bool]string{false: " NOT NULL"}[field.Nullable])
		}
		if slices.Contains(t.script.Updated, table) {
			columns = append(columns, RowColumn+" STRING NOT NULL", "PRIMARY KEY ("+RowColumn+") NOT ENFORCED")
		} else if len(table.Key) > 0 {
			columns = append(columns, "PRIMARY KEY ("+idents(table.Key)+") NOT ENFORCED")
		}
		t.script.add("CREATE TABLE IF NOT EXISTS " + table.sql() + " " + bracket(strings.Join(columns, ",\n")))
	}
	for i := first; i < len(t.script.statements); i++ {
		t.script.statements[i].creates = true
	}
}
