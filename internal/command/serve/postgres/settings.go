package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"serac/internal/base/suggest"
	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/table/tableio"
)

// settings are those of PostgreSQL that drivers set or ask for. Each holds for one connection.
type settings struct {
	values   map[string]string // by lower-case name
	atStart  map[string]string // for RESET
	reported map[string]string
	timeout  time.Duration
	database string
}

type setting struct {
	initial string
	// takes matches the values that it can be set to. With none, it cannot be set.
	takes *regexp.Regexp
	// same says that all of those mean what the initial one does.
	same bool
}

func only(initial, pattern string) setting {
	return setting{initial, regexp.MustCompile("(?i)^(" + pattern + ")$"), true}
}

func free(initial string) setting { return setting{initial: initial, takes: anything} }

var anything = regexp.MustCompile(`^.{0,1000}$`)

var known = map[string]setting{
	// Clients choose their queries of pg_catalog by the version.
	"server_version": {initial: "14.0 (Serac)"}, "server_version_num": {initial: "140000"}, "server_encoding": {initial: "UTF8"},
	"integer_datetimes": {initial: "on"}, "is_superuser": {initial: "off"}, "in_hot_standby": {initial: "off"}, "lc_collate": {initial: "C"},
	"max_identifier_length": {initial: "63"}, "max_index_keys": {initial: "32"}, "max_connections": {initial: strconv.Itoa(maxClients)},
	"default_table_access_method": {initial: "iceberg"}, "transaction_read_only": {},

	"client_encoding": only("UTF8", `'?(utf-?8|unicode|sql_ascii)'?`), "datestyle": only("ISO, MDY", `iso(, *(mdy|ymd|dmy))?`),
	"intervalstyle": only("postgres", "postgres"), "bytea_output": only("hex", "hex"), "standard_conforming_strings": only("on", "on|true"),
	"transaction_isolation": only("read committed", "read (un)?committed"), "default_transaction_isolation": only("read committed", "read (un)?committed"),
	"extra_float_digits": only("1", `-?\d+`), "jit": only("off", `\w+`), "synchronous_commit": only("on", `\w+`), "row_security": only("on", `\w+`),
	"lock_timeout": only("0", ".*"), "idle_in_transaction_session_timeout": only("0", ".*"),

	"application_name": free(""), "client_min_messages": free("notice"), "timezone": free(""), "search_path": free(""),
	"statement_timeout": free(spellTimeout(usualTimeout)), "default_transaction_read_only": {initial: "off", takes: regexp.MustCompile("^(on|off)$")},
}

// reported are those that a client is told of whenever they change.
var reported = strings.Fields(`application_name client_encoding DateStyle default_transaction_read_only in_hot_standby integer_datetimes
	IntervalStyle is_superuser server_encoding server_version standard_conforming_strings TimeZone`)

func (c *conn) setting(name string) string {
	switch name {
	case "timezone":
		return c.session.State.Zone().String()
	case "search_path":
		_, namespace := c.session.State.Current()
		return tableio.QuoteIfNeeded(strings.Join(namespace, "."))
	case "transaction_read_only":
		return map[bool]string{true: "on", false: "off"}[c.readOnly()]
	}
	return cmp.Or(c.values[name], known[name].initial)
}

func (c *conn) allSettings() map[string]string {
	all := map[string]string{}
	for name := range known {
		all[name] = c.setting(name)
	}
	return all
}

func (c *conn) reportSettings() {
	for _, name := range reported {
		value := c.setting(strings.ToLower(name))
		if told, ok := c.reported[name]; !ok || told != value {
			c.reported[name] = value
			c.send(&pgproto3.ParameterStatus{Name: name, Value: value})
		}
	}
}

var option = regexp.MustCompile(`(?:-c *|--)([\w.-]+)=((?:\\.|\S)*)`)

// startWith takes the settings of a startup message.
func (c *conn) startWith(parameters map[string]string) error {
	catalog, _ := c.session.State.Current()
	c.settings = settings{values: map[string]string{}, reported: map[string]string{}, timeout: usualTimeout, database: catalog.Name()}
	for _, match := range option.FindAllStringSubmatch(parameters["options"], -1) {
		parameters[strings.ReplaceAll(match[1], "-", "_")] = strings.ReplaceAll(match[2], `\ `, " ")
	}
	for name, value := range parameters {
		if slices.Contains([]string{"user", "database", "options"}, name) || strings.HasPrefix(name, "_pq_.") {
			continue
		}
		if err := c.set(strings.ToLower(name), value); err != nil {
			return err
		}
	}
	c.atStart = c.allSettings()
	return nil
}

