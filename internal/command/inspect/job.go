package inspect

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"serac/internal/base/eventtime"
	"serac/internal/session"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/job"
	"serac/internal/table/lake"
)

// Job is a job as of its newest checkpoint.
type Job struct {
	*job.Status
	Catalog string
	// Running says that the job meant to go on after that checkpoint.
	Running    bool
	Epochs     []Epoch // oldest first
	Partitions []Partition
	Sources    []Source
	Results    []Result
	Tables     []Name
}

// Epoch is one commit of a job.
type Epoch struct {
	Committed, Watermark time.Time
	// Rate is the records a second since the epoch before, or -1.
	Rate float64
}

// Partition is a watermark against the clock of the last commit.
type Partition struct {
	Source string
	job.PartitionStatus
	Behind time.Duration
}

// ReadJob describes a job. measure names the column to chart, where a result has it.
func ReadJob(ctx context.Context, s *session.Session, name JobName, measure string) (*Job, error) {
	catalog, err := catalogNamed(s, name.Catalog)
	if err != nil {
		return nil, err
	}
	store := checkpoint.Open(catalog, name.Name, filepath.Join(s.DB().TempDir(), "inspected"))
	if err := store.Discard(); err != nil {
		return nil, err
	}
	c, err := store.Latest(ctx)
	if err != nil {
		return nil, err
	} else if c == nil {
		return nil, fmt.Errorf("a checkpoint of job %s %w yet; it appears when the job first commits", name.Name, lake.ErrNoTable)
	}
	zone, err := time.LoadLocation(c.Zone)
	if err != nil {
		return nil, err
	}
	j := &Job{Status: job.Describe(c), Catalog: name.Catalog, Running: c.Running, Epochs: epochs(store.Table(), name.Name, zone)}
	for _, source := range j.Status.Sources {
		for _, p := range source.Partitions {
			partition := Partition{Source: source.Name, PartitionStatus: p}
			if p.Watermark != nil {
				partition.Behind = c.Time.Sub(instant(*p.Watermark, zone))
			}
			j.Partitions = append(j.Partitions, partition)
		}
		read := readSource(ctx, s, c, source)
		read.Changing = c.Sources[source.Name].Changes != nil
		j.Sources = append(j.Sources, read)
	}
	for _, key := range slices.Sorted(maps.Keys(c.Sinks)) {
		sink := Name(c.Sinks[key].Name)
		j.Tables = append(j.Tables, sink)
		timed := func(q *checkpoint.Query) bool {
			return q.Sink == key && len(q.Stages) > 0 && !q.Stages[len(q.Stages)-1].Updates
		}
		if slices.ContainsFunc(c.Queries, timed) {
			j.Results = append(j.Results, readResult(ctx, s, sink, measure))
		}
	}
	return j, nil
}

// Refresh puts a running job's own figures for its databases in place of the checkpoint's.
func (j *Job) Refresh(live []job.SourceProgress) {
	for _, now := range live {
		i := slices.IndexFunc(j.Sources, func(s Source) bool { return strings.EqualFold(s.Name, now.Name) })
		if i >= 0 && now.Log != nil {
			j.Sources[i].Log = job.LogOf(*now.Log)
		}
	}
}

// instant reads a watermark as a job spells it. It is the zero time if there is none.
func instant(text string, zone *time.Location) time.Time {
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		t, _ = time.ParseInLocation(eventtime.WallClockLayout, text, zone)
	}
	return t
}

func epochs(table *lake.Table, job string, zone *time.Location) (epochs []Epoch) {
	var before int64
	for _, snapshot := range table.Snapshots() {
		read, err := strconv.ParseInt(snapshot.Summary[checkpoint.ReadKey], 10, 64)
		if err != nil || checkpoint.EpochOf(snapshot, job) == 0 { // a compaction
			continue
		}
		e := Epoch{Committed: snapshot.Time, Watermark: instant(snapshot.Summary[checkpoint.CompleteThroughKey], zone), Rate: -1}
		if n := len(epochs); n > 0 && read >= before && e.Committed.After(epochs[n-1].Committed) {
			e.Rate = float64(read-before) / e.Committed.Sub(epochs[n-1].Committed).Seconds()
		}
		epochs, before = append(epochs, e), read
	}
	return epochs
}
