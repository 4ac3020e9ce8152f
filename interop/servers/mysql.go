package servers

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The user of MySQL and of MariaDB is admin, with every right, and the password is Secret.
const makeAdmin = "SET sql_log_bin = 0;\nCREATE USER admin IDENTIFIED BY '" + Secret + "';\nGRANT ALL ON *.* TO admin WITH GRANT OPTION;\n"

// smallServer has what both need for a fast start in a temporary folder.
func smallServer(dir string) []string {
	flags := []string{
		"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--innodb-use-native-aio=0", "--innodb-doublewrite=0",
		"--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync", "--sync-binlog=0", "--skip-name-resolve",
		"--secure-file-priv=" + dir, "--character-set-server=utf8mb4", "--collation-server=utf8mb4_general_ci",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return flags
}

// serve has a server listen, and returns its HOST:PORT. Its id is its port.
func serve(t testing.TB, cmd *exec.Cmd, dir string, flags ...string) string {
	port, script := FreePort(t), filepath.Join(dir, "admin.sql")
	require.NoError(t, os.WriteFile(script, []byte(makeAdmin), 0o600))
	cmd.Args = append(cmd.Args, "--bind-address="+Loopback, "--port="+port, "--socket=socket", "--init-file="+script,
		"--server-id="+port, "--log-bin=binlog", "--relay-log=relay")
	cmd.Args = append(cmd.Args, flags...)
	p := Start(t, cmd)
	p.Await(t, func() error {
		if !strings.Contains(p.Output(), "ready for connections") {
			return errors.New("it has not said that it is ready")
		}
		return nil
	})
	return Loopback + ":" + port
}

// MySQL starts a server that logs rows with GTIDs. Flags go to the server.
func MySQL(t testing.TB, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	command := func(more ...string) *exec.Cmd {
		cmd := exec.Command(Tool(t, "mysql", "bin", "mysqld"), append(smallServer(dir), more...)...)
		cmd.Args = append(cmd.Args, "--performance-schema=0", "--mysqlx=0", "--innodb-redo-log-capacity=32M")
		cmd.Dir, cmd.Env = dir, Env()
		return cmd
	}
	out, err := command("--initialize-insecure").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return serve(t, command("--gtid-mode=ON", "--enforce-gtid-consistency=ON"), dir, flags...)
}

// MariaDB starts a server that logs rows. Flags go to the server.
func MariaDB(t testing.TB, flags ...string) string {
	t.Helper()
	dir, share := t.TempDir(), Tool(t, "mariadb", "usr", "share", "mysql")
	libraries, err := filepath.Glob(Tool(t, "mariadb", "usr", "lib", "*-linux-gnu"))
	require.NoError(t, err)
	command := func(more ...string) *exec.Cmd {
		cmd := exec.Command(Tool(t, "mariadb", "usr", "sbin", "mariadbd"), append(smallServer(dir), more...)...)
		cmd.Args = append(cmd.Args, "--basedir="+Tool(t, "mariadb", "usr"), "--lc-messages-dir="+share, "--innodb-log-file-size=32M")
		cmd.Dir, cmd.Env = dir, Env("LD_LIBRARY_PATH="+strings.Join(libraries, ":"))
		return cmd
	}
	tables, err := os.ReadFile(filepath.Join(share, "mysql_system_tables.sql"))
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
	bootstrap := command("--bootstrap")
	bootstrap.Stdin = strings.NewReader("CREATE DATABASE mysql;\nUSE mysql;\n" + string(tables))
	out, err := bootstrap.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return serve(t, command("--binlog-format=ROW", "--log-slave-updates"), dir, flags...)
}
