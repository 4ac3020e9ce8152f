package tableio

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/internal/table/lake"
)

// foreignRows holds what the tables' own projects say that they contain.
var foreignRows = map[string]struct {
	columns string
	rows    []string
}{
	"duck_eq_deletes": {"*", []string{"4|d|2025-01-04", "5|e|2025-01-05"}},
	"duck_defaults_all_types": {"DISTINCT * EXCLUDE (col1, col_uuid)", []string{
		`false|453243|328725092345834|23.34342|23.343424523423433|3423434.23|0011-03-05|12:06:45|0011-03-05 12:06:45|2023-05-15 14:30:45+00|World|\x80\x00\x80\x00\x80|\x80\x00\x80`,
		`true|342342|-9223372036854775808|0.34234|0.342343242342342|12345.00|2003-10-20|00:00:00.012345|1970-01-01 00:00:00.012345|1970-01-01 00:00:00.012345+00|HELLO|\x01\x02\x03\xFF\x03|\x01\x02`}},
	"duck_name_mapping_nested": {"*", []string{
		"1|Alice|25|{height=5.5, weight=130}|[85, 90]|{'email': alice@example.com, 'verified': true}",
		"2|Bob|30|{height=6.0, weight=180}|[78, 82, 88]|{'email': bob@example.com, 'verified': false}",
		"3|Charlie|35|{height=5.8, weight=160}|[92]|{'email': charlie@example.com, 'verified': true}"}},
	"duck_name_mapping_drop_readd": {"count(a), count(b)", []string{"10000|0"}},
	"duck_v1_existing_entries":     {"*", []string{"2|nba|20", "3|mlb|30", "4|nhl|40", "6|nba|60"}},
	"duck_partition_timestamptz":   {"*", []string{"2023-05-15 14:30:45+00|12345|click", "2023-08-22 09:15:20+00|67890|purchase"}},
	"icebird_spark_rename": {"id, event_date, price",
		[]string{"1|2022-01-01|9.99", "2|2022-01-01|-5.00", "3|NULL|0.00", "4|2022-01-02|99999999.99"}},
	"impala_eq_null_key":           {"*", []string{"1|str1", "4|str4", "NULL|str5"}},
	"impala_flink_eq_and_pos":      {"*", []string{"2|str2_updated|2023-12-13", "3|str3|2023-12-23"}},
	"impala_flink_multi_eq_ids":    {"*", []string{"1|str1|2020-12-01", "333333|str3|2024-01-25", "4|str4|2024-01-26", "5|str5|2024-01-27"}},
	"impala_hive_pos_deletes":      {"action, sum(id) AS n", []string{"click|40", "download|40", "view|30"}},
	"impala_spark_v3_default_part": {"*", []string{"1|-1", "2|-1", "3|5", "4|10", "5|NULL"}},
	"impala_spark_v3_dv":           {"*", []string{"1", "3", "5"}},
	"impala_spark_v3_row_lineage":  {"*", []string{"1", "2", "3"}},
}

func TestTablesOfOtherEngines(t *testing.T) {
	if os.Getenv("SERAC_TESTDATA") == "" {
		t.Skip("SERAC_TESTDATA is not set")
	}
	root := filepath.Join(os.Getenv("SERAC_TESTDATA"), "iceberg")
	listing, err := os.ReadFile(filepath.Join(root, "EXPECTED.tsv"))
	require.NoError(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(listing)), "\n")[1:] {
		cells := strings.Split(line, "\t")
		t.Run(cells[0], func(t *testing.T) {
			var paths []string
			for prefix := range strings.SplitSeq(cells[4], " | ") {
				paths = append(paths, prefix+"="+filepath.Join(root, cells[0], "table"))
			}
			// The first prefix must do alone: deletes that spell a path with a host still apply.
			for _, paths := range [][]string{paths, paths[:1]} {
				f := newFixture(t, paths...)
				table, err := f.catalog.LoadFile(t.Context(), filepath.Join(root, cells[1]))
				require.NoError(t, err)
				sql := f.scan(table, ScanOptions{}).SQL
				require.Equal(t, cells[3], fmt.Sprint(len(f.rows(sql))))
				require.Equal(t, []string{cells[3]}, f.rows("SELECT count(*) FROM ("+sql+")"))
				if want, ok := foreignRows[cells[0]]; ok {
					group := ""
					if strings.Contains(want.columns, "sum(") {
						group = " GROUP BY ALL"
					}
					require.Equal(t, want.rows, f.rows("SELECT "+want.columns+" FROM ("+sql+")"+group))
				}
			}
		})
	}
}

