package tablesql

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"serac/internal/base/render"
	"serac/internal/base/suggest"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
	"serac/internal/table/maintain"
	"serac/internal/table/tableio"
)

func (in *invocation) rewriteDataFiles(ctx context.Context) (*result, error) {
	var c *maintain.Compaction
	return in.retry(ctx, func(t *lake.Table) (*result, error) {
		if c == nil {
			opts, err := in.compactOptions(ctx, t)
			if err != nil {
				return nil, err
			}
			c, err = maintain.Compact(ctx, in.conn, t, opts)
			if err != nil {
				return nil, err
			}
		}
		after, stale, err := c.Commit(ctx, in.conn, t, nil)
		if stale {
			c = nil
		}
		if err != nil {
			return nil, err
		}
		var deletes int64
		if len(c.Old) > 0 {
			deletes, _ = constant{text: after.Head().Summary["removed-delete-files"]}.integer() // absent means none
		}
		return newResult("rewritten_data_files_count", "added_data_files_count", "rewritten_bytes_count", "failed_data_files_count",
			"removed_delete_files_count").
			add(len(c.Old), len(c.New), bytesIn(lake.FilesOf(c.Old)), 0, deletes), nil
	})
}

func (in *invocation) compactOptions(ctx context.Context, t *lake.Table) (opts maintain.CompactOptions, err error) {
	if err := readCompactOptions(in.lists["options"], &opts); err != nil {
		return opts, err
	}
	strategy, hasStrategy := in.values["strategy"]
	order, hasOrder := in.values["sort_order"]
	sorts := strings.EqualFold(strategy.text, "sort")
	switch {
	case hasStrategy && !sorts && !strings.EqualFold(strategy.text, "binpack"):
		return opts, syntax.Errorf(strategy.at, "the strategy is 'binpack' or 'sort', not %q", strategy.text)
	case hasStrategy && !sorts && hasOrder:
		return opts, syntax.Errorf(order.at, "sort_order needs strategy => 'sort'")
	case hasOrder:
		keys, err := syntax.ParseSortOrder("sort_order", order.text)
		if err != nil {
			return opts, err
		}
		opts.Order = sortOrder(keys)
		if err := t.Alter().SetOrder(opts.Order); err != nil {
			return opts, invalid(order.at, err)
		}
	case sorts:
		opts.Order = t.Order()
		if opts.Order == nil {
			return opts, syntax.Errorf(strategy.at, "table %s has no sort order; give sort_order => 'column, …'", t.Ident())
		}
	}
	if where, given := in.values["where"]; given {
		opts.Filter, err = in.fileFilter(ctx, t, where.text)
	}
	return opts, err
}

// fileFilter skips the files in which no row can meet a condition.
func (in *invocation) fileFilter(ctx context.Context, t *lake.Table, where string) (lake.Filter, error) {
	condition, err := syntax.ParseCondition("where", where)
	if err != nil {
		return lake.Filter{}, err
	}
	b := in.newBinding()
	defer b.close()
	e, err := b.newEditor(ctx, target{table: t, head: t.Head()}, t.Ident().Name)
	if err != nil {
		return lake.Filter{}, err
	}
	query, _, err := b.prepare(ctx, e.filtered(condition.Pos(0), condition).Wrap("SELECT 1", ""))
	if err != nil {
		return lake.Filter{}, err
	}
	return tableio.Filters(ctx, in.conn, query.String(), t.Schema())[0], nil
}

// clusterOptions tune how Spark spreads the work, which changes no result.
var clusterOptions = []string{
	"max-concurrent-file-group-rewrites", "max-file-group-size-bytes", "partial-progress.enabled", "partial-progress.max-commits",
	"partial-progress.max-failed-commits", "rewrite-job-order", "use-starting-sequence-number", "remove-dangling-deletes",
}

func readCompactOptions(pairs []constant, opts *maintain.CompactOptions) (err error) {
	if len(pairs)%2 == 1 {
		return syntax.Errorf(pairs[len(pairs)-1].at, "this option has no value; write map('key', 'value', …)")
	}
	var minFiles, minDeleteFiles int64
	numbers := map[string]*int64{
		"target-file-size-bytes": &opts.TargetSize, "min-file-size-bytes": &opts.MinSize, "max-file-size-bytes": &opts.MaxSize,
		"min-input-files": &minFiles, "delete-file-threshold": &minDeleteFiles,
	}
	for pair := range slices.Chunk(pairs, 2) {
		switch key, value := pair[0], pair[1]; {
		case numbers[key.text] != nil:
			n, err := value.integer()
			if err != nil || n < 0 {
				return syntax.Errorf(value.at, "'%s' takes a whole number that is not negative", key.text)
			}
			*numbers[key.text] = max(n, 1) // 0 would mean the default
		case key.text == "rewrite-all":
			opts.All, err = value.boolean()
			if err != nil {
				return err
			}
		case !slices.Contains(clusterOptions, key.text):
			return syntax.Errorf(key.at, "'%s' is not an option; %s", key.text,
				suggest.Hint(key.text, append(slices.Sorted(maps.Keys(numbers)), "rewrite-all")))
		}
	}
	opts.MinFiles, opts.MinDeleteFiles = int(minFiles), int(minDeleteFiles)
	return nil
}

