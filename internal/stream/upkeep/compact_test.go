package upkeep

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

func TestAFullFileIsWrittenAgainForAnEqualityDelete(t *testing.T) {
	db, err := duck.Open(duck.Config{})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	conn, err := db.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	catalog, err := lake.OpenWarehouse(t.TempDir(), lake.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, catalog.Close()) })
	table, err := catalog.Create(t.Context(), lake.Ident{Namespace: []string{"db"}, Name: "t"}, lake.Definition{
		Schema: arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil),
	})
	require.NoError(t, err)
	files, err := tableio.Write(t.Context(), conn, table, "FROM range(100) r(n)", tableio.WriteOptions{})
	require.NoError(t, err)

	tasks, target := []lake.Task{{File: files[0]}}, files[0].Bytes()
	require.Empty(t, choose(tasks, target, 1))
	tasks[0].EqualityDeletes = files // Serac writes none, and only their presence counts
	require.Len(t, choose(tasks, target, 1), 1)
}