func TestFiltersSkipFilesButNoRow(t *testing.T) {
	f := newFixture(t)
	const rows = `SELECT n::INT AS id, TIMESTAMPTZ '1969-12-30 00:00:00+00' + to_hours(n) AS ts, DATE '2026-01-01' + (n // 24)::INT AS day,
		CASE WHEN n < 72 THEN 'name of some length ' || (n // 24) END AS s, CASE WHEN n = 5 THEN 'nan'::DOUBLE ELSE n END AS d,
		(n / 4)::DECIMAL(9, 2) AS price, {a: n} AS st FROM range(96) r(n)`
	table := f.create("t", rows, lake.Definition{Partitions: []lake.PartitionField{{Column: "ts", Transform: "day"}}})
	// Bounds written for an INT must still prune once the column is a BIGINT.
	alter := table.Alter()
	require.NoError(t, alter.WidenColumn([]string{"id"}, arrow.PrimitiveTypes.Int64))
	table, err := alter.Commit(t.Context())
	require.NoError(t, err)
	for condition, files := range map[string]int{
		"true": 4, "id = 30": 1, "30 > id": 2, "id IN (1, 95)": 2, "id BETWEEN 24 AND 47": 1, "id < 0": 0, "id + 1 = 25": 1, "id % 2 = 0": 4,
		"id IN (1, 3, 5, 7, 9, 11, 13, 15)": 1, "NOT id >= 24": 1, "id = 1 OR id % 50 = 0": 4, "id <> 3": 4, "id = 1.0": -1, "id = NULL": -1,
		"ts >= '1970-01-01' AND ts < '1970-01-02'": 1, "ts < '1969-12-31'": 1, "ts <= '1969-12-31'": 2, "ts > now() - INTERVAL 2 DAYS": 0,
		"ts::DATE = '1969-12-31'": 1, "date_trunc('day', ts) = '1970-01-01'": -1, "ts >= DATE '1970-01-02'": 1, "day = '2026-01-02'": 1,
		"day > TIMESTAMPTZ '2026-01-04 12:00:00+00'": -1,
		"s IS NULL": 1, "s IS NOT NULL": 3, "s = 'name of some length 1'": 3, "s LIKE 'name%'": 3, "s LIKE 'z%'": 0, "s < 'm'": 0,
		"s COLLATE NOCASE = 'NAME OF SOME LENGTH 1'": 4, "s IS NOT DISTINCT FROM NULL": -1,
		"d > 90": 4, "d < 30": 2, "d = 'nan'::DOUBLE": 4, "price = 6.25": 1, "price > 17.999": -1, "st.a = 50": 1, "st IS NULL": 4,
		"id = 30 AND price::VARCHAR <> s AND d < 100": 1,
	} {
		filter := Filters(t.Context(), f.conn, "SELECT day FROM ("+StandIn(table.Schema(), 0, false)+") WHERE "+condition, table.Schema())[0]
		r := f.scan(table, ScanOptions{Filter: filter})
		require.Equal(t, f.rows("FROM ("+rows+") WHERE "+condition), f.rows("FROM ("+r.SQL+") WHERE "+condition), condition)
		if files >= 0 {
			assert.Equal(t, [2]int{files, 4 - files}, [2]int{r.FilesRead(), r.Skipped}, condition)
		}
	}
}

func TestDeleteKeepsRowsWhereTheConditionIsNull(t *testing.T) {
	f := newFixture(t)
	table := f.create("t", "FROM (VALUES (1, 'a'), (2, NULL), (3, 'b')) v(id, s)", lake.Definition{})
	change, removed, err := PlanDelete(t.Context(), f.conn, table, "s = 'a'")
	require.NoError(t, err)
	require.EqualValues(t, 1, removed)
	require.Equal(t, []string{"2|NULL", "3|b"}, f.tableRows(f.commit(table, change)))
}

func TestRewrittenProvisionalRowsStayApart(t *testing.T) {
	f := newFixture(t)
	table := f.create("t", "FROM range(3) r(id)", lake.Definition{})
	files, err := Write(t.Context(), f.conn, table, "FROM range(3, 6)", WriteOptions{NamePrefix: ProvisionalPrefix + "job-"})
	require.NoError(t, err)
	table = f.commit(table, lake.Change{Add: files})
	change, _, err := PlanDelete(t.Context(), f.conn, table, "id IN (0, 3, 4)")
	require.NoError(t, err)
	rows := map[string]int64{}
	for _, file := range change.Add {
		rows[provisionalPrefix(file)] += file.Rows()
	}
	require.Equal(t, map[string]int64{"": 2, "provisional-job-": 1}, rows)
}