func unknownSetting(name string) error {
	return fault("42704", "unrecognized configuration parameter %q; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(known))))
}

// posixZone is how Java spells a fixed offset.
var posixZone = regexp.MustCompile(`^(?:GMT|UTC)([-+])0?(\d+)(?::00)?$`)

func (c *conn) set(name, value string) error {
	s, ok := known[name]
	switch {
	case !ok:
		return unknownSetting(name)
	case s.takes == nil:
		return fault("55P02", "%s cannot be set; leave it as it is", name)
	case !s.takes.MatchString(value):
		return fault("22023", "%s cannot have this value here; leave it at '%s'", name, c.setting(name))
	case s.same:
		return nil
	case name == "timezone":
		zone := posixZone.ReplaceAllString(value, "Etc/GMT$1$2")
		return c.apply(&syntax.Set{Option: syntax.Option{Key: session.TimeZone, Value: zone}})
	case name == "search_path":
		return c.useSchemas(value)
	case name == "statement_timeout":
		limit, err := parseTimeout(value)
		if err != nil {
			return err
		}
		c.timeout, value = limit, spellTimeout(limit)
	}
	c.values[name] = value
	return nil
}

func (c *conn) apply(st syntax.Statement) error {
	c.setAside()
	return c.briefly(func(ctx context.Context) error { return c.session.Run(ctx, st, &collector{conn: c}) })
}

func (c *conn) useSchemas(path string) error {
	var schemas []string
	for name := range strings.SplitSeq(path, ",") {
		if name = strings.Trim(name, ` "`); !slices.Contains([]string{"", "$user", "pg_catalog", "pg_temp"}, name) {
			schemas = append(schemas, name)
		}
	}
	if schemas = append(schemas, "default"); len(schemas) > 2 {
		c.Notice("warning: only the first schema of search_path is searched; write any other before its tables' names")
	}
	catalog, _ := c.session.State.Current()
	return c.apply(&syntax.Use{Name: syntax.Name{Parts: append([]string{catalog.Name()}, strings.Split(schemas[0], ".")...)}})
}

func parseTimeout(text string) (time.Duration, error) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "ms"
	}
	limit, err := time.ParseDuration(strings.NewReplacer("min", "m", " ", "").Replace(text))
	if err != nil || limit < 0 || limit > longestTimeout {
		return 0, fault("22023", "statement_timeout takes a time such as '30s', up to '%s'; serac sql has no limit", spellTimeout(longestTimeout))
	}
	return cmp.Or(limit, longestTimeout), nil
}

func spellTimeout(limit time.Duration) string {
	if limit%time.Minute == 0 {
		return fmt.Sprintf("%dmin", limit/time.Minute)
	}
	return fmt.Sprintf("%dms", (limit+time.Millisecond-1)/time.Millisecond)
}

// namesSeracSetting tells SET 'table.sql-dialect' = … and its kin.
func namesSeracSetting(s statement) bool { return s.word(1).IsText() || s.word(2).Is(".") }

// settingAt reads a setting's name, and returns the index after it.
func settingAt(s statement, i int) (name string, next int) {
	switch name = strings.ToLower(s.word(i).Value); {
	case name == "time" && s.word(i+1).Is("ZONE"):
		return "timezone", i + 2
	case name == "transaction" && s.word(i+1).Is("ISOLATION"):
		return "transaction_isolation", i + 3
	}
	return cmp.Or(map[string]string{"names": "client_encoding", "schema": "search_path"}[name], name), i + 1
}

// setStatement runs SET and RESET.
func (c *conn) setStatement(s statement) (*result, error) {
	r, at := &result{tag: strings.ToUpper(s.word(0).Value)}, 1
	if s.word(1).Is("SESSION", "LOCAL") {
		at++
	}
	switch {
	case s.word(at).Is("TRANSACTION"):
		return r, c.characterize(s, &c.access)
	case s.word(at).Is("CHARACTERISTICS"):
		mode := c.setting("default_transaction_read_only")
		return r, cmp.Or(c.characterize(s, &mode), c.set("default_transaction_read_only", mode))
	case s.has("RESET", "ALL"):
		return r, c.restore(c.atStart)
	}
	name, at := settingAt(s, at)
	if s.word(at).Is("TO", "=") {
		at++
	}
	var value strings.Builder
	for _, t := range s.tokens[min(at, len(s.tokens)):] {
		value.WriteString(t.Value)
	}
	if r.tag == "RESET" || s.word(at).Is("DEFAULT", "LOCAL") && at == len(s.tokens)-1 {
		value.Reset()
		value.WriteString(c.atStart[name])
	}
	if local := s.word(1).Is("LOCAL"); c.open {
		c.before = remember(c.before, name, c.setting(name))
		if local {
			c.local = remember(c.local, name, c.setting(name))
		} else {
			delete(c.local, name)
		}
	} else if local {
		return nil, fault("25P01", "SET LOCAL needs a transaction; send BEGIN first, or leave LOCAL out")
	}
	return r, c.set(name, value.String())
}

func remember(earlier map[string]string, name, value string) map[string]string {
	if _, kept := earlier[name]; kept || known[name].takes == nil {
		return earlier
	} else if earlier == nil {
		earlier = map[string]string{}
	}
	earlier[name] = value
	return earlier
}

func (c *conn) restore(values map[string]string) (err error) {
	for name, value := range values {
		if known[name].takes != nil && c.setting(name) != value {
			err = errors.Join(err, c.set(name, value))
		}
	}
	return err
}

// startAnew is DISCARD ALL.
func (c *conn) startAnew() error {
	c.closePortals(true)
	clear(c.prepared)
	fresh, err := c.newSession()
	if err != nil {
		return err
	}
	err = c.session.Close()
	c.session, c.introduced = fresh, ""
	return errors.Join(err, c.chooseDatabase(c.database), c.restore(c.atStart))
}

// shownSetting is the one that a SHOW names, or "all". It is empty for Serac's SHOW statements.
func shownSetting(s statement) string {
	name, next := settingAt(s, 1)
	if next < len(s.tokens) || s.word(1).Is("TABLES", "VIEWS", "CATALOGS", "NAMESPACES", "DATABASES", "SCHEMAS") {
		return ""
	}
	return name
}

func (c *conn) show(s statement) (*result, error) {
	name := shownSetting(s)
	if _, ok := known[name]; ok {
		return textResult("SHOW", []string{name, c.setting(name)})
	} else if name != "all" {
		return nil, unknownSetting(name)
	}
	names, values := []string{"name"}, []string{"setting"}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		names, values = append(names, name), append(values, c.setting(name))
	}
	return textResult("SHOW", names, values)
}
