package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"serac/internal/stream/correct"
)

// confirm shows a plan and, unless yes, asks on standard input whether to go on.
func (a *app) confirm(yes bool) correct.Confirm {
	return func(plan []string, running bool) error {
		if running {
			plan = append(plan, "The job committed lately. An instance that is running it will stop, with exit status 3; start it again afterwards.")
		}
		a.say("%s", strings.Join(plan, "\n"))
		if yes {
			return nil
		}
		_, _ = fmt.Fprint(a.stderr, "Go on? [y/N] ")
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is no
		answer = strings.ToLower(strings.TrimSpace(answer))
		if answer == "y" || answer == "yes" {
			return nil
		}
		a.say("")
		return errors.New("not confirmed, so nothing was changed; --yes goes on without asking")
	}
}

// consent is the flags of a command that asks first.
type consent struct{ yes, dryRun bool }

func (c *consent) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&c.yes, "yes", false, "go on without asking")
	command.Flags().BoolVar(&c.dryRun, "dry-run", false, "only show what would be done")
}

// ask is nil for a dry run. asked tells whether the plan has been shown.
func (c *consent) ask(a *app, asked *bool) correct.Confirm {
	if c.dryRun {
		return nil
	}
	return func(plan []string, running bool) error {
		*asked = true
		return a.confirm(c.yes)(plan, running)
	}
}
