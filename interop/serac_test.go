// Package interop tests the real binary against other programs: engines that read
// its tables, and the catalogs and stores that hold them. It uses none of Serac's
// packages. The tests are skipped unless SERAC_INTEROP is set; interop/run sets it.
package interop

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/interop/servers"
)

// binary is SERAC_BINARY if that is set, and otherwise built from the checkout.
var binary = os.Getenv("SERAC_BINARY")

func TestMain(m *testing.M) {
	if os.Getenv("SERAC_INTEROP") != "" && binary == "" {
		binary = servers.Project(".tools", "serac")
		if out, err := exec.Command("go", "build", "-o", binary, "serac/cmd/serac").CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "build serac: %v\n%s", err, out)
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

// user runs serac in a folder of their own, which has the default warehouse.
type user struct {
	t     *testing.T
	dir   string
	flags []string
	env   []string
}

func newUser(t *testing.T) *user {
	t.Helper()
	servers.Need(t)
	return &user{t: t, dir: t.TempDir()}
}

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

func (u *user) write(name, text string) {
	u.t.Helper()
	require.NoError(u.t, os.MkdirAll(filepath.Dir(u.path(name)), 0o777))
	require.NoError(u.t, os.WriteFile(u.path(name), []byte(text), 0o666))
}

func (u *user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, append(args, u.flags...)...)
	cmd.Dir, cmd.Env = u.dir, servers.Env(append(u.env, "TMPDIR="+u.dir)...)
	return cmd
}

// output returns a command's standard output. An error holds its standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return strings.TrimRight(string(out), "\n"), err
}

func (u *user) run(args ...string) string {
	u.t.Helper()
	out, err := output(u.command(args...))
	require.NoError(u.t, err, "serac %s", strings.Join(args, " "))
	return out
}

// sql runs statements, and returns the rows of the one query among them as CSV with no header.
func (u *user) sql(statements string) string {
	u.t.Helper()
	_, rows, _ := strings.Cut(u.run("sql", "--format", "csv", statements), "\n")
	return rows
}

// refused runs statements that must fail, and returns the message.
func (u *user) refused(statements string) string {
	u.t.Helper()
	_, err := output(u.command("sql", statements))
	require.Error(u.t, err, statements)
	return err.Error()
}
