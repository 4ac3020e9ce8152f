package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"serac/internal/sql/syntax"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(console|sql)\n(.*?)^```$")
	// A command starts with "$ ", and goes on in lines that start with "> ".
	command = regexp.MustCompile(`(?m)^\$ (.*(?:\n> .*)*)\n`)
	// varying is what differs from run to run: a run's time, and snapshot ids.
	varying    = regexp.MustCompile(`done in \w[\w.]*|\d{12,}`)
	sourceName = regexp.MustCompile(`CREATE TABLE (\w+) \(`)
)

// TestTheExamplesInTheManualRun runs each page's console and sql blocks in order, in a
// folder with a copy of examples/. testdata/manual/PAGE.txtar adds files, and its comment
// is a script to run first.
func TestTheExamplesInTheManualRun(t *testing.T) {
	t.Parallel()
	for _, page := range manual(t) {
		blocks := codeBlock.FindAllStringSubmatch(readPage(t, page), -1)
		if len(blocks) == 0 {
			continue
		}
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			dir := folderFor(t, page)
			for _, block := range blocks {
				if block[1] == "console" {
					runConsole(t, dir, block[2])
				} else {
					runSQL(t, dir, block[2])
				}
			}
		})
	}
}

func folderFor(t *testing.T, page string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS("../../examples")))
	fixture, err := txtar.ParseFile("testdata/manual/" + strings.TrimSuffix(filepath.Base(page), ".md") + ".txtar")
	if os.IsNotExist(err) {
		return dir
	}
	require.NoError(t, err)
	require.NoError(t, txtar.Write(fixture, dir))
	output(t, shell(dir, string(fixture.Comment)))
	return dir
}

func shell(dir, script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, serac(dir).Env
	return cmd
}

// runConsole holds each command to the output shown below it. There, … stands for any
// text or, alone on a line, for any lines, and /data for the current folder.
func runConsole(t *testing.T, dir, block string) {
	shown := command.Split(block, -1)[1:]
	require.NotEmpty(t, shown, "a console block has no command")
	for i, match := range command.FindAllStringSubmatch(block, -1) {
		line := strings.NewReplacer("go run ./cmd/serac", "serac", "\n> ", "\n").Replace(match[1])
		out, err := shell(dir, line).CombinedOutput()
		require.Equal(t, strings.Contains(shown[i], "error: "), err != nil, "%s: %v\n%s", line, err, out)
		steady := func(text string) string {
			return strings.TrimRight(varying.ReplaceAllString(text, "#"), "\n") + "\n"
		}
		pattern := strings.NewReplacer("\n…\n", `\n(.*\n)*`, "…", ".*").Replace("\n" + regexp.QuoteMeta(steady(shown[i])))
		assert.Regexp(t, `\A`+pattern+`\z`, "\n"+steady(strings.ReplaceAll(string(out), dir, "/data")), line)
	}
}

// runSQL checks a job, and runs other statements. Those that name a server are only parsed.
func runSQL(t *testing.T, dir, block string) {
	_, err := syntax.Parse(&syntax.File{Text: block})
	require.NoError(t, err)
	switch {
	case strings.Contains(block, "://"), strings.Contains(block, "bootstrap.servers"):
	case strings.Contains(block, "'connector'"):
		block += "CREATE TABLE db.everything AS SELECT * FROM " + sourceName.FindStringSubmatch(block)[1]
		require.NoError(t, os.WriteFile(filepath.Join(dir, "examples/clicks/page.sql"), []byte(block), 0o644))
		output(t, serac(dir, "check", "examples/clicks/page.sql", "--warehouse", "unused"))
	default:
		output(t, serac(dir, "sql", block))
	}
}

func TestTheReadmesShowTheExampleJob(t *testing.T) {
	t.Parallel()
	job := readPage(t, "examples/clicks/clicks.sql")
	for _, page := range []string{"README.md", "README.ja.md"} {
		assert.Contains(t, readPage(t, page), "```sql\n"+job[strings.Index(job, "CREATE"):]+"```", page)
	}
}

func TestWithNoDialectExpressionsKeepTheirReleasedValues(t *testing.T) {
	t.Parallel()
	const expressions = `7 / 2, CAST(1.9 AS INT), concat('a', NULL), regexp_replace('aa', 'a', 'b'), regexp_extract('ab', 'a(b)'),
		dayofweek(DATE '2026-01-04'), log(100), length('\n'), [10, 20][1]`
	_, got, _ := strings.Cut(output(t, serac(t.TempDir(), "sql", "--format", "csv", "SELECT "+expressions)), "\n")
	assert.Equal(t, "3.5,2,a,ba,ab,0,2.0,2,10\n", got)
}

func TestWithNoDialectAGainedFunctionReadsLambdasAndAliases(t *testing.T) {
	t.Parallel()
	const query = `SELECT list_transform([DATE '2020-01-02'], lambda x: TIMESTAMPADD(DAY, 1, x))[1],
		[split_index(x, '_', i)::INT FOR x, i IN ['1_2', '3_4_5'] IF split_index(x, '_', 0) <> '1'][1],
		list_transform([['a_b']], lambda x: list_transform(x, lambda x: split_index(x, '_', 1)))[1][1],
		list_reduce(list_transform(['a_b', 'c_d'], lambda s: split_index(s, '_', 1)), lambda a, b: a || b || split_index('e_f', '_', 0)),
		'g_h' AS pair, pair || '_i' triple, split_index(triple, '_', 2) FROM (SELECT TIMESTAMP '2020-01-01' AS x)`
	_, got, _ := strings.Cut(output(t, serac(t.TempDir(), "sql", "--format", "csv", query)), "\n")
	assert.Equal(t, "2020-01-03,5,b,bde,g_h,g_h_i,i\n", got)
	refusal, err := serac(t.TempDir(), "sql", "SELECT list_reduce(['a_b'], lambda a, b: split_index(b, '_', 1)) FROM (SELECT 1 AS b)").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(refusal), "call it first, in list_transform")
}
