package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"serac/internal/sql/syntax"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
)

func (a *app) backfillCommand() *cobra.Command {
	var (
		since   string
		consent consent
	)
	command := &cobra.Command{
		Use:     "backfill JOB.sql [TABLE…]",
		Short:   "Compute new or edited queries, or the named tables, from the history",
		Example: "  serac backfill job.sql --dry-run\n  serac backfill job.sql shop.sales --since '2026-01-05 09:00'",
		Args: func(command *cobra.Command, args []string) error {
			return oneJobFile(command, args[:min(len(args), 1)])
		},
		RunE: func(command *cobra.Command, args []string) error {
			var what correct.Backfilling
			for _, table := range args[1:] {
				name, err := syntax.ParseName(table, syntax.Pos{})
				if err != nil {
					return usageError("%q is not the name of a table", table)
				}
				what.Names = append(what.Names, name)
			}
			return a.withJob(command.Context(), args[0], a.warn, func(j *job.Job) (err error) {
				if since != "" {
					if what.Since, err = correct.ParseTime(command.Context(), j, since); err != nil {
						return usageError("--since is a time such as '2026-01-05 09:00', not %q", since)
					}
				}
				asked := false
				plan, done, err := correct.Backfill(command.Context(), j, what, consent.ask(a, &asked))
				if err == nil && !asked {
					a.say("%s", strings.Join(plan, "\n"))
				} else if err == nil {
					a.say("job %s: backfilled, at epoch %d", j.Name, j.Epoch())
				}
				for _, table := range done {
					a.say("  %s: %s written", table.Sink, counted(table.Added, "row"))
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&since, "since", "", "leave the results from before this event `TIME` as they are")
	consent.addFlags(command)
	return command
}
