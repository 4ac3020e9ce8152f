package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// terminal is `serac sql` on a pseudo-terminal.
type terminal struct {
	t      *testing.T
	tty    *os.File
	cmd    *exec.Cmd
	unread string
}

func startShell(t *testing.T, dir string) *terminal {
	cmd := exec.Command("serac", "sql", "--warehouse", filepath.Join(dir, "warehouse")) // TestMain puts it on PATH
	cmd.Env = append(os.Environ(), "TERM=xterm", "SERAC_HISTORY="+filepath.Join(dir, "history"), `VISUAL=printf 'SELECT 6 * 9 AS edited;' >`)
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 200})
	require.NoError(t, err)
	// A shell that stops answering is ended, which fails the read that waits for it.
	watchdog := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = cmd.Process.Kill() // it has ended, unless the test failed
		require.NoError(t, tty.Close())
	})
	term := &terminal{t: t, tty: tty, cmd: cmd}
	term.press("", "serac> ")
	return term
}

// press types keys, and waits for each text in turn.
func (term *terminal) press(keys string, texts ...string) {
	term.t.Helper()
	_, err := term.tty.WriteString(keys)
	require.NoError(term.t, err)
	for _, text := range texts {
		for chunk := make([]byte, 4096); !strings.Contains(term.unread, text); {
			n, err := term.tty.Read(chunk)
			require.NoError(term.t, err, "waiting for %q after %q", text, term.unread)
			term.unread += string(chunk[:n])
		}
		_, term.unread, _ = strings.Cut(term.unread, text)
	}
}

func TestShell(t *testing.T) {
	const prompt, up, interrupt, end = "serac> ", "\x1b[A", "\x03", "\x04"
	dir := t.TempDir()
	term := startShell(t, dir)
	term.press("CREATE TABLE shop.sales AS -- two lines\r", "   ... ")
	term.press("SELECT '東京' AS city, 6 * 7 AS total;\r", "created table shop.sales", prompt)
	term.press("SELECT * FROM sh\tsa\t;\r", "東京", "42", prompt)
	term.press("SELECT nothing;\r", "error: ", "^", prompt)

	term.press("SELECT count(*) FROM range(1000000000000000) t(i) WHERE hash(i) = 1;\r", "running for")
	term.press(interrupt, "cancelled", prompt)
	term.press("DROP TABLE shop.sales\r", "   ... ")
	term.press("PURGE", "PURGE") // the editor shows its prompt a moment before it takes Ctrl-C as a key
	term.press(interrupt, "^C", prompt)
	term.press("\\e\r", "54", prompt)
	term.press("CREATE CATALOG c WITH ('type' = 'rest', 'token' = 'hunter2');\r", "error: ", prompt)
	term.press("\\format json\r", "\n", prompt)
	term.press("SELECT total FROM shop.sales;\r", `{"total":42}`, prompt)
	term.press(end)
	require.NoError(t, term.cmd.Wait())

	saved, err := os.ReadFile(filepath.Join(dir, "history"))
	require.NoError(t, err)
	require.Contains(t, string(saved), "CREATE TABLE shop.sales AS SELECT '東京'")
	require.NotContains(t, string(saved), "hunter2")
	term = startShell(t, dir)
	term.press(up+"\r", "42", prompt)
	term.press("quit\r")
	require.NoError(t, term.cmd.Wait())
}
