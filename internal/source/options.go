package source

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"serac/internal/decode"
)

const (
	connectorFiles = "filesystem"
	connectorStdin = "stdin"
	connectorKafka = "kafka"
	connectorHTTP  = "http"

	formatJSON    = "json"
	formatCSV     = "csv"
	formatParquet = "parquet"

	defaultBatchBytes = 8 << 20
)

// OptionError is a fault in one option. Its message is a whole sentence that
// names the option.
type OptionError struct{ Option, Message string }

func (e *OptionError) Error() string { return e.Message }

// settings is a Config whose options have been checked and parsed.
type settings struct {
	Config
	connector string
	path      string
	format    string            // "" when each file's extension decides
	encoding  encoding.Encoding // nil for UTF-8
	values    decode.Options
	csv       decode.CSVOptions
}

// options has a parser for each option. Their errors say what would be right,
// and never repeat the value, which may have come from the environment.
var options = map[string]func(s *settings, value string) error{
	"connector": func(s *settings, v string) error {
		switch s.connector = strings.ToLower(v); s.connector {
		case connectorFiles, connectorStdin:
			return nil
		case "kafka", "http":
			return errors.New("this connector is not available yet; use 'filesystem' or 'stdin'")
		}
		return errors.New("use 'filesystem' or 'stdin'")
	},
	"path": func(s *settings, v string) error {
		if s.path = strings.TrimPrefix(v, "file://"); strings.Contains(s.path, "://") {
			return errors.New("only local paths can be read yet")
		}
		if s.path == "" {
			return errors.New("name a file, a folder or a glob")
		}
		return nil
	},
	"source.monitor-interval": func(*settings, string) error {
		return errors.New("files cannot be watched yet; remove the option, and run the job again to read what is new")
	},
	"format": func(s *settings, v string) error {
		if s.format = strings.ToLower(v); !slices.Contains([]string{formatJSON, formatCSV, formatParquet}, s.format) {
			return errors.New("use 'json' (one object a line), 'csv' or 'parquet'")
		}
		return nil
	},
	"encoding": func(s *settings, v string) error {
		e, err := htmlindex.Get(v)
		if err != nil || e == encoding.Replacement {
			return errors.New("use a WHATWG label such as 'utf-8', 'windows-1252' or 'shift_jis'")
		}
		if e != unicode.UTF8 {
			s.encoding = e
		}
		return nil
	},
	"timestamp.format": func(s *settings, v string) (err error) {
		s.values.Timestamps, err = decode.ParseTimeFormat(v)
		return err
	},
	"csv.field-delimiter": func(s *settings, v string) error {
		if v == `\t` || strings.EqualFold(v, "tab") {
			v = "\t"
		} else if code, err := strconv.Unquote(`"` + v + `"`); err == nil {
			v = code
		}
		if len(v) != 1 || v[0] >= 0x80 || strings.ContainsAny(v, "\"\r\n\x00") {
			return errors.New(`use one ASCII character other than a quote, such as ';' or '\t'`)
		}
		s.csv.Delimiter = v[0]
		return nil
	},
	"csv.decimal-separator": func(s *settings, v string) error {
		if v != "." && v != "," {
			return errors.New("use '.' or ','")
		}
		s.csv.Decimal = v[0]
		return nil
	},
	"csv.null-literal": func(s *settings, v string) error {
		s.csv.NullLiteral = &v
		return nil
	},
	"csv.header": func(s *settings, v string) error {
		if s.csv.NoHeader = strings.EqualFold(v, "false"); !s.csv.NoHeader && !strings.EqualFold(v, "true") {
			return errors.New("use 'true' or 'false'")
		}
		return nil
	},
	"csv.skip-rows": func(s *settings, v string) (err error) {
		if s.csv.SkipRows, err = strconv.Atoi(v); err != nil || s.csv.SkipRows < 0 {
			return errors.New("use the number of lines to pass over, such as '2'")
		}
		return nil
	},
}

// OptionNames lists every option that this package knows, in order.
func OptionNames() []string { return slices.Sorted(maps.Keys(options)) }

func newSettings(cfg Config) (*settings, error) {
	s := &settings{Config: cfg, values: decode.Options{Zone: cfg.Zone}}
	if s.BatchBytes <= 0 {
		s.BatchBytes = defaultBatchBytes
	}
	if _, ok := cfg.Options["connector"]; !ok {
		return nil, &OptionError{"connector", "a source needs 'connector' = 'filesystem' or 'stdin'"}
	}
	// The connector goes first: its refusal explains the options that go with it.
	for _, name := range append([]string{"connector"}, slices.Sorted(maps.Keys(cfg.Options))...) {
		parse, ok := options[name]
		if !ok {
			return nil, &OptionError{name, fmt.Sprintf("unknown option '%s'", name)}
		}
		if err := parse(s, cfg.Options[name]); err != nil {
			return nil, s.optionError(name, err.Error())
		}
	}
	if err := s.checkTogether(); err != nil {
		return nil, err
	}
	if cfg.Columns == nil || cfg.Columns.NumFields() == 0 {
		return nil, s.named(errors.New("declare at least one column that is read from the input"))
	}
	if len(cfg.Metadata) > 0 {
		return nil, s.named(fmt.Errorf("the %s connector has no METADATA columns", s.connector))
	}
	if _, err := decode.New(cfg.Columns, s.values); err != nil {
		return nil, s.named(err)
	}
	return s, nil
}

// checkTogether refuses options that would have no effect.
func (s *settings) checkTogether() error {
	switch {
	case s.connector == connectorFiles && s.path == "":
		return &OptionError{"connector", "the filesystem connector needs 'path': a file, a folder or a glob"}
	case s.connector == connectorStdin && s.path != "":
		return s.optionError("path", "the stdin connector has no path; remove it or use 'connector' = 'filesystem'")
	case s.connector == connectorStdin && s.format == formatParquet:
		return s.optionError("format", "Parquet cannot be read from a stream; save it to a file and use 'connector' = 'filesystem'")
	}
	if s.format == formatCSV || s.format == "" && s.connector == connectorFiles {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.Options)) {
		if strings.HasPrefix(name, "csv.") {
			return s.optionError(name, "this option needs 'format' = 'csv'")
		}
	}
	return nil
}

func (s *settings) optionError(name, problem string) error {
	return &OptionError{name, fmt.Sprintf("'%s' = '%s': %s", name, s.shown(name), problem)}
}

// shown is an option's value as the job file has it.
func (s *settings) shown(name string) string {
	if value, ok := s.Shown[name]; ok {
		return value
	}
	return s.Options[name]
}

func (s *settings) newDecoder() *decode.Decoder {
	d, _ := decode.New(s.Columns, s.values) // newSettings has made one without error
	return d
}

// splitExtension returns a file's extension, ignoring that of its compression.
func splitExtension(name string) (extension string, compressed bool) {
	name = strings.ToLower(name)
	if extension = path.Ext(name); slices.Contains([]string{".gz", ".gzip", ".zst", ".zstd"}, extension) {
		return path.Ext(strings.TrimSuffix(name, extension)), true
	}
	return extension, false
}

func (s *settings) formatOf(name string) string {
	if s.format != "" {
		return s.format
	}
	switch extension, _ := splitExtension(name); extension {
	case ".csv", ".tsv":
		return formatCSV
	case ".parquet", ".parq":
		return formatParquet
	}
	return formatJSON
}
