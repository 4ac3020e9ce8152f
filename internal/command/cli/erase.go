package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"serac/internal/sql/syntax"
	"serac/internal/stream/correct"
	"serac/internal/stream/job"
)

func (a *app) eraseCommand() *cobra.Command {
	var (
		where   string
		what    correct.Erasure
		consent consent
	)
	command := &cobra.Command{
		Use:     "erase JOB.sql --where CONDITION",
		Short:   "Remove rows from everything that a job has stored, history included",
		Example: "  serac erase job.sql --where \"email = 'x@example.com'\" --containing x@example.com",
		Args:    oneJobFile,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if strings.TrimSpace(where) == "" {
				return usageError("say which rows to erase, as in --where 'user_id = 42'")
			}
			what.Where, err = syntax.ParseExpression(&syntax.File{Name: "--where", Text: where})
			if err != nil {
				return err
			}
			return a.withJob(command.Context(), args[0], a.warn, func(j *job.Job) error {
				asked := false
				receipt, err := correct.Erase(command.Context(), j, what, consent.ask(a, &asked))
				if receipt != nil && !asked {
					a.say("%s", strings.Join(receipt.Plan, "\n"))
				} else if receipt != nil {
					a.printReceipt(j.Name, receipt)
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&where, "where", "", "the `CONDITION` that the rows meet, in SQL")
	command.Flags().StringVar(&what.Containing, "containing", "", "also erase the rejected records that contain this `TEXT`")
	command.Flags().BoolVar(&what.Recompute, "recompute", false, "also compute again every result that the rows have fed")
	consent.addFlags(command)
	return command
}

func (a *app) printReceipt(name string, receipt *correct.Receipt) {
	a.say("Receipt for job %s:", name)
	for _, t := range receipt.Tables {
		a.say("  %s: %s erased; read back %s, with %s left",
			t.Table, counted(t.Rows, "row"), counted(int64(t.FilesRead), "file"), counted(t.Left, "matching row"))
	}
	a.say("  The open windows were written anew, and all earlier checkpoints destroyed.")
	a.say("Not erased:\n  %s", strings.Join(receipt.Beyond, "\n  "))
}
