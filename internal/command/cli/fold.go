package cli

import (
	"github.com/spf13/cobra"

	"serac/internal/stream/job"
)

func (a *app) foldCommand() *cobra.Command {
	var yes bool
	var jobManager string
	command := &cobra.Command{
		Use:     "fold JOB.sql",
		Short:   "Correct the windows that late rows belong to",
		Example: "  serac fold examples/clicks/clicks.sql",
		Args:    oneJobFile,
		RunE: func(command *cobra.Command, args []string) error {
			return a.withJob(command.Context(), args[0], a.warn, func(j *job.Job) error {
				rows, folded, resume, err := a.fold(command.Context(), j, args[0], jobManager, yes)
				if err != nil {
					return err
				}
				if rows == 0 {
					a.say("job %s has no late row since its last fold; nothing changed", j.Name)
					return nil
				}
				a.say("job %s: folded in %s", j.Name, counted(rows, "late row"))
				for _, f := range folded {
					if f.Whole {
						a.say("  %s: computed again from history, with %s", f.Sink, counted(f.Added, "row"))
						continue
					}
					a.say("  %s: %s corrected, %s replaced with %s", f.Sink, counted(f.Windows, "window"), counted(f.Removed, "row"), number(f.Added))
				}
				if resume != "" {
					a.say("%s", resume)
				}
				return nil
			})
		},
	}
	command.Flags().BoolVar(&yes, "yes", false, "go on without asking, where that stops the job")
	addJobManagerFlag(command, &jobManager)
	return command
}
