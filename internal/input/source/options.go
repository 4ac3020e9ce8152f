package source

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"serac/internal/input/decode"
	"serac/internal/input/source/kafka"
	"serac/internal/sql/syntax"
	"serac/internal/storage/s3"
)

const (
	connectorFiles = "filesystem"
	connectorStdin = "stdin"
	connectorKafka = "kafka"
	connectorHTTP  = "http"

	formatJSON    = "json"
	formatCSV     = "csv"
	formatParquet = "parquet"
	formatAvro    = "avro-confluent"

	defaultBatchBytes = 8 << 20
	defaultPartBytes  = 24 << 20
)

var connectors = []string{connectorFiles, connectorStdin, connectorKafka, connectorHTTP}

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
	// payload is the columns that are not METADATA.
	payload  *arrow.Schema
	metadata []*metadataKey // for each of Columns; nil for one of the payload

	monitor  time.Duration
	skipLoss bool
	store    *s3.Store // nil unless the path is in S3

	listen, token string

	kafka          kafka.Options
	registry       registryOptions
	skipTombstones bool
}

// options has a parser for each option. Their errors say what would be right,
// and never repeat the value, which may have come from the environment.
var options = map[string]func(s *settings, value string) error{
	"connector": func(s *settings, v string) error {
		if s.connector = strings.ToLower(v); !slices.Contains(connectors, s.connector) {
			return errors.New("use 'filesystem', 'stdin', 'kafka' or 'http'")
		}
		return nil
	},
	"path": func(s *settings, v string) error {
		if s.path = strings.TrimPrefix(v, "file://"); strings.Contains(s.path, "://") && !s3.IsURL(s.path) {
			return errors.New("use a local path or s3://BUCKET/KEY")
		}
		if s.path == "" {
			return errors.New("name a file, a folder or a glob")
		}
		return nil
	},
	"source.monitor-interval": func(s *settings, v string) (err error) {
		if s.monitor, err = syntax.ParseDuration(v); err != nil || s.monitor <= 0 {
			return errors.New("use a length of time above zero, such as '1 s'")
		}
		return nil
	},
	"scan.on-data-loss": func(s *settings, v string) error { return either(&s.skipLoss, v, "fail", "skip") },
	"scan.tombstones":   func(s *settings, v string) error { return either(&s.skipTombstones, v, "reject", "skip") },
	"listen": func(s *settings, v string) error {
		_, port, err := net.SplitHostPort(v)
		if _, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil {
			return errors.New("use HOST:PORT, such as '127.0.0.1:8080'")
		}
		s.listen = v
		return nil
	},
	"token": func(s *settings, v string) error {
		if s.token = strings.TrimSpace(v); s.token == "" {
			return errors.New("the token is empty")
		}
		return nil
	},
	"avro-confluent.url": func(s *settings, v string) error { return s.registry.setURL(v) },
	"avro-confluent.subject": func(s *settings, v string) error {
		s.registry.subject = strings.TrimSpace(v)
		return nil
	},
	"avro-confluent.basic-auth.credentials-source": func(_ *settings, v string) error {
		return either(new(bool), v, "URL", "USER_INFO")
	},
	"avro-confluent.basic-auth.user-info": func(s *settings, v string) error { return s.registry.setUser(v) },
	"avro-confluent.bearer-auth.token": func(s *settings, v string) error {
		s.registry.authorization = "Bearer " + v
		return nil
	},
	"avro-confluent.ssl.truststore.location": func(s *settings, v string) error {
		s.registry.trustFile = s.locate(v)
		return nil
	},
	"format": func(s *settings, v string) error {
		if s.format = strings.ToLower(v); !slices.Contains([]string{formatJSON, formatCSV, formatParquet, formatAvro}, s.format) {
			return errors.New("use 'json', 'csv', 'parquet' or 'avro-confluent'")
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
	"csv.header": func(s *settings, v string) error { return either(&s.csv.NoHeader, v, "true", "false") },
	"csv.skip-rows": func(s *settings, v string) (err error) {
		if s.csv.SkipRows, err = strconv.Atoi(v); err != nil || s.csv.SkipRows < 0 {
			return errors.New("use the number of lines to pass over, such as '2'")
		}
		return nil
	},
}

// either sets second to whether the value is the second of two words.
func either(second *bool, value, a, b string) error {
	if *second = strings.EqualFold(value, b); !*second && !strings.EqualFold(value, a) {
		return fmt.Errorf("use '%s' or '%s'", a, b)
	}
	return nil
}

func (s *settings) newDecoder() *decode.Decoder {
	d, _ := decode.New(s.payload, s.values) // newSettings has made one without error
	d.Budget = cmp.Or(s.PartBytes, defaultPartBytes)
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
	if r, ok := parseRotation(name); ok && r.suffixed {
		name = r.live
	}
	switch extension, _ := splitExtension(name); extension {
	case ".csv", ".tsv":
		return formatCSV
	case ".parquet", ".parq":
		return formatParquet
	}
	return formatJSON
}
