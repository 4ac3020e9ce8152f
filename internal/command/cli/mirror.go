package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"serac/internal/input/source"
	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
	"serac/internal/stream/verify"
	"serac/internal/table/tableio"
)

// mirror is the job that the command runs.
type mirror struct {
	runFlags
	tables, schemas     string
	once, verify, print bool
	name, namespace     string
	connector, address  string
	password            string
}

// mirrorConnectors has the connector for each scheme of an address.
var mirrorConnectors = map[string]string{
	"postgresql": "postgres-cdc", "postgres": "postgres-cdc", "mysql": "mysql-cdc", "mariadb": "mysql-cdc",
}

// passwordVariable is where a printed job file takes the password from.
const passwordVariable = "DATABASE_PASSWORD"

func (a *app) mirrorCommand() *cobra.Command {
	var m mirror
	command := &cobra.Command{
		Use:   "mirror URL NAMESPACE",
		Short: "Copy a PostgreSQL or MySQL database into Iceberg tables, and follow its changes",
		Example: "  serac mirror postgresql://app@localhost:5432/shop shop\n" +
			"  serac mirror mysql://app@localhost:3306/shop shop --tables 'orders|customers' --once\n" +
			"  serac mirror postgresql://app@localhost:5432/shop shop --print > mirror_shop.sql",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 2 {
				return usageError("%s takes the database's address and a namespace for its tables", command.CommandPath())
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if err := cmp.Or(a.useLogFormat(m.logFormat), m.parse(args[0], args[1])); err != nil {
				return err
			}
			ctx, stop := untilSignal(command.Context())
			defer stop()
			return a.mirror(ctx, m)
		},
	}
	flags := command.Flags()
	flags.StringVar(&m.tables, "tables", "", "mirror only the tables whose whole name matches this `REGEX`")
	flags.BoolVar(&m.once, "once", false, "end when the tables have caught up with the database")
	flags.BoolVar(&m.verify, "verify", false, "compare every value with the database, and exit 1 on a difference")
	flags.BoolVar(&m.print, "print", false, "write the job file, for serac check, status, run and the rest, and do nothing else")
	m.addCommon(command)
	command.MarkFlagsMutuallyExclusive("print", "verify", "remove", "copy-again")
	command.MarkFlagsMutuallyExclusive("remove", "once")
	return command
}

func (m *mirror) parse(address, namespace string) error {
	u, err := url.Parse(strings.TrimPrefix(address, "jdbc:"))
	if err != nil || mirrorConnectors[u.Scheme] == "" || u.Opaque != "" || strings.Contains(u.Path+u.Fragment, "@") {
		return usageError("the first argument is an address like postgresql://user@host:5432/database or mysql://user@host:3306/database; " +
			"give a password with punctuation in $" + passwordVariable)
	}
	query := u.Query()
	password, _ := u.User.Password()
	m.connector, m.password = mirrorConnectors[u.Scheme], cmp.Or(password, query.Get("password"), os.Getenv(passwordVariable))
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	query.Del("password")
	u.RawQuery = query.Encode()
	name, err := syntax.ParseName(namespace, syntax.Pos{})
	if err != nil {
		return usageError("%q is not a namespace such as shop; put a part with other characters in backticks", namespace)
	}
	m.address, m.name = u.String(), "mirror_"+strings.Join(name.Parts, "_")
	for i, part := range name.Parts {
		name.Parts[i] = tableio.QuoteIfNeeded(part)
	}
	m.namespace = name.String()
	if _, err := regexp.Compile(m.tables); err != nil {
		return usageError("--tables is a regular expression, such as 'orders|customers': %v", err)
	}
	return nil
}

// file is the job file. It never has the password.
func (m mirror) file() *syntax.File {
	options := []string{"'connector' = " + duck.Literal(m.connector), "'url' = " + duck.Literal(m.address)}
	if m.password != "" {
		options = append(options, "'password' = '${"+passwordVariable+"}'")
	}
	if m.tables != "" {
		options = append(options, "'table-name' = "+duck.Literal(m.tables))
	}
	if m.schemas != "" {
		options = append(options, "'schema-name' = "+duck.Literal(m.schemas))
	}
	if m.once {
		options = append(options, "'scan.bounded.mode' = 'latest-offset'")
	}
	return &syntax.File{Name: m.name + ".sql", Text: fmt.Sprintf("SET 'pipeline.name' = %s;\n\nCREATE MIRROR %s WITH (\n  %s\n);\n",
		duck.Literal(m.name), m.namespace, strings.Join(options, ",\n  "))}
}

