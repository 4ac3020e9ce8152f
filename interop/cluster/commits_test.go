package cluster

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// One writer ends many checkpoints before the other. Iceberg's older sink forgets its last files.
func TestWritersThatEndAtDifferentTimesLoseNoRow(t *testing.T) {
	const long = 300_000
	p := newTopic(t, 2)
	messages := make([]string, long)
	for i := range messages {
		messages[i] = fmt.Sprintf(`{"id":%d}`, i)
	}
	p.send(messages[:20]...)
	p.partitions = 1
	p.send(messages[20:]...)
	u := newUser(t, `SET 'execution.checkpointing.interval' = '200 ms';
CREATE TABLE ids (id BIGINT) WITH (`+p.options()+toTheEnd+`);
CREATE TABLE db.ids AS SELECT id FROM ids WHERE id % 4 < 2;
INSERT INTO db.ids SELECT id FROM ids WHERE id % 4 >= 2`)
	u.run(onFlink(t, "--parallelism", "2")...)
	require.Equal(t, []string{"n,ids", fmt.Sprint(long, ",", long)}, u.rows("SELECT count(*) AS n, count(DISTINCT id) AS ids FROM db.ids"))
}
