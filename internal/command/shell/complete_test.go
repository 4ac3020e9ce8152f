package shell

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/tablesql"
)

func TestCompletion(t *testing.T) {
	s, err := session.Open(t.Context(), session.Options{Warehouse: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	statements, err := syntax.Parse(&syntax.File{Text: "CREATE TABLE shop.sales (price int, `price list` int, 売上 int, place struct<city: string>);" +
		"CREATE TABLE shop.staff (person string, `job title` string)"})
	require.NoError(t, err)
	for _, statement := range statements {
		require.NoError(t, tablesql.New(s).Run(t.Context(), statement, &Printer{Rows: io.Discard, Notices: io.Discard}))
	}
	// The cursor is at the bar, and each choice is shown with the line before it.
	for typed, want := range map[string]string{
		"sel|":                           "select",
		"SEL|":                           "SELECT",
		"SELECT 1 FROM sh|":              "SELECT 1 FROM shop.",
		"FROM local.sh|":                 "FROM local.shop.",
		"FROM Shop.S|":                   "FROM Shop.Sales/FROM Shop.Staff",
		"FROM shop.sales.sn|":            "FROM shop.sales.snapshots",
		"SELECT pri| FROM shop.sales":    "SELECT price",
		"SELECT 売| FROM shop.sales":      "SELECT 売上",
		"SELECT place.| FROM shop.sales": "SELECT place.city",
		"FROM shop.staff\nWHERE job|":    "WHERE `job title`",
		"FROM shop.staff\nWHERE `job|":   "WHERE `job title`",
		"CALL system.expire|":            "CALL system.expire_snapshots",
		"FROM nowhere.|":                 "",
		"SELECT\n|":                      "  ",
		"FROM shop.sales a JOIN shop.staff AS b\nON b.p|": "ON b.person",
	} {
		before, after, _ := strings.Cut(typed, "|")
		line := strings.LastIndexByte(before, '\n') + 1
		head, choices := completer{s}.complete(t.Context(), before[:line], before[line:], after)
		for i := range choices {
			choices[i] = head + choices[i]
		}
		require.Equal(t, want, strings.Join(choices, "/"), typed)
	}
}
