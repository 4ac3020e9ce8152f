package servers

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Postgres starts PostgreSQL and returns its HOST:PORT. The database and the
// user are both named postgres, and the password is Secret.
func Postgres(t testing.TB) string {
	t.Helper()
	// Not t.TempDir, whose parent the server's user could not enter.
	dir, err := os.MkdirTemp("", "postgres")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte(Secret), 0o644))
	var account *syscall.Credential
	if os.Geteuid() == 0 { // it refuses to run as root
		const nobody = 65534
		account = &syscall.Credential{Uid: nobody, Gid: nobody}
		require.NoError(t, os.Chown(dir, nobody, nobody))
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(Tool(t, "postgresql", "bin", name), args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, Env(), &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	out, err := command("initdb", "--pgdata=data", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale", "--encoding=UTF8").CombinedOutput()
	require.NoError(t, err, "%s", out)
	port := FreePort(t)
	p := Start(t, command("postgres", "-D", "data", "-h", Loopback, "-p", port, "-k", "", "-c", "fsync=off"))
	t.Cleanup(func() { // its children are in groups of their own, and only a shutdown frees its shared memory
		p.Signal(syscall.SIGQUIT)
		p.Wait()
	})
	p.Await(t, func() error { return command("pg_isready", "-h", Loopback, "-p", port, "-U", "postgres").Run() })
	return Loopback + ":" + port
}
