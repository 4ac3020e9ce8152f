package cli

import (
	"context"
	"fmt"
	"time"

	"serac/internal/base/trouble"
)

// remindEvery is how often the log says that an outage lasts.
const remindEvery = time.Minute

// watchTroubles logs the start and the end of each outage, until ctx ends. The job itself may be blocked in a call.
func (m *meter) watchTroubles(ctx context.Context) {
	told := map[string]time.Time{}
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		lasting := map[string]time.Time{}
		for _, t := range trouble.Now() {
			if lasting[t.Part] = told[t.Part]; time.Since(told[t.Part]) >= remindEvery {
				lasting[t.Part] = time.Now()
				m.alarm(fmt.Sprintf("%s, for %v now; the job waits, and loses nothing", t, time.Since(t.Since).Round(time.Second)))
			}
		}
		for part := range told {
			if _, lasts := lasting[part]; !lasts {
				m.log(part + " answers again")
			}
		}
		told = lasting
	}
}
