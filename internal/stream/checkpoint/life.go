package checkpoint

import (
	"context"
	"time"
)

// A correction that an instance waits for keeps a file beside the checkpoints, and the instance keeps removing it. So neither needs
// the other's clock, and no commit is raced.
const lifeName = "correcting"

// GiveSignsOfLife does so until the function that it returns is called. The checkpoint table has been loaded.
func (s *Store) GiveSignsOfLife(ctx context.Context) (stop func()) {
	table, done := s.table, make(chan struct{})
	beating, cancel := context.WithCancel(ctx)
	go func() {
		defer close(done)
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				_ = table.LeaveNote(beating, lifeName) // the next may get through
			case <-beating.Done():
				_, _ = table.TakeNote(ctx, lifeName) // or it is an orphan
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// TakeSignOfLife tells whether there has been one since the last call, or whether that cannot be known.
func (s *Store) TakeSignOfLife(ctx context.Context) bool {
	found, err := s.table.TakeNote(ctx, lifeName)
	return found || err != nil
}
