package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/flink/control"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
	"serac/internal/stream/sink/iceberg"
)

type runFlags struct {
	keepOpen, copyAgain, remove, replace bool
	listen, logFormat                    string
	flink                                flinkFlags
	tls                                  tlsFlags
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "run JOB.sql",
		Short: "Run a job, or resume it where it stopped",
		Example: "  serac run examples/clicks/clicks.sql\n  serac run orders.sql --listen 127.0.0.1:9090 --log-format json\n" +
			"  serac run orders.sql --engine flink --gateway http://localhost:8083 --parallelism 4",
		Args: oneJobFile,
		RunE: func(command *cobra.Command, args []string) error {
			if err := a.useLogFormat(flags.logFormat); err != nil {
				return err
			}
			if err := flags.flink.checkRun(command); err != nil {
				return err
			}
			ctx, stop := untilSignal(command.Context())
			defer stop()
			meter := newMeter(a.stderr, a.logger)
			if flags.flink.engine == "local" {
				takeBack := func(j *job.Job) error { return control.Of(j).TakeBack(ctx, flags.flink.JobManager) }
				if err := a.withJob(command.Context(), args[0], meter.log, takeBack); err != nil {
					return err
				}
			}
			if !flags.remove && flags.flink.engine != "flink" {
				return a.run(ctx, func() (*syntax.File, error) { return readSQL(args[0]) }, flags, meter)
			}
			return a.withJob(command.Context(), args[0], meter.log, func(j *job.Job) error {
				if flags.remove {
					return a.removeFromDatabases(ctx, j)
				}
				return a.runOnFlink(ctx, j, args[0], flags.flink, meter.log)
			})
		},
	}
	command.Flags().BoolVar(&flags.keepOpen, "keep-open", false, "at the end of the input, do not write the open windows as provisional rows")
	flags.addCommon(command)
	command.MarkFlagsMutuallyExclusive("remove", "copy-again")
	flags.flink.addToRun(command)
	return command
}

// addCommon adds the flags of every command that runs a job here.
func (f *runFlags) addCommon(command *cobra.Command) {
	command.Flags().BoolVar(&f.copyAgain, "copy-again", false, "copy each table of a database again, in place of its rows, and then go on")
	command.Flags().BoolVar(&f.remove, "remove", false, "do not run, but drop the job's slot and publication; its tables stay")
	command.Flags().BoolVar(&f.replace, "replace", false, "take over from an instance on this host, and wait for it to free its ports")
	command.Flags().StringVar(&f.listen, "listen", "", "serve the dashboard, /metrics and /healthz at `HOST:PORT`")
	f.tls.addTo(command)
	command.Flags().StringVar(&f.logFormat, "log-format", "text", "text, or json for one object a line")
}

func (a *app) useLogFormat(format string) error {
	if format != "text" && format != "json" {
		return usageError("--log-format is text or json, not %q", format)
	}
	if format == "json" {
		a.logger = slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	return nil
}

// untilSignal ends at the first SIGINT or SIGTERM. A second one kills the process.
func untilSignal(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func accounting(c checkpoint.Counts) string {
	return fmt.Sprintf("%s read = %s on time + %s late + %s rejected", number(c.Read()), number(c.OnTime), number(c.Late), number(c.Rejected))
}

func (a *app) summarize(s *run.Summary) {
	switch elapsed := s.Elapsed.Round(10 * time.Millisecond); {
	case !s.Worked:
		a.say("job %s: no new input; nothing written (epoch %d)", s.Job, s.Epoch)
	case s.Stopped:
		a.say("job %s: stopped after %v at epoch %d; run it again to go on", s.Job, elapsed, s.Epoch)
	default:
		a.say("job %s: done in %v, at epoch %d", s.Job, elapsed, s.Epoch)
	}
	if s.Worked {
		a.say("  %s", accounting(s.Counts))
	}
	if s.Counts.Read() != s.Totals.Read() {
		a.say("  in all runs: %s", accounting(s.Totals))
	}
	if s.Watermark != "" {
		a.say("  watermark %s", s.Watermark)
	}
	width := 0
	for _, t := range s.Tables {
		if t.Rows+t.TakenOut > 0 {
			width = max(width, len(t.Table))
		}
	}
	for _, t := range s.Tables {
		if t.Rows+t.TakenOut > 0 {
			a.say("  %-*s  %s", width, t.Table, rowsWritten(t))
		}
	}
	first := max(slices.IndexFunc(s.Tables, func(t run.Written) bool { return t.Kind == iceberg.Mirror }), 0)
	if s.Epoch > 1 && len(s.Tables) > 0 && s.Tables[first].Kind != run.Elsewhere {
		a.say("See the result with:\n  %s", a.commandLine("sql", "SELECT * FROM "+s.Tables[first].Table+" ORDER BY ALL LIMIT 100"))
	}
}

func rowsWritten(t run.Written) string {
	note := map[string]string{"history": " (history)", "late": " (late, so in no window)", "rejected": " (rejected; _reason says why)"}[t.Kind]
	switch {
	case t.Rows == 0:
		return "-" + counted(t.TakenOut, "row") + " (removed)"
	case t.TakenOut > 0:
		note = " (new or updated), -" + number(t.TakenOut) + " (removed or replaced)"
	case t.Updates:
		note = " (new or updated)"
	case note == "" && t.Provisional > 0:
		note = fmt.Sprintf(" (%s provisional: their windows are still open)", number(t.Provisional))
	}
	return "+" + counted(t.Rows, "row") + note
}
