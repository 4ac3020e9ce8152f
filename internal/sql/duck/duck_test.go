package duck

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
)

func connect(t *testing.T) *Conn {
	db, err := Open(Config{Zone: "Asia/Tokyo"})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	c, err := db.Connect()
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func text(t *testing.T, c *Conn, sql string) string {
	t.Helper()
	got, err := c.Text(t.Context(), sql)
	require.NoError(t, err)
	return got
}

func TestRelationHonoursProjectionFiltersAndOffsets(t *testing.T) {
	c := connect(t)
	item := arrow.StructOf(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
		arrow.Field{Name: "l", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true})
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
		{Name: "i", Type: arrow.PrimitiveTypes.Int64},
		{Name: "s", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "st", Type: item, Nullable: true},
		{Name: "deep", Type: arrow.StructOf(arrow.Field{Name: "st", Type: item, Nullable: true}, arrow.Field{Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true}), Nullable: true},
		{Name: "ls", Type: arrow.ListOf(item), Nullable: true},
		{Name: "m", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64), Nullable: true},
		{Name: "d", Type: &arrow.Decimal128Type{Precision: 9, Scale: 2}, Nullable: true},
		{Name: "u", Type: extensions.NewUUIDType(), Nullable: true},
	}, nil)
	var rows []string
	for i := range 7000 {
		if i%7 == 3 {
			rows = append(rows, fmt.Sprintf(`{"i":%d}`, i))
			continue
		}
		rows = append(rows, strings.ReplaceAll(fmt.Sprintf(`{"b":%t,"i":#,"s":"a long text number #","st":{"n":#,"l":["#",null]},`+
			[]string{`"deep":{"st":{"n":#,"l":["#"]},"b":true},`, `"deep":{"b":false},`}[min(i%5, 1)]+
			`"ls":[null,{"n":#,"l":["#"]}],"m":[{"key":"k","value":#}],"d":"#.25","u":"00000000-0000-0000-0000-%012d"}`, i%3 == 0, i), "#", fmt.Sprint(i)))
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	require.NoError(t, err)
	r := c.DB().Register(schema, batch.NewSlice(0, 0), batch.NewSlice(5, 6001), batch.NewSlice(6001, 7000))
	defer r.Close()

	require.Equal(t, "6995", text(t, c, "SELECT count(*) FROM "+r.SQL()))
	require.Equal(t, "a long text number 4100", text(t, c, "SELECT s FROM "+r.SQL()+" WHERE i = 4100"))
	// With no struct among the columns, the scan cuts the batches itself.
	require.Equal(t, "6995", text(t, c, "SELECT count(*) FROM "+r.SQL()+` WHERE if(i % 7 = 3, b IS NULL AND s IS NULL AND ls IS NULL AND m IS NULL AND d IS NULL,
		b = (i % 3 = 0) AND s = 'a long text number ' || i AND ls[1] IS NULL AND ls[2].l[1] = i::VARCHAR AND m['k'] = i AND d = i + 0.25 AND right(u::VARCHAR, 12)::BIGINT = i)`))
	require.Equal(t, "6995", text(t, c, "SELECT count(*) FROM "+r.SQL()+` WHERE CASE WHEN i % 7 = 3
		THEN b IS NULL AND s IS NULL AND st IS NULL AND st.n IS NULL AND ls IS NULL AND m IS NULL AND d IS NULL AND u IS NULL
		ELSE b = (i % 3 = 0) AND s = 'a long text number ' || i AND st.n = i AND st.l[1] = i::VARCHAR AND st.l[2] IS NULL
			AND ls[1] IS NULL AND ls[2].n = i AND ls[2].l[1] = i::VARCHAR AND m['k'] = i AND d = i + 0.25
			AND deep.b = (i % 5 = 0) AND if(deep.b, deep.st.n = i AND deep.st.l[1] = i::VARCHAR, deep.st IS NULL)
			AND right(u::VARCHAR, 12)::BIGINT = i END`))
}

func TestThreadsReadEachRowOfAnUnorderedRelationOnce(t *testing.T) {
	c := connect(t)
	require.NoError(t, c.Exec(t.Context(), "SET threads = 4"))
	schema := arrow.NewSchema([]arrow.Field{{Name: "i", Type: arrow.PrimitiveTypes.Int64}}, nil)
	var batches []arrow.RecordBatch
	rows := int64(0)
	for size := range 200 {
		values := make([]int64, size%20*500)
		for i := range values {
			values[i], rows = rows, rows+1
		}
		batches = append(batches, array.NewRecordBatch(schema, []arrow.Array{Wrap(arrow.PrimitiveTypes.Int64, values)}, int64(len(values))))
	}
	r := c.DB().Register(schema)
	defer r.Close()
	r.SetUnordered(batches...)
	require.Equal(t, fmt.Sprint(rows, rows, rows-1), text(t, c, "SELECT concat_ws(' ', count(*), count(DISTINCT i), max(i)) FROM "+r.SQL()))
}

