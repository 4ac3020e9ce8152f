package session

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/syntax"
)

func open(t *testing.T, settings map[string]string) *Session {
	s, err := Open(t.Context(), Options{Warehouse: t.TempDir(), Settings: settings})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func apply(t *testing.T, s *Session, sql string) error {
	statements, err := syntax.Parse(&syntax.File{Text: sql})
	require.NoError(t, err)
	for _, st := range statements {
		handled, err := s.Apply(t.Context(), st)
		require.True(t, handled)
		if err != nil {
			return err
		}
	}
	return nil
}

func TestSettingsReachDuckDBAndTheFlagWins(t *testing.T) {
	s := open(t, map[string]string{CheckpointInterval: "1 min"})
	require.NoError(t, apply(t, s, "SET 'execution.checkpointing.interval' = '2 s'; SET table.local-time-zone = Asia/Tokyo; SET 'memory.limit' = '1.5 gb'"))
	require.Equal(t, time.Minute, s.Duration(CheckpointInterval))
	require.Equal(t, "Asia/Tokyo", s.Zone().String())
	got, err := s.Duck().Text(t.Context(), "SELECT to_timestamp(0) || ' ' || current_setting('memory_limit')")
	require.NoError(t, err)
	require.Equal(t, "1970-01-01 09:00:00+09 795.2 MiB", got) // DuckDB's part of the limit
}

func TestABadSettingIsRefusedAndChangesNothing(t *testing.T) {
	s := open(t, nil)
	t.Setenv("HIDDEN", "hunter2")
	for sql, want := range map[string]string{
		"SET 'memory.limt' = '1 GB'":                     "did you mean 'memory.limit'?",
		"SET 'memory.limit' = '512'":                     "too little",
		"SET 'memory.limit' = 'nan gb'":                  "not a size",
		"SET 'table.local-time-zone' = 'Local'":          "not a time zone",
		"SET 'table.local-time-zone' = '${HIDDEN}'":      `"${HIDDEN}" is not a time zone`,
		"SET 'pipeline.name' = '${ABSENT}'":              "ABSENT, which is not set",
		"SET 'sink.shared' = 'yes'":                      "true, false",
		"SET 'execution.checkpointing.interval' = '0 s'": "longer than 0",
		"USE CATALOG locl":                               "did you mean 'local'?",
	} {
		err := apply(t, s, sql)
		require.ErrorAs(t, err, new(*syntax.Error), sql)
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, s.settings)
	require.Same(t, time.UTC, s.Zone())
	_, err := Open(t.Context(), Options{Settings: map[string]string{"nope": "1"}})
	require.ErrorAs(t, err, new(OptionError))
}

func TestNamesResolve(t *testing.T) {
	s := open(t, nil)
	dir := t.TempDir()
	resolve := func(parts ...string) string {
		catalog, id, err := s.Resolve(syntax.Name{Parts: parts})
		require.NoError(t, err)
		return catalog.Name() + " " + id.String()
	}
	require.Equal(t, "local default.t", resolve("t"))
	require.Equal(t, "local db.t", resolve("LOCAL", "db", "t"))
	require.NoError(t, apply(t, s, "CREATE CATALOG Other WITH ('type' = 'sql', 'uri' = 'sqlite:"+filepath.Join(dir, "c.db")+"', 'warehouse' = '"+dir+"'); USE other.a.b"))
	require.Equal(t, "Other a.b.t", resolve("t"))
	require.Equal(t, "Other db.t", resolve("db", "t"))
	require.Equal(t, "local default.t", resolve("local", "t"))
}