func (a *app) mirror(ctx context.Context, m mirror) error {
	if m.print {
		if m.password != "" {
			a.say("The job takes its password from $%s.", passwordVariable)
		}
		_, err := fmt.Fprint(a.stdout, m.file().Text)
		return err
	}
	if err := os.Setenv(passwordVariable, m.password); err != nil {
		return err
	}
	work, meter := context.WithoutCancel(ctx), newMeter(a.stderr, a.logger)
	follow := func(m mirror) error {
		return a.run(ctx, func() (*syntax.File, error) { return m.file(), nil }, m.runFlags, meter)
	}
	if !m.verify && !m.remove || m.once {
		if err := follow(m); err != nil || !m.verify {
			return err
		}
	}
	return a.withFile(work, m.file(), job.Options{Log: meter.log}, func(j *job.Job) error {
		if m.remove {
			return a.removeFromDatabases(ctx, j)
		}
		m.once = true
		report, err := verify.Mirror(ctx, j, verify.Options{
			Progress: meter.update,
			CatchUp: func(ctx context.Context, chosen map[string]string) error {
				m := m
				m.tables, m.schemas = chosen["table-name"], chosen["schema-name"]
				return a.withFile(work, m.file(), job.Options{Log: meter.log}, func(j *job.Job) error {
					_, err := run.Run(ctx, j, run.Options{})
					return err
				})
			},
			Shadow: func(chosen map[string]string, opts job.Options, use func(*job.Job) error) error {
				m.tables, m.schemas = cmp.Or(m.tables, chosen["table-name"]), chosen["schema-name"]
				return a.withShadow(work, j, m, opts, use)
			},
		})
		meter.clear()
		if err != nil {
			return err
		}
		return a.showComparison(report)
	})
}

// withShadow loads the mirror in a warehouse that lasts as long as the real job's session.
func (a *app) withShadow(ctx context.Context, real *job.Job, m mirror, opts job.Options, use func(*job.Job) error) error {
	dir, err := os.MkdirTemp(real.Conn.DB().TempDir(), "shadow-")
	if err != nil {
		return err
	}
	shadow := app{warehouse: dir, settings: []string{session.MaintenanceEnabled + "=false"}}
	for _, setting := range a.settings {
		if strings.HasPrefix(setting, session.MemoryLimit+"=") {
			shadow.settings = append(shadow.settings, setting)
		}
	}
	m.namespace = "shadow"
	return shadow.withFile(ctx, m.file(), opts, use)
}

func (a *app) showComparison(report *verify.Report) error {
	var lines []string
	for _, table := range report.Tables {
		if table.Differences == nil {
			lines = append(lines, fmt.Sprintf("%s: equal, %s", table.Name, counted(table.Rows, "row")))
		} else {
			lines = append(lines, table.Name+": DIFFERS\n  "+strings.Join(table.Differences, "\n  "))
		}
	}
	for _, warning := range report.LeftOut {
		a.warn(warning)
	}
	if _, err := fmt.Fprintln(a.stdout, harmless(strings.Join(lines, "\n"))); err != nil {
		return err
	}
	if !report.Equal() {
		return errors.New("the mirror differs from the database; run it once with --copy-again")
	}
	a.say("The mirror equals the database, as of its epoch %d.", report.Epoch)
	return nil
}

// removeFromDatabases drops what a job has made on its servers.
func (a *app) removeFromDatabases(ctx context.Context, j *job.Job) error {
	last, err := j.Store.Latest(ctx)
	if err != nil {
		return err
	}
	if last == nil {
		return job.Refuse("job %s has not run in this warehouse, so it has made nothing in the database", j.Name)
	}
	var removed []string
	for _, s := range j.Streams {
		if state := last.Sources[s.Key()]; s.Traits.Database && state != nil && state.Position != nil {
			more, err := source.Remove(ctx, s.Config, state.Position)
			if err != nil {
				return err
			}
			removed = append(removed, more...)
		}
	}
	if removed == nil {
		a.say("The database has nothing of job %s.", j.Name)
	} else {
		a.say("Dropped %s.", strings.Join(removed, " and "))
	}
	a.say("The job's tables stay as they are, and it can go on only with --copy-again.")
	return nil
}
