package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

type options = map[string]string

func merged(all ...options) options {
	out := options{}
	for _, more := range all {
		maps.Copy(out, more)
	}
	return out
}

// catalog is one catalog and store that the suite runs on.
type catalog struct {
	// server is the HOST:PORT that an outage cuts off, if there is one.
	server string
	// options reach the catalog with its server at an address.
	options func(address string) options
	// inJobs are more options, for the runs that are killed.
	inJobs options
	// wrongSecrets are options that the catalog or store must refuse.
	wrongSecrets options
	nested       bool // namespaces have levels
	noRename     bool
}

// TestCatalogs runs one suite on every catalog.
func TestCatalogs(t *testing.T) {
	servers.Need(t)
	store := servers.S3(t)
	onS3 := func(folder string) options {
		return merged(store.Properties(), options{"warehouse": "s3://" + servers.Bucket + "/" + folder})
	}
	t.Run("a file in parts", func(t *testing.T) {
		u := catalog{options: func(string) options { return onS3("parts") }}.user(t, "", options{"type": "hadoop", "s3.multipart.part-size-bytes": "5242880"})
		const digest, rows = "SELECT count(*), bit_xor(hash(h)) FROM ", "(SELECT hash(i)::VARCHAR AS h FROM range(800000) t(i))"
		require.Equal(t, u.sql(digest+rows), u.sql("CREATE TABLE db.t AS FROM "+rows+";"+digest+"db.t"))
		require.Equal(t, "true", u.sql("SELECT max(file_size_in_bytes) > 5242880 FROM db.t.files"))
	})
	const wrong = "mistyped-secret-1d3e"
	for name, start := range map[string]func(t *testing.T) catalog{
		"sqlite on s3a": func(t *testing.T) catalog {
			database := filepath.Join(t.TempDir(), "catalog.db")
			return catalog{server: store.Address, nested: true, wrongSecrets: options{"s3.secret-access-key": wrong}, options: func(address string) options {
				return merged(store.Properties(), options{"type": "sql", "uri": "sqlite:" + database,
					"warehouse": "s3a://" + servers.Bucket + "/my data", "s3.endpoint": "http://" + address})
			}}
		},
		"postgresql on disk": func(t *testing.T) catalog {
			dir := t.TempDir()
			return catalog{server: servers.Postgres(t), nested: true, wrongSecrets: options{"jdbc.password": wrong}, options: func(address string) options {
				return options{"type": "jdbc", "uri": "jdbc:postgresql://" + address + "/postgres", "jdbc.user": "postgres", "jdbc.password": servers.Secret, "warehouse": dir}
			}}
		},
		"rest on s3": func(t *testing.T) catalog {
			return catalog{server: servers.REST(t, store), nested: true,
				inJobs: options{"credential": "", "token": servers.Token}, wrongSecrets: options{"credential": "interop:" + wrong, "token": wrong},
				options: func(address string) options {
					return options{"type": "rest", "uri": "http://" + address, "credential": "interop:" + servers.Secret}
				}}
		},
		"hadoop on disk": func(t *testing.T) catalog {
			dir := t.TempDir()
			return catalog{nested: true, noRename: true, options: func(string) options { return options{"type": "hadoop", "warehouse": dir} }}
		},
		"hadoop on s3": func(*testing.T) catalog {
			return catalog{server: store.Address, nested: true, noRename: true, options: func(address string) options {
				return merged(onS3("hadoop"), options{"type": "hadoop", "s3.endpoint": "http://" + address})
			}}
		},
		"glue on s3": func(t *testing.T) catalog {
			return catalog{server: servers.Glue(t), options: func(address string) options {
				return merged(onS3("glue"), options{"type": "glue", "glue.endpoint": "http://" + address,
					"glue.access-key-id": servers.AccessKey, "glue.secret-access-key": servers.Secret})
			}}
		},
		"hive on disk": func(t *testing.T) catalog {
			// The lock of a killed writer would outlast the test.
			return catalog{server: servers.Hive(t), inJobs: options{"engine.hive.lock-enabled": "false"},
				options: func(address string) options { return options{"type": "hive", "uri": "thrift://" + address} }}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t)
			t.Run("statements", c.testStatements)
			t.Run("names", c.testNames)
			t.Run("eight writers", c.testEightWriters)
			t.Run("killed job", c.testKilledJob)
			if name == "sqlite on s3a" || name == "rest on s3" { // one that swaps a pointer, and one that applies the steps itself
				t.Run("migration", func(t *testing.T) { migrateFromS3(c.user(t, c.server, store.Properties()), store) })
			}
			if name == "rest on s3" {
				t.Run("no staged creation", c.testNoStaging)
			}
			if c.server != "" {
				t.Run("outage", c.testOutage)
			}
			if c.wrongSecrets != nil {
				t.Run("wrong secrets", c.testWrongSecrets)
			}
		})
	}
}

