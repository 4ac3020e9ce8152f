package interop

import (
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

var databases atomic.Int32

func postgresURL(user, address, database string) string {
	return "postgresql://" + user + ":" + servers.Secret + "@" + address + "/" + database
}

func openPostgres(t *testing.T, url string) *sql.DB {
	db, err := sql.Open("pgx", url+"?default_query_exec_mode=simple_protocol")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func postgresUser(t *testing.T, address string) *mirrorUser {
	name := fmt.Sprint("shop", databases.Add(1))
	_, err := openPostgres(t, postgresURL("postgres", address, "postgres")).Exec("CREATE DATABASE " + name)
	require.NoError(t, err)
	m := &mirrorUser{user: newUser(t), url: postgresURL("postgres", address, name), schema: "public"}
	m.db, m.text, m.env = openPostgres(t, m.url), func(column string) string { return column + "::text" }, []string{"DATABASE_PASSWORD=" + servers.Secret}
	return m
}

func logicalPostgres(t *testing.T, flags ...string) string {
	servers.Need(t)
	return servers.Postgres(t, append(flags, "-c", "wal_level=logical", "-c", "max_replication_slots=50", "-c", "max_wal_senders=50")...)
}

const thisSlot = " FROM pg_replication_slots WHERE database = current_database()"

// large does not fit a row, and does not compress.
const large = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 300))"

func TestPostgresMirror(t *testing.T) {
	address := logicalPostgres(t)
	for name, story := range map[string]func(*mirrorUser){
		"rows": followsRows, "types": mapsTypes, "columns": followsColumns, "tables": followsTables, "partitions": followsPartitions,
		"first copy": resumesItsFirstCopy, "slot": mindsItsSlot, "rights": namesMissingRights, "verify": verifies,
		"queries": feedsQueries, "one table": readsOneTable, "outage": reconnects, "example": runsTheExample, "mends": isMended,
		"altered during a copy": copiesWhatIsAlteredDuringACopy, "revenue": joinsOrdersToClicks,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(postgresUser(t, address))
		})
	}
}

func TestPostgresWorkload(t *testing.T) {
	w := workload{
		mirrorUser: postgresUser(t, logicalPostgres(t)),
		keyless:    func(table string) []string { return []string{"ALTER TABLE " + table + " REPLICA IDENTITY FULL"} },
		retype: func(table, column, to string) string {
			return fmt.Sprintf("ALTER TABLE %s ALTER %s DROP DEFAULT, ALTER %[2]s TYPE %[3]s USING (%[2]s::int + 1)::%[3]s", table, column, to)
		},
	}
	w.survive(*kills)
}

func followsRows(m *mirrorUser) {
	m.exec("CREATE TABLE docs (id INT PRIMARY KEY, n INT, body TEXT, other TEXT)",
		"INSERT INTO docs SELECT i, 0, "+large+" || i, "+large+" FROM generate_series(1, 5) i",
		"CREATE TABLE shifting (id INT PRIMARY KEY DEFERRABLE, v TEXT)", "ALTER TABLE shifting REPLICA IDENTITY FULL",
		"INSERT INTO shifting SELECT i, 'v' || i FROM generate_series(1, 5) i",
		"CREATE TABLE bag (v TEXT, body TEXT)", "ALTER TABLE bag REPLICA IDENTITY FULL",
		"INSERT INTO bag VALUES ('a', NULL), ('a', NULL), ('a', NULL), ('b', "+large+")",
		"CREATE TABLE emptied (id INT PRIMARY KEY)", "INSERT INTO emptied VALUES (1), (2)", "CREATE TABLE empty (id INT PRIMARY KEY)",
		"CREATE TABLE bare (v INT)", "INSERT INTO bare VALUES (1)")
	tables := []string{"docs", "shifting", "bag", "emptied", "empty"}
	require.Contains(m.t, m.once(), `public.bare is left out: it has no replica identity`)
	m.equal(tables...)
	require.Contains(m.t, m.sql("SHOW CREATE TABLE m.docs"), "PRIMARY KEY (id)")

	m.exec("UPDATE bare SET v = 2", // which would fail if it were published
		"UPDATE docs SET n = 1 WHERE id = 1", "UPDATE docs SET id = 20 WHERE id = 2", "UPDATE docs SET id = 2, other = 'x' WHERE id = 3",
		"UPDATE docs SET id = 21 WHERE id = 20", "DELETE FROM docs WHERE id = 4",
		"INSERT INTO docs VALUES (6, 0, "+large+"); UPDATE docs SET n = 6 WHERE id = 6; DELETE FROM docs WHERE id = 6; "+
			"INSERT INTO docs VALUES (6, 7, "+large+"); UPDATE docs SET n = 8 WHERE id = 6",
		"UPDATE shifting SET id = id + 1",
		"DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE v = 'a')", "UPDATE bag SET v = 'c' WHERE v = 'b'",
		"INSERT INTO emptied VALUES (3); TRUNCATE emptied; INSERT INTO emptied VALUES (2), (4)")
	m.interleave()
	require.NotContains(m.t, m.once(), "copied")
	m.equal(tables...)

	m.exec(`ALTER TABLE "public"."bare" REPLICA IDENTITY FULL`)
	m.once()
	m.equal("bare")
	m.keepsSecret()
}

