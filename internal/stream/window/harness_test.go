package window

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/sql/macros"
	"serac/internal/sql/syntax"
)

func connect(t testing.TB, zone string) (*duck.Conn, *time.Location) {
	location, err := time.LoadLocation(zone)
	require.NoError(t, err)
	db, err := duck.Open(duck.Config{Zone: zone})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	conn, err := db.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	require.NoError(t, macros.Install(t.Context(), conn, func() *time.Location { return location }))
	return conn, location
}

func translate(t testing.TB, sql string) syntax.Text {
	statements, err := syntax.Parse(&syntax.File{Text: sql})
	require.NoError(t, err)
	return statements[0].(*syntax.Select).Query
}

// lines returns a query's rows as sorted text.
func lines(t testing.TB, conn *duck.Conn, sql string) []string {
	t.Helper()
	out, err := tryLines(t.Context(), conn, sql)
	require.NoError(t, err)
	return out
}

func tryLines(ctx context.Context, conn *duck.Conn, sql string) (out []string, err error) {
	rows, err := conn.Strings(ctx, "SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM ("+sql+") ORDER BY ALL")
	for _, row := range rows {
		out = append(out, strings.Join(row, " | "))
	}
	return out, err
}