func (in *invocation) rewriteManifests(ctx context.Context) (*result, error) {
	return in.retry(ctx, func(t *lake.Table) (*result, error) {
		_, replaced, written, err := t.RewriteManifests(ctx)
		return newResult("rewritten_manifests_count", "added_manifests_count").add(replaced, written), err
	})
}

func (in *invocation) expireOptions(ctx context.Context) (opts maintain.ExpireOptions, err error) {
	if c, given := in.values["older_than"]; given {
		opts.OlderThan, err = in.timeOf(ctx, c)
		if err != nil {
			return opts, err
		}
	}
	if c, given := in.values["retain_last"]; given {
		n, err := c.integer()
		if err != nil || n < 1 {
			return opts, syntax.Errorf(c.at, "retain_last takes a whole number from 1 up")
		}
		opts.RetainLast = int(n)
	}
	for _, c := range in.lists["snapshot_ids"] {
		id, err := c.integer()
		if err != nil {
			return opts, err
		}
		opts.IDs = append(opts.IDs, id)
	}
	return opts, nil
}

func (in *invocation) expireSnapshots(ctx context.Context) (*result, error) {
	opts, err := in.expireOptions(ctx)
	if err != nil {
		return nil, err
	}
	return in.retry(ctx, func(t *lake.Table) (*result, error) {
		expiry, err := maintain.PlanExpiry(t, opts, time.Now())
		if err != nil {
			return nil, err
		}
		after, err := expiry.Commit(ctx)
		if err != nil {
			return nil, err
		}
		in.note("%s: %s expired, %s left", t.Ident(), render.Count(len(expiry.Snapshots), "snapshot"),
			render.Count(len(after.Snapshots()), "snapshot"))
		for _, name := range expiry.Refs {
			in.note("%s was past its own age limit, and is dropped", name)
		}
		for _, job := range slices.Sorted(maps.Keys(expiry.HeldBy)) {
			in.note("job %s still needs %s, from its last commit on", job, render.Count(expiry.HeldBy[job], "older snapshot"))
		}
		files, err := expiry.DeleteFiles(ctx, after)
		deleted := map[lake.FileKind]int{}
		for _, f := range files {
			deleted[f.Kind]++
		}
		return newResult("deleted_data_files_count", "deleted_position_delete_files_count", "deleted_equality_delete_files_count",
			"deleted_manifest_files_count", "deleted_manifest_lists_count", "deleted_statistics_files_count").
			add(deleted[lake.KindData], deleted[lake.KindPositionDeletes], deleted[lake.KindEqualityDeletes],
				deleted[lake.KindManifest], deleted[lake.KindManifestList], deleted[lake.KindStatistics]), err
	})
}

func (in *invocation) removeOrphanFiles(ctx context.Context) (*result, error) {
	dryRun, err := in.flag("dry_run")
	if err != nil {
		return nil, err
	}
	force, err := in.flag("force")
	if err != nil {
		return nil, err
	}
	olderThan := time.Now().Add(-maintain.DefaultOrphanAge)
	if c, given := in.values["older_than"]; given {
		olderThan, err = in.timeOf(ctx, c)
		if err != nil {
			return nil, err
		}
		// With a minute's grace for now() - INTERVAL 1 DAY on another clock.
		if time.Since(olderThan) < 24*time.Hour-time.Minute && !dryRun && !force {
			return nil, syntax.Errorf(c.at, "files less than 24 hours old may belong to a write that is under way, "+
				"which removing them would corrupt; give an earlier time, or add force => true if nothing is writing the table")
		}
	}
	return in.retry(ctx, func(t *lake.Table) (*result, error) {
		orphans, err := in.orphans(ctx, t, olderThan)
		if err != nil {
			return nil, err
		}
		out := newResult("orphan_file_location")
		for _, f := range orphans {
			out.add(f.Path)
		}
		if dryRun {
			in.note("%s: %s would be removed", t.Ident(), render.Count(len(orphans), "orphan file"))
			return out, nil
		}
		if force && len(orphans) > 0 {
			t, err = t.FenceWriters(ctx)
			if err != nil {
				return nil, err
			}
		}
		if err := t.DeleteFiles(ctx, orphans); err != nil {
			return nil, err
		}
		in.note("%s: %s removed", t.Ident(), render.Count(len(orphans), "orphan file"))
		return out, nil
	})
}

func (in *invocation) orphans(ctx context.Context, t *lake.Table, olderThan time.Time) ([]lake.StoredFile, error) {
	folder := strings.TrimRight(t.Location(), "/") + "/"
	if c, given := in.values["location"]; given {
		within := strings.TrimRight(c.text, "/") + "/"
		if !strings.HasPrefix(within, folder) {
			return nil, syntax.Errorf(c.at, "location must be inside the table's own folder, %s", t.Location())
		}
		folder = within
	}
	orphans, err := maintain.Orphans(ctx, t, olderThan)
	return slices.DeleteFunc(orphans, func(f lake.StoredFile) bool { return !strings.HasPrefix(f.Path, folder) }), err
}