func mapsTypes(m *mirrorUser) {
	values := [][3]string{
		{"boolean", "true", "true"}, {"smallint", "-3", "-3"}, {"bigint", "9223372036854775807", "9223372036854775807"},
		{"real", "0.1", "0.1"}, {"float8", "-Infinity", "-inf"}, {"float8", "0.30000000000000004", "0.30000000000000004"},
		{"numeric(38,2)", "123456789012345678901234567890123456.78", "123456789012345678901234567890123456.78"},
		{"numeric(5,2)", "NaN", "null"}, {"numeric(3,-2)", "12300", "12300"},
		{"numeric", "1234567890123456789012345678901234567890.1230", "1234567890123456789012345678901234567890.1230"},
		{"text", `a	b\N\\ "é"`, `a	b\N\\ "é"`}, {"text", "", ""}, {"char(3)", "a", "a  "}, {"bytea", `\x00ff5c`, `\x00\xFF\x5C`},
		{"uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"},
		{"date", "1969-12-31", "1969-12-31"}, {"date", "infinity", "9999-12-31"}, {"time", "23:59:59.000001", "23:59:59.000001"},
		{"timestamp", "2026-03-29 02:30:00.5", "2026-03-29 02:30:00.5"}, {"timestamp", "-infinity", "0001-01-01 00:00:00"},
		{"timestamptz", "2026-01-01 09:00:00+09", "2026-01-01 00:00:00+00"}, {"interval", "1 month 2 hours", "P1MT2H"},
		{"jsonb", `{"a":  [1, null]}`, `{"a": [1, null]}`}, {"mood", "glad", "glad"}, {"price", "1.5", "1.50"}, {"inet", "10.0.0.1", "10.0.0.1"},
		{"int[]", "{1,NULL,3}", "[1, NULL, 3]"}, {"int[][]", "{{1,2},{3,4}}", "[[1, 2], [3, 4]]"}, {"mood[]", "{}", "[]"},
		{"text[]", `{"a,b","NULL",NULL,"}\\"}`, `['a,b', 'NULL', NULL, '}\\']`}, {"timestamptz[]", `{"2026-01-01 00:00:00+00"}`, `['2026-01-01 00:00:00+00']`},
	}
	var columns, literals, texts, want []string
	for i, v := range values {
		columns, literals = append(columns, fmt.Sprintf("c%d %s", i, v[0])), append(literals, "'"+v[1]+"'")
		texts, want = append(texts, fmt.Sprintf("coalesce(c%d::VARCHAR, 'null')", i)), append(want, "'"+strings.ReplaceAll(v[2], "'", "''")+"'")
	}
	insert := func(id int) string {
		return fmt.Sprintf("INSERT INTO t VALUES (%d, %s)", id, strings.Join(literals, ", "))
	}
	m.exec("CREATE TYPE mood AS ENUM ('sad', 'glad')", "CREATE DOMAIN price AS numeric(6, 2)",
		"CREATE TABLE t (id INT PRIMARY KEY, "+strings.Join(columns, ", ")+")", insert(1),
		"CREATE TABLE odd (id INT PRIMARY KEY, day DATE, twice INT GENERATED ALWAYS AS (id * 2) STORED)",
		"INSERT INTO odd VALUES (1, '2026-01-01'), (2, '0044-03-15 BC')")
	said := m.once()
	require.Contains(m.t, said, "public.t.c7: NaN is stored as NULL")
	require.Contains(m.t, said, "public.t.c16: infinity is stored as the end of the year 9999")
	m.exec(insert(2), "UPDATE odd SET day = '12345-01-01' WHERE id = 1", "UPDATE odd SET day = '2026-02-02' WHERE id = 2")
	m.once()
	require.Equal(m.t, "2", m.sql("SELECT count(*) FROM m.t"))
	require.Empty(m.t, m.sql(fmt.Sprintf("FROM (SELECT id, unnest([%s]) AS got, unnest([%s]) AS want FROM m.t) WHERE got <> want",
		strings.Join(texts, ", "), strings.Join(want, ", "))))

	require.Equal(m.t, "1,2026-01-01,2\n2,2026-02-02,4", m.sql("FROM m.odd ORDER BY id"))
	require.Equal(m.t, "2", m.sql("SELECT count(*) FROM job_mirror_m.m_rejected WHERE _partition = 'public.odd' AND _reason LIKE 'day: %'"))
	require.Contains(m.t, m.run("status", m.jobFile()), "odd: 2 changes rejected, whose keys may be stale")
	require.Contains(m.t, m.mirror(1, "--verify"), "1 row that cannot be read")

	m.exec("CREATE TABLE prices (until DATE PRIMARY KEY)", "INSERT INTO prices VALUES ('9999-12-31'), ('infinity')")
	m.once()
	require.Contains(m.t, m.sql("SELECT _reason FROM job_mirror_m.m_rejected"), "as a source of its own, with this column as STRING")
	m.write("prices.sql", "CREATE TABLE prices (until STRING PRIMARY KEY NOT ENFORCED) WITH ('connector' = 'postgres-cdc', 'url' = '"+m.url+
		"', 'table-name' = 'prices', 'scan.bounded.mode' = 'latest-offset'); CREATE TABLE db.prices AS FROM prices")
	m.run("run", "prices.sql")
	require.Equal(m.t, "9999-12-31\ninfinity", m.sql("FROM db.prices ORDER BY ALL"))
}

