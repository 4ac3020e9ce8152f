package query

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheExamplesInTheDocsRun(t *testing.T) {
	page, err := os.ReadFile("../../docs/tables.md")
	require.NoError(t, err)
	c := newClient(t)
	for _, block := range strings.Split(string(page), "```sql\n")[1:] {
		sql, _, _ := strings.Cut(block, "```")
		c.run(sql)
	}
	c.want("SELECT count(*) FROM db.events.tag_monday", "0")
}
