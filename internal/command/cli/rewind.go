package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"serac/internal/stream/correct"
	"serac/internal/stream/job"
)

func (a *app) rewindCommand() *cobra.Command {
	var (
		to      string
		target  correct.Target
		consent consent
	)
	command := &cobra.Command{
		Use:   "rewind JOB.sql",
		Short: "Take a job's tables, open windows and read positions back together",
		Long: "Take a job's tables, open windows and read positions back together.\n" +
			"With no flag, it goes to the last epoch that every table still holds.",
		Example: "  serac rewind job.sql --to '2026-01-05 09:00'\n  serac rewind job.sql --to 0 --yes",
		Args:    oneJobFile,
		RunE: func(command *cobra.Command, args []string) error {
			return a.withJob(command.Context(), args[0], a.warn, func(j *job.Job) (err error) {
				if epoch, err := strconv.ParseInt(to, 10, 64); err == nil && epoch >= 0 {
					target.Epoch = &epoch
				} else if command.Flags().Changed("to") {
					target.Time, err = correct.ParseTime(command.Context(), j, to)
					if err != nil {
						return usageError("--to takes an epoch, or a time such as '2026-01-05 09:00:00+09:00', not %q", to)
					}
				}
				asked := false
				plan, err := correct.Rewind(command.Context(), j, target, consent.ask(a, &asked))
				if err == nil && asked {
					a.say("Done. Go on with:\n  %s", a.commandLine("run", args[0]))
				} else if err == nil {
					a.say("%s", strings.Join(plan, "\n"))
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&to, "to", "", "an `EPOCH|TIME`; a time means the last epoch committed by then, and 0 starts over")
	command.Flags().BoolVar(&target.Accept, "accept", false, "go on from the tables as they are, after someone else changed them")
	command.MarkFlagsMutuallyExclusive("to", "accept")
	consent.addFlags(command)
	return command
}
