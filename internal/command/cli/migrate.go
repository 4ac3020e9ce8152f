package cli

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"serac/internal/migrate/hive"
	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/table/tableio"
	"serac/internal/tablesql"
)

func (a *app) migrateCommand() *cobra.Command {
	var (
		opts                  hive.Options
		text                  textFlags
		partitionBy, keyTypes []string
	)
	command := &cobra.Command{
		Use:   "migrate DIR TABLE",
		Short: "Make a Hive-style folder an Iceberg table, without touching its files",
		Long: "Adopts the Parquet files of a folder, local or on S3, as a table, in one commit. The table reads them\n" +
			"where they are, so keep the folder. With --copy, the table gets files of its own.",
		Example: "  serac migrate lake/events db.events --dry-run\n" +
			"  serac migrate lake/events db.events --sync\n" +
			"  serac migrate logs db.logs --copy --partition-by 'days(event_time)'",
		Args: takes(2, "a folder and a table's name"),
		RunE: func(command *cobra.Command, args []string) (err error) {
			opts.Text, err = text.options()
			if err != nil {
				return err
			}
			if err := parsePartitioning(&opts, partitionBy, keyTypes); err != nil {
				return err
			}
			var report *hive.Report
			err = a.withTask(command.Context(), func(ctx context.Context, t *task) error {
				catalog, id, err := t.table(args[1])
				if err == nil {
					opts.Zone, opts.Progress = t.Zone().String(), t.progress
					report, err = hive.Migrate(ctx, t.Duck(), catalog, id, args[0], opts)
				}
				return err
			})
			if err == nil {
				a.printMigration(report, opts.DryRun, args)
			}
			return err
		},
	}
	flags := command.Flags()
	flags.BoolVar(&opts.Copy, "copy", false, "rewrite the rows into the table's own files; needed for CSV and JSON")
	flags.BoolVar(&opts.Sync, "sync", false, "bring the table level with the folder's new, rewritten and removed partitions")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "only check the files, and show the schema and the plan")
	flags.StringArrayVar(&partitionBy, "partition-by", nil, "with --copy, the table's partition `fields`, such as 'days(event_time)'")
	flags.StringArrayVar(&keyTypes, "partition-type", nil, "a partition column's type, as `NAME=TYPE`")
	flags.StringVar(&opts.Location, "location", "", "the `folder` for a new table's own files (default the catalog's choice)")
	text.addTo(command)
	return command
}

func parsePartitioning(opts *hive.Options, partitionBy, keyTypes []string) error {
	if len(partitionBy) > 0 && !opts.Copy {
		return usageError("--partition-by needs --copy, since adopted files stay partitioned as they are")
	}
	for _, text := range partitionBy {
		fields, err := syntax.ParsePartitions("--partition-by", text)
		if err != nil {
			return err
		}
		for _, f := range fields {
			opts.PartitionBy = append(opts.PartitionBy, session.PartitionField(f))
		}
	}
	for _, pair := range keyTypes {
		name, text, ok := strings.Cut(pair, "=")
		if !ok {
			return usageError("--partition-type takes NAME=TYPE, as in --partition-type month=INT")
		}
		t, err := syntax.ParseType("--partition-type", text)
		if err != nil {
			return err
		}
		opts.KeyTypes = append(opts.KeyTypes, arrow.Field{Name: strings.TrimSpace(name), Type: t})
	}
	return nil
}

func (a *app) printMigration(r *hive.Report, dryRun bool, args []string) {
	verb, shown := "adopted", 5
	if r.Copied {
		verb = "copied"
	}
	if dryRun {
		verb, shown = "would be "+verb, math.MaxInt
	}
	if r.Level() {
		a.say("%s is level with %s; nothing to do", r.Table.Ident(), r.Folder.Root)
	} else {
		a.say("%s: %s in %s (%sB) %s from %s", r.Table.Ident(), counted(r.Rows, "row"), counted(int64(r.Files), "file"),
			short(float64(r.Bytes)), verb, r.Folder.Root)
	}
	if r.Before == nil || dryRun {
		for _, f := range r.Table.Schema().Fields() {
			a.say("    %s %s", tableio.QuoteIfNeeded(f.Name), tableio.TypeName(f))
		}
		if fields := r.Table.Partitions(); len(fields) > 0 {
			a.say("  partitioned by %s", hive.Listed(fields))
		}
	}
	for i, partitions := range [][]string{r.New, r.Grown, r.Rewritten, r.Removed} {
		if len(partitions) > 0 && (r.Before != nil || len(r.Folder.Keys) > 0) {
			a.say("  %s: %s", counted(int64(len(partitions)), [...]string{"new", "grown", "rewritten", "removed"}[i]+" partition"),
				hive.Some(partitions, shown))
		}
	}
	if r.RowsRemoved > 0 {
		r.Changes = append(r.Changes, fmt.Sprintf("%s of the rewritten and removed partitions taken out", counted(r.RowsRemoved, "row")))
	}
	for _, line := range append(r.Changes, r.Folder.Remarks(shown)...) {
		a.say("  %s", line)
	}
	a.notes(r.Notes)
	switch {
	case dryRun:
		a.say("This was a dry run, and nothing was changed.")
	case r.Before == nil:
		a.say("Prove that the two are equal with:\n  %s", a.commandLine("shadow", args...))
	case r.RowsRemoved > 0 && r.Copied: // adopted files that were replaced are gone from the folder
		a.say("to undo: %s", tablesql.CallText(r.Before, "rollback_to_snapshot", r.Before.Head().ID))
	}
}
