package run

import (
	"context"
	"errors"
	"time"

	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
)

// A fold, a backfill or an erasure takes the job over as an instance does, but its checkpoints go on naming the instance that it
// has fenced. That waits for the last of them, and then starts anew. Only the fence keeps the two apart: an instance that
// stops waiting too early fences the correction in its turn.

// lookEvery is how often an instance with nothing to commit looks whether it has been fenced.
const lookEvery = 2 * time.Second

// ErrOtherFile means that a correction has left the job with another file than the one that was loaded.
var ErrOtherFile = errors.New("the job was corrected with another job file than this instance has, so it stops; start it with that file")

// ErrStopped means that an instance was told to stop while it waited for one.
var ErrStopped = errors.New("stopped during a correction; run the job again to go on")

// lookForOthers gives checkpoint.ErrFenced if someone has taken the job over. An outage shows in package trouble.
func (r *run) lookForOthers(ctx context.Context) error {
	if r.opts.Instance == "" || r.Committing() || time.Since(r.looked) < lookEvery {
		return nil
	}
	overtaken, _ := r.Store.Overtaken(ctx)
	if r.looked = time.Now(); overtaken {
		return checkpoint.ErrFenced
	}
	return nil
}

// checkReturn makes sure that nothing has happened since the correction that the instance has waited for.
func (r *run) checkReturn() error {
	switch {
	case r.opts.After == 0:
		return nil
	case r.Epoch() != r.opts.After:
		return errInterrupted
	case r.Rewritten():
		return ErrOtherFile
	}
	return nil
}

var errInterrupted = errors.New("the job was taken over again")

// AwaitCorrection is for an instance whose Run has ended in an error. If a correction is the cause, it waits for that to end, or to give
// no sign of life for so long, and returns its last epoch. Otherwise it returns the error.
func AwaitCorrection(ctx context.Context, j *job.Job, cause error, patience time.Duration) (epoch int64, err error) {
	if errors.Is(cause, errInterrupted) {
		cause = checkpoint.ErrFenced
	}
	if !errors.Is(cause, checkpoint.ErrFenced) || j.Instance == "" {
		return 0, cause
	}
	for alive, told := time.Now(), false; ; time.Sleep(250 * time.Millisecond) {
		last, err := j.Store.Latest(context.WithoutCancel(ctx))
		switch _, stops := errors.AsType[*checkpoint.Stop](err); {
		case stops:
			return 0, err
		case err == nil && (last == nil || last.Instance != j.Instance):
			return 0, cause
		case ctx.Err() != nil:
			return 0, ErrStopped
		case err != nil: // an outage, or an erasure at work on the checkpoints
			alive = time.Now()
		case last.Correcting == "":
			j.Log("the job has been corrected, and goes on")
			return last.Epoch, nil
		case !told:
			j.Log("waiting for serac " + last.Correcting + " to finish")
			j.Waits("go on after serac " + last.Correcting)
			told = true
		case j.Store.TakeSignOfLife(ctx):
			alive = time.Now()
		case time.Since(alive) > patience:
			j.Alarm("serac " + last.Correcting + " has given no sign of life for " + patience.String() + ", so the job goes on; run that again")
			return last.Epoch, nil
		}
	}
}
