package lake

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/lib/pq"

	"serac/internal/storage/dial"
)

// postgresScheme accepts libpq's, JDBC's and SQLAlchemy's spellings.
var postgresScheme = regexp.MustCompile(`^(jdbc:)?postgres(ql)?(\+\w+)?://`)

// postgresConnector never quotes the address in an error, since it may hold a password.
func postgresConnector(properties map[string]string) (*pq.Connector, error) {
	u, err := url.Parse(postgresScheme.ReplaceAllString(properties["uri"], "postgres://"))
	if err != nil {
		return nil, errors.New("'uri' is not an address like 'postgresql://user@host:5432/database'; " +
			"a password with punctuation goes in 'jdbc.password'")
	}
	query := u.Query()
	password, _ := u.User.Password()
	for key, value := range map[string]string{
		"user":        cmp.Or(properties["jdbc.user"], query.Get("user"), u.User.Username()),
		"password":    cmp.Or(properties["jdbc.password"], query.Get("password"), password),
		"search_path": query.Get("currentSchema"),
	} {
		if value != "" {
			query.Set(key, value)
		}
	}
	switch {
	case query.Has("sslmode"):
	case query.Get("ssl") == "true":
		query.Set("sslmode", "verify-full")
	case os.Getenv("PGSSLMODE") == "":
		query.Set("sslmode", "prefer") // as in libpq and JDBC
	}
	query.Del("ssl")
	query.Del("currentSchema")
	u.User, u.RawQuery = nil, query.Encode()
	connector, err := pq.NewConnector(u.String())
	if err != nil {
		return nil, fmt.Errorf("'uri': %s", withoutSecrets(err.Error(), u.String(), query.Get("password")))
	}
	dialer, err := dial.FromProperties(properties)
	connector.Dialer(postgresDialer{dialer})
	return connector, err
}

type postgresDialer struct{ dial.Dialer }

func (d postgresDialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

func (d postgresDialer) DialTimeout(network, address string, _ time.Duration) (net.Conn, error) {
	return d.Dial(network, address)
}

func connectPostgres(ctx context.Context, connector *pq.Connector, create bool) (*sql.DB, error) {
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(4)
	_, err := catalogColumns(ctx, db)
	if isMissingTable(err) {
		if err = nil; create {
			// Two sessions that run CREATE TABLE IF NOT EXISTS at once can both try to create it.
			_, err = db.ExecContext(ctx, "SELECT pg_advisory_xact_lock(hashtext('iceberg_tables'));"+strings.Join(sqlCatalogTables, ";"))
		}
	}
	if err == nil {
		return db, nil
	}
	if failure, ok := errors.AsType[*pq.Error](err); ok && (strings.HasPrefix(failure.SQLState(), "28") || failure.SQLState() == "3D000") {
		err = refusal{failure.Message + "; check 'uri', 'jdbc.user' and 'jdbc.password'"}
	}
	return nil, errors.Join(fmt.Errorf("connect to PostgreSQL: %w", err), db.Close())
}

// withoutSecrets cleans text from a server or a library, which may repeat what it was given.
func withoutSecrets(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.NewReplacer(secret, "***", url.QueryEscape(secret), "***").Replace(text)
		}
	}
	return text
}
