// Package control runs a job on Flink: it hands the job over, submits, follows and
// stops it, and takes in what Flink wrote. Package flink translates the job, and speaks to the cluster.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/correct"
	"serac/internal/stream/flink"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
)

// Control is a job as the commands for Flink see it.
type Control struct{ *job.Job }

// Of lets a job's commands go on although it has been handed over.
func Of(j *job.Job) *Control {
	j.ForFlink = true
	return &Control{j}
}

// ClusterOptions say where and how a job runs on Flink. What is left empty stays as it was last time.
type ClusterOptions struct {
	Gateway, JobManager string
	Parallelism         int
	StateDir            string
	// From is a savepoint or checkpoint that the user vouches for.
	From     string
	Settings []session.Property
}

// HandedOver tells whether the job has been handed over.
func HandedOver(ctx context.Context, j *job.Job) (bool, error) {
	last, err := j.Store.Latest(ctx)
	return last != nil && last.Flink != nil, err
}

// draft is the record of the next submission.
func (j *Control) draft(opts ClusterOptions) *checkpoint.Flink {
	next := checkpoint.Flink{Parallelism: 1, Edition: flink.Edition}
	if j.State.Flink != nil {
		next = *j.State.Flink
	}
	next.Parallelism, next.StateDir = cmp.Or(opts.Parallelism, next.Parallelism), cmp.Or(opts.StateDir, next.StateDir)
	return &next
}

// Export translates the job. With handOver it first creates the tables, and gives the job up to whoever runs the script.
func (j *Control) Export(ctx context.Context, opts ClusterOptions, handOver bool) (_ *flink.Script, err error) {
	if err := j.Reload(ctx); err != nil {
		return nil, err
	}
	next := j.draft(opts)
	_, err = j.script(ctx, next, opts.Settings)
	switch {
	case err != nil:
		return nil, err
	case handOver:
		next, err = j.prepare(ctx, opts, func(next *checkpoint.Flink) { next.JobID, next.Gateway, next.JobManager = "", "", "" })
	case j.State.Flink != nil && !next.TakenIn:
		next.From = cmp.Or(opts.From, next.Savepoint, next.From)
		j.Log("the job has been handed over, and this is the script that Flink was given; if it runs twice, rows are repeated")
	case j.State.Totals().Read() > 0:
		j.Log("the job has run here, and this script starts from the beginning, so it would repeat rows; " +
			"for one that goes on from the job's checkpoint, add --hand-over")
		err = j.Resume(nil)
		if err == nil {
			next = j.draft(opts)
		}
	}
	if err != nil {
		return nil, err
	}
	next.StateDir = cmp.Or(next.StateDir, j.besideTables())
	return j.script(ctx, next, opts.Settings)
}

// errLive ends a preparation that finds the job at work.
var errLive = errors.New("the job is running on Flink")

// Start submits the job, unless it is running there, and returns what follows it.
func (j *Control) Start(ctx context.Context, opts ClusterOptions) (*Submission, error) {
	if err := j.Reload(ctx); err != nil {
		return nil, err
	}
	last := j.draft(opts)
	script, err := j.script(ctx, last, opts.Settings)
	if err != nil {
		return nil, err
	}
	if j.Session.Bool(session.EarlyFire) {
		j.Log("'" + session.EarlyFire + "' has no effect on Flink, which writes a window when it closes")
	}
	if j.FoldInterval() > 0 {
		j.Log("'" + session.FoldInterval + "' has no effect on Flink; run serac fold")
	}
	opts.Gateway = cmp.Or(opts.Gateway, last.Gateway)
	if opts.Gateway == "" {
		return nil, job.Refuse("give the address of Flink's SQL Gateway, as in --gateway http://localhost:8083")
	}
	gateway, err := flink.Connect(ctx, opts.Gateway)
	if err != nil {
		return nil, err
	}
	defer gateway.Close()
	address := gateway.ManagerAddress()
	if gateway.Address() == last.Gateway {
		address = last.JobManager
	}
	manager, err := flink.OpenManager(ctx, cmp.Or(opts.JobManager, address))
	if err != nil {
		return nil, err
	}
	manager.Secrets = script.Secrets
	if gateway.StateDir() != "" && last.StateDir == "" {
		opts.StateDir = strings.TrimRight(gateway.StateDir(), "/") + "/" + j.Name
	}
	next, err := j.prepare(ctx, opts, func(next *checkpoint.Flink) {
		next.JobID = cmp.Or(next.JobID, strings.ReplaceAll(uuid.NewString(), "-", ""))
		next.Gateway, next.JobManager = gateway.Address(), manager.Address()
	})
	if errors.Is(err, errLive) {
		last = j.State.Flink
		if script.Digest != last.Script || opts.Parallelism != 0 && opts.Parallelism != last.Parallelism || opts.From != "" ||
			gateway.Address() != last.Gateway && opts.JobManager == "" {
			return nil, job.Refuse("job %s is running on Flink at %s, with other statements or options than these; first run `serac stop %s`",
				j.Name, last.JobManager, j.Path)
		}
		return &Submission{job: j, manager: manager, ID: last.JobID, Found: true}, nil
	}
	if err == nil {
		err = j.submit(ctx, gateway, manager, next, opts)
	}
	if err != nil {
		return nil, err
	}
	return &Submission{job: j, manager: manager, ID: next.JobID, From: next.From}, nil
}