func TestErrorsCarryAPlaceAndNoStatement(t *testing.T) {
	c := connect(t)
	_, err := c.Describe(t.Context(), "SELECT 'é', nope FROM range(1)")
	var failure *Error
	require.ErrorAs(t, err, &failure)
	require.True(t, failure.Invalid())
	require.Equal(t, len("SELECT 'é', "), failure.Offset)
	require.NotContains(t, failure.Message, "range(1)")

	_, err = c.Strings(t.Context(), "SELECT CASE WHEN range = 900000 THEN error('late failure') END FROM range(1000000)")
	require.ErrorAs(t, err, &failure)
	require.Equal(t, "late failure", failure.Message)
	require.False(t, failure.Invalid())
}

func TestCancelEndsAQueryAndKeepsTheConnection(t *testing.T) {
	c := connect(t)
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, c.DB().RegisterInt("stop", 1, func([][]int64, []int64) { cancel() }))
	err := c.Exec(ctx, "SELECT sum(stop(range)) FROM range(1000000000000)")
	require.True(t, errors.Is(err, context.Canceled), err)
	require.Equal(t, "1", text(t, c, "SELECT 1"))
}

func TestFunctionsPassNullsThrough(t *testing.T) {
	c := connect(t)
	require.NoError(t, c.DB().RegisterInt("plus", 2, func(args [][]int64, out []int64) {
		for i := range out {
			out[i] = args[0][i] + args[1][i]
		}
	}))
	require.NoError(t, c.DB().RegisterBytes("last_byte", func(b []byte) int64 { return int64(b[len(b)-1]) }))
	require.Equal(t, "[10, NULL, 12]", text(t, c, "SELECT list(plus(nullif(range, 1), 10))::VARCHAR FROM range(3)"))
	require.Equal(t, "[97, NULL, 122]", text(t, c,
		"SELECT list(last_byte(b::BLOB))::VARCHAR FROM (VALUES ('a'), (NULL), ('more than twelve bytes: z')) v(b)"))
}

func TestSettingsAndQuoting(t *testing.T) {
	c := connect(t)
	require.Equal(t, "1970-01-01 09:00:00+09", text(t, c, "SELECT to_timestamp(0)::VARCHAR"))
	require.Equal(t, "false", text(t, c, "SELECT current_setting('autoinstall_known_extensions') OR current_setting('autoload_known_extensions')"))
	odd := "it's \"odd\"\x00; --"
	require.Equal(t, odd, text(t, c, "SELECT "+Literal(odd)+" AS "+Ident(`a"b`)))
	columns, err := c.Describe(t.Context(), "SELECT {'a': [1.5], 'b': MAP {'k': now()}} AS s")
	require.NoError(t, err)
	require.Equal(t, `"s" STRUCT("a" DECIMAL(2,1)[], "b" MAP(VARCHAR, TIMESTAMPTZ))`, Definitions(columns))
}

func TestARepeatedStatementSeesNewBatchesTablesAndTimes(t *testing.T) {
	c, ctx := connect(t), t.Context()
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)
	relation := c.DB().Register(schema)
	defer relation.Close()
	require.NoError(t, c.Exec(ctx, "CREATE TABLE factor AS SELECT 1 AS f; CREATE TABLE log (product BIGINT, made TIMESTAMPTZ)"))
	for i, values := range [][]int64{{}, {1}, {2, 3}, {4}} {
		if i == 3 {
			require.NoError(t, c.Exec(ctx, "INSERT INTO factor VALUES (100)"))
		}
		relation.Set(array.NewRecordBatch(schema, []arrow.Array{Wrap(arrow.PrimitiveTypes.Int64, values)}, int64(len(values))))
		_, err := c.Repeat(ctx, "INSERT INTO log SELECT n * f, now() FROM factor, "+relation.SQL())
		require.NoError(t, err)
	}
	require.Equal(t, "410 3", text(t, c, "SELECT sum(product) || ' ' || count(DISTINCT made) FROM log"))
}