// user has the catalog as their default.
func (c catalog) user(t *testing.T, address string, more options) *user {
	u := newUser(t)
	all := merged(c.options(address), more)
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if all[key] != "" {
			pairs = append(pairs, fmt.Sprintf("'%s' = '%s'", key, all[key]))
		}
	}
	u.write("init.sql", "CREATE CATALOG local WITH ("+strings.Join(pairs, ", ")+");")
	u.flags = []string{"--init", "init.sql"}
	t.Cleanup(func() { require.NoDirExists(t, u.path("warehouse")) })
	return u
}

func (c catalog) testStatements(t *testing.T) {
	u := c.user(t, c.server, nil)
	const rows = "SELECT * EXCLUDE (ts) FROM db.t ORDER BY id"
	require.Equal(t, "1,a b/c\n2,100%\n3,東京", u.sql(`
		CREATE TABLE db.t (id int, ts timestamp, place string) PARTITIONED BY (days(ts), place);
		INSERT INTO db.t VALUES (1, '2026-01-01 10:00:00', 'a b/c'), (2, '2026-01-02 10:00:00', '100%'), (3, '2026-01-02 11:00:00', '東京');
		ALTER TABLE db.t CREATE TAG first;`+rows))
	u.sql(`
		ALTER TABLE db.t ADD COLUMN n bigint;
		ALTER TABLE db.t ALTER COLUMN id TYPE bigint;
		ALTER TABLE db.t DROP PARTITION FIELD place;
		ALTER TABLE db.t SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
		INSERT INTO db.t VALUES (4, '2026-01-02 12:00:00', '東京', 0), (6, '2026-01-02 12:00:00', 'x', 0);
		DELETE FROM db.t WHERE id IN (3, 6);
		UPDATE db.t SET n = 7 WHERE id = 4;
		ALTER TABLE db.t CREATE BRANCH audit;
		INSERT INTO db.t.branch_audit VALUES (5, '2026-01-02 13:00:00', '東京', 8);
		CALL system.fast_forward('db.t', 'main', 'audit')`)
	const before = "1,a b/c,\n2,100%,\n4,東京,7\n5,東京,8"
	require.Equal(t, before, u.sql(rows))
	u.sql(`ALTER TABLE db.t DROP BRANCH audit; CALL system.rewrite_data_files(table => 'db.t', options => map('rewrite-all', 'true'));
		CALL system.rewrite_manifests('db.t'); CALL system.expire_snapshots('db.t', now(), 1);
		CALL system.remove_orphan_files('db.t', now(), force => true)`)
	require.Equal(t, before, u.sql(rows))
	require.Equal(t, "2", u.sql("SELECT count(*) FROM db.t.snapshots"))
	require.Equal(t, "3", u.sql("SELECT count(*) FROM db.t VERSION AS OF 'first'"))

	require.Equal(t, "4", u.sql("CREATE TABLE db.copy PARTITIONED BY (bucket(4, id)) AS SELECT * FROM db.t; SELECT count(*) FROM db.copy"))
	require.Equal(t, "new", u.sql("CREATE OR REPLACE TABLE db.copy AS SELECT 'new' AS word; SELECT * FROM db.copy"))
	require.Equal(t, "0", u.sql("DROP TABLE db.copy; CREATE TABLE db.copy (id int); SELECT count(*) FROM db.copy"))
}

