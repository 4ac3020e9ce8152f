package eventtime

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// The model grows each span until no other of its key is within a gap.
func TestSessionsJoinEverySpanWithinAGap(t *testing.T) {
	const keys, gap = 4, 5
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		spans := make([]Span, random.IntN(30))
		for i := range spans {
			first := random.Int64N(80) - 40
			spans[i] = Span{first, first + random.Int64N(3)*random.Int64N(6), random.Int32N(keys)}
		}
		starts, ends := Sessions(spans, keys, gap)
		for i, session := range spans {
			for range spans {
				for _, other := range spans {
					if other.Key == session.Key && other.First <= session.Last+gap && session.First <= other.Last+gap {
						session.First, session.Last = min(session.First, other.First), max(session.Last, other.Last)
					}
				}
			}
			require.Equal(t, [2]int64{session.First, session.Last + gap}, [2]int64{starts[i], ends[i]}, spans)
		}
	}
}
