package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"serac/internal/stream/job"
	"serac/internal/stream/run"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check JOB.sql",
		Short:   "Validate a job and show its plan, changing nothing",
		Example: "  serac check examples/clicks/clicks.sql",
		Args:    oneJobFile,
		RunE: func(command *cobra.Command, args []string) error {
			return a.withJob(command.Context(), args[0], a.warn, func(j *job.Job) error {
				plan, warnings, err := run.Check(command.Context(), j)
				if err != nil {
					return err
				}
				_, err = fmt.Fprintln(a.stdout, harmless(strings.Join(plan, "\n")))
				for _, warning := range warnings {
					a.warn(warning)
				}
				return err
			})
		},
	}
}
