package tablesql

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFunctions(t *testing.T) {
	c := newClient(t)
	c.run(`CREATE VIEW t AS FROM (VALUES (1, 10, 'a'), (2, 30, 'a'), (3, 20, 'b')) AS v(k, x, s);
		CREATE FUNCTION net(gross, rate) AS gross / (1 + rate);
		CREATE TEMPORARY FUNCTION twice(x) AS x + x;
		CREATE FUNCTION total(x) AS sum(twice(x))`)
	for _, test := range [][3]string{
		{"", "SELECT net(100 + 20, 0.5 - 0.3) * 2, twice(twice(x)), `Twice`(k) FROM t WHERE k = 1", "200.0,40,2"},
		{"", "SELECT total(x) FROM t", "120"},
		{"", "WITH net(a) AS (SELECT 1) SELECT twice(a) + b FROM net, (SELECT 3) AS twice(b)", "5"},
		{"(a STRING, b INT) RETURNS BIGINT COMMENT 'c' RETURN a || b", "SELECT f(1, 2.6) + 1, typeof(f(0, 0))", "14,BIGINT"},
		{"(l, n) AS list_transform(l, lambda x, i: x + n + i)", "SELECT f([1], x)[1] FROM t WHERE k = 1", "12"},
		{"(x, n) AS [x + n FOR x IN x IF x > 1]", "SELECT f([1, 2], x) FROM t WHERE k = 1", "[12]"},
		{"(n) AS (SELECT max(x) FROM t WHERE k = n + 1)", "SELECT sum(f(k)), f(max(k) - 2) FROM t", "50,30"},
		{"(n) RETURN SELECT count(*) FROM t WHERE x > n", "SELECT f(f(x) * 10) FROM t WHERE k = 1", "1"},
		{"(day, year) AS extract(year FROM day + INTERVAL '1' day + INTERVAL (year) year)", "SELECT f(DATE '2025-12-31', 2)", "2028"},
		{"(a, r) AS {a: a}.a + r.a + struct_pack(a := a).a + len('a')", "SELECT f(1, {a: 10})", "13"},
		{"(s) AS s.upper() || trim('x' FROM s) || (current_date IS NULL)", "SELECT f('xa')", "XAafalse"},
		{"(a, b) AS a > twice(b)", "FROM t MATCH_RECOGNIZE (ORDER BY k MEASURES total(B.x) AS n PATTERN (A B) DEFINE B AS f(B.x, A.x))", "60"},
	} {
		if test[0] != "" {
			c.run("CREATE OR REPLACE FUNCTION f" + test[0])
		}
		c.want(test[1], test[2])
	}
	c.want("CREATE FUNCTION IF NOT EXISTS twice(x) AS 0; DROP FUNCTION net; DROP FUNCTION IF EXISTS net; SELECT twice(2)", "4")
	for _, test := range [][2]string{
		{"SELECT net(1, 2)", "net does not exist"},
		{"DROP FUNCTION net", "function net does not exist"},
		{"SELECT 1,\ntwice(1, 2)", "line 2: twice(x) takes 1 argument, and this gives it 2"},
		{"SELECT twice(\n\n  y) FROM t", "line 3: Referenced column \"y\""},
		{"SELECT twice(random())", "would not be drawn just once"},
		{"SELECT total(x) OVER () FROM t", "OVER cannot follow a call of total"},
		{"CREATE FUNCTION twice(x) AS x", "already exists"},
		{"CREATE OR REPLACE FUNCTION twice(x) AS twice(x)", "cannot call itself"},
		{"CREATE FUNCTION g(rate) AS\n rat + 1", "line 2: rat is not among the parameters of g"},
		{"SELECT g(1)", "g does not exist"},
		{"CREATE FUNCTION g(x) AS h(x)", "h does not exist"},
		{"CREATE FUNCTION g(x) AS sum(x) + (SELECT x)", "both an aggregate and a subquery"},
		{"CREATE FUNCTION upper(x) AS x", "upper is built in"},
		{"CREATE FUNCTION coalesce(x) AS x", "coalesce is built in"},
		{"CREATE FUNCTION decimal(x) AS x", "a meaning of its own"},
		{"CREATE FUNCTION count_char AS 'com.example.CountChar'", "write it in SQL, as in CREATE FUNCTION count_char(a, b) AS a + b"},
		{`CREATE FUNCTION g(x) AS twice(twice(twice(twice(twice(x))))); SELECT g(g(g(g(1))))`, "over 1 MiB"},
	} {
		require.ErrorContains(t, c.try(test[0]), test[1], test[0])
	}
}
