package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"serac/internal/base/render"
	"serac/internal/migrate/hive"
	"serac/internal/migrate/shadow"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
)

func (a *app) shadowCommand() *cobra.Command {
	var (
		opts          shadow.Options
		text          textFlags
		format, where string
		derived       []string
		noRecord      bool
	)
	command := &cobra.Command{
		Use:   "shadow DIR TABLE",
		Short: "Compare a Hive-style folder with a table, and exit 1 if they differ",
		Long: "Compares each partition's rows, each column's NULLs, and checksums of each column and of whole rows.\n" +
			"The verdict is kept in the table " + shadow.Runs.String() + ".",
		Example: "  serac shadow lake/events db.events --where 'dt < current_date'\n" +
			"  serac shadow lake/events db.events --partition 'dt=CAST(event_time AS DATE)' --format json",
		Args: takes(2, "a folder and a table's name"),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if format != "table" && format != "json" {
				return usageError("--format is table or json, not %q", format)
			}
			opts.Text, err = text.options()
			if err != nil {
				return err
			}
			if err := parseShadow(&opts, where, derived); err != nil {
				return err
			}
			return a.shadow(command.Context(), args[0], args[1], opts, format == "json", !noRecord)
		},
	}
	flags := command.Flags()
	flags.StringVar(&where, "where", "", "compare only the rows that meet this `CONDITION`")
	flags.StringArrayVar(&derived, "partition", nil, "a partition column that the table lacks, from its other columns, as `NAME=EXPRESSION`")
	flags.StringSliceVar(&opts.Ignore, "ignore", nil, "`columns` to leave out")
	flags.IntVar(&opts.Samples, "samples", 3, "how many `rows` of each side to show for a partition that differs")
	flags.StringVar(&format, "format", "table", "table or json")
	flags.BoolVar(&noRecord, "no-record", false, "do not keep the verdict")
	text.addTo(command)
	return command
}

func parseShadow(opts *shadow.Options, where string, derived []string) (err error) {
	if opts.Samples < 0 {
		return usageError("--samples takes a number from 0 up")
	}
	for _, pair := range derived {
		name, text, ok := strings.Cut(pair, "=")
		if !ok {
			return usageError("--partition takes NAME=EXPRESSION, as in --partition 'dt=CAST(event_time AS DATE)'")
		}
		expression, err := syntax.ParseCondition("--partition", text)
		if err != nil {
			return err
		}
		opts.Derived = append(opts.Derived, shadow.Derived{Name: strings.TrimSpace(name), SQL: expression})
	}
	if where != "" {
		opts.Where, err = syntax.ParseCondition("--where", where)
	}
	return err
}

func (a *app) shadow(ctx context.Context, dir, name string, opts shadow.Options, asJSON, record bool) error {
	var result *shadow.Result
	err := a.withTask(ctx, func(ctx context.Context, t *task) error {
		catalog, id, err := t.table(name)
		if err != nil {
			return err
		}
		table, err := catalog.Load(ctx, id)
		if errors.Is(err, lake.ErrNoTable) {
			return usageError("%w; check its name and --warehouse, or make it with serac migrate", err)
		} else if err != nil {
			return err
		}
		opts.Zone, opts.Progress = t.Zone(), t.progress
		compared, err := shadow.Compare(ctx, t.Duck(), table, dir, opts)
		if err != nil {
			return err
		}
		result = compared
		if record {
			err = shadow.Record(ctx, t.Duck(), table, result, time.Now())
		}
		return err
	})
	if result == nil {
		return err
	}
	var printErr error
	a.notes(result.Notes)
	if asJSON {
		out := json.NewEncoder(a.stdout)
		out.SetEscapeHTML(false)
		printErr = out.Encode(result)
	} else {
		_, printErr = fmt.Fprintln(a.stdout, render.Safe(strings.Join(shadowLines(result), "\n")))
	}
	if !result.Equal {
		err = errors.Join(err, fmt.Errorf("%s differs from %s", result.Table, result.Folder))
	}
	return errors.Join(err, printErr)
}

// listedPartitions is how many partitions that differ are printed. JSON has all.
const listedPartitions = 50

func shadowLines(r *shadow.Result) []string {
	size := fmt.Sprintf("%s in %s, %s", counted(r.FolderRows, "row"), counted(int64(r.Partitions), "partition"),
		counted(int64(len(r.Columns)), "column"))
	lines := []string{fmt.Sprintf("%s equals %s: %s", r.Table, r.Folder, size)}
	if !r.Equal {
		lines = []string{fmt.Sprintf("%s differs from %s in %s of %s; %s", r.Table, r.Folder, number(int64(len(r.Differences))),
			counted(int64(r.Partitions), "partition"), sides("row", r.FolderRows, r.TableRows))}
	}
	if r.Where != "" {
		lines = append(lines, "  where "+r.Where)
	}
	if len(r.LeftOut) > 0 {
		lines = append(lines, "  which leaves out "+hive.Some(r.LeftOut, 5))
	}
	if len(r.Missing) > 0 {
		lines = append(lines, "  the table lacks the columns "+strings.Join(r.Missing, ", "))
	}
	if len(r.NotCompared) > 0 {
		lines = append(lines, "  not compared: "+strings.Join(r.NotCompared, ", "))
	}
	if r.Days > 0 {
		lines = append(lines, "  equal on "+counted(int64(r.Days), "day")+" in a row")
	}
	for i, d := range r.Differences {
		if i == listedPartitions {
			return append(lines, "", fmt.Sprintf("and %d more, which --format json lists", len(r.Differences)-i))
		}
		lines = append(lines, differenceLines(d)...)
	}
	return lines
}

func differenceLines(d shadow.Difference) []string {
	lines := []string{"", d.Partition + ": " + sides("row", d.FolderRows, d.TableRows)}
	for _, c := range d.Columns {
		var how []string
		if c.ValuesDiffer {
			how = append(how, "values differ")
		}
		if c.FolderNulls != c.TableNulls {
			how = append(how, sides("NULL", c.FolderNulls, c.TableNulls))
		}
		lines = append(lines, "  column "+c.Name+": "+strings.Join(how, "; "))
	}
	if len(d.Columns) == 0 && d.FolderRows == d.TableRows {
		lines = append(lines, "  each column has the same values, but in other rows")
	}
	for _, row := range d.OnlyInFolder {
		lines = append(lines, "  only in the folder: "+string(row))
	}
	for _, row := range d.OnlyInTable {
		lines = append(lines, "  only in the table:  "+string(row))
	}
	return lines
}

func sides(noun string, folder, table int64) string {
	if folder == table {
		return counted(folder, noun) + " on each side"
	}
	return counted(folder, noun) + " in the folder, " + number(table) + " in the table"
}
