package cluster

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// A cluster of several machines needs a catalog and a store that are servers.
func TestAllThreeEnginesShareARESTCatalogOnS3(t *testing.T) {
	p, all := newTopic(t, 1), events(400)
	store := servers.S3(t)
	catalog := "CREATE CATALOG local WITH ('type' = 'rest', 'uri' = 'http://" + servers.REST(t, store) + "', 'token' = '${TOKEN}'"
	for key, value := range store.Properties() {
		catalog += fmt.Sprintf(", '%s' = '%s'", key, value)
	}
	job := clicks(p.options()+history+toTheEnd) + "CREATE TABLE db.tumble PARTITIONED BY (hours(window_start)) AS " + windows["db.tumble"]
	stays, moves := newUser(t, job), newUser(t, job)
	moves.write("init.sql", catalog+")")
	moves.env, moves.flags = []string{"TOKEN=" + servers.Token}, []string{"--init", "init.sql"}
	p.send(all[:150]...)
	moves.run("run", "job.sql")
	p.send(all[150:]...)
	moves.run(onFlink(t, "--state-dir", t.TempDir())...)
	require.Contains(t, moves.run(onSpark(t, "--format", "json", "CALL system.rewrite_data_files(table => 'db.tumble', options => map('rewrite-all', 'true'))")...), `"added_data_files_count":2`)
	moves.run("fold", "job.sql")
	stays.run("run", "job.sql")
	stays.run("fold", "job.sql")
	sameTables(stays, moves, "db.tumble", "db.clicks", lateRows)

	for _, engine := range []string{"flink", "spark"} {
		exported := moves.run("export", "job.sql", "--to", engine)
		require.Contains(t, exported, "${TOKEN}")
		require.NotContains(t, exported, servers.Token)
		require.NotContains(t, exported, servers.Secret)
	}
}
