package eventtime

import (
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
)

func judge(p *Partition, policy Policy, times ...int64) []Verdict {
	verdicts := make([]Verdict, len(times))
	p.Judge(policy, 1000, times, verdicts, make([]int64, len(times)))
	return verdicts
}

func TestARowIsLateOnlyBelowTheWatermarkOfEarlierRows(t *testing.T) {
	p := NewPartition()
	require.Equal(t, []Verdict{OnTime, OnTime, OnTime, Late, Rejected, OnTime, Rejected},
		judge(p, Policy{Delay: 10}, -50, 25, 15, 14, 1001, 16, Never+1))
	require.Equal(t, &Partition{Watermark: 15, Highest: 25}, p)
}

func TestConfirmIgnoresALoneWrongClock(t *testing.T) {
	p := NewPartition()
	require.Equal(t, []Verdict{OnTime, OnTime, OnTime, OnTime, OnTime, Late}, judge(p, Policy{Confirm: 2}, 900, 10, 11, 900, 12, 11))
	require.Equal(t, int64(12), p.Watermark)
}

func TestAWakingPartitionCatchesUp(t *testing.T) {
	idle, active, unseen := &Partition{Watermark: 5, Highest: 5, Idle: true}, &Partition{Watermark: 70, Highest: 70}, NewPartition()
	watermark, holder := Lowest([]*Partition{idle, active})
	require.Equal(t, []int64{70, 1}, []int64{watermark, int64(holder)})
	watermark, _ = Lowest([]*Partition{idle})
	require.Equal(t, Never, watermark)

	for _, p := range []*Partition{idle, active, unseen} {
		p.Wake(60)
	}
	require.Equal(t, []Verdict{Late, OnTime}, judge(idle, Policy{}, 59, 60))
	require.Equal(t, []int64{60, 70, 60}, []int64{idle.Watermark, active.Watermark, unseen.Watermark})
}

// The zones skip and repeat midnight, half an hour, and a whole day.
func TestEveryTimeIsInItsPane(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{"America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia", "Europe/Berlin"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		for at := time.Date(1960, 1, 1, 0, 0, 0, 0, zone); at.Year() < 2045; {
			_, next := at.ZoneBounds()
			if next.IsZero() {
				break
			}
			at = next.Add(25 * time.Hour)
			for range 20 {
				grid := Grid{Width: []int64{Day, hour, second}[random.IntN(3)], Offset: random.Int64N(8) * hour / 2, Zone: zone}
				when := next.UnixMicro() + (random.Int64N(13)-6)*hour/2 - random.Int64N(2)
				pane := grid.Pane(when)
				require.True(t, grid.Bound(pane) <= when && when < grid.Bound(pane+1), "%s %v %+v", name, time.UnixMicro(when), grid)
			}
		}
	}
}

func TestOpenFrom(t *testing.T) {
	for want, w := range map[int64]Window{
		-10: {Tumble, 10, 10, 0, false}, -7: {Tumble, 10, 10, 3, false}, -8: {Hop, 4, 10, 0, false},
		-20: {Cumulate, 5, 20, 0, false}, 0: {Hop, 10, 5, 0, false},
	} {
		require.Equal(t, want, w.OpenFrom(-1, nil), "%+v", w)
	}
}
