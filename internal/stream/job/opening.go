package job

import (
	"context"
	"time"

	"serac/internal/base/trouble"
	"serac/internal/input/source"
)

// A run opens its sources in steps, so that one which cannot work, or has nothing to do, takes no job over.

// Peek tells whether any source has, or may get, something new. It takes nothing in.
func (r *Intake) Peek(ctx context.Context) (found bool, err error) {
	if r.threads, err = r.Conn.Int(context.WithoutCancel(ctx), "SELECT current_setting('threads')"); err != nil {
		return false, err
	}
	for _, s := range r.Streams {
		s.closeReader()
		if s.Traits.Database && s.State.Position == nil && !r.Shadow { // before anything is made, here or there
			if _, err := source.SurveyOf(ctx, s.Config, nil); err != nil {
				return false, err
			}
		}
		if !s.Traits.Bounded || !s.Traits.Replayable || s.Traits.Database {
			found = true
			continue
		}
		if err := r.openReader(ctx, s); err != nil {
			return false, err
		}
		for !s.ended && s.peeked == nil && ctx.Err() == nil {
			select {
			case b, open := <-s.reader.Batches():
				if s.peeked, err = s.receive(b, open); err != nil {
					return false, err
				}
			case <-ctx.Done():
			}
		}
		found = found || s.peeked != nil
	}
	return found, nil
}

// TrySources finds out, before an instance that runs is fenced, whether the sources that Peek does not open can be.
func (r *Intake) TrySources(ctx context.Context) error {
	if r.tried || r.Last == nil || !r.Last.Running {
		return nil
	}
	r.tried = true
	for _, s := range r.Streams {
		config := s.Config
		config.Log = nil
		var err error
		switch {
		case s.reader != nil || s.Traits.Exclusive || s.Traits.Answers && r.Replaces:
		case s.Traits.Database:
			_, err = source.SurveyOf(ctx, config, s.State.Position)
		default:
			var reader source.Reader
			if reader, err = source.Open(ctx, config, s.State.Position); err == nil {
				_ = reader.Close() // nothing was taken from it
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// PortPatience is for how long a run that Replaces waits for a port.
const PortPatience = time.Minute

// Start opens the sources that Peek has not.
func (r *Intake) Start(ctx context.Context) error {
	for _, s := range r.Streams {
		if s.reader != nil {
			continue
		}
		if err := r.openWhenAble(ctx, s); err != nil {
			return err
		}
	}
	if err := r.LeaveCores(ctx, 1); err != nil {
		return err
	}
	r.watchPartitions()
	for _, s := range r.Streams {
		s.idleUnread()
	}
	return nil
}

func (r *Intake) openWhenAble(ctx context.Context, s *Stream) error {
	call, outage := &trouble.Call{}, r.Returns && !s.Traits.Files
	if outage {
		call.Part = "the source " + s.Name
	}
	defer call.Answered()
	for end, told := time.Now().Add(PortPatience), false; ; time.Sleep(100 * time.Millisecond) {
		call.Asked()
		err := r.openReader(ctx, s)
		if err == nil || ctx.Err() != nil || !outage && (!r.Replaces || !s.Traits.Answers || time.Now().After(end)) {
			return err
		}
		if call.Failed("it cannot be opened again"); outage {
			if !told {
				r.Alarm(err.Error())
			}
			told = true
			time.Sleep(time.Second)
		}
	}
}