func followsColumns(m *mirrorUser) {
	m.exec("CREATE TYPE mood AS ENUM ('sad')", "CREATE TYPE size AS ENUM ('s')", "CREATE TYPE pair AS (n INT, s size)",
		"CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, m mood, p pair, r INT)",
		"INSERT INTO t SELECT i, i * 10, i * 100, 'sad', (i, 's')::pair, 16 FROM generate_series(1, 3) i")
	m.once()
	for i, step := range []struct {
		ddl    string
		copied bool
	}{
		{"ALTER TABLE t ADD c INT; UPDATE t SET c = 1 WHERE id = 1; ALTER TABLE t ADD d VARCHAR(5)", false},
		{"ALTER TABLE t RENAME a TO x; UPDATE t SET x = 7 WHERE id = 2; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b", false},
		{"UPDATE t SET a = 8 WHERE id = 3; ALTER TABLE t DROP c; ALTER TABLE t ALTER d TYPE TEXT; ALTER TYPE mood ADD VALUE 'glad'", false},
		{"VACUUM FULL t", false},
		{"CREATE UNIQUE INDEX other ON t (id, m); UPDATE t SET m = 'sad'; ALTER TABLE t ALTER m SET NOT NULL; " +
			"ALTER TABLE t REPLICA IDENTITY USING INDEX other; UPDATE t SET id = 4 WHERE id = 3; ALTER TABLE t REPLICA IDENTITY DEFAULT; " +
			"ALTER TABLE t ALTER m DROP NOT NULL", true},
		{"ALTER TABLE t ADD e INT DEFAULT 5; ALTER TABLE t ALTER e DROP DEFAULT", true},
		{"ALTER TABLE t DROP e; ALTER TABLE t ADD e INT", true},
		{"ALTER TABLE t ALTER a TYPE INT USING a * 2", true},
		{"ALTER TABLE t ALTER a TYPE BIGINT, ALTER b TYPE TEXT USING 'b' || b", true},
		{"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", true},
		{"ALTER TYPE size RENAME VALUE 's' TO 'small'", true},
		{"ALTER TYPE pair ADD ATTRIBUTE more INT", true},
		{"ALTER TABLE t ALTER r TYPE regtype", true},
		{"DELETE FROM t WHERE b IS NULL; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b)", true},
	} {
		m.exec(step.ddl)
		if i%2 == 0 && i < 10 {
			m.exec(fmt.Sprintf("INSERT INTO t (id) VALUES (%d)", 10+i))
		}
		require.Equal(m.t, step.copied, strings.Contains(m.once(), "copied again"), step.ddl)
		m.equal("t")
	}

	m.sql("ALTER TABLE m.t ADD PARTITION FIELD a")
	m.exec("UPDATE t SET a = 1")
	m.once()
	m.equal("t")
	m.exec("ALTER TABLE t DROP a")
	require.Regexp(m.t, "m.t cannot take the columns .* partitioned by column a; run DROP PARTITION FIELD", m.mirror(1, "--once"))
	m.sql("ALTER TABLE m.t DROP PARTITION FIELD a; CALL system.rewrite_data_files(table => 'm.t', options => map('rewrite-all', 'true'))")
	m.once()
	m.equal("t")
}

