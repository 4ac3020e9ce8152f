package connector

import (
	"context"
	"time"

	"serac/internal/base/trouble"
)

// reminder is how often the log says that an outage lasts.
const reminder = time.Minute

// An Outage tells the log of something that is waited for. It has one user at a time.
type Outage struct {
	*Settings
	Subject     string
	since, told time.Time
	pause       time.Duration
}

// Note tells the log of the cause, at first and then now and again.
func (o *Outage) Note(cause string) {
	if o.since.IsZero() {
		o.since = time.Now()
	}
	if time.Since(o.told) >= reminder {
		o.told = time.Now()
		o.Logf("waiting for %s: %s", o.Subject, cause)
	}
}

// BackOff notes a failure and waits, longer each time.
func (o *Outage) BackOff(ctx context.Context, cause string) error {
	o.Note(cause)
	o.call().Failed(cause)
	o.pause = min(2*o.pause+100*time.Millisecond, 5*time.Second)
	return Sleep(ctx, o.pause)
}

func (o *Outage) call() *trouble.Call { return &trouble.Call{Part: o.Subject + " of source " + o.Name} }

// End says that the wait, if there was one, is over.
func (o *Outage) End() {
	if o.pause > 0 {
		o.call().Answered()
	}
	if !o.since.IsZero() {
		o.Logf("no longer waiting for %s, after %v", o.Subject, time.Since(o.since).Round(time.Second))
	}
	*o = Outage{Settings: o.Settings, Subject: o.Subject}
}

// Sleep returns early, with its error, when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
