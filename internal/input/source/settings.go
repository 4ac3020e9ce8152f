package source

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"serac/internal/input/decode"
	"serac/internal/input/source/kafka"
	"serac/internal/storage/s3"
)

// OptionNames lists every option that this package knows, in order.
func OptionNames() []string {
	names := slices.Concat(slices.Collect(maps.Keys(options)), slices.Collect(maps.Keys(kafka.Parsers)), s3.Properties())
	slices.Sort(names)
	return names
}

// connectorsOf lists the connectors that an option means something to.
func connectorsOf(name string) []string {
	switch {
	case name == "path", name == "source.monitor-interval", slices.Contains(s3.Properties(), name):
		return []string{connectorFiles}
	case name == "listen", name == "token":
		return []string{connectorHTTP}
	case kafka.Parsers[name] != nil, name == "scan.tombstones", strings.HasPrefix(name, formatAvro):
		return []string{connectorKafka}
	case name == "scan.on-data-loss":
		return []string{connectorFiles, connectorKafka}
	case name == "csv.skip-rows":
		return []string{connectorFiles, connectorStdin, connectorHTTP}
	}
	return connectors
}

func newSettings(cfg Config) (*settings, error) {
	s := &settings{Config: cfg, values: decode.Options{Zone: cfg.Zone}}
	if s.BatchBytes <= 0 {
		s.BatchBytes = defaultBatchBytes
	}
	if !s.given("connector") {
		return nil, &OptionError{"connector", "a source needs 'connector' = 'filesystem', 'stdin', 'kafka' or 'http'"}
	}
	// The connector goes first: its refusal explains the options that go with it.
	for _, name := range append([]string{"connector"}, slices.Sorted(maps.Keys(cfg.Options))...) {
		if err := s.parse(name); err != nil {
			return nil, err
		}
	}
	if err := s.checkFormat(); err != nil {
		return nil, err
	}
	if err := s.checkConnector(); err != nil {
		return nil, err
	}
	if err := s.splitColumns(); err != nil {
		return nil, s.named(err)
	}
	if _, err := decode.New(s.payload, s.values); err != nil {
		return nil, s.named(err)
	}
	return s, nil
}

func (s *settings) given(name string) bool {
	_, ok := s.Options[name]
	return ok
}

func (s *settings) parse(name string) error {
	var err error
	switch owners := connectorsOf(name); {
	case name != "connector" && !slices.Contains(owners, s.connector):
		err = fmt.Errorf("the %s connector has no such option; remove it, or use 'connector' = '%s'", s.connector, strings.Join(owners, "' or '"))
	case options[name] != nil:
		err = options[name](s, s.Options[name])
	case kafka.Parsers[name] != nil:
		err = kafka.Parsers[name](&s.kafka, s.Options[name])
	case !slices.Contains(s3.Properties(), name):
		return &OptionError{name, fmt.Sprintf("unknown option '%s'", name)}
	case !s3.IsURL(s.Options["path"]):
		err = errors.New("this option needs a 'path' that starts with s3://")
	}
	if err != nil {
		return s.optionError(name, err.Error())
	}
	return nil
}

// checkFormat refuses options that would have no effect.
func (s *settings) checkFormat() error {
	switch {
	case s.format == formatParquet && s.connector != connectorFiles:
		return s.optionError("format", "Parquet cannot be read from a stream; save it to a file and use 'connector' = 'filesystem'")
	case s.format == formatAvro && s.connector != connectorKafka:
		return s.optionError("format", "this format needs 'connector' = 'kafka'")
	case s.format == formatAvro && s.registry.url == nil:
		return s.optionError("format", "this format needs 'avro-confluent.url', the address of the schema registry")
	case s.format == formatAvro && s.given("encoding"):
		return s.optionError("encoding", "Avro's text is always UTF-8; remove this option")
	case s.connector == connectorKafka && s.given("csv.header") && !s.csv.NoHeader:
		return s.optionError("csv.header", "a message is one record and has no header; its fields match the columns by position")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Options)) {
		format, _, _ := strings.Cut(name, ".")
		if (format == formatCSV || format == formatAvro) && format != s.format && (s.format != "" || s.connector != connectorFiles) {
			return s.optionError(name, fmt.Sprintf("this option needs 'format' = '%s'", format))
		}
	}
	return nil
}

func (s *settings) checkConnector() (err error) {
	switch s.connector {
	case connectorFiles:
		if s.path == "" {
			return &OptionError{"connector", "the filesystem connector needs 'path': a file, a folder or a glob"}
		}
		if !s3.IsURL(s.path) {
			return nil
		}
		if s.store, err = s3.New(s.Options); err != nil {
			return s.optionError("path", s.explain(err))
		}
	case connectorHTTP:
		if s.listen == "" {
			return &OptionError{"connector", "the http connector needs 'listen', such as '127.0.0.1:8080'"}
		}
		if host, _, _ := net.SplitHostPort(s.listen); s.token == "" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return s.optionError("listen", "other machines can reach this address, so it needs 'token' = '${NAME}'; or listen on 127.0.0.1")
		}
	case connectorKafka:
		k := &s.kafka
		k.Shown, k.Explain, k.Dir, k.SkipLoss, k.RunBytes = s.shown, s.explain, s.Dir, s.skipLoss, s.BatchBytes
		k.WholeRecords = len(s.Metadata) > 0
		k.Log = func(news string) { s.logf("%s", news) }
		if name, err := k.Check(s.given); err != nil {
			return s.optionError(name, err.Error())
		}
	}
	return nil
}

func (s *settings) optionError(name, problem string) error {
	if isSecret(name) {
		return &OptionError{name, fmt.Sprintf("'%s': %s", name, problem)}
	}
	return &OptionError{name, fmt.Sprintf("'%s' = '%s': %s", name, s.shown(name), problem)}
}

// isSecret is true of an option whose value is not printed even if the job file spells it out.
func isSecret(name string) bool {
	return name == "avro-confluent.url" || slices.ContainsFunc([]string{"token", "password", "secret", "jaas", "user-info", "keystore.key", "key-id"},
		func(part string) bool { return strings.Contains(name, part) })
}

// shown is an option's value as the job file has it.
func (s *settings) shown(name string) string {
	if value, ok := s.Shown[name]; ok {
		return value
	}
	return s.Options[name]
}

// explain words an error from a library or a server, which may repeat an address,
// a name or a secret that the job file keeps in the environment.
func (s *settings) explain(err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if lookUp, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host's name was not found: " + lookUp.Err
	}
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Addr != nil {
		err = network.Err // the rest is addresses
	}
	var hidden []string
	for name, value := range s.Options {
		if !isSecret(name) && value == s.shown(name) {
			continue
		}
		hidden = append(hidden, value)
		// A message may have one host of a list, or the password within a login.
		for _, part := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`,;:/@="' `, r) }) {
			if len(part) >= minHidden && (isSecret(name) || !strings.Contains(s.shown(name), part)) {
				hidden = append(hidden, part)
			}
		}
	}
	slices.SortFunc(hidden, func(a, b string) int { return len(b) - len(a) })
	text := withoutPath(err).Error()
	for _, part := range hidden {
		if len(part) >= minHidden {
			text = strings.ReplaceAll(text, part, "…")
		}
	}
	return text
}

// minHidden keeps a value like "1" from being taken out of every message.
const minHidden = 3

func (s *settings) logf(format string, args ...any) {
	if s.Log != nil {
		s.Log("source " + s.Name + ": " + fmt.Sprintf(format, args...))
	}
}
