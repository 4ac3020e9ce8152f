package flink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"serac/internal/session"
)

// Manager is a cluster's job manager. The gateway tells neither why a job failed
// nor where its last checkpoint is, so a job is followed here.
type Manager struct {
	endpoint
	// Secrets are kept out of the causes of failures.
	Secrets []session.Property
	// stale is for how long it may repeat an old answer.
	stale time.Duration
}

// OpenManager fails at once if no job manager is at the address.
func OpenManager(ctx context.Context, address string) (*Manager, error) {
	e, err := newEndpoint(address)
	if err != nil {
		return nil, err
	}
	var config struct {
		Version string `json:"flink-version"`
		Refresh int64  `json:"refresh-interval"`
	}
	if err := e.probe(ctx, "/config", &config); err != nil || config.Version == "" {
		return nil, fmt.Errorf("no Flink job manager at %s: %v; if it has another address from here, give that with --jobmanager",
			e.Address(), cmp.Or(err, errors.New("its answer is not Flink's")))
	}
	return &Manager{endpoint: e, stale: time.Duration(config.Refresh) * time.Millisecond}, nil
}

// The states that a job never leaves, and ours for one that the cluster does not know.
const (
	Finished = "FINISHED"
	Failed   = "FAILED"
	Canceled = "CANCELED"
	Unknown  = "UNKNOWN"
)

// Report is how a job is doing.
type Report struct {
	State string
	// Checkpoints counts those that were completed. Latest is the last, or else what the job started from.
	Checkpoints int64
	Latest      string
	// Stopped says that Latest is a savepoint with which the job was stopped.
	Stopped bool
	// Cause is the root cause of the last failure, which came at FailedAt.
	Cause    string
	FailedAt time.Time
}

// Live tells whether the job may still write.
func (r Report) Live() bool {
	return r.State != Finished && r.State != Failed && r.State != Canceled && r.State != Unknown
}

// Report asks about a job.
func (m *Manager) Report(ctx context.Context, id string) (r Report, err error) {
	path := "/jobs/" + url.PathEscape(id)
	var job struct {
		State string
		Now   int64
		End   int64 `json:"end-time"`
	}
	err = m.call(ctx, http.MethodGet, path, nil, &job)
	if refusal, ok := errors.AsType[*answerError](err); ok && refusal.status == http.StatusNotFound && strings.Contains(refusal.trace, id) {
		return Report{State: Unknown}, nil
	}
	r.State = job.State
	if err == nil && !r.Live() { // what follows must be its last word
		err = pause(ctx, m.stale-time.Duration(job.Now-job.End)*time.Millisecond)
	}
	if err == nil && r.State != "INITIALIZING" {
		err = errors.Join(m.checkpoints(ctx, path, &r), m.failures(ctx, path, &r))
	}
	if err != nil {
		return r, fmt.Errorf("cannot ask the job manager at %s about the job: %w", m.Address(), err)
	}
	return r, nil
}

func (m *Manager) checkpoints(ctx context.Context, path string, r *Report) error {
	type stored struct {
		ID   int64
		Path string `json:"external_path"`
		Type string `json:"checkpoint_type"`
	}
	var answer struct {
		Counts struct{ Completed int64 }
		Latest struct{ Completed, Savepoint, Restored stored }
	}
	err := m.call(ctx, http.MethodGet, path+"/checkpoints", nil, &answer)
	if refusal, ok := errors.AsType[*answerError](err); ok && refusal.status == http.StatusNotFound {
		return nil // it failed before it could take any
	}
	latest := answer.Latest
	r.Checkpoints, r.Latest = answer.Counts.Completed, cmp.Or(latest.Completed.Path, latest.Restored.Path)
	// Any other savepoint commits nothing, so the last checkpoint is as good.
	r.Stopped = latest.Savepoint.Type == "SYNC_SAVEPOINT" && latest.Savepoint.ID > latest.Completed.ID
	if r.Stopped {
		r.Latest = latest.Savepoint.Path
	}
	return err
}

func (m *Manager) failures(ctx context.Context, path string, r *Report) error {
	var answer struct {
		ExceptionHistory struct {
			Entries []struct {
				Stacktrace string
				Timestamp  int64
			}
		}
	}
	err := m.call(ctx, http.MethodGet, path+"/exceptions?maxExceptions=1", nil, &answer)
	if entries := answer.ExceptionHistory.Entries; len(entries) > 0 {
		r.Cause, r.FailedAt = rootCause(session.Hide(entries[0].Stacktrace, m.Secrets)), time.UnixMilli(entries[0].Timestamp).UTC()
	}
	return err
}

// Cancel ends a job where it is, and waits until it has.
func (m *Manager) Cancel(ctx context.Context, id string) error {
	refused := m.call(ctx, http.MethodPatch, "/jobs/"+url.PathEscape(id), nil, &struct{}{})
	for {
		report, err := m.Report(ctx, id)
		if err != nil || !report.Live() {
			return err
		}
		if err := cmp.Or(refused, pause(ctx, 200*time.Millisecond)); err != nil {
			return fmt.Errorf("it could not be cancelled: %w", err)
		}
	}
}

// Stop ends a job at a savepoint, with its windows left open, and returns the savepoint's path.
func (m *Manager) Stop(ctx context.Context, id, stateDir string) (string, error) {
	path := "/jobs/" + url.PathEscape(id)
	var trigger struct {
		ID string `json:"request-id"`
	}
	err := m.call(ctx, http.MethodPost, path+"/stop", map[string]any{"drain": false, "targetDirectory": savepointDir(stateDir)}, &trigger)
	for err == nil {
		var answer struct {
			Status    struct{ ID string }
			Operation struct {
				Location string
				Failure  struct {
					Trace string `json:"stack-trace"`
				} `json:"failure-cause"`
			}
		}
		switch err = m.call(ctx, http.MethodGet, path+"/savepoints/"+url.PathEscape(trigger.ID), nil, &answer); {
		case err != nil:
		case answer.Operation.Location != "":
			return answer.Operation.Location, nil
		case answer.Status.ID == "COMPLETED":
			err = errors.New(rootCause(session.Hide(answer.Operation.Failure.Trace, m.Secrets)))
		default:
			err = pause(ctx, 200*time.Millisecond)
		}
	}
	return "", fmt.Errorf("no savepoint was taken: %w", err)
}
