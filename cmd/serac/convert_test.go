package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/command/convert"
	"serac/internal/input/sniff"
	"serac/internal/sql/duck"
)

// FuzzConvert holds DuckDB to what the survey of a file found: a file that the survey
// accepts converts, and plain CSV has the cells that the standard library reads. It is
// here because this package links DuckDB already.
func FuzzConvert(f *testing.F) {
	for _, seed := range []string{
		"a,b\n1,\"x\"\"\ny\"\r\n007,5\" nail\n", "title\n\na;b;\n1,5;13/01/2026;\n;;\nNA;02/01/2026;", "a, b\r2026/1/5 3:04, \"x, y\"\r", "\ufeffa\n1\n\n2e-3\n",
		"\"\"0\n0", "A\ne\r-", "\r-\n", "t,n\n2026-01-05T03:04:05.5+09:00,\"1,234.5\"\n2026-01-05,-.5\n",
		`{"a":1e5,"b":{"c":[1,null,{"d":"\u00e9"}]},"t":"2026-01-05 03:04:05Z"}` + "\n" + `{"a":0.12345678901234567890123,"b":{},"e":[[]]}`,
	} {
		f.Add([]byte(seed))
	}
	db, err := duck.Open(duck.Config{Threads: 1})
	require.NoError(f, err)
	f.Cleanup(db.Close)
	conn, err := db.Connect()
	require.NoError(f, err)
	f.Cleanup(conn.Close)
	f.Fuzz(func(t *testing.T, text []byte) {
		dir := t.TempDir()
		in := filepath.Join(dir, "in")
		require.NoError(t, os.WriteFile(in, text, 0o666))
		opts := convert.Options{Text: sniff.Options{Format: sniff.CSV}, Progress: func(string, int64, int64) {}}
		if bytes.HasPrefix(text, []byte("{")) {
			opts.Text.Format = sniff.JSONLines
		}
		survey := sniff.New(opts.Text)
		if errors.Join(survey.Add(t.Context(), in, "in"), survey.Finish()) != nil {
			return
		}
		for _, name := range []string{"out.parquet", "out.csv"} {
			_, err := convert.File(t.Context(), conn, in, filepath.Join(dir, name), opts)
			require.NoError(t, err)
		}
		want, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
		if layout := survey.Files[0]; err != nil || layout.Delimiter != ',' || int(layout.Rows) != len(want)-1 || len(want[0]) != len(survey.Columns) ||
			slices.ContainsFunc([]string{"\r", `\N`, ", "}, func(s string) bool { return strings.Contains(string(text), s) }) {
			return
		}
		out, err := os.ReadFile(filepath.Join(dir, "out.csv"))
		require.NoError(t, err)
		got, err := csv.NewReader(bytes.NewReader(out)).ReadAll()
		require.NoError(t, err)
		require.Equal(t, want[1:], got[1:])
	})
}
