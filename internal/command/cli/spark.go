package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"serac/internal/sql/syntax"
	"serac/internal/tablesql/spark"
)

// sparkFlags send `serac sql` to Spark.
type sparkFlags struct{ name, remote string }

func (f *sparkFlags) add(command *cobra.Command) {
	command.Flags().StringVar(&f.name, "engine", "local", "where statements run: local, or spark, which takes its own dialect")
	command.Flags().StringVar(&f.remote, "remote", "", "Spark Connect's `address`, as sc://HOST:PORT (default $SPARK_REMOTE)")
}

type parser func(*syntax.File) ([]syntax.Statement, error)

// parser checks the flags, and returns what reads the engine's dialect.
func (f *sparkFlags) parser(a *app) (parser, error) {
	switch {
	case f.name == "local" && f.remote != "":
		return nil, usageError("--remote needs --engine spark")
	case f.name == "local":
		return a.parser()
	case f.name != "spark":
		return nil, usageError("--engine is local or spark, not %q; Flink runs jobs, with serac run", f.name)
	}
	f.remote = cmp.Or(f.remote, os.Getenv("SPARK_REMOTE"))
	if f.remote == "" {
		return nil, usageError("--engine spark needs --remote sc://HOST:PORT")
	}
	if err := spark.CheckAddress(f.remote); err != nil {
		return nil, usageError("--remote: %w", err)
	}
	return syntax.ParseForeign, nil
}
