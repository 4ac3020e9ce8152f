package window

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/querygen"
)

var (
	queries    = flag.Int("queries", 60, "how many queries to generate")
	firstQuery = flag.Int("first-query", 0, "the seed of the first")
)

// A generated query is refused, or gives its batch answer at every batch size.
func TestGeneratedQueriesEqualBatch(t *testing.T) {
	t.Parallel()
	const rows = 24
	conn, zone := connect(t, "UTC")
	exec := func(sql string) { require.NoError(t, conn.Exec(t.Context(), sql)) }
	exec("SET threads = 1; CREATE TABLE dim AS " + querygen.Lookup)
	compiler := &Compiler{Conn: conn, Zone: zone, Tables: map[string]Table{
		"s":   {Columns: []string{"ts", "k", "v", "g", "x", "p"}, OnTime: "s_ontime", EventTime: "ts"},
		"dim": {Columns: []string{"k", "g", "weight"}},
	}}
	show := func(from, to int) {
		exec(fmt.Sprintf(`CREATE OR REPLACE TABLE batch AS SELECT unnest(e) FROM whole WHERE id > %d AND id <= %d;
			CREATE VIEW IF NOT EXISTS s AS FROM batch; CREATE VIEW IF NOT EXISTS s_ontime AS FROM batch`, from, to))
	}
	outcomes := map[string]int{}
	for seed := *firstQuery; seed < *firstQuery+*queries; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 3))
		events, sql := "["+strings.Join(querygen.Events(random, rows), ",")+"]", querygen.Query(random)
		exec(`CREATE OR REPLACE TABLE whole AS SELECT unnest(l) AS e, generate_subscripts(l, 1) AS id FROM (SELECT ` + duck.Literal(events) +
			`::JSON::STRUCT(ts TIMESTAMPTZ, k TEXT, v INT, g TEXT, x TEXT, p STRUCT(a INT, tag TEXT))[] AS l)`)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ctx, text := t.Context(), translate(t, sql)
			show(0, rows)
			want, err := tryLines(ctx, conn, text.String())
			if err != nil {
				t.Log(err, sql)
				outcomes["no batch answer"]++
				return
			}
			for _, size := range []int{rows, 7, 1} {
				q, err := compiler.Compile(ctx, text)
				if err != nil {
					var refusal *syntax.Error
					require.ErrorAs(t, err, &refusal, sql)
					require.NotRegexp(t, "serac_|cannot be planned", refusal.Message, sql)
					t.Log(refusal.Message, "\n", sql)
					outcomes["refused"]++
					return
				}
				var got []string
				emit := func(ctx context.Context, sql string) error {
					more, err := tryLines(ctx, conn, sql)
					got = append(got, more...)
					return err
				}
				for from := 0; from < rows; from += size {
					show(from, from+size)
					require.NoError(t, q.Feed(ctx, "s", emit), sql)
					if size == 1 && from%8 != 7 { // closing windows is most of this test's time
						continue
					}
					latest, err := conn.Int(ctx, fmt.Sprint("SELECT epoch_us(max(e.ts)) FROM whole WHERE id <= ", from+size))
					require.NoError(t, err)
					require.NoError(t, q.Advance(ctx, latest-querygen.DelaySeconds*1_000_000, emit), sql)
					if random.IntN(2) == 0 {
						require.NoError(t, q.Trim(ctx), sql)
					}
				}
				require.NoError(t, q.Provisional(ctx, emit), sql)
				slices.Sort(got)
				slices.Sort(want)
				require.Equal(t, want, got, "in batches of %d, as %s:\n%s", size, routes(q.Steps()), sql)
			}
			if len(want) > 0 {
				outcomes["compared"]++
			}
		})
	}
	t.Log(outcomes)
	require.Greater(t, outcomes["compared"], *queries/2, "the generator has stopped testing much")
}
