package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"serac/internal/stream/flink/control"
	"serac/internal/stream/job"
	"serac/internal/tablesql/spark"
)

func (a *app) exportCommand() *cobra.Command {
	var to string
	var handOver bool
	var flags flinkFlags
	command := &cobra.Command{
		Use:   "export [JOB.sql] --to flink|spark",
		Short: "Print a job as Flink SQL, or the settings that attach the catalogs to Spark",
		Example: "  serac export examples/kafka/orders.sql --to flink --parallelism 4 > orders.flink.sql\n" +
			"  serac export --to spark >> spark-defaults.conf",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			switch {
			case to == "spark":
				if err := onlyWith(command, "--to flink", append([]string{"hand-over"}, scriptFlags...)...); err != nil {
					return err
				}
				return a.exportSpark(ctx, args)
			case to != "flink":
				return usageError("give --to flink or --to spark")
			case len(args) == 0:
				return usageError("--to flink takes a job file")
			}
			if err := flags.check(command); err != nil {
				return err
			}
			return a.withJob(ctx, args[0], a.warn, func(j *job.Job) error {
				script, err := control.Of(j).Export(ctx, flags.ClusterOptions, handOver)
				if err != nil {
					return err
				}
				_, err = io.WriteString(a.stdout, harmless(script.String()))
				if err == nil && handOver {
					a.say("job %s is handed over to this script, and no longer runs here. Submit it once.", j.Name)
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&to, "to", "", "flink or spark")
	command.Flags().BoolVar(&handOver, "hand-over", false, "create the tables, stop the local job for good, "+
		"and print a script that goes on from it")
	flags.addToScript(command)
	return command
}

// exportSpark takes the catalogs and settings of --init, and of a job file if there is one.
func (a *app) exportSpark(ctx context.Context, paths []string) (err error) {
	parse, err := a.parser()
	if err != nil {
		return err
	}
	declared, err := a.parseStatements(nil, paths, parse)
	if err != nil {
		return err
	}
	s, first, err := a.openSession(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	for _, statement := range append(first, declared...) {
		if _, err := s.Apply(ctx, statement); err != nil {
			return err
		}
	}
	text, err := spark.Defaults(s)
	if err == nil {
		_, err = io.WriteString(a.stdout, harmless(text))
	}
	return err
}
