package sqldb

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"serac/internal/table/catalog"
)

// postgresScheme accepts libpq's, JDBC's and SQLAlchemy's spellings.
var postgresScheme = regexp.MustCompile(`^(jdbc:)?postgres(ql)?(\+\w+)?://`)

// parameters are a connection's settings under libpq's names.
type parameters map[string]string

func (p parameters) set(key, value string) {
	if value != "" {
		p[key] = value
	}
}

// take removes a setting that pgx does not know, and would send to the server as one of its own.
func (p parameters) take(key string) string {
	defer delete(p, key)
	return p[key]
}

// String is the keyword form, since pgx and JDBC disagree on what a + in an address means.
func (p parameters) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(p)) {
		pairs = append(pairs, key+"='"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(p[key])+"'")
	}
	return strings.Join(pairs, " ")
}

func isOn(value string) bool {
	return slices.Contains([]string{"1", "t", "true", "yes", "on"}, strings.ToLower(value))
}

// postgresParameters never quotes the address in an error, since it may hold a password.
func postgresParameters(properties map[string]string) (parameters, error) {
	u, err := url.Parse(postgresScheme.ReplaceAllString(properties["uri"], "postgres://"))
	if err != nil {
		return nil, errors.New("'uri' is not an address like 'postgresql://user@host:5432/database'; " +
			"a password with punctuation goes in 'jdbc.password'")
	}
	p, query := parameters{}, u.Query()
	password, _ := u.User.Password()
	p.set("host", u.Hostname())
	p.set("port", u.Port())
	p.set("dbname", strings.TrimPrefix(u.Path, "/"))
	p.set("user", u.User.Username())
	p.set("password", password)
	for key := range query {
		p.set(key, query.Get(key))
	}
	p.set("dbname", p.take("database"))
	p.set("user", properties["jdbc.user"])
	p.set("password", properties["jdbc.password"])
	p.set("search_path", p.take("currentSchema"))
	p.set("application_name", cmp.Or(p["application_name"], os.Getenv("PGAPPNAME"), p.take("fallback_application_name")))
	if p.take("ssl") == "true" {
		p["sslmode"] = cmp.Or(p["sslmode"], "verify-full")
	}
	if query.Has("sslmode") && query.Get("sslmode") == "" {
		p["sslmode"] = cmp.Or(os.Getenv("PGSSLMODE"), "require")
	}
	if sni := cmp.Or(p["sslsni"], os.Getenv("PGSSLSNI")); isOn(sni) {
		p["sslsni"] = "1"
	}
	p["client_encoding"] = "UTF8" // pgx would leave it to the database
	for _, idle := range []string{"binary_parameters", "disable_prepared_binary_result", "tz"} {
		delete(p, idle)
	}
	return p, nil
}

// postgresConfig adds to pgx those of libpq's settings and defaults that it lacks.
func postgresConfig(properties map[string]string) (*pgx.ConnConfig, error) {
	p, err := postgresParameters(properties)
	if err != nil {
		return nil, err
	}
	addresses, err := p.takeHosts()
	if err != nil {
		return nil, fmt.Errorf("'uri': %w", err)
	}
	secure, err := p.takeTLS()
	if err != nil {
		return nil, fmt.Errorf("'uri': %w", err)
	}
	config, err := pgx.ParseConfig(p.String())
	if failure, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		failure.ConnString = ""
	}
	if err != nil {
		reason := strings.TrimPrefix(err.Error(), "cannot parse ``: ")
		return nil, fmt.Errorf("'uri': %s", catalog.WithoutSecrets(reason, p["password"], p["sslpassword"]))
	}
	// The dialer looks names up, within its time limit.
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		return []string{cmp.Or(addresses[host], host)}, nil
	}
	secure(config.TLSConfig)
	for _, fallback := range config.Fallbacks {
		secure(fallback.TLSConfig)
	}
	// A named statement would not survive a pooler such as PgBouncer.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return config, nil
}

