package main

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestLiveExample follows the steps in examples/live, with a kill between two sendings.
func TestLiveExample(t *testing.T) {
	dir := t.TempDir()
	serac := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "serac", append(args, "--warehouse", filepath.Join(dir, "warehouse"))...)
		cmd.Dir = dir
		return cmd
	}
	job, err := os.ReadFile("../../examples/live/readings.sql")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "readings.sql"), bytes.ReplaceAll(job, []byte(":8080"), []byte(":0")), 0o666))
	readings, err := os.ReadFile("../../examples/live/readings.jsonl")
	require.NoError(t, err)

	send := func(stop syscall.Signal) (answer string, status int) {
		running := serac("run", "readings.sql")
		log, err := running.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, running.Start())
		var url string
		for lines := bufio.NewScanner(log); url == ""; {
			require.True(t, lines.Scan(), "the job ended before it listened")
			_, url, _ = strings.Cut(lines.Text(), "listening on ")
		}
		request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(readings))
		require.NoError(t, err)
		request.Header.Set("Idempotency-Key", "first")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.NoError(t, running.Process.Signal(stop))
		_, _ = io.Copy(io.Discard, log)
		_ = running.Wait() // the status is returned
		return string(body), running.ProcessState.ExitCode()
	}
	answer, _ := send(syscall.SIGKILL)
	require.Contains(t, answer, `{"accepted":4,"rejected":1,"first_reason":"line 4: celsius: \"cold\"`)
	answer, status := send(syscall.SIGTERM)
	require.Contains(t, answer, `"duplicate":true`)
	require.Zero(t, status)

	rows, err := serac("sql", "--format", "csv", "SELECT room, readings, average FROM home.temperatures ORDER BY ALL").Output()
	require.NoError(t, err)
	require.Equal(t, "room,readings,average\ncellar,1,11.5\nkitchen,2,20.5\n", string(rows))
}
