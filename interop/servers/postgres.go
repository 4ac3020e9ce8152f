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
// user are both named postgres, and the password is Secret. Flags go to the server.
func Postgres(t testing.TB, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte(Secret), 0o600))
	command := func(name string, args ...string) *exec.Cmd {
		words := append([]string{Tool(t, "postgresql", "bin", name)}, args...)
		// It refuses to run as root. Under another id in a user namespace, it can still read a checkout that only root can.
		if os.Geteuid() == 0 {
			words = append([]string{"unshare", "--map-user=65534", "--map-group=65534"}, words...)
		}
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Dir, cmd.Env = dir, Env()
		return cmd
	}
	out, err := command("initdb", "--pgdata=data", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync",
		"--no-locale", "--encoding=UTF8").CombinedOutput()
	require.NoError(t, err, "%s", out)
	port := FreePort(t)
	flags = append([]string{"-D", "data", "-h", Loopback, "-p", port, "-k", "", "-c", "fsync=off"}, flags...)
	p := Start(t, command("postgres", flags...))
	t.Cleanup(func() { // its children are in groups of their own, and only a shutdown frees its shared memory
		p.Signal(syscall.SIGQUIT)
		p.Wait()
	})
	p.Await(t, func() error { return command("pg_isready", "-h", Loopback, "-p", port, "-U", "postgres").Run() })
	return Loopback + ":" + port
}
