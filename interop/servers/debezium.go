package servers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const debeziumSettings = `name={name}
topic.prefix={name}
slot.name={name}
publication.name={name}
connector.class=io.debezium.connector.postgresql.PostgresConnector
plugin.name=pgoutput
database.hostname={host}
database.port={port}
database.user=postgres
database.password={password}
database.dbname={database}
offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore
record.processing.threads=1
poll.interval.ms=20
skipped.operations=none
`

// Debezium reads a database of a server that Postgres started, once for each name, with more properties in each.
// The messages of a name go to NAME.jsonl in the folder that it returns. It does not wait for them.
func Debezium(t testing.TB, address, database string, properties map[string][]string) (*Process, string) {
	t.Helper()
	dir := t.TempDir()
	host, port, _ := strings.Cut(address, ":")
	args := []string{"-cp", Tool(t, "debezium", "jars", "*"), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		Project("interop", "java", "DebeziumLines.java")}
	for name, more := range properties {
		settings := strings.NewReplacer("{name}", name, "{host}", host, "{port}", port, "{password}", Secret, "{database}", database).
			Replace(debeziumSettings)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(settings+strings.Join(more, "\n")), 0o600))
		args = append(args, filepath.Join(dir, name))
	}
	return Start(t, Java(t, args...)), dir
}
