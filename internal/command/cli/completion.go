package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"serac/internal/session"
)

// addHelpers adds cobra's help and completion commands, with an example each.
func addHelpers(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	examples := map[string]string{
		"help":       "  serac help run",
		"completion": "  source <(serac completion bash)\n  serac completion fish | source",
		"bash":       "  source <(serac completion bash)",
		"zsh":        "  source <(serac completion zsh)",
		"fish":       "  serac completion fish | source",
		"powershell": "  serac completion powershell | Out-String | Invoke-Expression",
	}
	for _, command := range root.Commands() {
		if command.Name() == "completion" { // or a shell would be given the help to run
			command.RunE = func(*cobra.Command, []string) error {
				return usageError("serac completion takes bash, zsh, fish or powershell")
			}
		}
		for _, c := range append(command.Commands(), command) {
			if c.Example == "" {
				c.Example = examples[c.Name()]
			}
		}
	}
}

// addCompletions tells a shell what each argument and flag can be. The others take any file.
func addCompletions(root *cobra.Command) {
	sqlFiles := cobra.FixedCompletions([]string{"sql"}, cobra.ShellCompDirectiveFilterFileExt)
	folders := cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	var settings []string
	for _, name := range session.SettingNames() {
		settings = append(settings, name+"=")
	}
	// A key is a flag's name, after its command's where commands differ.
	flags := map[string]cobra.CompletionFunc{
		"warehouse": folders, "init": sqlFiles, "file": sqlFiles,
		"set":        cobra.FixedCompletions(settings, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
		"log-format": words("text", "json"), "from": words("csv", "json", "parquet"), "decimal-separator": words(".", ","),
		"sql format": words("table", "csv", "json"), "status format": words("table", "json"), "shadow format": words("table", "json"),
		"sql engine": words("local", "spark"), "run engine": words("local", "flink"), "check engine": words("local", "flink"),
		"export to": words("flink", "spark"),
		"rewind to": cobra.NoFileCompletions,
	}
	for _, command := range append(root.Commands(), root) {
		for key, complete := range flags {
			if name := strings.TrimPrefix(key, command.Name()+" "); command.LocalFlags().Lookup(name) != nil {
				_ = command.RegisterFlagCompletionFunc(name, complete) // the flag exists, and has one key
			}
		}
		switch {
		case strings.Contains(command.Use, "JOB.sql"):
			command.ValidArgsFunction = firstOnly(sqlFiles)
		case strings.Contains(command.Use, "DIR"):
			command.ValidArgsFunction = firstOnly(folders)
		case command.Name() == "sql", command.Name() == "ui", command.Name() == "version":
			command.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
}

func words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

func firstOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command, args, typed)
	}
}
