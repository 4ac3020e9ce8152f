package interop

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/stretchr/testify/require"
)

// loggedTypes has a type, a value of it, and how a mirror spells that.
var loggedTypes = [][3]string{
	{"TINYINT", "-128", "-128"}, {"TINYINT UNSIGNED", "255", "255"}, {"BOOLEAN", "2", "2"}, {"SMALLINT", "-3", "-3"},
	{"SMALLINT UNSIGNED", "65535", "65535"}, {"MEDIUMINT", "-8388608", "-8388608"}, {"MEDIUMINT UNSIGNED", "16777215", "16777215"},
	{"INT", "-2147483648", "-2147483648"}, {"INT UNSIGNED", "4294967295", "4294967295"}, {"INT(5) ZEROFILL", "7", "7"},
	{"BIGINT", "-9223372036854775808", "-9223372036854775808"}, {"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"},
	{"DECIMAL(38,2)", "-123456789012345678901234567890123456.78", "-123456789012345678901234567890123456.78"},
	{"DECIMAL(65,30)", "-1000000000.000000001", "-1000000000.000000001000000000000000000000"}, {"DECIMAL(4,4)", "-0.05", "-.0500"},
	{"DECIMAL(40,0) ZEROFILL", "12", "12"}, {"DECIMAL(50,9)", "0", "0.000000000"},
	{"FLOAT", "1.2345678", "1.2345678"}, {"FLOAT", "3.402823466e38", "3.4028235e+38"}, {"FLOAT(7,2)", "0.1", "0.1"},
	{"DOUBLE", "0.30000000000000004", "0.30000000000000004"}, {"DOUBLE", "-5e-324", "-5e-324"},
	{"BIT(1)", "1", "true"}, {"BIT(10)", "513", "513"}, {"BIT(64)", "18446744073709551615", "18446744073709551615"},
	{"YEAR", "2155", "2155"}, {"YEAR", "0", "0"}, {"DATE", "'1000-01-01'", "1000-01-01"}, {"DATE", "'0000-00-00'", "null"},
	{"DATETIME", "'9999-12-31 23:59:59'", "9999-12-31 23:59:59"}, {"DATETIME(1)", "'2026-03-29 02:30:00.5'", "2026-03-29 02:30:00.5"},
	{"DATETIME(6)", "'1969-12-31 23:59:59.000001'", "1969-12-31 23:59:59.000001"}, {"DATETIME", "'2026-00-10'", "null"},
	{"TIMESTAMP(3) NULL", "'2026-01-01 09:00:00.012'", "2026-01-01 00:00:00.012+00"}, {"TIMESTAMP NULL", "0", "null"},
	{"TIME", "'-838:59:59'", "-838:59:59"}, {"TIME(2)", "'-00:00:00.01'", "-00:00:00.01"}, {"TIME(3)", "'-01:02:03.4'", "-01:02:03.400"},
	{"TIME(6)", "'100:00:00.000001'", "100:00:00.000001"},
	{"CHAR(3)", "'a '", "a"}, {"CHAR(255)", "'😀'", "😀"}, {"VARCHAR(300)", `'a\tb\\N "é" '`, `a	b\N "é" `}, {"VARCHAR(3)", "''", ""},
	{"TINYTEXT", `'\\N'`, `\N`}, {"MEDIUMTEXT CHARACTER SET latin1", "x'80e981'", "€é\u0081"}, {"TEXT CHARACTER SET utf8mb3", "'é'", "é"},
	{"CHAR(4) CHARACTER SET utf16", "'😀 '", "😀"}, {"CHAR(4) CHARACTER SET utf32", "'é'", "é"}, {"TEXT CHARACTER SET cp932", "'表'", "表"},
	{"TEXT CHARACTER SET gbk", "'汉'", "汉"}, {"TEXT CHARACTER SET cp1251", "'я'", "я"},
	{"BINARY(4)", "x'005c'", `\x00\x5C\x00\x00`}, {"VARBINARY(4)", "x'ff00'", `\xFF\x00`}, {"LONGBLOB", "''", ""},
	{`ENUM('a', 'it''s, \\ (so)')`, "2", `it's, \ (so)`}, {"ENUM('é') CHARACTER SET latin1", "1", "é"}, {"ENUM('a')", "'wrong'", ""},
	{"SET('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i')", "'i,a'", "a,i"}, {"JSON", `'{"a": [1, null]}'`, `{"a": [1, null]}`},
	{"POINT", "point(0, 0)", `\x00\x00\x00\x00\x01\x01` + strings.Repeat(`\x00`, 19)},
	{"INT AS (id * 0 + 5) STORED", "DEFAULT", "5"}, {"INT AS (id * 0 + 6) VIRTUAL", "DEFAULT", "6"}, {"INT INVISIBLE", "7", "7"},
}

