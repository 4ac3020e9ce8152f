package querygen

// expressions is the grammar of what stands in a SELECT whose input has the alias w.
var expressions = map[string][]string{
	"int": {
		"w.v", "v", "v", "p.a", "w.p.a", "v.abs()", "p.tag.length()", "coalesce(v, 0)", "v % 3", "($int + $int)", "TRY_CAST(x AS INT)",
		"CASE WHEN $condition THEN $int ELSE 2 END", "list_sum([v, 1].list_transform(lambda e: e * p.a))",
		"(SELECT sum(weight) FROM dim i WHERE i.k = w.k)", "(SELECT max(weight + w.v) FROM dim)",
	},
	"text": {
		"w.k", "w.k", "w.k", "w.k.upper()", "x.upper()", "p.tag", "p.tag.upper().lower()", "coalesce(w.k, '-')", "(v > 4)::VARCHAR",
		"(SELECT min(i.g) FROM dim i WHERE i.weight = v)",
	},
	"condition": {
		"$int > 1", "$int <> 5", "$text = 'a'", "$text IS NOT NULL", "($condition OR $condition)", "w.k IN (SELECT k FROM dim)",
		"NOT EXISTS (SELECT 1 FROM dim i WHERE i.weight = w.v)", "x.starts_with('1')",
	},
	"where": {"", "", " WHERE $condition", " WHERE $condition AND $condition"},
	"aggregate": {
		"count(*)", "count(*)", "sum($int)", "sum($int)", "count($text)", "min($int)", "max($int)", "v.sum()", "round(avg($int) * 7 + 0.123)",
		"count(DISTINCT $text)", "sum(DISTINCT $int)", "count(*) FILTER (WHERE $condition)", "arg_max(v, v)", "bit_xor($int)",
		"($aggregate + $aggregate)", "($aggregate + $aggregate)", "median($int) * 2", "list($int ORDER BY v, w.k, x, p)[1]",
		"$borrowed", "count(DISTINCT w)", "(SELECT sum(weight) FROM dim)", "length(min(w.k COLLATE NOCASE))",
	},
	// These stand in a subquery, and yet aggregate the outer rows.
	"borrowed": {
		"(SELECT sum(v))", "(SELECT count(w.k))", "(SELECT max(v))", "(SELECT count(DISTINCT x))", "(SELECT v.sum())",
		"(SELECT n FROM (SELECT sum(w.v) AS n))", "(SELECT sum(v) FROM dim i WHERE i.weight = 7)", "(SELECT list_sum(max(v, 2)))",
	},
	// These fail unless the rows have passed a gate.
	"failing": {
		"sum(CAST(x AS INT))", "max(x::INT + v)", "sum(x::INT) + min(x::INT * 2)", "count(*) FILTER (WHERE x::INT > 1)",
		"count(DISTINCT x::INT)", "sum(x::INT) + $aggregate", "median(x::INT) * 2",
	},
	"gate": {
		" WHERE w.g = 'n'", " WHERE w.g = 'n' AND $condition", " WHERE w.g IN (SELECT g FROM dim)", " JOIN dim d ON d.g = w.g AND d.weight < 3",
		" SEMI JOIN dim d USING (g)", " WHERE w.g = 'n' OR w.window_end < w.window_start", " WHERE x.regexp_full_match('[0-9]')",
	},
	"lookup": {
		"", "", "", "", " JOIN dim d ON d.k = w.k", " LEFT JOIN dim d USING (k)", " ANTI JOIN dim d ON d.weight = w.v", ", dim d",
		", LATERAL (SELECT unnest([1, w.v]) AS n) d",
	},
	"having": {"", "", "", " HAVING $aggregate > 1"},
	"order":  {"", "", "", "", " ORDER BY v"},
	"setop":  {"UNION ALL", "UNION ALL", "UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL", "UNION ALL BY NAME"},
}
