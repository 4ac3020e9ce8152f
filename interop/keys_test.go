package interop

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

// keyedJob replaces rows by position deletes and by deletion vectors, across partitions, and around Spark's own compaction.
func keyedJob(e engines) {
	job, input := "CREATE TABLE s (id INT, part STRING, v INT) WITH ('connector' = 'filesystem', 'path' = 'keys.csv');", "id,part,v\n"
	versions := []int{2, 3}
	for _, version := range versions {
		job += fmt.Sprintf(`CREATE TABLE db.keyed%d (PRIMARY KEY (id) NOT ENFORCED) PARTITIONED BY (part)
			TBLPROPERTIES ('format-version' = '%[1]d') AS FROM s;`, version)
	}
	e.write("keys.sql", job)
	for i, s := range []step{
		{"1,a,1\n2,a,1\n3,a,1\n4,b,1\n2,a,2\n", "1,a,1 2,a,2 3,a,1 4,b,1"},
		{"1,b,3\n5,a,3\n", "1,b,3 2,a,2 3,a,1 4,b,1 5,a,3"},
		{"3,a,4\n4,b,4\n", "1,b,3 2,a,2 3,a,4 4,b,4 5,a,3"},
		{"2,c,5\n", "1,b,3 2,c,5 3,a,4 4,b,4 5,a,3"},
	} {
		input += s.change
		e.write("keys.csv", input)
		e.run("run", "keys.sql")
		for _, version := range versions {
			table := fmt.Sprint("db.keyed", version)
			e.agree("SELECT id, part, v FROM "+table+" ORDER BY id", s.rows)
			if i == 2 {
				e.agree("SELECT content, count(*) > 0 FROM "+table+".files GROUP BY content ORDER BY content", "0,true 1,true")
				e.inSpark("CALL system.rewrite_data_files(table => '" + table + "', options => map('rewrite-all', 'true'))")
			}
		}
	}
	require.Contains(e.t, e.spark.SQL(e.t, "SHOW TBLPROPERTIES db.keyed2"), "identifier-fields,[id]")
}
