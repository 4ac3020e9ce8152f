package interop

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

func namesMissingGrants(m *binlogUser) {
	m.exec("CREATE USER reader IDENTIFIED BY '"+servers.Secret+"'", "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)",
		"CREATE TABLE child (id INT, CONSTRAINT up FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)")
	m.url = strings.Replace(m.url, "admin:", "reader:", 1)
	file := m.jobFile()
	checked, ran := m.says(1, "check", file), m.mirror(1, "--once")
	for _, right := range []string{"REPLICATION CLIENT ON *.*", "REPLICATION SLAVE ON *.*", "SELECT ON `" + m.schema + "`.*"} {
		mend := "GRANT " + right + " TO 'reader'@'%'"
		require.Contains(m.t, checked, mend)
		require.Contains(m.t, ran, mend)
		m.exec(mend)
	}
	if !m.maria {
		mend := "GRANT LOCK TABLES ON `" + m.schema + "`.* TO 'reader'@'%'"
		require.Contains(m.t, m.says(0, "check", file), mend)
		m.exec(mend)
	}
	require.Contains(m.t, m.once(), "`child` DROP FOREIGN KEY `up`")
	m.equal("t", "child")
	require.Len(m.t, m.sourceStatus(file).Log.LeftOut, 1)

	plain := m.url
	m.url = plain + "?ssl-mode=VERIFY_IDENTITY"
	require.Contains(m.t, m.mirror(1, "--once"), "certificate is not trusted")
	for _, parameters := range []string{"ssl-mode=VERIFY_IDENTITY&ssl-ca=", "ssl-ca=", "sslMode=DISABLED&ssl-ca="} {
		m.url = plain + "?" + parameters + m.certificate
		m.run("check", m.jobFile())
	}
	m.url = strings.Replace(plain, servers.Secret, "wrong-horse", 1)
	said := m.mirror(1, "--once")
	require.Contains(m.t, said, "Access denied")
	require.NotContains(m.t, said, "wrong-horse")
}

func namesWrongSettings(m *binlogUser) {
	m.exec("CREATE TABLE t (id INT PRIMARY KEY, body TEXT)", "CREATE TABLE moods (mood ENUM('?', '😀'), moods SET('é', '😀'))",
		"SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL")
	mends := []string{"binlog_format = 'ROW'", "binlog_row_image = 'FULL'"}
	if !m.maria {
		m.exec("SET GLOBAL binlog_row_value_options = PARTIAL_JSON", "SET GLOBAL gtid_mode = ON_PERMISSIVE")
		mends = append(mends, "binlog_row_value_options = ''", "gtid_mode = ON")
	}
	said := m.says(1, "check", m.jobFile())
	for _, mend := range mends {
		require.Contains(m.t, said, m.either("SET PERSIST ", "SET GLOBAL ")+mend)
		m.exec("SET GLOBAL " + mend)
	}
	require.Contains(m.t, m.once(), "binlog_row_metadata = 'FULL'")
	m.exec("SET GLOBAL binlog_row_metadata = FULL")
	m.once()
	if m.maria {
		m.exec("SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10")
	}
	m.exec("SET GLOBAL binlog_checksum = NONE", "INSERT INTO moods VALUES ('😀', 'é,😀'), ('?', '')", "INSERT INTO t VALUES (1, 'gone')",
		"TRUNCATE TABLE t", "INSERT INTO t VALUES (2, repeat('x', 99)), (3, '')", "SET GLOBAL binlog_checksum = CRC32",
		"UPDATE t SET id = 4 WHERE id = 2")
	require.NotContains(m.t, m.once(), "copied")
	m.equal("t", "moods")
}

func failsOver(m *binlogUser, replica binlogServer) {
	primary := *m.mirrorUser
	m.exec("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE bag (n INT)")
	m.once()
	// The replica starts from here, so that it need not apply what the other stories wrote.
	start := m.ask("SELECT " + m.either("@@global.gtid_executed", "@@global.gtid_binlog_pos"))[0]
	admin := &mirrorUser{user: m.user, db: replica.open(m.t, "")}
	admin.exec(fmt.Sprintf("SET sql_log_bin = 0; CREATE DATABASE %s; CREATE TABLE %[1]s.t (id INT PRIMARY KEY); "+
		"CREATE TABLE %[1]s.bag (n INT); SET sql_log_bin = 1", m.schema))
	m.url, m.db = strings.Replace(m.url, m.address, replica.address, 1), replica.open(m.t, m.schema)
	require.Regexp(m.t, "another server.*--copy-again", m.mirror(1, "--once"))

	host, port, _ := strings.Cut(m.address, ":")
	source := fmt.Sprintf("SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'admin', SOURCE_PASSWORD = '%s'", host, port, servers.Secret)
	admin.exec(m.either("SET GLOBAL gtid_purged = '", "SET GLOBAL gtid_slave_pos = '")+start+"'",
		m.either("CHANGE REPLICATION SOURCE TO "+source+", SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1",
			"CHANGE MASTER TO "+strings.ReplaceAll(source, "SOURCE", "MASTER")+", MASTER_USE_GTID = slave_pos"), "START REPLICA")
	primary.exec("INSERT INTO t VALUES (1)", "INSERT INTO bag VALUES (1)")
	primary.once()
	primary.exec("INSERT INTO bag VALUES (2)")
	require.Eventually(m.t, func() bool { return len(m.ask("SELECT n FROM bag")) == 2 }, *patience, 20*time.Millisecond)
	m.exec("STOP REPLICA", "INSERT INTO bag VALUES (3)", "UPDATE t SET id = 2")
	require.NotContains(m.t, m.once(), "copied")
	m.equal("t", "bag")

	m.exec("INSERT INTO bag VALUES (4)", "FLUSH BINARY LOGS")
	require.Eventually(m.t, func() bool { // MariaDB keeps a file until its transactions are on disk
		m.exec("FLUSH ENGINE LOGS", "PURGE BINARY LOGS BEFORE now() + INTERVAL 1 DAY")
		rows, err := m.db.Query("SHOW BINARY LOGS")
		require.NoError(m.t, err)
		defer func() { require.NoError(m.t, rows.Close()) }()
		return rows.Next() && !rows.Next()
	}, *patience, 20*time.Millisecond)
	require.Regexp(m.t, "purged.*--copy-again", m.mirror(1, "--once"))
	m.once("--copy-again")
	m.equal("t", "bag")
}
