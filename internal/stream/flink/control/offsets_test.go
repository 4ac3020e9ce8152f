package control

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/table/lake"
)

func TestOffsetsCountOnlyAsFarAsTheCopyHasCome(t *testing.T) {
	// chain has a snapshot for each of Flink's checkpoints, newest first. 0 is someone else's.
	chain := func(checkpoints ...int64) (snapshots []lake.Snapshot) {
		for i, id := range checkpoints {
			snapshot := lake.Snapshot{Sequence: int64(len(checkpoints) - i)}
			if id > 0 {
				snapshot.Summary = map[string]string{"flink.max-committed-checkpoint-id": fmt.Sprint(id)}
			}
			snapshots = append(snapshots, snapshot)
		}
		return snapshots
	}
	for name, c := range map[string]struct {
		offsets, copied []lake.Snapshot
		handOver, want  int64
	}{
		"level":                     {chain(3, 1), chain(3, 1, 0), 1, 3},
		"the offsets are ahead":     {chain(4, 3, 1), chain(3, 1, 0), 1, 3},
		"the copy is ahead":         {chain(1), chain(3, 1, 0), 1, 1},
		"both were compacted":       {chain(0, 4, 3), chain(0, 3, 0), 1, 3},
		"the offsets have expired":  {chain(4), chain(3, 0), 1, 0},
		"only an earlier hand-over": {chain(1), chain(0, 9, 0), 3, 0},
	} {
		var got int64
		if snapshot := covered(c.offsets, c.copied, c.handOver); snapshot != nil {
			got = checkpointOf(*snapshot)
		}
		require.Equal(t, c.want, got, name)
	}
}