func (c catalog) testNames(t *testing.T) {
	u := c.user(t, c.server, nil)
	require.Contains(t, u.refused("SELECT * FROM names.nothing"), "does not exist")
	require.Equal(t, "1", u.sql("CREATE NAMESPACE names; CREATE TABLE Names.Orders AS SELECT 1 AS id; SELECT * FROM NAMES.ORDERS"))
	require.Contains(t, u.refused("CREATE TABLE names.orders (id int)"), "already exists")
	require.Contains(t, u.refused("DROP NAMESPACE names"), "still holds")
	require.Contains(t, strings.ToLower(u.sql("SHOW TABLES IN names")), "orders")
	name := "names.orders"
	if c.noRename {
		require.Contains(t, u.refused("ALTER TABLE names.orders RENAME TO names.sales"), "cannot rename")
	} else {
		name = "names.sales"
		require.Equal(t, "2", u.sql("ALTER TABLE names.orders RENAME TO names.sales; INSERT INTO names.sales VALUES (2); SELECT count(*) FROM names.sales"))
		require.Contains(t, u.refused("SELECT * FROM names.orders"), "does not exist")
	}
	u.sql("DROP TABLE " + name + " PURGE; DROP NAMESPACE names")
	require.NotContains(t, u.sql("SHOW NAMESPACES"), "names")
	if c.nested {
		require.Equal(t, "1", u.sql("CREATE TABLE a.b.`売上 1` AS SELECT 1 AS id; SELECT * FROM A.B.`売上 1`"))
	} else {
		require.Contains(t, u.refused("CREATE TABLE a.b.t (id int)"), "one level")
	}
}

