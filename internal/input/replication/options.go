// Package replication is what the connectors of databases share: their options, the tables
// that they follow, and the feed that turns copied rows and logged changes into batches.
// It must not know any server's protocol or catalog.
package replication

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"serac/internal/input/connector"
)

// The options that more than one place names.
const (
	URLOption     = "url"
	TableOption   = "table-name"
	SchemaOption  = "schema-name"
	startupOption = "scan.startup.mode"
	boundedOption = "scan.bounded.mode"
)

// The values of 'scan.startup.mode'. The last but one is also that of 'scan.bounded.mode'.
const (
	initial  = "initial"
	latest   = "latest-offset"
	snapshot = "snapshot"
)

// KindOf describes a connector of this name. No option says which records a position counts, since the server checks that.
func KindOf(name string) connector.Kind {
	return connector.Kind{Name: name, Words: []string{startupOption, boundedOption}}
}

// Database is embedded by a connector.
type Database struct{}

// Traits implements connector.Connector.
func (Database) Traits(options map[string]string) connector.Traits {
	bounded := strings.EqualFold(options[boundedOption], latest) || strings.EqualFold(options[startupOption], snapshot)
	return connector.Traits{Bounded: bounded, Replayable: true, Changing: true, Database: true}
}

// Options are a source's, parsed.
type Options struct {
	*connector.Settings
	// Address is the 'url', with the options for its parts put in.
	Address url.URL
	// SkipsCopy says that the tables that are there at the start get only their later changes.
	SkipsCopy bool
	// Copiers is how many connections copy a table.
	Copiers int

	schemes        []string
	tables, schema *regexp.Regexp
}

// NewOptions takes the schemes that a 'url' may have. The first is the usual one.
func NewOptions(s *connector.Settings, schemes ...string) *Options {
	return &Options{Settings: s, Address: url.URL{Scheme: schemes[0]}, Copiers: 4, schemes: schemes}
}

// Bounded tells a source that ends when it has caught up.
func (o *Options) Bounded() bool { return Database{}.Traits(o.Options).Bounded }

// Parsers are those that every database has.
func (o *Options) Parsers() connector.Parsers {
	anything := func(string) error { return nil } // Check puts them into the address
	return connector.Parsers{
		URLOption: o.parseURL, "hostname": anything, "username": anything, "password": anything, "database-name": anything,
		"port": func(v string) error {
			if _, err := strconv.ParseUint(v, 10, 16); err != nil {
				return errors.New("use a number up to 65535")
			}
			return nil
		},
		TableOption: func(v string) error { return parsePattern(&o.tables, v) },
		startupOption: func(v string) error {
			o.SkipsCopy = strings.EqualFold(v, latest)
			if !o.SkipsCopy && !strings.EqualFold(v, initial) && !strings.EqualFold(v, snapshot) {
				return errors.New("use 'initial' to copy and then follow, 'latest-offset' to only follow, or 'snapshot' to end after the copy")
			}
			return nil
		},
		boundedOption: func(v string) error { return connector.Either(new(bool), v, "unbounded", latest) },
		"scan.snapshot.parallelism": func(v string) (err error) {
			o.Copiers, err = strconv.Atoi(v)
			if err != nil || o.Copiers < 1 || o.Copiers > 64 {
				return errors.New("use a number of connections from 1 to 64")
			}
			return nil
		},
	}
}

// ParseSchemas is the parser of 'schema-name', for a database that has schemas.
func (o *Options) ParseSchemas(v string) error { return parsePattern(&o.schema, v) }

func parsePattern(into **regexp.Regexp, v string) (err error) {
	if _, err = regexp.Compile(v); err != nil {
		return errors.New("use a name, or a regular expression such as 'orders|customers'")
	}
	*into, err = regexp.Compile("^(?i:" + v + ")$")
	return err
}

func (o *Options) parseURL(v string) error {
	u, err := url.Parse(strings.TrimPrefix(v, "jdbc:"))
	for _, scheme := range o.schemes {
		// An @ in the path is what is left of a password with a / in it.
		if err == nil && strings.EqualFold(u.Scheme, scheme) && u.Opaque == "" && !strings.Contains(u.Path+u.Fragment, "@") {
			o.Address, o.Address.Scheme = *u, o.schemes[0]
			return nil
		}
	}
	return errors.New("use an address like " + o.schemes[0] + "://user@host/database; a password with punctuation goes in 'password'")
}

// Check implements connector.Source.
func (o *Options) Check() error {
	part := func(option, otherwise string) string {
		if o.Given(option) {
			return o.Options[option]
		}
		return otherwise
	}
	a := &o.Address
	if o.Given("hostname") || o.Given("port") {
		a.Host = strings.TrimSuffix(net.JoinHostPort(part("hostname", a.Hostname()), part("port", a.Port())), ":")
	}
	password, _ := a.User.Password()
	password = part("password", password)
	a.User, a.Path = url.User(part("username", a.User.Username())), "/"+part("database-name", o.Database())
	if password != "" {
		a.User = url.UserPassword(a.User.Username(), password)
	}
	switch {
	case !o.Given(URLOption) && !o.Given("hostname"):
		return &connector.OptionError{Option: "connector", Message: "say where the database is, with 'url' = '" + o.schemes[0] +
			"://user@host/database', or with 'hostname', 'username', 'password' and 'database-name'"}
	case !o.Mirror && o.tables == nil:
		return &connector.OptionError{Option: "connector", Message: "name the table with 'table-name'; for several, write CREATE MIRROR"}
	}
	return nil
}

// Database is the name of the one that is read, or "".
func (o *Options) Database() string { return strings.TrimPrefix(o.Address.Path, "/") }

// Wants tells whether a table is one of the source's. 'table-name' may have the schema, or the database, in front.
func (o *Options) Wants(schema, table string) bool {
	return (o.schema == nil || o.schema.MatchString(schema)) &&
		(o.tables == nil || o.tables.MatchString(table) || o.tables.MatchString(schema+"."+table))
}

// Hide takes the password out of what a library or a server said, and the address too if that is from the environment.
func (o *Options) Hide(err error) string {
	text := strings.Join(strings.Fields(connector.WithoutPath(err).Error()), " ")
	if host := o.Address.Hostname(); host != "" && !strings.Contains(o.Show(URLOption)+o.Show("hostname"), host) {
		text = strings.ReplaceAll(text, host, "…")
	}
	password, _ := o.Address.User.Password()
	for _, secret := range []string{password, o.Address.Query().Get("password"), o.Address.Query().Get("sslpassword")} {
		for _, spelling := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret)} {
			if spelling != "" {
				text = strings.ReplaceAll(text, spelling, "…")
			}
		}
	}
	return text
}