var mariaTypes = [][3]string{
	{"UUID", "'123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000"},
	{"UUID", "'018f4567-e89b-72d3-a456-426614170000'", "018f4567-e89b-72d3-a456-426614170000"},
	{"INET6", "'2001:db8::'", "2001:db8::"}, {"INET6", "'::ffff:10.0.0.1'", "::ffff:10.0.0.1"}, {"INET4", "'10.0.0.0'", "10.0.0.0"},
}

func mapsLoggedTypes(m *binlogUser) {
	values := loggedTypes
	if m.maria {
		values = append(mariaTypes, values...)
	}
	var names, columns, literals, texts, want []string
	for i, v := range values {
		names, columns, literals = append(names, fmt.Sprint("c", i)), append(columns, fmt.Sprintf("c%d %s", i, v[0])), append(literals, v[1])
		texts, want = append(texts, fmt.Sprintf("coalesce(c%d::VARCHAR, 'null')", i)), append(want, "'"+strings.ReplaceAll(v[2], "'", "''")+"'")
	}
	insert := func(id int) {
		m.apart("SET sql_mode = ''",
			fmt.Sprintf("INSERT INTO t (id, %s) VALUES (%d, %s)", strings.Join(names, ", "), id, strings.Join(literals, ", ")))
	}
	// With no key, a row that was copied is found only if the log spells each value the same.
	m.exec("CREATE TABLE t (id INT, "+strings.Join(columns, ", ")+")", "CREATE TABLE noise (doc JSON, f FLOAT, d DOUBLE, n DECIMAL(45, 11))",
		"CREATE TABLE odd (v TEXT CHARACTER SET swe7)")
	insert(1)
	insert(2)
	said := m.once()
	require.Contains(m.t, said, "a date with a zero year, month or day is stored as NULL")
	require.Contains(m.t, said, "`odd` CONVERT TO CHARACTER SET utf8mb4")
	insert(3)
	m.exec("DELETE FROM t WHERE id = 2", "INSERT INTO t (id) VALUES (4)", "INSERT INTO noise VALUES "+noise(m.maria))
	require.NotContains(m.t, m.once(), "copied")
	require.Empty(m.t, m.sql(fmt.Sprintf("FROM (SELECT id, unnest([%s]) AS got, unnest([%s]) AS want FROM m.t WHERE id < 4) WHERE got <> want",
		strings.Join(texts, ", "), strings.Join(want, ", "))))
	require.Equal(m.t, "1\n3\n4", m.sql("SELECT id FROM m.t ORDER BY id"))
	require.Contains(m.t, m.mirror(0, "--verify"), "m.noise: equal")
}

// noise is rows of numbers of every size, and documents with every kind of value.
func noise(maria bool) string {
	documents := []string{
		`'{"b": {}, "aa": [[], true, false, 32768, -32769, 4294967296, 18446744073709551615, -0.0, 1.0], "": "\\u0001\\u001f\\u007f\\"/é\\n"}'`,
		"json_array(repeat('x', 70000), 70000, -70000, json_object('k', repeat('y', 70000), 'n', 1))", `'"text"'`, "'null'", "'1e15'",
		"json_array(1.50, -0.001, DATE '2026-01-02', TIME '-100:02:03.5', TIMESTAMP '2026-01-02 03:04:05.06', 1234567890123456.7e0)",
	}
	if !maria {
		documents = append(documents, "json_array(x'00ff', CAST(repeat('z', 57) AS BINARY), CAST(repeat('z', 130) AS BINARY))")
	}
	random, rows := rand.New(rand.NewPCG(*seed, 16)), []string(nil)
	for i := range 600 {
		size := math.Pow10(i%60 - 30)
		d := (random.Float64() - 0.5) * size
		documents = append(documents, fmt.Sprintf("json_array(%.16e, %.1e, %.16e)", d, size, math.Float64frombits(random.Uint64()>>2)))
		rows = append(rows, fmt.Sprintf("(%s, %.16e, %[2]e, %.11[2]f)", documents[i], d))
	}
	return strings.Join(rows, ", ")
}
