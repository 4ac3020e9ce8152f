package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// A webJob sums what is posted to it.
type webJob struct {
	*testing.T
	dir, address string
}

func newWebJob(t *testing.T, options string) *webJob {
	t.Parallel()
	address := servers.Loopback + ":" + servers.FreePort(t)
	return &webJob{t, jobIn(t, "'connector' = 'http', 'listen' = '"+address+"'"+options), address}
}

func (j *webJob) start(flags ...string) *servers.Process {
	return servers.Start(j.T, serac(j.dir, append([]string{"run", "job.sql"}, flags...)...))
}

// post sends one row until it is committed.
func (j *webJob) post(p *servers.Process, t int64, v int) {
	p.Await(j.T, func() error {
		request, _ := http.NewRequest(http.MethodPost, "http://"+j.address, strings.NewReader(fmt.Sprintf(`{"t":%d,"v":%d}`, t, v)))
		request.Header.Set("Idempotency-Key", fmt.Sprint(t, " ", v))
		answer, err := http.DefaultClient.Do(request)
		if err == nil && (answer.Body.Close() != nil || answer.StatusCode != http.StatusOK) {
			err = fmt.Errorf("it answers %s", answer.Status)
		}
		return err
	})
}

func (j *webJob) sql(query string) string {
	_, rows, _ := strings.Cut(output(j.T, serac(j.dir, "sql", "--format", "csv", query)), "\n")
	return strings.TrimSpace(rows)
}

func (j *webJob) edit(from, to string) {
	path := filepath.Join(j.dir, "job.sql")
	text, err := os.ReadFile(path)
	require.NoError(j, err)
	require.Contains(j, string(text), from)
	require.NoError(j, os.WriteFile(path, []byte(strings.Replace(string(text), from, to, 1)), 0o644))
}

func (j *webJob) stop(p *servers.Process) {
	p.Signal(syscall.SIGTERM)
	require.Zero(j, p.Wait(), p.Output())
}

func (j *webJob) awaitWords(p *servers.Process, words string) {
	p.Await(j.T, func() error {
		if !strings.Contains(p.Output(), words) {
			return fmt.Errorf("it has not said %q", words)
		}
		return nil
	})
}

func TestCorrectionsLeaveAJobRunning(t *testing.T) {
	j := newWebJob(t, "")
	const first = "SELECT total FROM db.sums WHERE epoch(window_end) = 5"
	p := j.start()
	j.post(p, 1, 1)
	j.post(p, 100, 2)
	j.post(p, 2, 4)
	output(t, serac(j.dir, "fold", "job.sql"))
	j.post(p, 101, 8)
	assert.Equal(t, "5", j.sql(first))

	j.edit("sum(v) AS total", "sum(v) * 10 AS total")
	output(t, serac(j.dir, "backfill", "job.sql", "--yes"))
	j.post(p, 102, 16)
	assert.Equal(t, "50", j.sql(first))

	output(t, serac(j.dir, "erase", "job.sql", "--where", "v = 4", "--recompute", "--yes"))
	j.post(p, 200, 32)
	assert.Equal(t, "10,260", j.sql("SELECT min(total), max(total) FROM db.sums"))

	text, _ := os.ReadFile(filepath.Join(j.dir, "job.sql"))
	require.NoError(t, os.WriteFile(filepath.Join(j.dir, "draft.sql"), []byte(strings.Replace(string(text), "* 10", "* 11", 1)), 0o644))
	output(t, serac(j.dir, "backfill", "draft.sql", "--set", "pipeline.name=job", "--yes"))
	require.Equal(t, 3, p.Wait(), p.Output())
	assert.Contains(t, p.Output(), "corrected with another job file")
}

func TestAStartThatCannotWorkLeavesTheJobAloneAndReplaceTakesItsPorts(t *testing.T) {
	j, dashboard := newWebJob(t, ""), servers.Loopback+":"+servers.FreePort(t)
	old := j.start("--listen", dashboard)
	j.post(old, 1, 1)
	epochs := j.sql("SELECT count(*) FROM job_job.checkpoints.snapshots")
	second := j.start()
	require.Equal(t, 1, second.Wait())
	require.Contains(t, second.Output(), "add --replace")
	require.Equal(t, epochs, j.sql("SELECT count(*) FROM job_job.checkpoints.snapshots"))
	j.post(old, 2, 2)

	replacing := j.start("--replace", "--listen", dashboard)
	require.Equal(t, 3, old.Wait())
	j.post(replacing, 3, 4)
	replacing.Await(t, servers.Listening(dashboard))
	j.stop(replacing)
	assert.Equal(t, "7", j.sql("SELECT sum(v) FROM db.history"))
}

func TestAQuietSourceFollowsTheClock(t *testing.T) {
	j := newWebJob(t, ", 'scan.watermark.idle-timeout' = '100 ms', 'scan.watermark.follow-clock' = '1 min'")
	p, then := j.start(), time.Now().Add(-time.Hour)
	j.post(p, then.Unix(), 7)
	p.Await(t, func() error {
		if got := j.sql("SELECT count(*), min(total) FROM db.sums"); got != "4,7" {
			return fmt.Errorf("it has %s", got)
		}
		return nil
	})
	j.post(p, then.Unix()+600, 1)
	j.stop(p)
	status := output(t, serac(j.dir, "status", "job.sql"))
	assert.Contains(t, status, "1 on time + 1 late")
}

func TestADroppedLookupTableIsWaitedFor(t *testing.T) {
	j := newWebJob(t, "")
	j.sql("CREATE TABLE db.names AS SELECT 1 AS v, 'old' AS name")
	j.edit("CREATE TABLE db.sums", "CREATE TABLE db.named AS SELECT name FROM s JOIN db.names USING (v); CREATE TABLE db.sums")
	p := j.start()
	j.post(p, 1, 1)
	j.sql("DROP TABLE db.names PURGE")
	j.awaitWords(p, "has been dropped; create it again")
	j.sql("CREATE TABLE db.names AS SELECT 1 AS v, 'new' AS name")
	j.post(p, 2, 1)
	j.stop(p)
	assert.Equal(t, "new\nold", j.sql("FROM db.named ORDER BY 1"))
}
