package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadOptions(t *testing.T) {
	for _, options := range [][]string{
		{"topic", "t"},
		{"s3.endpoint", "http://127.0.0.1:1"},
		{"connector", "files"},
		{"path", "hdfs://host/file"},
		{"path", "a", "connector", "stdin"},
		{"source.monitor-interval", "0 s"},
		{"format", "xml"},
		{"encoding", "klingon"},
		{"timestamp.format", "yyyy-MM-dd"},
		{"csv.field-delimiter", ";;"},
		{"csv.decimal-separator", ";"},
		{"csv.header", "maybe"},
		{"csv.skip-rows", "-1"},
		{"csv.header", "false", "format", "json"},
		{"colour", "red"},
	} {
		err := Validate(newConfig(t, "a", options...))
		if fault, ok := errors.AsType[*OptionError](err); !ok || fault.Option != options[0] || !strings.Contains(fault.Message, options[0]) {
			t.Errorf("%q: got %v", options, err)
		}
	}
}

func TestOptionsReachTheDecoder(t *testing.T) {
	cfg := newConfig(t, "a.csv", "csv.field-delimiter", `\u0001`, "csv.header", "FALSE", "csv.skip-rows", "1",
		"csv.null-literal", `\N`, "csv.decimal-separator", ",", "encoding", "latin1")
	write(t, cfg, "a.csv", "title\n1,0\x01caf\xe9\n2\x01\\N\n")
	readAll(t, cfg, nil).expect(t, "a.csv 2: 1|café", "a.csv 3: 2|(null)")
}

func TestExpandedValuesAreNeverShown(t *testing.T) {
	cfg := newConfig(t, "hidden/hidden.csv")
	cfg.Shown = map[string]string{"path": "${INPUT}", "encoding": "${ENCODING}"}
	missing := readAll(t, cfg, nil)
	expectError(t, missing.err, "${INPUT}")

	write(t, cfg, "hidden/hidden.csv", "id,name\n1,a\n")
	found := readAll(t, cfg, nil)
	found.expect(t, "${INPUT} 2: 1|a")

	must(t, os.Symlink("loop", filepath.Join(cfg.Dir, "hidden", "loop")))
	cfg.Options["path"] = "hidden"
	loop := readAll(t, cfg, nil)
	expectError(t, loop.err, "loop")

	cfg.Options["encoding"] = "hidden"
	invalid := Validate(cfg)
	expectError(t, invalid, "${ENCODING}")
	if all := fmt.Sprint(missing.err, spelled(found.position), loop.err, invalid); strings.Contains(all, "hidden") {
		t.Error(all)
	}
}

func TestBadLiveOptions(t *testing.T) {
	const kafka = " connector kafka topic t properties.bootstrap.servers 127.0.0.1:1"
	for _, line := range []string{
		"topic-pattern t.*" + kafka, "scan.startup.mode timestamp" + kafka, "scan.bounded.timestamp-millis 1" + kafka,
		"scan.startup.mode group-offsets" + kafka, "properties.auto.offset.reset latest" + kafka,
		"properties.isolation.level read_uncommitted" + kafka, "properties.sasl.password p" + kafka,
		"properties.ssl.truststore.location ca.pem" + kafka, "properties.security.protocol SASL_SSL" + kafka,
		"format avro-confluent" + kafka, "avro-confluent.url http://127.0.0.1:1" + kafka, "csv.header true format csv" + kafka,
		"connector kafka topic t", "connector http", "listen :8080 connector http", "listen 0.0.0.0:8080 connector http",
		"listen 8080 connector http", "format parquet connector http listen localhost:0",
	} {
		options := strings.Fields(line)
		if fault, ok := Validate(liveConfig(options...)).(*OptionError); !ok || fault.Option != options[0] {
			t.Errorf("%s: got %v", line, fault)
		}
	}
}