func followsTables(m *mirrorUser) {
	m.exec("CREATE TABLE a (id INT PRIMARY KEY, v TEXT)", "INSERT INTO a VALUES (1, 'old')", "CREATE TABLE skipped (id INT PRIMARY KEY)")
	p := m.follow("--tables", "a|b")
	m.reaches(p, "a")
	m.exec("CREATE TABLE b (id INT PRIMARY KEY); INSERT INTO b VALUES (1)", "INSERT INTO b VALUES (2)", "ALTER TABLE a ADD quiet INT")
	m.reaches(p, "a", "b")
	m.exec("CREATE TABLE next (v TEXT, id INT PRIMARY KEY); INSERT INTO next VALUES ('new', 2); " +
		"ALTER TABLE a RENAME TO before; ALTER TABLE next RENAME TO a")
	m.reaches(p, "a")
	m.exec(`CREATE SCHEMA other; CREATE TABLE other."A" (id INT PRIMARY KEY); INSERT INTO other."A" VALUES (9)`,
		"INSERT INTO b VALUES (3)", "DROP TABLE b", "ALTER TABLE a DROP CONSTRAINT next_pkey")
	awaitLine(m.t, p, "public.b is no longer followed")
	awaitLine(m.t, p, "public.a is left out")
	awaitLine(m.t, p, "copied other.A")
	m.exec("UPDATE a SET v = 'unlogged'")
	stop(m.t, p)
	require.Equal(m.t, "3,9", m.sql("SELECT (SELECT count(*) FROM m.b), (FROM m.other_a)"))
	require.Contains(m.t, m.refused("FROM m.skipped"), "skipped")
	require.Len(m.t, m.sourceStatus(m.jobFile("--tables", "a|b")).Log.LeftOut, 1)
	require.Regexp(m.t, "m.a: DIFFERS\\s+it is no longer followed, since public.a is left out", m.mirror(1, "--verify"))
	m.exec("ALTER TABLE a ADD PRIMARY KEY (id)")
	require.Contains(m.t, m.mirror(0, "--verify"), "m.a: equal")
	require.Contains(m.t, m.mirror(0, "--verify", "--tables", "other.a"), "equals the database")
	require.NotContains(m.t, m.once("--tables", "a|b"), "copied")
	require.Contains(m.t, m.refused("FROM m.skipped"), "skipped")
}

func followsPartitions(m *mirrorUser) {
	m.exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT) PARTITION BY RANGE (id)",
		"CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)", "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)",
		"INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c')")
	for _, step := range []string{
		"SELECT 1", "UPDATE t SET id = 12 WHERE id = 2; CREATE TABLE later PARTITION OF t FOR VALUES FROM (20) TO (30)",
		"INSERT INTO later VALUES (21, 'd')", "ALTER TABLE t ADD n INT DEFAULT 5",
		"CREATE TABLE loaded (v TEXT, n INT, id INT PRIMARY KEY); INSERT INTO loaded VALUES ('e', 1, 31); " +
			"ALTER TABLE t ATTACH PARTITION loaded FOR VALUES FROM (30) TO (40)",
		"UPDATE t SET v = 'f' WHERE id = 31", "ALTER TABLE t DETACH PARTITION low", "TRUNCATE high",
		"ALTER TABLE t DETACH PARTITION loaded; UPDATE loaded SET v = 'g'; ALTER TABLE t ATTACH PARTITION loaded FOR VALUES FROM (30) TO (40)",
		"CREATE TABLE brief PARTITION OF t FOR VALUES FROM (40) TO (50); INSERT INTO t VALUES (41); DROP TABLE brief",
		"CREATE TABLE emptied PARTITION OF t FOR VALUES FROM (40) TO (50); INSERT INTO t VALUES (20), (42); TRUNCATE emptied",
	} {
		m.exec(step)
		require.False(m.t, strings.Contains(m.once(), "copied again") && strings.Contains(step, "later"), step)
		m.equal("t")
	}
}
