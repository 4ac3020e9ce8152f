package interop

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// An outage of the store shows while the job is blocked in a call, and Prometheus's rules fire on what it serves then.
func kafkaWithoutItsStore(k *topicUser) {
	store := servers.S3(k.t)
	link, address := servers.NewLink(k.t, strings.TrimPrefix(store.Endpoint, "http://")), servers.Loopback+":"+servers.FreePort(k.t)
	k.user = catalog{options: func(string) options {
		return merged(store.Properties(), options{"type": "sql", "uri": "sqlite:catalog.db", "warehouse": "s3://" + servers.Bucket + "/w",
			"s3.endpoint": "http://" + link.Address, "socket-timeout-ms": "10000"})
	}}.user(k.t, "", nil)
	get := func(path string) string {
		answer, err := http.Get("http://" + address + path)
		require.NoError(k.t, err)
		defer func() { _ = answer.Body.Close() }()
		body, _ := io.ReadAll(answer.Body)
		return answer.Status + "\n" + string(body)
	}
	k.sql("CREATE TABLE warm.t AS SELECT 1 AS n") // a new store may take ten seconds over its first write, which is an outage too
	k.job()
	k.send(0, 1)
	running := servers.Start(k.t, k.command("run", "job.sql", "--listen", address, "--log-format", "json"))
	running.Await(k.t, k.hasRead("job", 1))
	healthy := get("/metrics")

	second := k.command("run", "job.sql", "--set", "pipeline.name=job")
	k.job(options{"properties.bootstrap.servers": servers.Loopback + ":" + servers.FreePort(k.t)})
	_, err := output(second)
	require.Error(k.t, err)
	k.job()

	link.Cut()
	running.Await(k.t, says(running, `"level":"WARN","msg":"cannot reach the object store`))
	k.send(0, 2, 3, 4)
	running.Await(k.t, func() error {
		if !strings.Contains(get("/metrics"), `source="events"} 3`) {
			return fmt.Errorf("the backlog does not show")
		}
		return nil
	})
	down := get("/metrics")
	require.Contains(k.t, down, `serac_waiting{pipeline="job"} 1`)
	require.Contains(k.t, get("/healthz"), "503 Service Unavailable\ncannot reach the object store")
	require.Contains(k.t, get("/"), "cannot reach the object store")
	require.Contains(k.t, k.fails("status"), "cannot reach the object store")
	link.Mend()
	running.Await(k.t, says(running, "the object store answers again"))
	running.Await(k.t, k.hasRead("job", 4))
	terminate(k.t, running)
	require.Equal(k.t, "1 2 3 4", k.numbers())
	checkAlerts(k.user, healthy, down)
}

// checkAlerts has promtool play ten healthy minutes, and then twenty of an outage with its counters at work.
func checkAlerts(u *user, healthy, down string) {
	before := map[string]string{}
	for line := range strings.Lines(healthy) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), "} ")
		before[series] = value
	}
	test := "rule_files: [" + servers.Project("examples", "deploy", "alerts.yml") + "]\ntests:\n- interval: 1m\n  input_series:\n"
	add := func(series, values string) {
		test += fmt.Sprintf("  - {series: '%s}', values: '%s'}\n", series, values)
	}
	for line := range strings.Lines(down) {
		switch series, value, _ := strings.Cut(strings.TrimSpace(line), "} "); {
		case strings.HasPrefix(series, "serac_seconds_since_commit"):
			add(series, "0x10 60+60x20")
		case strings.HasPrefix(series, "serac_rows_total") && !strings.Contains(series, "on_time"):
			add(series, map[bool]string{true: "0x10 90+90x20", false: "0x10 9+9x20"}[strings.Contains(series, "late")])
		case strings.HasPrefix(series, "serac_") && before[series] != "":
			add(series, before[series]+"x10 "+value+"x20")
		}
	}
	add(`up{job="serac"`, "1x10 0x20")
	add(`serac_waiting{pipeline="other"`, "0x10 1x20")
	add(`serac_log_retained_bytes{pipeline="other"`, "0x10 20000000000x20")
	test += `  promql_expr_test:
  - {expr: 'count(ALERTS) or vector(0)', eval_time: 10m, exp_samples: [{labels: '{}', value: 0}]}
  - {expr: 'count(count by (alertname) (ALERTS{alertstate="firing"}))', eval_time: 29m, exp_samples: [{labels: '{}', value: 7}]}
`
	u.write("alerts_test.yml", test)
	said, err := exec.Command(servers.Tool(u.t, "prometheus", "usr", "bin", "promtool"), "test", "rules", u.path("alerts_test.yml")).CombinedOutput()
	require.NoError(u.t, err, string(said))
}
