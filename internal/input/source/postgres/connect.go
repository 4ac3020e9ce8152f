package postgres

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"serac/internal/input/replication"
)

// sessionSettings make values be spelled as package decode reads them, and keep a role's limits from cutting a copy short.
var sessionSettings = map[string]string{
	"client_encoding": "UTF8", "DateStyle": "ISO", "TimeZone": "UTC", "IntervalStyle": "iso_8601", "extra_float_digits": "3",
	"bytea_output": "hex", "search_path": "pg_catalog", "standard_conforming_strings": "on",
	"row_security":      "off", // an error, where a policy would hide rows
	"statement_timeout": "0", "idle_in_transaction_session_timeout": "0", "lock_timeout": "0", "default_transaction_read_only": "off",
	"synchronous_commit": "local", "jit": "off", "max_parallel_workers_per_gather": "0",
}

func (s *source) config() (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(s.Address.String())
	if failure, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		failure.ConnString = ""
		return nil, errors.New(strings.TrimPrefix(failure.Error(), "cannot parse ``: "))
	} else if err != nil {
		return nil, err
	}
	maps.Copy(config.RuntimeParams, sessionSettings)
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "serac"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 30 * time.Second
	}
	return config, nil
}

func (s *source) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, config)
}

func (s *source) connectToLog(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &unhurried{Conn: conn}, nil
	}
	return pgconn.ConnectConfig(ctx, &config.Config)
}

// unhurried lets some changes gather after it has read all that there were. The server sends each by itself,
// and waking for each costs both sides more than the change does.
type unhurried struct {
	net.Conn
	drained bool
}

func (u *unhurried) Read(into []byte) (int, error) {
	if u.drained {
		time.Sleep(time.Millisecond)
	}
	n, err := u.Conn.Read(into)
	u.drained = n < len(into)
	return n, err
}

// hangUp closes a connection, which has nothing to finish.
func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

// with gives a connection for one task, and words its error.
func (s *source) with(ctx context.Context, use func(*pgx.Conn) error) error {
	conn, err := s.connect(ctx)
	if err == nil {
		defer hangUp(conn)
		err = use(conn)
	}
	err = s.judged(err)
	if _, fault := errors.AsType[replication.Fault](err); fault || err == nil {
		return err
	}
	return errors.New("cannot ask the database: " + s.Hide(err))
}

// The server's codes for the errors that have a meaning here.
const (
	objectInUse     = "55006"
	unusableObject  = "55000"
	undefinedObject = "42704"
	noPrivilege     = "42501"
	noDatabase      = "3D000"
)

func codeOf(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// judged makes a Fault of an error that a new connection would meet again.
func (s *source) judged(err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		if connecting, ok := errors.AsType[*pgconn.ConnectError](err); ok { // it has a line for each try, with TLS and without
			return errors.New(strings.Join(slices.Compact(strings.Split(connecting.Unwrap().Error(), "\n")), "; "))
		}
		return err
	}
	said := s.Hide(errors.New(strings.TrimSpace(failure.Message + ". " + failure.Detail)))
	switch code := failure.Code; {
	case strings.HasPrefix(code, "28"), code == noDatabase:
		return replication.Faultf("%s Check the user, the password and the database's name, and the server's pg_hba.conf", said)
	case code == unusableObject, code == undefinedObject:
		return replication.Faultf("%s %s", said, replication.CopyAgain)
	case code == noPrivilege:
		return replication.Faultf("%s `serac check` has the statement that grants it", said)
	case strings.HasPrefix(code, "22"):
		return replication.Faultf("%s The server cannot send a value as UTF-8; correct it. %s", said, replication.CopyAgain)
	}
	return err
}

// mark writes to the log, and returns a place that is after every commit so far and that the log's readers will soon pass.
func mark(ctx context.Context, conn *pgx.Conn) (pglogrepl.LSN, error) {
	var lsn int64
	err := conn.QueryRow(ctx, "SELECT (pg_logical_emit_message(true, 'serac', ''::text) - '0/0')::int8").Scan(&lsn)
	return pglogrepl.LSN(lsn), err
}

func quoted(parts ...string) string { return pgx.Identifier(parts).Sanitize() }
