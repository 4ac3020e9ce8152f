package servers

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// SparkSession is Spark with Iceberg's runtime, in one JVM.
type SparkSession struct {
	PID        int
	statements io.Writer
	answers    *bufio.Scanner
}

// SparkFullSpeed is a setting that leaves the JVM its optimising compiler, for timed runs.
const SparkFullSpeed = "interop.full-speed=true"

// Spark starts a session with more settings, each as KEY=VALUE. It does not wait for it.
func Spark(t testing.TB, settings ...string) *SparkSession {
	t.Helper()
	cmd := sparkJava(t, settings, Project("interop", "java", "SparkLines.java"))
	statements, err := cmd.StdinPipe()
	require.NoError(t, err)
	answers, theirs, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, answers.Close()) })
	cmd.Stdout = theirs
	Start(t, cmd)
	require.NoError(t, theirs.Close())
	return &SparkSession{cmd.Process.Pid, statements, bufio.NewScanner(answers)}
}

// SparkConnect starts a Spark Connect server that has Iceberg's runtime and no catalog, and returns its address.
func SparkConnect(t testing.TB, jars ...string) string {
	t.Helper()
	port := FreePort(t)
	settings := []string{"spark.connect.grpc.binding.address=" + Loopback, "spark.connect.grpc.binding.port=" + port}
	Start(t, sparkJava(t, settings, "org.apache.spark.sql.connect.service.SparkConnectServer", jars...)).Await(t, Listening(Loopback+":"+port))
	return "sc://" + Loopback + ":" + port
}

func sparkJava(t testing.TB, settings []string, main string, jars ...string) *exec.Cmd {
	jars = append([]string{Tool(t, "spark", "jars", "*"), Tool(t, "spark", "iceberg", "*"), Project(".tools", "sparkkafka", "jars", "*")},
		jars...)
	args := []string{"-cp", strings.Join(jars, ":")}
	for _, pkg := range []string{"java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"} {
		args = append(args, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	for _, setting := range append([]string{
		"spark.master=local[1]", "spark.app.name=interop", "spark.ui.enabled=false",
		"spark.driver.host=" + Loopback, "spark.driver.bindAddress=" + Loopback,
		"spark.sql.session.timeZone=UTC", "spark.sql.shuffle.partitions=1",
		// Generating code costs more than it saves on a few rows.
		"spark.sql.codegen.wholeStage=false", "spark.sql.adaptive.enabled=false",
		"spark.sql.extensions=org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
	}, settings...) {
		args = append(args, "-D"+setting)
	}
	cmd := Java(t, append(args, main)...)
	if slices.Contains(settings, SparkFullSpeed) {
		atFullSpeed(cmd)
	}
	return cmd
}

// SQL runs statements, separated by semicolons, and returns the rows of the last,
// with commas between values and nothing for NULL.
func (s *SparkSession) SQL(t testing.TB, statements string) (rows string) {
	t.Helper()
	for statement := range strings.SplitSeq(statements, ";") {
		var err error
		rows, err = s.Try(statement)
		require.NoError(t, err, "Spark: %s", statement)
	}
	return rows
}

// Try runs one statement that may fail.
func (s *SparkSession) Try(statement string) (string, error) {
	if _, err := fmt.Fprintln(s.statements, strings.ReplaceAll(statement, "\n", " ")); err != nil {
		return "", err
	}
	var rows []string
	for s.answers.Scan() {
		switch kind, text, _ := strings.Cut(s.answers.Text(), " "); kind {
		case "row":
			rows = append(rows, text)
		case "done":
			return strings.Join(rows, "\n"), nil
		default:
			return "", errors.New(text)
		}
	}
	return "", errors.New("the JVM has ended")
}
