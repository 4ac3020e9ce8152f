// Package correct changes what a job has stored: fold, rewind and erase. Each is an
// epoch of the job, and reads the job's own tables through one reader, in history.go.
// It does not read a job's sources, but to check that they can be read again.
package correct

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
)

// seizeAttempts is how often a command starts again because a running instance has committed.
const SeizeAttempts = 50

// Seize recovers the job and takes it over, if wanted then says so, and finishes an erasure
// that was cut short. It goes round again while a running instance commits in between.
func Seize(ctx context.Context, j *job.Job, wanted func() (bool, error)) (bool, error) {
	for attempt := 0; ; attempt++ {
		seized, err := trySeize(ctx, j, wanted)
		if !errors.Is(err, checkpoint.ErrFenced) || attempt == SeizeAttempts {
			return seized, err
		}
		if err := j.Store.Discard(); err != nil {
			return false, err
		}
		time.Sleep(5*time.Millisecond + rand.N(5*time.Millisecond))
	}
}

func trySeize(ctx context.Context, j *job.Job, wanted func() (bool, error)) (bool, error) {
	if err := j.Recover(ctx); err != nil {
		return false, err
	}
	if wants, err := wanted(); err != nil || !wants {
		return false, err
	}
	if err := j.Recommit(ctx); err != nil {
		return true, err
	}
	return true, scrub(ctx, j)
}

// correcting is Seize for a command that a running instance waits for, and then the command's work.
func correcting(ctx context.Context, j *job.Job, command string, wanted func() (bool, error), work func() error) error {
	j.Correcting = command
	seized, err := Seize(ctx, j, wanted)
	switch {
	case err != nil || !seized:
		return err
	case !j.Awaited():
		return work()
	}
	stop := j.Store.GiveSignsOfLife(ctx)
	defer stop()
	err = work()
	if errors.Is(err, checkpoint.ErrFenced) {
		return err
	}
	j.Corrected = true // what it has not committed is dropped
	if failure := j.Recover(ctx); failure != nil || j.Last.Correcting == "" {
		return errors.Join(err, failure)
	}
	return errors.Join(err, j.Recommit(ctx))
}

// Confirm shows what a command is about to do, and returns an error unless it may.
// running says that an instance of the job committed lately, and will be stopped.
type Confirm func(plan []string, running bool) error

// isRunning tells whether an instance seems to be at work that the command would stop.
func isRunning(j *job.Job) bool {
	if j.Correcting != "" && j.Awaited() {
		return false
	}
	lately := max(time.Minute, 3*j.Session.Duration(session.CheckpointInterval))
	return j.Last != nil && j.Last.Running && j.Now().Sub(j.Last.Time) < lately
}
