package upkeep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"serac/internal/stream/checkpoint"
	"serac/internal/table/lake"
	"serac/internal/table/maintain"
	"serac/internal/table/tableio"
)

const (
	// tierFiles is how many files of about one size are worth merging.
	tierFiles = 10
	// tinyBytes is the size below which files count as equal.
	tinyBytes = 256 << 10
	// coldCommits is how many commits a partition must sit out to count as finished.
	coldCommits = 100
	// roundFiles bounds one compaction, in files of the target size, so that it commits in time.
	roundFiles = 8
	// deletedShare is the share of a file's rows, as its inverse, whose deletion makes it worth writing again.
	deletedShare = 5
)

func (k *Keeper) planCompaction(table *lake.Table) {
	head := table.Head()
	if k.examined == nil {
		k.examined = map[string]int64{}
	}
	if head == nil || head.Sequence < k.examined[table.UUID()]+tierFiles ||
		slices.ContainsFunc(k.queue, func(c chore) bool { return !c.deletes && c.table.UUID() == table.UUID() }) {
		return
	}
	k.examined[table.UUID()] = head.Sequence
	compact := func(ctx context.Context) (func(context.Context) error, error) { return k.compact(ctx, table) }
	k.queue = append(k.queue, chore{table: table, do: compact})
}

func (k *Keeper) compact(ctx context.Context, table *lake.Table) (commit func(context.Context) error, err error) {
	table, err = table.Reload(ctx)
	if err != nil || table.Head() == nil {
		return nil, err
	}
	plan, err := table.Plan(ctx, table.Head(), lake.Filter{})
	if err != nil {
		return nil, err
	}
	groups := choose(plan.Tasks, table.TargetFileSize(), table.Head().Sequence)
	if len(groups) == 0 {
		return nil, nil
	}
	conn, err := k.DB.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	compaction, err := maintain.CompactGroups(ctx, conn, table, groups)
	return func(ctx context.Context) error {
		now, err := table.Reload(ctx)
		// After someone's rollback, a snapshot of ours would claim an epoch that it does not hold.
		if err != nil || !checkpoint.Intact(now, k.Job) {
			return err
		}
		conn, err := k.DB.Connect()
		if err != nil {
			return err
		}
		defer conn.Close()
		_, _, err = compaction.Commit(ctx, conn, now, k.summary(now))
		return err
	}, err
}

// choose picks the files to merge in each partition.
func choose(tasks []lake.Task, target, head int64) (groups [][]lake.Task) {
	partitions, thin, written := map[string][]lake.Task{}, map[string][]lake.Task{}, map[string]int64{}
	for _, task := range tasks {
		key := task.File.Partition()
		written[key] = max(written[key], task.File.Sequence())
		switch {
		case strings.HasPrefix(task.File.Name(), tableio.ProvisionalPrefix):
		case thinned(task):
			thin[key] = append(thin[key], task)
		case task.File.Bytes() < target/4*3:
			partitions[key] = append(partitions[key], task)
		}
	}
	budget := roundFiles * target
	for _, key := range slices.Sorted(maps.Keys(thin)) {
		var group []lake.Task
		for _, task := range thin[key] {
			if budget > 0 {
				group, budget = append(group, task), budget-task.File.Bytes()
			}
		}
		if group != nil {
			groups = append(groups, group)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(partitions)) {
		small := partitions[key]
		slices.SortStableFunc(small, func(a, b lake.Task) int { return cmp.Compare(a.File.Bytes(), b.File.Bytes()) })
		var sizes []int64
		for _, task := range small {
			if budget < task.File.Bytes() {
				break
			}
			sizes = append(sizes, task.File.Bytes())
		}
		if n := worthMerging(sizes, target, head-written[key] >= coldCommits); n > 0 {
			for i, size := range sizes[:n] {
				budget -= size
				if budget < 0 && i > 0 {
					n = i + 1
					break
				}
			}
			groups = append(groups, small[:n])
		}
	}
	return groups
}

// thinned tells a file that has lost so many rows that readers should no longer have to skip them.
// Equality deletes do not tell how many, and some engines cannot read them at all.
func thinned(task lake.Task) bool {
	var deleted int64
	for _, f := range task.PositionDeletes {
		deleted += f.Rows()
	}
	return deleted*deletedShare >= task.File.Rows() || len(task.EqualityDeletes) > 0
}

// worthMerging says how many of a partition's smallest files to merge. A file is
// taken only together with others that at least double it, so each row is
// rewritten a few times on its way to the target size, however small the commits.
func worthMerging(sizes []int64, target int64, cold bool) (n int) {
	var sum int64
	for i, size := range sizes {
		doubled := size <= max(sum, tinyBytes)
		sum += size
		if i > 0 && (cold || doubled && i+1 >= tierFiles || sum >= target) {
			n = i + 1
		}
	}
	return n
}
