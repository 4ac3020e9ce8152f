package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

// server is how one is set up, and what it lets the user do.
type server struct {
	maria    bool
	settings map[string]string
	// account is the user's, as GRANT takes it.
	account string
	// database is the source's, as the log spells it.
	database string
	// blind says that the user may not ask about the log, and replica that the server applies another's.
	blind, replica bool
	// only and ignored are the databases of its filters.
	only, ignored []string
	end           place
}

const askSettings = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'log_bin', 'binlog_format', 'binlog_row_image', 'gtid_mode',
	'binlog_row_value_options', 'binlog_row_metadata', 'log_slave_updates', 'log_replica_updates', 'lower_case_table_names', 'server_id')`

func (s *source) askServer(c *conn) (*server, error) {
	settings, err := c.named(askSettings)
	if err != nil {
		return nil, err
	}
	user, err := c.one("SELECT CURRENT_USER()")
	if err != nil {
		return nil, err
	}
	at := max(strings.LastIndex(user[0], "@"), 0)
	v := &server{maria: c.maria, settings: settings, account: literal(user[0][:at]) + "@" + literal(strings.TrimPrefix(user[0][at:], "@"))}
	v.database = v.fold(s.Database())
	status, err := c.logStatus()
	v.blind = denied(err)
	if v.blind {
		return v, nil
	}
	if status != nil {
		commas := func(r rune) bool { return r == ',' }
		v.end, v.only, v.ignored = placeOf(status), strings.FieldsFunc(v.fold(status[2]), commas), strings.FieldsFunc(v.fold(status[3]), commas)
	}
	if err == nil && cmp.Or(settings["log_replica_updates"], settings["log_slave_updates"]) == "OFF" {
		v.replica, err = c.isReplica()
	}
	return v, err
}

// fold gives a name as the server compares it.
func (v *server) fold(name string) string {
	if v.settings["lower_case_table_names"] != "0" {
		return strings.ToLower(name)
	}
	return name
}

// askEither tries MySQL's newer words for a statement, and then the older.
func (c *conn) askEither(newer, older string) ([][]string, error) {
	if !c.maria {
		rows, err := c.ask(newer)
		if codeOf(err) != gomysql.ER_PARSE_ERROR {
			return rows, err
		}
	}
	return c.ask(older)
}

// logStatus has the last file, its length, and the two filters. It is nil if there is no log.
func (c *conn) logStatus() ([]string, error) {
	rows, err := c.askEither("SHOW BINARY LOG STATUS", "SHOW MASTER STATUS")
	if len(rows) == 0 {
		return nil, err
	}
	return rows[0], err
}

func placeOf(row []string) place { return place{row[0], number(row[1])} }

// number is 0 for what is none.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func (c *conn) isReplica() (bool, error) {
	if c.maria {
		status, err := c.named("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
		return number(status["slaves_running"]) > 0, err
	}
	rows, err := c.askEither("SHOW REPLICA STATUS", "SHOW SLAVE STATUS")
	return len(rows) > 0, err
}

// set is the statement that changes a setting for good.
func (v *server) set(name, value string) string {
	if v.maria {
		return fmt.Sprintf("SET GLOBAL %s = %s, and put that in the server's option file", name, value)
	}
	return fmt.Sprintf("SET PERSIST %s = %s", name, value)
}

// faults lists what keeps any log from being read.
func (v *server) faults() (faults replication.Faults) {
	const anew = ", and have the application connect anew"
	is, add := v.settings, faults.Add
	var major, minor int
	_, _ = fmt.Sscanf(is["version"], "%d.%d", &major, &minor) // what cannot be read counts as old
	add(major < 8 || v.maria && major*100+minor < 1005, "the server is older than MySQL 8 or MariaDB 10.5; upgrade it, or use Debezium")
	add(is["log_bin"] != "ON", "it keeps no binlog; start the server with --log-bin, and without --skip-log-bin")
	add(is["binlog_format"] != "ROW", "its log has statements in place of rows; %s"+anew, v.set("binlog_format", "'ROW'"))
	add(is["binlog_row_image"] != "FULL", "its log has only parts of rows; %s"+anew, v.set("binlog_row_image", "'FULL'"))
	add(is["binlog_row_value_options"] != "", "its log has only parts of JSON values; %s"+anew, v.set("binlog_row_value_options", "''"))
	if modes := []string{"OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"}; !v.maria && is["gtid_mode"] != "ON" {
		steps := []string{v.set("enforce_gtid_consistency", "ON")}
		for _, mode := range modes[slices.Index(modes, is["gtid_mode"])+1:] {
			steps = append(steps, v.set("gtid_mode", mode))
		}
		add(true, "its transactions have no GTIDs; %s", strings.Join(steps, "; "))
	}
	add(v.blind, "the user may not ask where the log is; GRANT REPLICATION CLIENT ON *.* TO %s", v.account)
	add(v.replica, "it is a replica that does not log what it applies; start it with --log-slave-updates, or connect to its source")
	add(len(v.only) > 0 && !slices.Contains(v.only, v.database), "its log leaves the database out; start the server with no --binlog-do-db")
	add(len(v.only) == 0 && slices.Contains(v.ignored, v.database),
		"its log leaves the database out; start the server without --binlog-ignore-db=%s", v.database)
	return faults
}

// logged has every transaction that the server has sent to anyone, or soon will.
func (c *conn) logged() (*gtids, error) {
	if c.maria {
		return c.askGTIDs("@@global.gtid_binlog_pos")
	}
	return c.askGTIDs("@@global.gtid_executed")
}

func (c *conn) askGTIDs(expression string) (*gtids, error) {
	row, err := c.one("SELECT " + expression)
	if err != nil {
		return nil, err
	}
	return parseGTIDs(row[0])
}

// lost is a Fault if the log cannot go on from some transactions. MariaDB tells of a purge only when it is asked for its log.
func (c *conn) lost(read *gtids) error {
	// MySQL sends a transaction a moment before it counts it.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(quiet) {
		logged, err := c.logged()
		if err != nil {
			return err
		}
		if logged.covers(read) {
			break
		}
		if time.Now().After(deadline) {
			return replication.Faultf("the job has read the transactions %q, and the server has only %q: it is another server, "+
				"a replica that is behind, or one that was restored. Connect to one that has them. %s", read, logged, replication.CopyAgain)
		}
	}
	if c.maria {
		return nil
	}
	purged, err := c.askGTIDs("@@global.gtid_purged")
	if err == nil && !read.covers(purged) {
		return replication.Faultf("the server has purged some of its log that the job has not read (see binlog_expire_logs_seconds). %s",
			replication.CopyAgain)
	}
	return err
}

// tryLog asks for the log as a reader with no id, which displaces no other.
func (s *source) tryLog(ctx context.Context, from *gtids) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer c.hangUp()
	if err := c.askForLog(from, 0); err != nil {
		return err
	}
	for range 2 { // the name of a file may come before a refusal
		packet, err := c.next()
		if err != nil || isEnd(packet) {
			return err
		}
	}
	return nil
}

// examine adds, to the faults of the settings, those of the user's rights and of a position.
func (s *source) examine(ctx context.Context, c *conn, v *server, h head) (replication.Faults, error) {
	faults := v.faults()
	faults.Add(number(v.settings["server_id"]) == int64(h.ServerID), "the server itself has the id %d; set another '%s'",
		h.ServerID, serverIDOption)
	switch err := c.exec("USE " + quoted(v.database)); {
	case denied(err):
		faults.Add(true, "the user may not read the database, or there is none of that name; GRANT SELECT ON %s.* TO %s",
			quoted(v.database), v.account)
	case codeOf(err) == gomysql.ER_BAD_DB_ERROR:
		faults.Add(true, "the server has no database %s; check its name", quoted(v.database))
	case err != nil:
		return nil, err
	}
	from, err := c.logged()
	if err == nil && h.Begun {
		from, err = parseGTIDs(h.GTIDs)
	}
	if err == nil && faults == nil {
		err = c.lost(from)
	}
	if err != nil {
		return nil, err
	}
	switch err := s.tryLog(ctx, from); {
	case denied(err), codeOf(err) == gomysql.ER_ACCESS_DENIED_ERROR:
		faults.Add(true, "the user may not read the log; GRANT REPLICATION SLAVE ON *.* TO %s", v.account)
	case faults == nil:
		return nil, err
	}
	return faults, nil
}

func (s *source) Survey(ctx context.Context, at *connector.Position) (*connector.Survey, error) {
	h, known, err := s.stored(at)
	if err != nil {
		return nil, err
	}
	survey := &connector.Survey{Notes: []string{"nothing is made on the server, which keeps no log for the job"}}
	return survey, s.with(ctx, func(c *conn) error {
		v, err := s.askServer(c)
		if err != nil {
			return err
		}
		faults, err := s.examine(ctx, c, v, h)
		if err != nil {
			return err
		}
		tables, err := s.list(c, v, "")
		if err != nil {
			return errors.Join(faults.Err(), err)
		}
		if len(tables) > 0 || faults == nil {
			faults = append(faults, s.tableFaults(tables, h.Begun)...)
		}
		if faults != nil {
			return faults.Err()
		}
		survey.Warnings = v.warnings(tables)
		for _, t := range slices.DeleteFunc(tables, func(t *listed) bool { return t.unfit != "" }) {
			if err := s.succeed(&t.definition, s.entryFor(&known, t)); err != nil {
				return err
			}
			survey.Tables = append(survey.Tables, t.Shape())
		}
		return nil
	})
}

// presence names the lock by which a reader shows that it is there. It locks no data.
func presence(h head) string { return literal(fmt.Sprint("serac ", h.ServerID)) }

func (c *conn) standing(h head) (connector.Standing, error) {
	standing := connector.Standing{Retained: -1}
	row, err := c.one("SELECT IS_USED_LOCK(" + presence(h) + "), UNIX_TIMESTAMP()")
	if err != nil {
		return standing, err
	}
	standing.Attended = row[0] != ""
	read, err := parseGTIDs(h.GTIDs)
	if err != nil || !h.Begun {
		return standing, err
	}
	logged, err := c.logged()
	if err != nil || read.covers(logged) {
		return standing, err
	}
	files, err := c.ask("SHOW BINARY LOGS")
	for _, file := range files {
		if end := placeOf(file); end.File == h.Place.File {
			standing.LagBytes += end.Offset - h.Place.Offset
		} else if h.Place.before(end) {
			standing.LagBytes += end.Offset
		}
	}
	standing.LagBytes, standing.Lag = max(standing.LagBytes, 1), max(time.Unix(number(row[1]), 0).Sub(h.AsOf), 0)
	return standing, err
}

func (s *source) Standing(ctx context.Context, at *connector.Position) (standing connector.Standing, err error) {
	h, _, err := s.stored(at)
	if err != nil {
		return standing, err
	}
	standing.Retained = -1
	err = s.with(ctx, func(c *conn) error {
		v, err := s.askServer(c)
		if err != nil {
			return err
		}
		faults, err := s.examine(ctx, c, v, h)
		if err != nil || faults != nil {
			return cmp.Or(err, faults.Err())
		}
		if standing, err = c.standing(h); err != nil {
			return err
		}
		tables, err := s.list(c, v, "")
		standing.LeftOut = v.warnings(tables)
		return err
	})
	return standing, err
}
