package job_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"serac/internal/stream/correct"
	"serac/internal/stream/job"
	"serac/internal/stream/run"
)

// backUpCheckpoints copies the checkpoint table, and returns what puts that copy back.
func (w *world) backUpCheckpoints() (restore func()) {
	old, saved := w.table("job_test.checkpoints"), w.t.TempDir()
	require.NoError(w.t, os.CopyFS(saved, os.DirFS(old.Location())))
	return func() {
		w.drop("job_test.checkpoints")
		require.NoError(w.t, os.RemoveAll(old.Location()))
		require.NoError(w.t, os.CopyFS(old.Location(), os.DirFS(saved)))
		_, err := old.Catalog().Register(context.Background(), old.Ident(), old.MetadataLocation())
		require.NoError(w.t, err)
	}
}

func TestRewindTakesTheTablesBackToARestoredCheckpoint(t *testing.T) {
	for _, connector := range []string{"'filesystem', 'path' = 'in.jsonl'", "'stdin'"} {
		for name, before := range map[string][]int{"after a run": {1, 2, 11}, "before any row": nil} {
			t.Run(connector+name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, strings.Replace(simpleSource, "'filesystem', 'path' = 'in.jsonl'", connector, 1)+tumbling)
				var restore func()
				feed := func(lines ...string) {
					w.append("in.jsonl", lines...)
					w.run(attempt{Options: job.Options{Stdin: strings.NewReader(strings.Join(lines, "\n"))}, RunOptions: run.Options{
						Progress: func(run.Progress) {
							if restore == nil {
								restore = w.backUpCheckpoints()
							}
						},
					}})
				}
				feed(ones(1, 2, 11)...)
				if before != nil {
					restore = w.backUpCheckpoints()
				}
				feed(append(ones(12, 21, 3), "broken")...)
				feed(ones(22)...)
				restore()

				require.ErrorContains(t, w.try(attempt{}), "`serac rewind`")
				require.ErrorContains(t, w.rewind(attempt{}, correct.Target{Accept: true}), "would be written twice")
				require.NoError(t, w.rewind(attempt{}, correct.Target{}))
				feed(ones(31)...)
				require.Equal(t, rightTotals, w.rows("db.sink", totals))
				require.Equal(t, []string{"1", "2", "3", "4", "5", "6", "8", "9"}, w.rows("db.history", "_offset"))
				require.Equal(t, []string{"6"}, w.rows("job_test.s_late", "_offset"))
				require.Equal(t, []string{"7"}, w.rows("job_test.s_rejected", "_offset"))
				require.EqualValues(t, 9, w.status().Read)
			})
		}
	}
}

func TestAcceptWarnsOfDoubledRowsWhenNoRewindCanHelp(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"could not read its records again": func(w *world) {
			require.NoError(t, os.Remove(filepath.Join(w.dir, "in/2.jsonl")))
			w.append("in/3.jsonl", ones(22, 23, 24)...)
		},
		"Rows were erased": func(w *world) {
			_, err := w.erase(attempt{}, "epoch(t) = 12")
			require.NoError(t, err)
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, strings.Replace(simpleSource, "'in.jsonl'", "'in'", 1)+tumbling)
			w.append("in/1.jsonl", ones(1, 2, 11)...)
			w.run(attempt{})
			restore := w.backUpCheckpoints()
			w.append("in/2.jsonl", ones(12, 21)...)
			w.run(attempt{})
			spoil(w)
			restore()

			require.ErrorContains(t, w.rewind(attempt{}, correct.Target{}), want)
			require.NoError(t, w.with(attempt{}, func(j *job.Job) error {
				plan, err := correct.Rewind(t.Context(), j, correct.Target{Accept: true}, agree)
				require.Regexp(t, "db.history stays as it is; .* DOUBLED", strings.Join(plan, "\n"))
				return err
			}))
			kept := w.rows("db.sink", totals)
			w.append("in/4.jsonl", ones(41)...)
			w.run(attempt{})
			require.Subset(t, w.rows("db.sink", totals), append(kept, "40,50,1"))
		})
	}
}