func (c catalog) testEightWriters(t *testing.T) {
	const writers, inserts = 8, 5
	u := c.user(t, c.server, nil)
	var group sync.WaitGroup
	for writer := range writers {
		// They race to create the namespace and the table too.
		statements := "CREATE TABLE IF NOT EXISTS busy.t (id int);"
		for i := range inserts {
			statements += fmt.Sprintf("INSERT INTO busy.t VALUES (%d);", writer*inserts+i)
		}
		cmd := u.command("sql", statements)
		group.Go(func() {
			_, err := output(cmd)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	require.Equal(t, fmt.Sprintf("%d,%[1]d", writers*inserts), u.sql("SELECT count(*), count(DISTINCT id) FROM busy.t"))
}

// liveJob counts the lines that a test appends to a file, one an event-second.
type liveJob struct {
	*user
	name  string
	lines int
}

func (u *user) liveJob(name string) *liveJob {
	u.write("events.jsonl", "")
	u.write(name+".sql", fmt.Sprintf(`SET 'execution.checkpointing.interval' = '20 ms';
		CREATE TABLE events (ts TIMESTAMP, n BIGINT, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
		WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'timestamp.format' = 'epoch_s',
		  'source.monitor-interval' = '10 ms', 'history.table' = '%s.history');
		CREATE TABLE %[1]s.sums AS SELECT window_start, count(*) AS events, sum(n) AS total
		FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end;`, name))
	return &liveJob{user: u, name: name}
}

func (j *liveJob) append(lines int) {
	f, err := os.OpenFile(j.path("events.jsonl"), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(j.t, err)
	for end := j.lines + lines; j.lines < end; j.lines++ {
		_, err := fmt.Fprintf(f, `{"ts": %d, "n": %d}`+"\n", 1767225600+j.lines, j.lines)
		require.NoError(j.t, err)
	}
	require.NoError(j.t, f.Close())
}

func (j *liveJob) start() *servers.Process {
	return servers.Start(j.t, j.command("run", j.name+".sql"))
}

// hasRead is a test of readiness: a checkpoint accounts for this many lines.
func (j *liveJob) hasRead(lines int) func() error {
	return func() error {
		out, err := output(j.command("status", j.name+".sql", "--format", "json"))
		var status struct{ Read int }
		if err == nil {
			err = json.Unmarshal([]byte(out), &status)
		}
		if err == nil && status.Read < lines {
			err = fmt.Errorf("it has read %d of %d lines", status.Read, lines)
		}
		return err
	}
}

// finish stops the job once it has caught up, and checks that each line counted once.
func (j *liveJob) finish(running *servers.Process) {
	j.append(10 - j.lines%10 + 5) // half of a window stays open
	running.Await(j.t, j.hasRead(j.lines))
	running.Signal(syscall.SIGTERM)
	require.Zero(j.t, running.Wait())
	closed := j.lines - 5
	require.Equal(j.t, fmt.Sprintf("%d,%[1]d", j.lines), j.sql("SELECT count(*), count(DISTINCT n) FROM "+j.name+".history"))
	require.Equal(j.t, fmt.Sprintf("%d,%d,%d", closed/10, closed, closed*(closed-1)/2), j.sql("SELECT count(*), sum(events), sum(total) FROM "+j.name+".sums"))
	requireNoSecret(j.t, running.Output())
}

func (c catalog) testKilledJob(t *testing.T) {
	job := c.user(t, c.server, c.inJobs).liveJob("killed")
	for range 3 {
		running, progressed := job.start(), job.hasRead(job.lines+1)
		// Lines keep coming, so the job is in the middle of some epoch when it dies.
		var feeding sync.WaitGroup
		feeding.Go(func() {
			for ; !running.Exited(); time.Sleep(20 * time.Millisecond) {
				job.append(3)
			}
		})
		running.Await(t, progressed)
		running.Kill()
		feeding.Wait()
	}
	job.finish(job.start())

	if dir := c.options(c.server)["warehouse"]; filepath.IsAbs(dir) {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			stored, err := os.ReadFile(path)
			requireNoSecret(t, string(stored))
			return err
		}))
	}
	requireNoSecret(t, job.run("sql", "--format", "json", "SELECT * FROM job_killed.checkpoints"))
}

func (c catalog) testNoStaging(t *testing.T) {
	address := servers.LikeGlue(t, c.server)
	u := c.user(t, address, nil)
	require.Contains(t, u.refused("CREATE TABLE unstaged.t AS SELECT ('x' || range)::INT AS id FROM range(2)"), "Could not convert")
	require.Equal(t, "2", u.sql("CREATE TABLE unstaged.t AS FROM range(2); SELECT count(*) FROM unstaged.t"))
	u.liveJob("unstaged")
	_, err := output(u.command("run", "unstaged.sql"))
	require.ErrorContains(t, err, "set the catalog's 'default-location'")
	job := c.user(t, address, options{"default-location": "s3://" + servers.Bucket + "/unstaged"}).liveJob("unstaged")
	job.append(25)
	job.finish(job.start())
}

func (c catalog) testOutage(t *testing.T) {
	link := servers.NewLink(t, c.server)
	impatient := c.user(t, link.Address, merged(c.inJobs, options{"socket-timeout-ms": "1000"}))
	job := c.user(t, c.server, nil).liveJob("outage")
	cmd := impatient.command("run", job.path("outage.sql"))
	running := servers.Start(t, cmd)
	job.append(25)
	running.Await(t, job.hasRead(job.lines))

	link.Cut()
	seen := len(running.Output())
	job.append(25)
	running.Await(t, func() error {
		if !strings.Contains(running.Output()[seen:], "trying again") {
			return errors.New("it has not noticed the outage")
		}
		return nil
	})
	link.Mend()
	job.finish(running)
}

func (c catalog) testWrongSecrets(t *testing.T) {
	for key, value := range c.wrongSecrets {
		message := c.user(t, c.server, merged(options{"credential": ""}, options{key: value})).refused("CREATE TABLE secrets.t AS SELECT 1 AS id")
		require.Contains(t, message, "check")
		require.NotContains(t, message, strings.TrimPrefix(value, "interop:"))
	}
}

func requireNoSecret(t *testing.T, text string) {
	t.Helper()
	require.NotContains(t, text, servers.Secret)
	require.NotContains(t, text, servers.Token)
}
