package interop

import (
	"bufio"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

var screenshots = flag.String("screenshots", "", "a `folder` in which TestDashboard keeps its screenshots")

const hostile = `<img id="injected" src="/x" onerror="console.log('ran')">`

// orders is some seconds of a shop's events, of which a few are late.
func orders(random *rand.Rand, from time.Time, seconds int) string {
	var lines strings.Builder
	for i := range seconds * 20 {
		at := from.Add(time.Duration(i) * time.Second / 20)
		if random.IntN(150) == 0 {
			at = at.Add(-time.Duration(5+math.Exp(3+random.NormFloat64()*1.5)) * time.Second)
		}
		shop := random.IntN(3)
		amount := float64(shop+1) * (20 + 8*math.Sin(float64(at.Unix())/150+float64(2*shop)) + 10*random.Float64())
		fmt.Fprintf(&lines, `{"ts":%d,"shop":%q,"amount":%.2f}`+"\n", at.UnixMilli(), []string{"Lisbon", "東京", "Quito"}[shop], amount)
	}
	return lines.String()
}

// TestDashboard has Chromium use the dashboard of a job that is catching up.
func TestDashboard(t *testing.T) {
	u := newUser(t)
	chromium, err := exec.LookPath("chromium")
	require.NoError(t, err, "install Chromium")
	input, dashboard := servers.Loopback+":"+servers.FreePort(t), servers.Loopback+":"+servers.FreePort(t)
	u.write("orders.sql", `SET 'execution.checkpointing.interval' = '50 ms';
		CREATE TABLE orders (ts TIMESTAMP, shop STRING, amount DECIMAL(8, 2), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
		WITH ('connector' = 'http', 'listen' = '`+input+`', 'timestamp.format' = 'epoch_ms', 'history.table' = 'shop.orders');
		CREATE TABLE shop.sales PARTITIONED BY (hours(window_start)) AS SELECT window_start, window_end, shop, count(*) AS orders, sum(amount) AS revenue
		FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '30' SECOND) GROUP BY ALL`)
	servers.Start(t, u.command("run", "orders.sql", "--listen", dashboard)).Await(t, servers.Listening(input))
	send := func(lines string) {
		response, err := http.Post("http://"+input, "", strings.NewReader(lines))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
	}
	random, start := rand.New(rand.NewPCG(1, 1)), time.Now().Add(-30*time.Minute)
	for minute := range 30 {
		send(orders(random, start.Add(time.Duration(minute)*time.Minute), 60))
	}
	send(hostile + "\n" + `{"ts":1,"shop":"Quito","amount":"free"}`)

	browser := exec.Command(servers.Tool(t, "python", "bin", "python"), "python/browse.py", chromium, "http://"+dashboard, cmp.Or(*screenshots, u.dir))
	said, theirs, err := os.Pipe()
	require.NoError(t, err)
	defer func() { require.NoError(t, said.Close()) }()
	browser.Stdout = theirs
	servers.Start(t, browser)
	require.NoError(t, theirs.Close())
	lines := bufio.NewReader(said)
	_, err = lines.ReadString('\n')
	require.NoError(t, err)
	send(orders(random, time.Now(), 1))
	answer, err := io.ReadAll(lines)
	require.NoError(t, err)

	var found struct {
		Looks []struct {
			Scheme, Background string
			Overflow           int
			Contrast           float64
		}
		Text, Statement      string
		Injected             int
		Requests, Complaints []string
	}
	require.NoError(t, json.Unmarshal(answer, &found))
	backgrounds := map[string]string{}
	for _, look := range found.Looks {
		require.Zero(t, look.Overflow, look)
		require.GreaterOrEqual(t, look.Contrast, 4.5, look)
		backgrounds[look.Background] = look.Scheme
	}
	require.Len(t, backgrounds, 2)
	require.Contains(t, found.Text, hostile)
	require.Zero(t, found.Injected)
	require.Empty(t, found.Complaints)
	for _, request := range found.Requests {
		require.True(t, strings.HasPrefix(request, "http://"+dashboard+"/"), request)
	}
	require.NotEmpty(t, u.sql(found.Statement))
}
