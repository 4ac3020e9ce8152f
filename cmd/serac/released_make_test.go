package main

import (
	"archive/tar"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// firstRun is how many events each job has read in its epoch 2.
const firstRun = 80

const (
	fromFiles = "'connector' = 'filesystem', 'path' = 'in'"
	fromHTTP  = "'connector' = 'http', 'listen' = '127.0.0.1:0'"
	fromKafka = "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = '${BROKER}', 'scan.watermark.idle-timeout' = '0 s'"
	toTheEnd  = ", 'scan.bounded.mode' = 'latest-offset'"
)

var (
	someTables  = []string{"tumble_list", "hop_distinct", "cumulate_sums", "session_somesums", "session_list"}
	flinkTables = []string{"tumble_sums", "hop_sums", "cumulate_somesums", "session_sums"}
)

// releasedJobs says, for each archive, how its job is brought to the state that is stored.
var releasedJobs = map[string]struct {
	source string
	tables []string
	store  func(*site)
}{
	// Open windows in several files, and late rows that are not folded.
	"open": {fromFiles, everyTable(), func(s *site) {
		for _, part := range [][2]int{{0, firstRun}, {firstRun, 156}, {156, storedEvents}} {
			s.addFile(part[0], part[1])
			s.run("run", "job.sql", "--keep-open")
		}
	}},
	// Provisional rows, and late rows of which only some are folded.
	"provisional": {fromFiles, everyTable(), func(s *site) {
		s.addFile(0, firstRun)
		s.run("run", "job.sql")
		s.run("fold", "job.sql", "--yes")
		s.addFile(firstRun, storedEvents)
		s.run("run", "job.sql")
	}},
	// An epoch that replaces provisional rows, killed when only some of the tables have it.
	"unpublished": {fromFiles, someTables, func(s *site) {
		s.addFile(0, firstRun)
		s.run("run", "job.sql")
		s.addFile(firstRun, storedEvents)
		s.onCatalog(`CREATE TRIGGER refuse BEFORE UPDATE ON iceberg_tables WHEN old.table_name LIKE 'session%' OR old.table_name LIKE 'hop%'
			BEGIN SELECT raise(ABORT, 'refused'); END`)
		cmd := s.command("run", "job.sql")
		require.NoError(s, cmd.Start())
		s.awaitRead(storedEvents)
		_ = cmd.Process.Kill() // it may have given up
		require.Error(s, cmd.Wait())
		s.onCatalog("DROP TRIGGER refuse")
	}},
	// So many epochs that the early ones have expired, but for a restore point.
	"points": {fromFiles, []string{"hop_distinct", "session_list"}, func(s *site) {
		for from, to := 0, firstRun; to <= storedEvents; from, to = to, to+1 {
			s.addFile(from, to)
			s.run("run", "job.sql", "--keep-open")
		}
		require.Contains(s, s.run("sql", "FROM job_job.checkpoints.refs"), "job-2")
	}},
	"kafka": {fromKafka + toTheEnd, someTables, func(s *site) {
		s.startBroker()
		s.createTopic()
		for _, part := range [][2]int{{0, firstRun}, {firstRun, storedEvents}} {
			s.produce(part[0], part[1])
			s.run("run", "job.sql", "--keep-open")
		}
	}},
	"http": {fromHTTP, someTables, func(s *site) { s.post(0, storedEvents) }},
	// Requests that a rewind has taken back, and that wait in the checkpoint for the next run.
	"replay": {fromHTTP, someTables, func(s *site) {
		s.post(0, storedEvents)
		s.run("rewind", "job.sql", "--to", "0", "--yes")
	}},
	// Handed over in mid-window to a real Flink, which has written rows and is stopped at a savepoint.
	"flink": {fromKafka + toTheEnd, flinkTables, func(s *site) {
		s.startBroker()
		s.createTopic()
		s.produce(0, firstRun)
		s.run("run", "job.sql", "--keep-open")
		gateway, state := servers.Flink(s.T, servers.FlinkOptions{TaskManagers: 1}).GatewayURL, filepath.Join(s.dir, "flink-state")
		s.writeJob(fromKafka)
		s.run("run", "job.sql", "--engine", "flink", "--gateway", gateway, "--state-dir", state, "--detach")
		s.produce(firstRun, storedEvents)
		s.awaitRead(storedEvents)
		s.run("stop", "job.sql")
		s.writeJob(fromKafka + toTheEnd)
		require.NoError(s, os.RemoveAll(state))
	}},
}

// TestMakeReleased stores the archives of a release. testdata/released/README.md says how to run it.
func TestMakeReleased(t *testing.T) {
	binary, release := os.Getenv("SERAC_RELEASED_BINARY"), os.Getenv("SERAC_RELEASED_NAME")
	if binary == "" || release == "" {
		t.Skip("needs SERAC_RELEASED_BINARY and SERAC_RELEASED_NAME")
	}
	for name, job := range releasedJobs {
		t.Run(name, func(t *testing.T) {
			archive := filepath.Join("testdata/released", release, name+".tar.zst")
			require.NoFileExists(t, archive, "what a release has stored is never made again")
			s := &site{T: t, binary: binary, dir: madeIn + name, tables: job.tables}
			require.NoDirExists(t, s.dir)
			t.Cleanup(func() { require.NoError(t, os.RemoveAll(s.dir)) })
			s.writeJob(job.source)
			job.store(s)
			if s.broker != nil {
				s.broker.Close()
			}
			s.pack(archive)
			if job.source == fromFiles {
				s.checkRoutes()
			}
		})
	}
}

func (s *site) writeJob(source string) {
	const columns = "(id INT, t TIMESTAMP, k STRING, v INT, WATERMARK FOR t AS t - INTERVAL '5' SECOND)"
	declare := func(name, history string) string {
		return fmt.Sprintf("CREATE TABLE %s %s\nWITH (%s, 'timestamp.format' = 'epoch_s', 'history.table' = '%s');\n",
			name, columns, source, history)
	}
	job := declare("s", "db.history")
	if strings.Contains(fmt.Sprint(s.tables), "join") {
		job += declare("u", "db.other_history")
	}
	if !strings.Contains(source, toTheEnd) && source != fromFiles {
		job = "SET 'execution.checkpointing.interval' = '500 ms';\n" + job
	}
	for _, table := range s.tables {
		kind, name, _ := strings.Cut(table, "_")
		calls := strings.NewReplacer("{window}", windowCalls[kind], "{other}", strings.Replace(windowCalls[kind], "TABLE s", "TABLE u", 1))
		job += "CREATE TABLE db." + table + " AS " + calls.Replace(shapes[name].sql) + ";\n"
	}
	s.write("job.sql", job)
}

// checkRoutes makes sure that the release kept each query's state in the way that its shape is there for.
func (s *site) checkRoutes() {
	plan := s.run("check", "job.sql")
	for _, table := range s.tables {
		_, name, _ := strings.Cut(table, "_")
		require.Regexp(s, `query into \S*`+table+`\n(.+\n)*  keeps .*\(`+shapes[name].route+` route\)`, plan)
	}
}

func (s *site) awaitRead(records int) {
	for deadline := time.Now().Add(2 * time.Minute); s.status().Read < records; time.Sleep(time.Second) {
		require.True(s, time.Now().Before(deadline), "the job has not read %d records", records)
	}
}

func (s *site) onCatalog(statement string) {
	db, err := sql.Open("sqlite3", filepath.Join(s.dir, "warehouse/catalog.db"))
	require.NoError(s, err)
	_, err = db.Exec(statement)
	require.NoError(s, errors.Join(err, db.Close()))
}

func (s *site) pack(path string) {
	require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o777))
	file, err := os.Create(path)
	require.NoError(s, err)
	packed, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	require.NoError(s, err)
	archive := tar.NewWriter(packed)
	require.NoError(s, errors.Join(archive.AddFS(os.DirFS(s.dir)), archive.Close(), packed.Close(), file.Close()))
}
