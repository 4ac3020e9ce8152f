package source

import (
	"context"
	"time"
)

// reminder is how often the log says that an outage lasts.
const reminder = time.Minute

// An outage tells the log of something that is waited for. It has one user at a time.
type outage struct {
	*settings
	subject     string
	since, told time.Time
	pause       time.Duration
}

func (o *outage) note(cause string) {
	if o.since.IsZero() {
		o.since = time.Now()
	}
	if time.Since(o.told) >= reminder {
		o.told = time.Now()
		o.logf("waiting for %s: %s", o.subject, cause)
	}
}

// backOff notes a failure and waits, longer each time.
func (o *outage) backOff(ctx context.Context, cause string) error {
	o.note(cause)
	o.pause = min(2*o.pause+100*time.Millisecond, 5*time.Second)
	return sleep(ctx, o.pause)
}

func (o *outage) end() {
	if !o.since.IsZero() {
		o.logf("no longer waiting for %s, after %v", o.subject, time.Since(o.since).Round(time.Second))
	}
	*o = outage{settings: o.settings, subject: o.subject}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
