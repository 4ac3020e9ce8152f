package interop

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

type pyScan struct {
	Table   string   `json:"table"`
	Filter  string   `json:"filter,omitempty"`
	Columns []string `json:"columns,omitempty"`
}

type pyResult struct {
	Rows, Partitions []string
	Files            int
	Summary          map[string]string
}

func (u *user) pyIceberg(scans ...pyScan) []pyResult {
	u.t.Helper()
	cmd := exec.Command(servers.Tool(u.t, "python", "bin", "python"), "python/read_table.py", u.path("warehouse"))
	for _, scan := range scans {
		request, err := json.Marshal(scan)
		require.NoError(u.t, err)
		cmd.Args = append(cmd.Args, string(request))
	}
	cmd.Env = servers.Env()
	out, err := output(cmd)
	require.NoError(u.t, err)
	results := make([]pyResult, len(scans))
	for i, line := range strings.Split(out, "\n") {
		require.NoError(u.t, json.Unmarshal([]byte(line), &results[i]))
	}
	return results
}

func TestPyIcebergReadsAJobsTables(t *testing.T) {
	u := newUser(t)
	require.NoError(t, os.CopyFS(u.dir, os.DirFS(servers.Project("examples", "clicks"))))
	u.run("run", "clicks.sql")
	events, err := os.ReadFile(u.path("clicks.jsonl"))
	require.NoError(t, err)
	// The second run replaces provisional rows, and adds a day and a rejected record.
	u.write("clicks.jsonl", string(events)+`{"ts":"2026-01-05T09:00:38Z","user_id":6,"page":"/cart","amount":1}
{"ts":"soon"}
{"ts":"2026-01-06T00:00:00Z","user_id":7,"page":"/東京","amount":2.5}
`)
	u.run("run", "clicks.sql")

	got := u.pyIceberg(
		pyScan{Table: "shop.sales", Columns: []string{"window_start", "page", "clicks", "total"}},
		pyScan{Table: "shop.sales", Filter: "window_start >= '2026-01-06T00:00:00+00:00'"},
		pyScan{Table: "shop.clicks"},
		pyScan{Table: "shop.clicks", Filter: "ts >= '2026-01-06T00:00:00+00:00'", Columns: []string{"user_id"}},
		pyScan{Table: "shop.clicks", Filter: "_late = true", Columns: []string{"user_id", "amount"}},
		pyScan{Table: "job_clicks.clicks_late", Columns: []string{"ts", "amount", "_watermark"}},
		pyScan{Table: "job_clicks.clicks_rejected", Columns: []string{"_raw", "_reason"}},
		pyScan{Table: "job_clicks.checkpoints"},
	)
	sales, salesOfDay, history, historyOfDay, lateInHistory, late, rejected, checkpoints := got[0], got[1], got[2], got[3], got[4], got[5], got[6], got[7]

	require.Equal(t, []string{
		"2026-01-05T09:00:00+00:00 /cart 2 25.0",
		"2026-01-05T09:00:00+00:00 /home 1 0.0",
		"2026-01-05T09:00:10+00:00 /cart 2 45.5",
		"2026-01-05T09:00:10+00:00 /home 2 0.0",
		"2026-01-05T09:00:20+00:00 /cart 1 12.0",
		"2026-01-05T09:00:20+00:00 /home 1 0.0",
		"2026-01-05T09:00:30+00:00 /cart 2 8.5",
		"2026-01-05T09:00:30+00:00 /home 1 0.0",
		"2026-01-06T00:00:00+00:00 /東京 1 2.5",
	}, sales.Rows)
	require.Equal(t, []string{"window_start_day day"}, sales.Partitions)
	require.Equal(t, "clicks", sales.Summary["serac.job"])
	require.Equal(t, []string{"2026-01-06T00:00:00+00:00 2026-01-06T00:00:10+00:00 /東京 1 2.5"}, salesOfDay.Rows)
	require.Equal(t, 1, salesOfDay.Files)
	require.Greater(t, sales.Files, 1)

	require.Len(t, history.Rows, 14)
	require.Equal(t, []string{"ts_day day"}, history.Partitions)
	require.Equal(t, []string{"7"}, historyOfDay.Rows)
	require.Equal(t, 1, historyOfDay.Files)
	require.Greater(t, history.Files, 1)
	require.Equal(t, []string{"5 99.0"}, lateInHistory.Rows)

	require.Equal(t, []string{"2026-01-05T09:00:05+00:00 99.0 2026-01-05T09:00:15+00:00"}, late.Rows)
	require.Len(t, rejected.Rows, 1)
	require.Regexp(t, `^\{"ts":"soon"\} ts: .*soon`, rejected.Rows[0])
	require.NotEmpty(t, checkpoints.Rows)
	require.Equal(t, sales.Summary["serac.epoch"], checkpoints.Summary["serac.epoch"])
}
