package cli

import (
	"github.com/spf13/cobra"

	"serac/internal/stream/flink/control"
	"serac/internal/stream/job"
)

func (a *app) stopCommand() *cobra.Command {
	var opts control.StopOptions
	command := &cobra.Command{
		Use:     "stop JOB.sql",
		Short:   "Stop a job on Flink at a savepoint",
		Long:    "Stops a job on Flink, with its windows left open. `serac run --engine flink` resumes it there, and `--engine local` here.",
		Example: "  serac stop orders.sql\n  serac stop orders.sql --savepoint s3://lake/flink/savepoints/savepoint-1f2e3d-4c5b6a798877",
		Args:    oneJobFile,
		RunE: func(command *cobra.Command, args []string) error {
			return a.withJob(command.Context(), args[0], a.warn, func(j *job.Job) error {
				savepoint, err := control.Of(j).Stop(command.Context(), opts)
				if err != nil {
					return err
				}
				if savepoint != "" {
					savepoint = " at the savepoint " + savepoint
				}
				a.say("job %s is stopped%s\nResume it with:\n  %s", j.Name, savepoint, a.commandLine("run", args[0], "--engine", "flink"))
				return nil
			})
		},
	}
	command.Flags().StringVar(&opts.Savepoint, "savepoint", "",
		"only record that you have stopped the job yourself, with a savepoint in this `folder`")
	command.Flags().BoolVar(&opts.Finished, "finished", false, "only record that the job came to the end of its input")
	command.MarkFlagsMutuallyExclusive("savepoint", "finished")
	addJobManagerFlag(command, &opts.JobManager)
	return command
}
