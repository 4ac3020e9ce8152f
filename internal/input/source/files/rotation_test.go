package files_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

func appendTo(t *testing.T, cfg source.Config, name, text string) {
	t.Helper()
	f, err := os.OpenFile(filepath.Join(cfg.Dir, name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o666)
	Must(t, err)
	_, err = f.WriteString(text)
	Must(t, errors.Join(err, f.Close()))
}

func move(t *testing.T, cfg source.Config, from, to string) {
	t.Helper()
	if err := os.Rename(filepath.Join(cfg.Dir, from), filepath.Join(cfg.Dir, to)); !errors.Is(err, fs.ErrNotExist) {
		Must(t, err)
	}
}

func setAge(t *testing.T, cfg source.Config, name string, age time.Duration) {
	t.Helper()
	Must(t, os.Chtimes(filepath.Join(cfg.Dir, name), time.Time{}, time.Now().Add(-age)))
}

func follow(t *testing.T, path string, options ...string) source.Config {
	return newConfig(t, path, append(options, "source.monitor-interval", "1 ms")...)
}

// A logger writes numbered records to app.csv, and rotates it a step at a time.
type logger struct {
	t                       *testing.T
	cfg                     source.Config
	copies, dated, compress bool
	written, rotations      int
	// between is called between any two steps.
	between func()
}

func (l *logger) write(name string) {
	l.written++
	if info, err := os.Stat(filepath.Join(l.cfg.Dir, name)); err != nil || info.Size() == 0 {
		appendTo(l.t, l.cfg, name, "id,name\n")
	}
	appendTo(l.t, l.cfg, name, fmt.Sprintf("1,r%d\n", l.written))
	l.between()
}

// copy makes a file in two steps, as a reader may see it.
func (l *logger) copy(from, to string, pack func(testing.TB, string) string) {
	content, err := os.ReadFile(filepath.Join(l.cfg.Dir, from))
	Must(l.t, err)
	packed := pack(l.t, string(content))
	for _, part := range []string{packed[:len(packed)*2/3], packed[len(packed)*2/3:]} {
		appendTo(l.t, l.cfg, to, part)
		l.between()
	}
}

func (l *logger) rotate() {
	l.rotations++
	old := fmt.Sprint("app.csv-", 20260100+l.rotations)
	if !l.dated {
		old = "app.csv.1"
		for n := l.rotations; n > 0; n-- {
			for _, suffix := range []string{"", ".gz"} {
				move(l.t, l.cfg, fmt.Sprint("app.csv.", n, suffix), fmt.Sprint("app.csv.", n+1, suffix))
			}
			l.between()
		}
	}
	if l.copies {
		l.copy("app.csv", old, Compressions[""])
		Must(l.t, os.Truncate(filepath.Join(l.cfg.Dir, "app.csv"), 0))
	} else {
		move(l.t, l.cfg, "app.csv", old)
		l.between()
		l.write(old) // its writer has not heard yet
	}
	l.between()
	if l.compress {
		l.copy(old, old+".gz", Compressions[".gz"])
		Must(l.t, os.Remove(filepath.Join(l.cfg.Dir, old)))
	}
}

// eachRotation runs a logger of each kind under each kind of path.
func eachRotation(t *testing.T, test func(*testing.T, *logger, *rand.Rand) (records []string)) {
	for kind := range 8 {
		for _, path := range []string{"app.csv", "*.csv", "."} {
			l := &logger{copies: kind&1 > 0, dated: kind&2 > 0, compress: kind&4 > 0, between: func() {}}
			t.Run(fmt.Sprintf("copies=%t,dated=%t,compress=%t,path=%s", l.copies, l.dated, l.compress, path), func(t *testing.T) {
				t.Parallel()
				l.t, l.cfg = t, newConfig(t, path)
				l.write("app.csv")
				records := test(t, l, rand.New(rand.NewPCG(uint64(kind), uint64(len(path)))))
				for i := range max(len(records), l.written) {
					if len(records) != l.written || !strings.HasSuffix(records[i], fmt.Sprintf(": 1|r%d", i+1)) {
						t.Fatalf("%d records were written, and these read: %q", l.written, records)
					}
				}
			})
		}
	}
}

func (l *logger) work(random *rand.Rand) {
	for range 6 {
		for range 1 + random.IntN(3) {
			l.write("app.csv")
		}
		l.rotate()
	}
	l.write("app.csv")
}

func TestRotationBetweenRunsLosesAndRepeatsNothing(t *testing.T) {
	for _, oneIn := range []int{1, 4, 25} {
		eachRotation(t, func(t *testing.T, l *logger, random *rand.Rand) (records []string) {
			var position *source.Position
			Run := func(batches int) {
				r := Read(t, l.cfg, position, batches)
				Must(t, r.Err)
				records, position = append(records, r.Records...), r.Position
			}
			Run(-1)
			l.between = func() {
				if random.IntN(oneIn) == 0 {
					Run([]int{-1, -1, 1}[random.IntN(3)])
				}
			}
			l.work(random)
			Run(-1)
			return records
		})
	}
}

func TestRotationWhileFollowingLosesAndRepeatsNothing(t *testing.T) {
	eachRotation(t, func(t *testing.T, l *logger, random *rand.Rand) (records []string) {
		l.cfg.Options["source.monitor-interval"] = "1 ms"
		r := OpenLive(t, l.cfg, nil)
		catchUp := func() {
			records = append(records, r.Until("all records", func(more []string) bool { return len(records)+len(more) >= l.written })...)
		}
		catchUp()
		l.between = func() {
			switch random.IntN(12) {
			case 0, 1, 2:
				catchUp()
			case 3:
				Must(t, r.Close())
				r = OpenLive(t, l.cfg, r.Position())
			}
		}
		l.work(random)
		catchUp()
		r.Expect()
		return records
	})
}

func TestFilesAreKnownByContent(t *testing.T) {
	cfg := newConfig(t, ".")
	const one, two = "{\"id\":1}\n", "{\"id\":2}\n"
	write(t, cfg, "a.json", one)
	write(t, cfg, "b.json", one)
	write(t, cfg, "c.parquet", parquetOf(t, `[{"id":3}]`))
	start := Read(t, cfg, nil, 0).Position
	position := ReadAll(t, cfg, nil).Expect(t, "a.json 1: 1|(null)", "b.json 1: 1|(null)", "c.parquet 1: 3|(null)")

	Must(t, errors.Join(os.Remove(filepath.Join(cfg.Dir, "a.json")), os.Remove(filepath.Join(cfg.Dir, "c.parquet"))))
	Must(t, source.Reachable(t.Context(), cfg, position, nil))
	ExpectError(t, source.Reachable(t.Context(), cfg, start, position), "a.json", "is gone")
	write(t, cfg, "done/x.json.zst", Compressions[".zst"](t, one+two))
	write(t, cfg, "done/y.parquet.gz", Compressions[".gz"](t, parquetOf(t, `[{"id":3}]`)))
	write(t, cfg, "z.json", one)
	Must(t, source.Reachable(t.Context(), cfg, start, position))
	ReadAll(t, cfg, position).Expect(t, "done/x.json.zst 2: 2|(null)", "z.json 1: 1|(null)")
}

func TestFilesBesideThePathAreNotInput(t *testing.T) {
	cfg := newConfig(t, "a.json")
	write(t, cfg, "a.json.1", "{\"id\":9}\n")
	setAge(t, cfg, "a.json.1", time.Hour)
	const content = "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n"
	write(t, cfg, "a.json", content)
	setAge(t, cfg, "a.json", time.Minute)
	position := ReadAll(t, cfg, nil).Position
	write(t, cfg, "a-2026.json", "{\"id\":8}\n")
	write(t, cfg, "a.json.20260105", content)
	ReadAll(t, cfg, position).Expect(t)

	// A backup and then an edit look like a rotation, but most rows would come twice.
	write(t, cfg, "a.json", strings.Replace(content, "3", "4", 1))
	ExpectError(t, ReadAll(t, cfg, position).Err, "a.json: the file has changed")
}

func TestLinesReadBetweenACopyAndTheTruncationAreNotRepeated(t *testing.T) {
	cfg := newConfig(t, "a.log*")
	write(t, cfg, "a.log", "{\"id\":1}\n{\"id\":2}\n")
	position := ReadAll(t, cfg, nil).Position
	write(t, cfg, "a.log.1", "{\"id\":1}\n")
	write(t, cfg, "a.log", "{\"id\":3}\n")
	position = ReadAll(t, cfg, position).Expect(t, "a.log 1: 3|(null)")
	move(t, cfg, "a.log.1", "a.log.2")
	ReadAll(t, cfg, position).Expect(t)
}

func TestAFreshStartCannotReachWhatWasRotatedOutOfThePath(t *testing.T) {
	cfg := newConfig(t, "a.log")
	write(t, cfg, "a.log", "{\"id\":1}\n")
	start, first := Read(t, cfg, nil, 0).Position, ReadAll(t, cfg, nil).Position
	appendTo(t, cfg, "a.log", "{\"id\":2}\n")
	move(t, cfg, "a.log", "a.log.1")
	write(t, cfg, "a.log", "{\"id\":3}\n")
	last := ReadAll(t, cfg, first).Expect(t, "a.log.1 2: 2|(null)", "a.log 1: 3|(null)")
	Must(t, source.Reachable(t.Context(), cfg, first, last))
	ExpectError(t, source.Reachable(t.Context(), cfg, start, last), "a.log.1", "would not be read again")
}

func TestFollowingWaitsForWhatIsHalfWritten(t *testing.T) {
	cfg := follow(t, "*.*")
	l := OpenLive(t, cfg, nil)
	l.ExpectLog("waiting for a file")
	write(t, cfg, "a.csv", "name,i")
	write(t, cfg, "b.json", "{\"id\":1}\n{\"id\"")
	l.Expect("b.json 1: 1|(null)")
	appendTo(t, cfg, "a.csv", "d\nx,2\ny,1")
	l.Expect("a.csv 2: 2|x")
	setAge(t, cfg, "a.csv", time.Hour)
	l.ExpectLog("a.csv ends in a record with no line break")
	appendTo(t, cfg, "b.json", ":3}")
	l.Expect("b.json 2: 3|(null)")
	appendTo(t, cfg, "a.csv", "2\n\"line\nz,5\n")
	l.Expect("a.csv 3: 12|y")
	appendTo(t, cfg, "a.csv", "\",6\nw,7")
	l.Expect("a.csv 4: 6|line\nz,5\n")

	// Nothing more will come to a file that was rotated a while ago.
	move(t, cfg, "a.csv", "a.csv.1")
	setAge(t, cfg, "a.csv.1", time.Hour)
	l.Expect("a.csv.1 7! w,7")

	whole := parquetOf(t, `[{"id":8}]`)
	write(t, cfg, "c.parquet", whole[:20])
	l.ExpectLog("c.parquet: this is not a whole Parquet file")
	if l.CaughtUp() {
		t.Error("caught up with a file half written")
	}
	appendTo(t, cfg, "c.parquet", whole[20:])
	l.Expect("c.parquet 1: 8|(null)")
}

func TestFollowedFileThatLeavesNoCopy(t *testing.T) {
	cfg := follow(t, "in/a.log")
	write(t, cfg, "in/a.log", "{\"id\":1}\n")
	l := OpenLive(t, cfg, nil)
	l.Expect("a.log 1: 1|(null)")
	move(t, cfg, "in/a.log", "elsewhere")
	appendTo(t, cfg, "elsewhere", "{\"id\":2}\n")
	appendTo(t, cfg, "in/a.log", "{\"id\":3}\n")
	l.Expect("a.log 2: 2|(null)", "a.log 1: 3|(null)")

	write(t, cfg, "in/a.log", "{\"id\":4}\n{\"id\":5}\n")
	l.Expect("a.log 2! ", "a.log 1: 4|(null)", "a.log 2: 5|(null)")
	if !slices.ContainsFunc(l.Reasons, func(reason string) bool { return strings.Contains(reason, "after line 1 is not read") }) {
		t.Errorf("the reasons are %q", l.Reasons)
	}
	write(t, cfg, "edited", "{\"id\":4}\n{\"id\":6}\n")
	move(t, cfg, "edited", "in/a.log")
	_, err := l.Rest()
	ExpectError(t, err, "a.log: the file has changed")

	cfg.Options["path"] = "nowhere/a.log"
	ExpectError(t, source.Probe(t.Context(), cfg), "no such file or folder")
}

func TestTruncationDuringAReadIsNoticed(t *testing.T) {
	cfg := newConfig(t, "a.log")
	lines := func(id int) string { return strings.Repeat(fmt.Sprintf("{\"id\":%d}\n", id), 40_000) }
	write(t, cfg, "a.log", lines(1))
	cfg.BatchBytes = 9 << 10
	l := OpenLive(t, cfg, nil)
	(<-l.Batches()).Done()
	write(t, cfg, "a.log.1", lines(1))
	write(t, cfg, "a.log", lines(2))
	records, err := l.Rest()
	Must(t, err)
	counts := map[string]int{}
	for _, record := range records {
		counts[record[strings.IndexByte(record, ':'):]]++
	}
	if len(counts) != 2 || counts[": 1|(null)"] != 40_000-1024 || counts[": 2|(null)"] != 40_000 {
		t.Errorf("got %v", counts)
	}
}

func TestFilesAreNotCaughtUpWithoutTheirFolder(t *testing.T) {
	cfg := newConfig(t, "in/*.jsonl", "source.monitor-interval", "5 ms")
	write(t, cfg, "in/a.jsonl", `{"id":1}`+"\n")
	l := OpenLive(t, cfg, nil)
	l.Expect("a.jsonl 1: 1|(null)")
	Must(t, os.Rename(filepath.Join(cfg.Dir, "in"), filepath.Join(cfg.Dir, "away")))
	l.ExpectLog("the folder of 'path' is gone")
	if l.CaughtUp() {
		t.Error("caught up with no folder")
	}
	delete(cfg.Options, "source.monitor-interval")
	OpenLive(t, cfg, l.Position()).ExpectLog("is gone, so there is nothing to read")
	write(t, cfg, "in/b.jsonl", `{"id":2}`+"\n")
	l.Expect("b.jsonl 1: 2|(null)")
}