// takeHosts settles the hosts and their order, and returns the address of each that is given one.
func (p parameters) takeHosts() (map[string]string, error) {
	numeric := cmp.Or(p.take("hostaddr"), os.Getenv("PGHOSTADDR"))
	shuffled := cmp.Or(p.take("load_balance_hosts"), os.Getenv("PGLOADBALANCEHOSTS")) == "random"
	named := cmp.Or(p["host"], os.Getenv("PGHOST"), numeric)
	if p["host"] == "" && numeric == "" && cmp.Or(p["service"], os.Getenv("PGSERVICE")) != "" {
		return nil, nil
	}
	hosts, addresses := strings.Split(named, ","), map[string]string{}
	for i, host := range hosts {
		hosts[i] = cmp.Or(host, "localhost") // pgx would look for a socket
	}
	if numeric != "" {
		given := strings.Split(numeric, ",")
		if len(given) != len(hosts) || net.ParseIP(given[0]) == nil {
			return nil, errors.New("give hostaddr one numeric address for each host")
		}
		for i, host := range hosts {
			addresses[host] = given[i]
		}
	}
	if shuffled {
		ports := strings.Split(cmp.Or(p["port"], os.Getenv("PGPORT")), ",")
		rand.Shuffle(len(hosts), func(i, j int) {
			hosts[i], hosts[j] = hosts[j], hosts[i]
			if len(ports) == len(hosts) {
				ports[i], ports[j] = ports[j], ports[i]
			}
		})
		p.set("port", strings.Join(ports, ","))
	}
	p["host"] = strings.Join(hosts, ",")
	return addresses, nil
}

var tlsVersions = map[string]uint16{
	"": 0, "TLSv1.0": tls.VersionTLS10, "TLSv1.1": tls.VersionTLS11, "TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13,
}

// takeTLS returns what completes each of pgx's TLS settings, which are nil for a plain connection.
func (p parameters) takeTLS() (func(*tls.Config), error) {
	oldest, knownOldest := tlsVersions[p.take("ssl_min_protocol_version")]
	newest, knownNewest := tlsVersions[p.take("ssl_max_protocol_version")]
	if !knownOldest || !knownNewest {
		return nil, errors.New("ssl_min_protocol_version and ssl_max_protocol_version take TLSv1.0 to TLSv1.3")
	}
	mode := cmp.Or(p["sslmode"], os.Getenv("PGSSLMODE"))
	var inline tls.Config
	if isOn(p.take("sslinline")) { // the certificates themselves stand in place of their files
		pair, err := tls.X509KeyPair([]byte(p.take("sslcert")), []byte(p.take("sslkey")))
		if err != nil {
			return nil, fmt.Errorf("sslcert and sslkey: %w", err)
		}
		inline.Certificates = []tls.Certificate{pair}
		if roots := p.take("sslrootcert"); roots != "" {
			inline.RootCAs = x509.NewCertPool()
			if !inline.RootCAs.AppendCertsFromPEM([]byte(roots)) {
				return nil, errors.New("sslrootcert holds no certificate")
			}
			if mode == "require" {
				p["sslmode"] = "verify-ca"
			}
		}
	} else {
		p.passOverMissingFiles(mode)
	}
	return func(c *tls.Config) {
		if c != nil {
			c.MinVersion, c.MaxVersion, c.Certificates = oldest, newest, inline.Certificates
			c.RootCAs, c.Renegotiation = cmp.Or(inline.RootCAs, c.RootCAs), tls.RenegotiateFreelyAsClient
		}
	}, nil
}

// passOverMissingFiles does as libpq does, where pgx would stop. An empty value overrides pgx's own search.
func (p parameters) passOverMissingFiles(mode string) {
	missing := func(path string) bool {
		_, err := os.Stat(path)
		return errors.Is(err, os.ErrNotExist)
	}
	roots := cmp.Or(p["sslrootcert"], os.Getenv("PGSSLROOTCERT"))
	if roots != "" && roots != "system" && missing(roots) && !strings.HasPrefix(mode, "verify-") {
		p["sslrootcert"] = ""
	}
	certificate, key := cmp.Or(p["sslcert"], os.Getenv("PGSSLCERT")), cmp.Or(p["sslkey"], os.Getenv("PGSSLKEY"))
	if certificate == "" && key == "" {
		return
	}
	home, _ := os.UserHomeDir() // without one, there are no such files
	p["sslcert"] = cmp.Or(certificate, filepath.Join(home, ".postgresql", "postgresql.crt"))
	p["sslkey"] = cmp.Or(key, filepath.Join(home, ".postgresql", "postgresql.key"))
	if missing(p["sslcert"]) {
		p["sslcert"], p["sslkey"] = "", ""
	}
}
