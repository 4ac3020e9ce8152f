package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"serac/internal/storage/dial"
	"serac/internal/table/catalog"
)

func postgresConnector(properties map[string]string) (driver.Connector, error) {
	config, err := postgresConfig(properties)
	if err != nil {
		return nil, err
	}
	dialer, err := dial.FromProperties(dial.Catalog, properties)
	config.DialFunc = dialer.DialContext
	// pgx repeats no statement that it has sent, so a connection that broke in the pool must be found before it is used.
	always := stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true })
	return briefConnector{stdlib.GetConnector(*config, always)}, err
}

// briefConnector fails in one line, where pgx gives one for each host, with TLS and without.
type briefConnector struct{ driver.Connector }

func (c briefConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if failure, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return nil, connectError{failure.Unwrap()}
	}
	return conn, err
}

type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

func (e connectError) Error() string {
	return strings.Join(slices.Compact(strings.Split(e.error.Error(), "\n")), "; ")
}

func connectPostgres(ctx context.Context, connector driver.Connector, create bool) (*sql.DB, error) {
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(4)
	_, err := catalogColumns(ctx, db)
	if isMissingTable(err) {
		err = nil
		if create {
			// Two sessions that run CREATE TABLE IF NOT EXISTS at once can both try to create it.
			_, err = db.ExecContext(ctx, "SELECT pg_advisory_xact_lock(hashtext('iceberg_tables'));"+strings.Join(sqlCatalogTables, ";"))
		}
	}
	if err == nil {
		return db, nil
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && (strings.HasPrefix(failure.Code, "28") || failure.Code == "3D000") {
		err = catalog.Refusal(failure.Message + "; check 'uri', 'jdbc.user' and 'jdbc.password'")
	}
	return nil, errors.Join(fmt.Errorf("connect to PostgreSQL: %w", err), db.Close())
}
