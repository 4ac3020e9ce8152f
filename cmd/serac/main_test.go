package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"serac": main})
}

// TestStories runs each story in testdata/script against the real program.
func TestStories(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PROJECT", root)
			env.Setenv("NEWLINE", "\n")
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("TZ", "America/Sao_Paulo") // the machine's zone must change nothing
			env.Setenv("SERAC_TESTDATA", os.Getenv("SERAC_TESTDATA"))
			return nil
		},
		Condition: func(condition string) (bool, error) {
			if condition != "testdata" {
				return false, errors.New("unknown condition")
			}
			return os.Getenv("SERAC_TESTDATA") != "", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": status, "append": appendFile, "replace": replace, "parquet": writeParquet, "numbered": numbered,
		},
	})
}

// status N COMMAND ARGS… runs a command that must exit with that status.
func status(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if exit := (*exec.ExitError)(nil); errors.As(ts.Exec(args[1], args[2:]...), &exit) {
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// append FROM TO adds one file to the end of another.
func appendFile(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(ts.ReadFile(args[1])+ts.ReadFile(args[0])), 0o644))
}

// numbered FROM TO writes the files in/FROM.jsonl to in/TO.jsonl, each with its number as t and k.
func numbered(ts *testscript.TestScript, _ bool, args []string) {
	var from, to int
	_, err := fmt.Sscan(args[0]+" "+args[1], &from, &to)
	ts.Check(errors.Join(err, os.MkdirAll(ts.MkAbs("in"), 0o777)))
	for n := from; n <= to; n++ {
		ts.Check(os.WriteFile(ts.MkAbs(fmt.Sprintf("in/%d.jsonl", n)), fmt.Appendf(nil, `{"t":%d,"k":%[1]d}`+"\n", n), 0o644))
	}
}

// replace FILE OLD NEW edits a file, which must hold OLD.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], args[2])), 0o644))
}
