// Package trouble knows which of the servers that the process depends on do not answer. Clients tell it of their calls, and
// anyone may ask, also while the caller is still blocked. It must not know what any server is for.
package trouble

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// silence is for how long a call may go unanswered, and patience for how long calls may fail, as they do when a leader changes.
	silence  = 5 * time.Second
	patience = 2 * time.Second
	// forgotten is after how long a failure that nobody has tried again says nothing.
	forgotten = 40 * time.Second
)

// Trouble is one part's.
type Trouble struct {
	Part, Cause string
	Since       time.Time
}

type part struct {
	calls            map[*Call]time.Time // those that wait, and since when
	answered         time.Time
	failing, failure time.Time // the first and the last since it answered
	cause            string
}

var (
	mu    sync.Mutex
	parts = map[string]*part{}
)

// Call is a series of exchanges with a part, one at a time. With no Part it tells nothing.
type Call struct{ Part string }

func (c *Call) with(change func(*part)) {
	if c.Part == "" {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if parts[c.Part] == nil {
		parts[c.Part] = &part{calls: map[*Call]time.Time{}}
	}
	delete(parts[c.Part].calls, c)
	change(parts[c.Part])
}

// Asked says that an answer is due from now on.
func (c *Call) Asked() { c.with(func(p *part) { p.calls[c] = time.Now() }) }

// Answered ends the part's trouble, if it had any.
func (c *Call) Answered() { c.with(func(p *part) { p.answered, p.failing = time.Now(), time.Time{} }) }

// Failed takes a cause that may be shown to anyone.
func (c *Call) Failed(cause string) {
	mu.Lock()
	asked := time.Now()
	if p := parts[c.Part]; p != nil && !p.calls[c].IsZero() {
		asked = p.calls[c]
	}
	mu.Unlock()
	c.with(func(p *part) {
		if p.failing.IsZero() || time.Since(p.failure) > forgotten {
			p.failing = asked
		}
		p.failure, p.cause = time.Now(), cause
	})
}

// Dropped says that no answer is wanted any more.
func (c *Call) Dropped() { c.with(func(*part) {}) }

// Now lists the parts that are in trouble, by name.
func Now() (troubles []Trouble) {
	mu.Lock()
	defer mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		p, found := parts[name], Trouble{Part: name}
		for _, asked := range p.calls {
			if time.Since(asked) >= silence && p.answered.Before(asked) && (found.Since.IsZero() || asked.Before(found.Since)) {
				found.Since = asked
			}
		}
		if !p.failing.IsZero() && time.Since(p.failing) >= patience && time.Since(p.failure) < forgotten {
			found.Since, found.Cause = p.failing, p.cause
		}
		if found.Cause = cmp.Or(found.Cause, "it does not answer"); !found.Since.IsZero() {
			troubles = append(troubles, found)
		}
	}
	return troubles
}

// Parts lists all that have been called.
func Parts() []string {
	mu.Lock()
	defer mu.Unlock()
	return slices.Sorted(maps.Keys(parts))
}

func (t Trouble) Error() string { return "cannot reach " + t.Part + ": " + t.Cause }

// Unless runs some work, but ends it with a Trouble if there is one and the work takes long.
func Unless(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for time.Sleep(patience); ctx.Err() == nil; time.Sleep(patience / 4) {
			if found := Now(); found != nil {
				cancel(found[0])
			}
		}
	}()
	err := work(ctx)
	if found, ok := context.Cause(ctx).(Trouble); ok && err != nil {
		return found
	}
	return err
}
