package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the commit that this program was built from, and its DuckDB",
		Example: "  serac version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintf(a.stdout, "serac %s\nDuckDB %s\ncheckpoint format %d\n%s %s/%s\n",
				commit(), duck.Version(), checkpoint.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

// commit is what go build and go install record in a checkout.
func commit() string {
	settings := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
	}
	if settings["vcs.modified"] == "true" {
		settings["vcs.revision"] += " with changes"
	}
	return cmp.Or(settings["vcs.revision"], "(no commit recorded)")
}
