package mysql

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"serac/internal/input/connector"
)

func TestBadOptions(t *testing.T) {
	for _, c := range [][3]string{
		{"url", "mysql://me:hunter2@db", "name the database"},
		{"url", "mysql://me:hunter2@db/shop?ssl-mode=maybe", "use ssl-mode=DISABLED"},
		{"url", "mysql://me:hunter2@db/shop?ssl-mod=REQUIRED", "its parameters may be"},
		{"url", "mysql://me:hunter2@db/shop?ssl-cert=a", "give both"},
		{"server-id", "0", "use a number from 1"},
		{"server-id", "5-4", "use a number from 1"},
	} {
		options := map[string]string{"connector": "mysql-cdc", "url": "mariadb://me:hunter2@db/shop"}
		options[c[0]] = c[1]
		_, _, err := connector.Table{Connector{}}.Configure(connector.Config{Mirror: true, Options: options})
		require.ErrorContains(t, err, c[2])
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSetsOfTransactions(t *testing.T) {
	id := uuid.MustParse("3e11fa47-71ca-11e1-9e33-c80aa9429562")
	for _, c := range []struct {
		before, after string
		next          gtid
	}{
		{"", id.String() + ":1", gtid{source: id, number: 1}},
		{id.String() + ":1-3:5:x:7", id.String() + ":1-5:x:7", gtid{source: id, number: 4}},
		{id.String() + ":1-3", id.String() + ":1-4", gtid{source: id, number: 4}},
		{"2-1-9,0-1-5", "0-7-6,2-1-9", gtid{maria: true, server: 7, number: 6}},
	} {
		before, err := parseGTIDs(c.before)
		require.NoError(t, err)
		set, _ := parseGTIDs(c.before)
		require.False(t, set.has(c.next))
		set.add(c.next)
		require.Equal(t, c.after, set.String())
		require.True(t, set.has(c.next) && set.covers(before) && !before.covers(set))
	}
}
