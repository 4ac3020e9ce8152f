package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/internal/stream/flink"
)

func TestAWrongClusterAddressIsNamed(t *testing.T) {
	t.Parallel()
	other, gone := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer other.Close()
	gone.Close()
	for _, server := range []*httptest.Server{other, gone} {
		dir, address := jobIn(t, "'connector' = 'filesystem', 'path' = 'in.jsonl'"), server.Listener.Addr().String()
		out, err := serac(dir, "run", "job.sql", "--engine", "flink", "--gateway", "http://me:hunter2@"+address).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(out), "no Flink SQL Gateway at http://"+address)
		assert.NotContains(t, string(out), "hunter2")
		assert.NoDirExists(t, filepath.Join(dir, "warehouse"))

		out, err = serac(dir, "sql", "--engine", "spark", "--remote", "sc://"+address+"/;token=hunter2", "SELECT 1").CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(out), "no Spark Connect session at "+address)
		assert.NotContains(t, string(out), "hunter2")
	}
}

func TestEachTranslatedFunctionIsComparedAndListed(t *testing.T) {
	t.Parallel()
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join("../..", path))
		require.NoError(t, err)
		return string(text)
	}
	compared := read("interop/cluster/testdata/expressions.sql") + read("interop/cluster/testdata/aggregates.sql")
	docs := read("docs/scale-out.md")
	for _, name := range flink.Functions() {
		switch {
		case name == "count_star" || strings.Contains(name, "~~"): // count(*) and LIKE
		case regexp.MustCompile(`^\w+$`).MatchString(name):
			assert.Regexp(t, `\b`+name+`\(`, compared)
			assert.True(t, strings.Contains(docs, "`"+name+"`"), "docs/scale-out.md lacks %s", name)
		default:
			assert.Contains(t, compared, name)
		}
	}
}
