package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/correct"
	"serac/internal/stream/flink"
	"serac/internal/stream/job"
	"serac/internal/stream/sink/iceberg"
)

// Submission is a job that a cluster has.
type Submission struct {
	job     *Control
	manager *flink.Manager
	ID      string
	// Found says that it was running already, and From what it has resumed from.
	Found bool
	From  string
}

// Page is the job's in Flink's web interface.
func (f *Submission) Page() string {
	return f.manager.Address() + "/#/job/running/" + f.ID + "/overview"
}

// Follow logs what happens to the job until it ends, or ctx does.
func (f *Submission) Follow(ctx context.Context) (last flink.Report, err error) {
	j, unreachable := f.job, false
	for tick := time.Tick(500 * time.Millisecond); ; {
		report, err := f.manager.Report(ctx, f.ID)
		switch {
		case ctx.Err() != nil:
			return last, nil
		case err != nil && !unreachable:
			j.Log(err.Error() + "; trying again")
		case err != nil:
		case !report.Live():
			return report, f.ended(ctx, report)
		default:
			if report.FailedAt != last.FailedAt {
				j.Log("Flink went back to its last checkpoint after: " + report.Cause)
			}
			if report.State != last.State && report.State == "RUNNING" && last.State != "" || unreachable {
				j.Log("the job is " + strings.ToLower(report.State))
			}
			if report.Checkpoints > 0 && last.Checkpoints == 0 {
				j.Log("Flink has completed a checkpoint, and commits to the tables with each")
			}
			last = report
		}
		unreachable = err != nil
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

func (f *Submission) ended(ctx context.Context, report flink.Report) error {
	j := f.job
	again := "the same command resumes it from its last checkpoint"
	switch {
	case report.State == flink.Failed:
		return fmt.Errorf("job %s failed on Flink: %s\nOnce that is mended, %s", j.Name, report.Cause, again)
	case report.State == flink.Canceled:
		return fmt.Errorf("job %s was cancelled on Flink; %s", j.Name, again)
	case report.State == flink.Unknown:
		return fmt.Errorf("the job manager no longer knows job %s; %s", j.Name, j.vouch())
	case report.Stopped:
		return nil
	}
	// The cluster forgets a job an hour after its end.
	return j.note(ctx, f.ID, func(r *checkpoint.Flink) { r.Finished = true })
}

// manager is the one that has the job, at the recorded address unless another is given.
func (j *Control) manager(ctx context.Context, address string) (*flink.Manager, error) {
	manager, err := flink.OpenManager(ctx, cmp.Or(address, j.State.Flink.JobManager))
	if err != nil {
		return nil, err
	}
	for _, s := range j.Tables {
		_, properties := j.Session.ForJava(s.Catalog)
		manager.Secrets = append(manager.Secrets, properties...)
	}
	for _, s := range j.Streams {
		for key, value := range s.Config.Options {
			manager.Secrets = append(manager.Secrets, session.Exported(s.Name, key, s.Config.Shown[key], value))
		}
	}
	return manager, nil
}

// observe asks how the job is doing, unless its record tells, and notes in the draft a clean end that the record lacks.
func (j *Control) observe(ctx context.Context, address string) (flink.Report, error) {
	record := j.State.Flink
	switch {
	case record.Savepoint != "" || record.Finished || record.TakenIn:
		return flink.Report{State: flink.Finished, Stopped: !record.Finished, Latest: record.Savepoint}, nil
	case record.JobID == "":
		return flink.Report{State: flink.Unknown}, nil
	}
	manager, err := j.manager(ctx, address)
	if err != nil {
		return flink.Report{}, err
	}
	report, err := manager.Report(ctx, record.JobID)
	switch {
	case err != nil || report.State != flink.Finished:
	case report.Stopped:
		// Someone else stopped it, and may have drained it. Resumed after that, Flink would drop every row as late.
		record.Savepoint, record.Script = report.Latest, ""
	default:
		record.Finished = true
	}
	return report, err
}

// StopOptions say how a job's end on Flink is known, if not by stopping it.
type StopOptions struct {
	JobManager string
	// Savepoint and Finished are the user's word that it has ended.
	Savepoint string
	Finished  bool
}

// Stop stops the job at a savepoint, and returns its path, or "" if the job has no use for one.
func (j *Control) Stop(ctx context.Context, opts StopOptions) (savepoint string, err error) {
	if err := j.readAsItWas(ctx); err != nil {
		return "", err
	}
	record := j.State.Flink
	if record == nil {
		return "", job.Refuse("job %s is not on Flink; a local run stops at Ctrl-C or SIGTERM", j.Name)
	}
	vouched := opts.Savepoint != "" || opts.Finished
	report, err := j.observe(ctx, opts.JobManager)
	switch {
	case record.TakenIn:
		return "", nil
	case vouched && err == nil && report.Live():
		return "", job.Refuse("job %s is still running on Flink; run serac stop without --savepoint or --finished", j.Name)
	case vouched:
		record.Savepoint, record.Finished = opts.Savepoint, opts.Finished
	case err != nil:
		return "", err
	case report.Live():
		manager, err := j.manager(ctx, opts.JobManager)
		if err != nil {
			return "", err
		}
		record.Savepoint, err = manager.Stop(ctx, record.JobID, record.StateDir)
		if err != nil && j.copies() && ctx.Err() == nil { // it may be failing on one change, again and again
			j.Log(err.Error() + "; cancelling the job, which loses no change")
			err = manager.Cancel(ctx, record.JobID)
		}
		if err != nil {
			return "", fmt.Errorf("job %s is still on Flink, since %w\nA job can be stopped only while all of its tasks run; "+
				"`serac status %s` shows how it is doing", j.Name, err, j.Path)
		}
	case (report.State == flink.Failed || report.State == flink.Canceled) && j.copies():
		return "", nil
	case report.State == flink.Failed || report.State == flink.Canceled:
		return "", job.Refuse("job %s is not running: its state on Flink is %s. "+
			"`serac run %s --engine flink` resumes it from its last checkpoint", j.Name, report.State, j.Path)
	case report.State == flink.Unknown:
		return "", j.mayTakeIn(report)
	}
	// Nothing but a hand-over's own commands commits meanwhile.
	for attempt := 0; ; attempt++ {
		err = j.Recommit(ctx)
		if !errors.Is(err, checkpoint.ErrFenced) || attempt == correct.SeizeAttempts {
			return record.Savepoint, err
		}
		if err := errors.Join(j.Store.Discard(), j.readAsItWas(ctx)); err != nil {
			return "", err
		}
		if now := j.State.Flink; now == nil || now.JobID != record.JobID || now.TakenIn {
			return record.Savepoint, nil
		}
		j.State.Flink = record
	}
}

// readAsItWas loads the newest checkpoint without fitting the job file to it, which an edit must not keep from stopping the job.
func (j *Control) readAsItWas(ctx context.Context) error {
	return j.Retry(ctx, "read the checkpoint", func(ctx context.Context) (err error) {
		j.State = &checkpoint.Checkpoint{}
		j.Last, err = j.Store.Latest(ctx)
		if j.Last != nil {
			j.State = j.Last.Clone()
		}
		return err
	})
}

// TakeBack makes a job that has stopped on Flink a local one again. To run it, load it anew.
func (j *Control) TakeBack(ctx context.Context, jobManager string) error {
	if err := j.Reload(ctx); err != nil || j.State.Flink == nil {
		return err
	}
	for _, s := range j.Streams {
		if !s.FromKafka() && (s.HasRows() || !j.untouched()) {
			return job.Refuse("Flink has read the file of %s, and does not tell how far; only a Kafka job can come back. "+
				"Give the job a new name and new tables", s.Name)
		}
	}
	if err := j.seizeFromFlink(ctx, jobManager); err != nil || j.State.Flink == nil {
		return err
	}
	if err := j.foldIfMixed(ctx); err != nil {
		return err
	}
	j.State.Flink = nil
	if j.copies() {
		if err := j.dropOffsets(ctx); err != nil {
			return err
		}
	}
	return j.Recommit(ctx)
}

// seizeFromFlink takes in what Flink wrote, and leaves the job restored.
func (j *Control) seizeFromFlink(ctx context.Context, jobManager string) error {
	seized, err := correct.Seize(ctx, j.Job, func() (bool, error) {
		if j.State.Flink == nil {
			return false, nil
		}
		report, err := j.observe(ctx, jobManager)
		if err != nil {
			return false, err
		}
		return true, j.mayTakeIn(report)
	})
	if err != nil || !seized {
		return err
	}
	if err := j.restoreAndTakeIn(ctx); err != nil {
		return err
	}
	return j.refillHere(ctx)
}

// Fold folds a job that has been handed over. It stops a running one, if confirm agrees.
func (j *Control) Fold(ctx context.Context, jobManager string, confirm func() error) (rows int64, folded []correct.Folded, err error) {
	if err := j.Reload(ctx); err != nil || j.State.Flink == nil {
		return 0, nil, err
	}
	report, err := j.observe(ctx, jobManager)
	if err != nil {
		return 0, nil, err
	}
	if due, err := j.lateOnFlink(ctx); err != nil || !due {
		return 0, nil, err
	}
	if err := correct.Foldable(j.Job, j.Queries); err != nil {
		return 0, nil, err
	}
	if obstacle := j.obstacle(); obstacle != "" {
		return 0, nil, job.Refuse("late rows cannot be folded, since %s", obstacle)
	}
	if report.Live() {
		if err := confirm(); err != nil {
			return 0, nil, err
		}
		if _, err := j.Stop(ctx, StopOptions{JobManager: jobManager}); err != nil {
			return 0, nil, err
		}
	}
	if err := j.seizeFromFlink(ctx, jobManager); err != nil || j.State.Flink == nil {
		return 0, nil, cmp.Or(err, checkpoint.ErrFenced)
	}
	rows = j.State.Totals().Unfolded
	folded, err = correct.FoldLate(ctx, j.Job)
	return rows, folded, err
}

// lateOnFlink tells whether any late row is unfolded. It asks the history too, since the late table's rows may have been deleted.
func (j *Control) lateOnFlink(ctx context.Context) (bool, error) {
	due := j.State.Totals().Plus(j.countsOnFlink()).Unfolded > 0
	for _, s := range j.Streams {
		if !due && !j.State.Flink.TakenIn && s.History != nil && s.History.Sink.Table != nil {
			found, err := correct.Ask(ctx, j.Job, s.History, newRows(s)+" AND _late", "SELECT '' FROM stored LIMIT 1")
			if err != nil {
				return false, err
			}
			due = len(found) > 0
		}
	}
	return due, nil
}

// countsOnFlink tells from the tables' totals what Flink has added. On-time rows need a history table.
func (j *Control) countsOnFlink() (counts checkpoint.Counts) {
	seen := map[*iceberg.Sink]bool{}
	added := func(w *iceberg.Writer) int64 {
		if w == nil || seen[w.Sink] || j.State.Flink.TakenIn {
			return 0
		}
		seen[w.Sink] = true
		return max(0, rowsIn(w.Sink.Table)-j.State.Flink.Rows[w.Sink.Key()])
	}
	for _, s := range j.Streams {
		late := added(s.Late)
		counts = counts.Plus(checkpoint.Counts{OnTime: max(0, added(s.History)-late), Late: late, Unfolded: late, Rejected: added(s.Rejected)})
	}
	return counts
}

// Complete fills in the Status of a job that has been handed over.
func (j *Control) Complete(ctx context.Context, status *job.Status, jobManager string) {
	record := j.State.Flink
	if record == nil {
		return
	}
	report, err := j.observe(ctx, jobManager)
	f := &job.FlinkStatus{
		State: report.State, JobID: record.JobID, JobManager: record.JobManager, Parallelism: record.Parallelism, Checkpoints: report.Checkpoints,
		Latest: report.Latest, Failure: report.Cause,
		Uncounted: slices.ContainsFunc(j.Streams, func(s *job.Stream) bool { return s.History == nil && !s.Traits.Changing }),
	}
	switch {
	case err != nil:
		f.State, f.Failure = "UNREACHABLE", err.Error()
	case report.Stopped && !report.Live():
		f.State = "STOPPED"
	case report.State == flink.Unknown && record.JobID == "":
		f.State = "EXPORTED"
	}
	if report.Cause != "" {
		f.FailedAt = &report.FailedAt
	}
	status.Flink = f
	if record.TakenIn {
		f.Latest = ""
		return
	}
	// The checkpoint's watermarks and windows are those of the hand-over.
	counts := j.countsOnFlink()
	if j.copies() {
		counts.OnTime = j.recordsOnFlink(ctx)
	}
	status.Tally, status.Watermark, status.Oldest = job.TallyOf(status.Plus(counts)), nil, nil
	status.Sources, status.Queries = []job.SourceStatus{}, []job.QueryStatus{}
}
