package interop

import (
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

var patience = flag.Duration("patience", 2*time.Minute, "how long a test waits for a running mirror")

// A mirrorUser has a database of their own, and mirrors it into the namespace m.
type mirrorUser struct {
	*user
	db  *sql.DB
	url string
	// schema is what information_schema calls the place of its tables, and text spells a value in its SQL.
	schema string
	text   func(column string) string
}

// exec runs each statement by itself.
func (m *mirrorUser) exec(statements ...string) {
	m.t.Helper()
	for _, statement := range statements {
		_, err := m.db.Exec(statement)
		require.NoError(m.t, err, statement)
	}
}

// ask gives the one column of a query.
func (m *mirrorUser) ask(query string) (values []string) {
	m.t.Helper()
	rows, err := m.db.Query(query)
	require.NoError(m.t, err, query)
	for rows.Next() {
		var value sql.NullString
		require.NoError(m.t, rows.Scan(&value))
		values = append(values, value.String)
	}
	require.NoError(m.t, rows.Err())
	return values
}

// interleave updates one row of docs in two transactions. The one that began first commits last, and so wins.
func (m *mirrorUser) interleave() {
	early, err := m.db.Begin()
	require.NoError(m.t, err)
	_, err = early.Exec("INSERT INTO emptied VALUES (10)")
	require.NoError(m.t, err)
	m.exec("UPDATE docs SET n = 50 WHERE id = 5")
	_, err = early.Exec("UPDATE docs SET n = 51 WHERE id = 5")
	require.NoError(m.t, err)
	require.NoError(m.t, early.Commit())
}

// keepWriting repeats a statement until it is told to stop.
func (m *mirrorUser) keepWriting(statement string) (stop func()) {
	done, ended := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for err == nil {
			select {
			case <-done:
				ended <- nil
				return
			case <-time.After(2 * time.Millisecond):
				_, err = m.db.Exec(statement)
			}
		}
		ended <- err
	}()
	return func() {
		close(done)
		require.NoError(m.t, <-ended)
	}
}

// try returns all that a command prints, and its exit status.
func (u *user) try(args ...string) (string, int) {
	cmd := u.command(args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// says runs a command that must end with some status, and returns all that it prints.
func (u *user) says(status int, args ...string) string {
	u.t.Helper()
	out, got := u.try(args...)
	require.Equal(u.t, status, got, out)
	return out
}

func (m *mirrorUser) mirror(status int, flags ...string) string {
	m.t.Helper()
	return m.says(status, append([]string{"mirror", m.url, "m"}, flags...)...)
}

func (m *mirrorUser) once(flags ...string) string {
	m.t.Helper()
	return m.mirror(0, append(flags, "--once")...)
}

const quickEpochs = "--set=execution.checkpointing.interval=100ms"

func (m *mirrorUser) follow(flags ...string) *servers.Process {
	return servers.Start(m.t, m.command(append([]string{"mirror", m.url, "m", quickEpochs}, flags...)...))
}

func stop(t *testing.T, p *servers.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	require.Equal(t, 0, p.Wait(), p.Output())
}

// jobFile writes the mirror's.
func (m *mirrorUser) jobFile(flags ...string) string {
	m.write("mirror_m.sql", m.run(append([]string{"mirror", m.url, "m", "--print"}, flags...)...))
	return "mirror_m.sql"
}

type sourceStatus struct {
	Rejected int
	Stale    map[string]int
	Log      struct {
		LagBytes      int64    `json:"lag_bytes"`
		LagSeconds    float64  `json:"lag_seconds"`
		RetainedBytes int64    `json:"retained_bytes"`
		LeftOut       []string `json:"left_out"`
	}
}

func (u *user) sourceStatus(file string) sourceStatus {
	u.t.Helper()
	var status struct{ Sources []sourceStatus }
	require.NoError(u.t, json.Unmarshal([]byte(u.run("status", file, "--format", "json")), &status))
	return status.Sources[0]
}

// differs compares tables with the database: their columns, and each value as either side spells it.
// That is the same for whole numbers, decimals and text.
func (m *mirrorUser) differs(tables ...string) error {
	var queries, want []string
	for _, table := range tables {
		columns := m.ask(fmt.Sprintf("SELECT column_name FROM information_schema.columns WHERE table_schema = '%s' AND table_name = '%s' "+
			"ORDER BY ordinal_position", m.schema, table))
		line := func(text func(string) string) string {
			values := []string{"'" + table + "'"}
			for _, column := range columns {
				values = append(values, fmt.Sprintf("CASE WHEN length(%s) > 30 THEN md5(%[1]s) ELSE coalesce(%[1]s, 'null') END", text(column)))
			}
			return "SELECT concat_ws(' ', " + strings.Join(values, ", ") + ") AS line FROM "
		}
		want = append(append(want, m.ask(line(m.text)+table)...), table+": "+strings.Join(columns, " "))
		queries = append(queries, line(func(column string) string { return column + "::VARCHAR" })+"m."+table,
			fmt.Sprintf("SELECT '%s: ' || concat_ws(' ', *COLUMNS(*)) FROM (SELECT alias(COLUMNS(*)) FROM "+
				"(SELECT t.* FROM (SELECT 1) LEFT JOIN (FROM m.%[1]s LIMIT 0) t ON true))", table))
	}
	out, err := output(m.command("sql", "--format", "json", strings.Join(queries, " UNION ALL ")))
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, line := range want {
		counts[line]++
	}
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var row struct{ Line string }
		if err := decoder.Decode(&row); err != nil {
			return err
		}
		counts[row.Line]--
	}
	var differences []string
	for line, n := range counts {
		if n != 0 {
			differences = append(differences, fmt.Sprintf("%q lacks %d times", line, n))
		}
	}
	slices.Sort(differences)
	if differences != nil {
		return fmt.Errorf("%d rows differ: %s", len(differences), strings.Join(differences[:min(len(differences), 10)], "; "))
	}
	return nil
}

func (m *mirrorUser) equal(tables ...string) {
	m.t.Helper()
	require.NoError(m.t, m.differs(tables...))
}

// reaches waits until a running mirror has some tables as the database does.
func (m *mirrorUser) reaches(p *servers.Process, tables ...string) {
	m.t.Helper()
	await(m.t, p, func() error { return m.differs(tables...) })
}

// await waits for what a running job does within seconds.
func await(t *testing.T, p *servers.Process, done func() error) {
	t.Helper()
	deadline := time.Now().Add(*patience)
	for err := done(); err != nil; err = done() {
		require.False(t, p.Exited() || time.Now().After(deadline), "%v\n%s", err, p.Output())
		time.Sleep(50 * time.Millisecond)
	}
}

// awaitLine waits until a program has printed some text.
func awaitLine(t *testing.T, p *servers.Process, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(p.Output(), text) }, *patience, 5*time.Millisecond, text)
}

// keepsSecret fails if any file of the user's has the servers' password.
func (u *user) keepsSecret() {
	require.NoError(u.t, filepath.WalkDir(u.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		require.NotContains(u.t, string(data), servers.Secret, path)
		return err
	}))
	require.NotContains(u.t, u.sql("SELECT decode(bytes) FROM job_mirror_m.checkpoints WHERE name = 'checkpoint.json'"), servers.Secret)
}