// prepare commits the record of the next submission: a resumption, or a hand-over. address says where it goes.
func (j *Control) prepare(ctx context.Context, opts ClusterOptions, address func(*checkpoint.Flink)) (next *checkpoint.Flink, err error) {
	var resume bool
	if _, err = correct.Seize(ctx, j.Job, func() (_ bool, err error) {
		next, resume, err = j.chooseStart(ctx, opts)
		return err == nil, err
	}); err != nil {
		return nil, err
	}
	next.Submitted, next.Savepoint, next.Finished, next.TakenIn = false, "", false, false
	next.StateDir = cmp.Or(next.StateDir, j.besideTables())
	address(next)
	if !resume {
		taking := j.State.Flink != nil
		if taking {
			if err := j.restoreAndTakeIn(ctx); err != nil {
				return nil, err
			}
		}
		// The digest depends on what the hand-over settles, so until the next epoch there is none.
		next.Script, next.From, next.Edition = "", "", flink.Edition
		if err := j.handOver(ctx, next, taking); err != nil {
			return nil, err
		}
	}
	script, err := j.script(ctx, next, opts.Settings)
	if err != nil {
		return nil, err
	}
	if !resume {
		for _, line := range j.rereads(script) {
			j.Log(line)
		}
		err = j.addRowColumns(ctx, script)
	}
	if err = cmp.Or(err, j.checkRowColumns(script)); err != nil {
		return nil, err
	}
	next.Script, next.Windowed, j.State.Flink = script.Digest, j.windowedSQL(), next
	return next, j.Recommit(ctx)
}

// chooseStart decides whether Flink resumes from state of its own, or is handed the job anew.
func (j *Control) chooseStart(ctx context.Context, opts ClusterOptions) (next *checkpoint.Flink, resume bool, err error) {
	last := j.State.Flink
	next = j.draft(opts)
	if last == nil || last.TakenIn {
		next.JobID = ""
		if opts.From != "" {
			return nil, false, job.Refuse("job %s has gone on since it was last on Flink, if it ever was, so no savepoint fits its tables; "+
				"leave --from-savepoint out", j.Name)
		}
		return next, false, nil
	}
	report, err := j.observe(ctx, opts.JobManager)
	if err == nil && report.Live() {
		return nil, false, errLive
	}
	// A submission that may yet arrive keeps its id, so that only one of the two runs.
	pending := err == nil && report.State == flink.Unknown && !last.Submitted && last.JobID != ""
	if !pending {
		next.JobID = ""
	}
	if opts.From != "" {
		next.From = opts.From
		return next, true, nil
	} else if err != nil {
		return nil, false, fmt.Errorf("%w. If that cluster is gone, %s", err, j.vouch())
	}
	script, err := j.script(ctx, next, opts.Settings)
	if err != nil {
		return nil, false, err
	}
	same, ended := script.Digest == last.Script, report.State == flink.Failed || report.State == flink.Canceled
	switch {
	case same && last.Savepoint != "":
		next.From = last.Savepoint
		return next, true, nil
	case same && (ended && cmp.Or(report.Latest, last.From) != "" || pending && !j.writtenBy(last.JobID)):
		next.From = cmp.Or(report.Latest, last.From)
		return next, true, nil
	}
	return next, false, j.mayTakeIn(report)
}

// writtenBy tells whether a job of Flink's has committed to any table.
func (j *Control) writtenBy(id string) bool {
	its := func(snapshot lake.Snapshot) bool { return snapshot.Summary["flink.job-id"] == id }
	for _, s := range j.Tables {
		if s.Table != nil && slices.ContainsFunc(s.Table.Snapshots(), its) {
			return true
		}
	}
	return false
}

