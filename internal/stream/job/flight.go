package job

import (
	"context"
	"sync/atomic"
)

// Input keeps flowing while an epoch is committed. Once its files are written and its
// checkpoint is drafted, a goroutine commits that and publishes it. Until it has landed,
// it alone may touch the store, Last, the sinks and their entries in the draft. The
// job's goroutine goes on with the sources, the queries and the writers' staged rows,
// and lands the flight before it writes to a sink or ends the next epoch.

// flight is an epoch that is being committed in the background.
type flight struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // once done
	// waiting is what an outage keeps it from doing. A change is signalled on news.
	waiting atomic.Value
	news    chan struct{}
	// outdated says that input has come since, so its provisional rows are to be taken back.
	outdated bool
}

// Launch ends the epoch in hand as Commit does, but returns once only its checkpoint and
// its publishing are left. The last epoch must have landed, and the positions have been noted since.
func (r *Intake) Launch(ctx context.Context, open OpenWindows) error {
	next, err := r.draft(ctx, open)
	if err != nil {
		return err
	}
	conn, err := r.Conn.DB().Connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	f := &flight{cancel: cancel, done: make(chan struct{}), news: make(chan struct{}, 1)}
	r.flight, r.Dirty = f, false
	go func() {
		defer close(f.done)
		defer conn.Close()
		f.err = r.seal(ctx, lane{conn, f.wait}, next)
	}()
	return nil
}

func (f *flight) wait(what string) {
	f.waiting.Store(what)
	select {
	case f.news <- struct{}{}:
	default:
	}
}

// Committing tells whether an epoch has been launched and has not landed.
func (r *Intake) Committing() bool { return r.flight != nil }

// Waiting is what an outage keeps that epoch from doing, or "".
func (r *Intake) Waiting() string {
	if r.flight == nil {
		return ""
	}
	what, _ := r.flight.waiting.Load().(string)
	return what
}

// Land waits until the launched epoch, if any, is published, and then tells the sources so.
func (r *Intake) Land() error {
	f := r.flight
	if f == nil {
		return nil
	}
	for done := false; !done; {
		select {
		case <-f.news:
			r.Waits(r.Waiting())
		case <-f.done:
			done = true
		}
	}
	f.cancel()
	r.flight = nil
	if f.err != nil {
		return f.err
	}
	r.Acknowledge()
	if f.outdated {
		r.Retract()
	}
	return nil
}

// Abort is Land for a job that has failed. It waits for no outage to end.
func (r *Intake) Abort() {
	if r.flight != nil {
		r.flight.cancel()
	}
	_ = r.Land() // the next run finishes the epoch, or does it again
}

// landing is closed when the launched epoch can land at once. Without one, it never is.
func (r *Intake) landing() <-chan struct{} {
	if r.flight == nil {
		return nil
	}
	return r.flight.done
}

// outdate has the epoch in hand take back the provisional rows, as soon as it may touch the sinks.
func (r *Intake) outdate() {
	if r.flight == nil {
		r.Retract()
	} else {
		r.flight.outdated = true
	}
}
