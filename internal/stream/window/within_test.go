package window

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/base/eventtime"
	"serac/internal/sql/macros"
)

func TestWithinHoldsExactlyItsRanges(t *testing.T) {
	conn, _ := connect(t, "UTC")
	random := rand.New(rand.NewPCG(1, 1))
	for _, count := range []int{0, 1, 8, 9, 16, 31, 32, 33, 500} {
		var ranges []eventtime.Range
		for at := int64(-900); len(ranges) < count; {
			from := at + 1 + random.Int64N(3)
			at = from + 1 + random.Int64N(2)
			ranges = append(ranges, eventtime.Range{From: from, To: at})
		}
		if count%2 == 1 {
			ranges[0].From, ranges[count-1].To = eventtime.Never, eventtime.Forever
		}
		var want []string
		for n := int64(-1000); n < 1000; n++ {
			if eventtime.Covers(ranges, eventtime.Range{From: n, To: n + 1}) {
				want = append(want, fmt.Sprint(n))
			}
		}
		for typeName, column := range map[string]string{"BIGINT": "n", "TIMESTAMPTZ": "make_timestamptz(n)"} {
			got := lines(t, conn, "SELECT n FROM (FROM range(-1000, 1000) r(n) UNION ALL SELECT NULL) WHERE "+macros.Within(column, typeName, ranges))
			require.Equal(t, slices.Sorted(slices.Values(want)), got, "%d ranges", count)
		}
	}
}