func (j *Control) vouch() string {
	return fmt.Sprintf("make sure that the job runs nowhere, and resume it with `serac run %s --engine flink --from-savepoint PATH`, "+
		"where PATH is its newest savepoint or chk-N folder under %s",
		j.Path, j.State.Flink.StateDir)
}

// mayTakeIn refuses unless Flink is known to have stopped with every table at the same point.
func (j *Control) mayTakeIn(report flink.Report) error {
	record := j.State.Flink
	clean := record.Savepoint != "" || record.Finished
	switch {
	case record.TakenIn:
	case report.Live():
		return job.Refuse("job %s is running on Flink; first run `serac stop %s`", j.Name, j.Path)
	case !clean && j.copies() && report.State == flink.Unknown && (record.JobID == "" || record.Submitted):
		return job.Refuse("job %s may be running on Flink, where Serac cannot see it. "+
			"Make sure that it runs nowhere, and say so with `serac stop %s --finished`", j.Name, j.Path)
	case !clean && record.JobID == "":
		return job.Refuse("job %s was exported to Flink, and may be running there. "+
			"Stop it with a savepoint, and say so with `serac stop %s --savepoint PATH`", j.Name, j.Path)
	case !clean && report.State == flink.Unknown && record.Submitted:
		return job.Refuse("the job manager at %s no longer knows job %s (%s); %s. "+
			"If it came to the end of its input, say so with `serac stop %s --finished`",
			record.JobManager, j.Name, record.JobID, j.vouch(), j.Path)
	case j.untouched():
	case !clean && !j.copies():
		return job.Refuse("job %s did not stop at a savepoint on Flink, so its tables may be at different points. "+
			"Resume it with the job file that it had, and then run `serac stop %s`. "+
			"To try an edited file on Flink's state, add --from-savepoint %s", j.Name, j.Path, cmp.Or(report.Latest, record.From, "PATH"))
	case j.editOnFlink() != "":
		return job.Refuse("job %s has written rows on Flink, and its file has changed in a way that they do not fit: %s. "+
			"Undo the change, or give the job a new name and new tables", j.Name, j.editOnFlink())
	case j.obstacle() != "" && record.Finished:
		return job.Refuse("job %s has finished on Flink, and cannot go on, since %s", j.Name, j.obstacle())
	case j.obstacle() != "":
		return job.Refuse("job %s can only go on from its savepoint, since %s. To resume it there: "+
			"`serac run %s --engine flink --from-savepoint %s`", j.Name, j.obstacle(), j.Path, record.Savepoint)
	}
	return nil
}

func (j *Control) restoreAndTakeIn(ctx context.Context) error {
	if err := correct.Restore(ctx, j.Job); err != nil {
		return err
	}
	if !j.State.Flink.TakenIn {
		if err := j.takeIn(ctx); err != nil {
			return err
		}
	}
	return j.loosenRowColumns(ctx)
}

// submit sends the script. If Flink refuses a job that it has never run, the job stays a local one.
func (j *Control) submit(
	ctx context.Context, gateway *flink.Gateway, manager *flink.Manager, record *checkpoint.Flink, opts ClusterOptions,
) error {
	script, err := j.script(ctx, record, opts.Settings)
	if err != nil {
		return err
	}
	err = gateway.Submit(ctx, script, record.JobID)
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted, and Flink may have the job; `serac status %s` tells, and the same command goes on", j.Path)
	}
	report, unseen := manager.Report(ctx, record.JobID)
	switch known := unseen == nil && report.State != flink.Unknown; {
	case err == nil || known:
		if err := j.note(ctx, record.JobID, func(r *checkpoint.Flink) { r.Submitted = true }); err != nil || known {
			return err
		}
		return cmp.Or(unseen, fmt.Errorf("the gateway has started the job, but the job manager at %s does not know it; "+
			"give the gateway's own with --jobmanager", manager.Address()))
	case flink.Refused(err) && unseen == nil && record.From == "":
		refusal := fmt.Errorf("job %s was refused by Flink, and can still run locally: %w", j.Name, err)
		if err := j.refillHere(ctx); err != nil {
			return errors.Join(refusal, err)
		}
		j.State.Flink = nil
		return errors.Join(refusal, j.Recommit(ctx))
	}
	return fmt.Errorf("job %s was not started on Flink: %w", j.Name, err)
}

// note changes the record of a submission, unless another has taken its place.
func (j *Control) note(ctx context.Context, id string, change func(*checkpoint.Flink)) error {
	_, err := correct.Seize(ctx, j.Job, func() (bool, error) {
		record := j.State.Flink
		if record == nil || record.JobID != id || record.TakenIn {
			return false, nil
		}
		change(record)
		return true, nil
	})
	return err
}
