package files_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"serac/internal/input/decode"
	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
	"serac/internal/input/text"
)

// touch gives a file a time that it has not had, however coarse the clock.
func touch(t *testing.T, cfg source.Config, name string) {
	t.Helper()
	path := filepath.Join(cfg.Dir, name)
	info, err := os.Stat(path)
	Must(t, err)
	Must(t, os.Chtimes(path, time.Time{}, info.ModTime().Add(time.Hour)))
}

func TestListing(t *testing.T) {
	cfg := newConfig(t, "")
	for _, name := range []string{"10.json", "2.json", "02.json", "a[1].json", "b.log", "_SUCCESS", ".crc", "_tmp/1.json", "d=10/1.json", "d=9/x/1.json"} {
		write(t, cfg, "in/"+name, `{"id":1}`)
	}
	Must(t, os.Symlink("..", filepath.Join(cfg.Dir, "in/d=10/up")))
	for path, want := range map[string]string{
		"in":            "02.json 2.json 10.json a[1].json b.log d=9/x/1.json d=10/1.json",
		"in/*.json":     "02.json 2.json 10.json a[1].json",
		"./in/d=*/":     "d=9/x/1.json d=10/1.json",
		"in/**/1.json":  "d=9/x/1.json d=10/1.json",
		"in/_*/*":       "_tmp/1.json",
		"in/a[1].json":  "a[1].json",
		"in/_SUCCESS":   "_SUCCESS",
		"i?/[0-9].json": "in/2.json",
	} {
		cfg.Options["path"] = path
		r := ReadAll(t, cfg, nil)
		if got := strings.ReplaceAll(strings.Join(r.Records, " "), " 1: 1|(null)", ""); got != want || r.Err != nil {
			t.Errorf("%s: got %s, %v", path, got, r.Err)
		}
	}
	for _, path := range []string{"out", "in/*.csv"} {
		cfg.Options["path"] = path
		ExpectError(t, source.Probe(t.Context(), cfg), "source s: 'path' = '"+path+"': no such file")
	}
}

func TestLaterRunsReadWhatIsNew(t *testing.T) {
	for suffix, compress := range Compressions {
		t.Run("csv"+suffix, func(t *testing.T) {
			cfg, b, a := newConfig(t, "in"), "b.csv"+suffix, "a.csv"+suffix
			content := compress(t, "name;id\nx;1")
			write(t, cfg, "in/"+b, content)
			position := ReadAll(t, cfg, nil).Expect(t, b+" 2: 1|x")

			content += compress(t, "\r\ny;2\n")
			write(t, cfg, "in/"+b, content)
			write(t, cfg, "in/"+a, compress(t, "id,name\n3,z\n"))
			position = ReadAll(t, cfg, position).Expect(t, b+" 3: 2|y", a+" 2: 3|z")

			touch(t, cfg, "in/"+b)
			Must(t, os.Remove(filepath.Join(cfg.Dir, "in", a)))
			if idle := ReadAll(t, cfg, position).Expect(t); !idle.Equal(position) {
				t.Errorf("an idle run moved %s to %s", Spelled(position), Spelled(idle))
			}
			Must(t, os.RemoveAll(filepath.Join(cfg.Dir, "in")))
			ReadAll(t, cfg, position).Expect(t)

			cfg.Dir = t.TempDir()
			write(t, cfg, "in/"+a, compress(t, "id,name\n3,z\n"))
			write(t, cfg, "in/"+b, content+compress(t, "w;4\n"))
			ReadAll(t, cfg, position).Expect(t, b+" 4: 4|w")
		})
	}
}

// TestAFileThatGrowsByteByByte runs after every byte. A CSV record that is cut
// in its last field looks whole, so those fields are quoted here.
func TestAFileThatGrowsByteByByte(t *testing.T) {
	for name, content := range map[string]string{
		"a.jsonl": "\ufeff" + "{\"id\":1,\"name\":\"東\"}\r\n \nbad\n {\"id\":22}\n",
		"a.csv":   "name,id\r\n\"a\nb\",\"1\"\r\n\nbad\nc,\"22\"\n",
	} {
		cfg := newConfig(t, name)
		var position *source.Position
		var got []string
		for n := strings.Index(content, "id") + 2; n <= len(content); n++ {
			if name == "a.csv" && content[n-1] == ',' {
				continue
			}
			write(t, cfg, name, content[:n])
			r := ReadAll(t, cfg, position)
			Must(t, r.Err)
			position = r.Position
			got = append(got, slices.DeleteFunc(r.Records, func(s string) bool { return strings.Contains(s, "? ") })...)
		}
		if len(got) != 3 {
			t.Errorf("got %q", got)
		}
		ReadAll(t, cfg, nil).Expect(t, got...)
	}
}

func TestUnfinishedLineIsReportedUntilItIsWhole(t *testing.T) {
	cfg := newConfig(t, ".")
	write(t, cfg, "a.json", "{\"id\":1}\n{\"id\":")
	write(t, cfg, "b.csv", "id,name\n1,\"first line\nsecond")
	unfinished := []string{`a.json 2? {"id":`, "b.csv 2? 1,\"first line\nsecond"}
	position := ReadAll(t, cfg, nil).Expect(t, append([]string{"a.json 1: 1|(null)"}, unfinished...)...)
	if again := ReadAll(t, cfg, position).Expect(t, unfinished...); !again.Equal(position) {
		t.Errorf("%s moved to %s", Spelled(position), Spelled(again))
	}
	write(t, cfg, "a.json", "{\"id\":1}\n{\"id\":2}")
	write(t, cfg, "b.csv", "id,name\n1,\"first line\nsecond\"\n")
	ReadAll(t, cfg, position).Expect(t, "a.json 2: 2|(null)", "b.csv 2: 1|first line\nsecond")
}

func TestChangedFileIsRefused(t *testing.T) {
	gz := Compressions[".gz"]
	for _, test := range []struct{ name, before, after, want string }{
		{"edited.csv", "id,name\n1,a\n2,b\n", "id,name\n7,a\n2,b\n", "ends at line 3"},
		{"longer.csv", "id,name\n1,a\n", "id,name\n1,b\n2,c\n", "has changed"},
		{"emptied.csv", "id,name\n1,a\n", "", "has changed"},
		{"continued.csv", "name,id\na,1", "name,id\na,12\n", "line 2 had no line break"},
		{"joined.json", `{"id":1}`, `{"id":1}{"id":2}`, "line 1 had no line break"},
		{"a.json.gz", gz(t, "{\"id\":1}\n"), gz(t, "{\"id\":2}\n"), "has changed"},
		{"a.parquet", parquetOf(t, `[{"id":1}]`), parquetOf(t, `[{"id":1},{"id":2}]`), "ends at row 1"},
	} {
		cfg := newConfig(t, ".")
		write(t, cfg, test.name, test.before)
		position := ReadAll(t, cfg, nil).Position
		write(t, cfg, test.name, test.after)
		touch(t, cfg, test.name)
		_, err := source.Open(t.Context(), cfg, position)
		ExpectError(t, err, "source s: "+test.name+": ", test.want)
		write(t, cfg, test.name, test.before)
		ReadAll(t, cfg, position).Expect(t)
	}
}

func TestCutOffCompressedFileStopsTheRun(t *testing.T) {
	for _, suffix := range []string{".gz", ".zst"} {
		name, compress := "a.json"+suffix, Compressions[suffix]
		content := compress(t, "{\"id\":1}\n{\"id\"") + compress(t, ":2}\n")
		cfg := newConfig(t, name)
		write(t, cfg, name, content[:len(content)-len(compress(t, ":2}\n"))+6])
		r := ReadAll(t, cfg, nil)
		ExpectError(t, r.Err, name, "after line 1", "cut off")
		r.Err = nil
		position := r.Expect(t, name+" 1: 1|(null)")
		write(t, cfg, name, content)
		ReadAll(t, cfg, position).Expect(t, name+" 2: 2|(null)")
	}
}

func TestMisconfiguredFiles(t *testing.T) {
	whole := parquetOf(t, `[{"id":1}]`)
	for name, test := range map[string]struct{ content, want string }{
		"header.csv":     {"id,title\n1,a\n", `lacks the declared column "name"`},
		"text.parquet":   {"id,name\n1,a\n", `not a Parquet file, since it starts with "id,n"`},
		"secret.parquet": {"PARE" + whole[4:len(whole)-4] + "PARE", "is encrypted"},
		"footer.parquet": {whole[:len(whole)-200] + whole[len(whole)-8:], "is damaged"},
		"cut.parquet":    {whole[:len(whole)-9], "not a whole Parquet file"},
	} {
		cfg := newConfig(t, name)
		write(t, cfg, name, test.content)
		ExpectError(t, source.Probe(t.Context(), cfg), "source s: "+name, test.want)
		ExpectError(t, ReadAll(t, cfg, nil).Err, "source s: "+name, test.want)
	}
}

func TestRecordLimit(t *testing.T) {
	line := func(size int) string { return `{"id":1,"x":"` + strings.Repeat("x", size-15) + `"}` }
	head := line(100)[:40]
	cfg := newConfig(t, ".")
	write(t, cfg, "a.json", line(decode.MaxRecord)+"\n"+line(decode.MaxRecord+1)+"\n{\"id\":2}\n"+line(decode.MaxRecord+1))
	write(t, cfg, "b.csv", "id,name\n1,\"stray\n2,"+strings.Repeat("y", decode.MaxRecord)+"\n3,z\"\n")
	for _, cfg.BatchBytes = range []int{0, 64 << 20} {
		r := ReadAll(t, cfg, nil)
		r.Expect(t, "a.json 1: 1|(null)", "a.json 2! "+head, "a.json 3: 2|(null)", "a.json 4? "+head,
			`b.csv 2! 1,"stray`, "b.csv 3! 2,"+strings.Repeat("y", 38), `b.csv 4: 3|z"`)
		if !strings.Contains(r.Reasons[0], "16 MiB") || r.Reasons[0] != r.Reasons[1] || r.Reasons[0] != r.Reasons[3] {
			t.Errorf("the reasons are %q", r.Reasons)
		}
	}
}

func TestBatchOfShortRecordsIsBounded(t *testing.T) {
	const lines = 2*text.MaxBatchLines + 10
	cfg := newConfig(t, "a.json")
	write(t, cfg, "a.json", strings.Repeat("{}\n", lines))
	r, err := source.Open(t.Context(), cfg, nil)
	Must(t, err)
	var rows int64
	for b := range r.Batches() {
		if len(b.Offsets) > text.MaxBatchLines || b.Offsets[0] != rows+1 {
			t.Errorf("after %d rows come %d, from line %d", rows, len(b.Offsets), b.Offsets[0])
		}
		rows += b.Rows.NumRows()
		b.Done()
	}
	if rows != lines || r.Err() != nil {
		t.Errorf("%d rows, %v", rows, r.Err())
	}
}

// TestStoredPosition spells out a position, since checkpoints keep them for ever.
func TestStoredPosition(t *testing.T) {
	cfg := newConfig(t, "a.csv")
	write(t, cfg, "a.csv", "id,name\n1,a\n2,b\n")
	stored := fmt.Sprintf(`{"head":{"version":1,"connector":"filesystem"},
		"recent":{"0":{"name":"a.csv","bytes":12,"lines":2,"crc32c":%d,"size":12,"modified_ns":1,"end":true}}}`,
		crc32.Checksum([]byte("id,name\n1,a\n"), text.Castagnoli))
	ReadAll(t, cfg, Parsed(t, stored)).Expect(t, "a.csv 3: 2|b")
}

func TestNameThatIsNotUTF8IsReadOnce(t *testing.T) {
	cfg := newConfig(t, ".")
	if err := os.WriteFile(filepath.Join(cfg.Dir, "caf\xe9.json"), []byte(`{"id":1}`), 0o666); err != nil {
		t.Skip("this file system has no such names")
	}
	ReadAll(t, cfg, ReadAll(t, cfg, nil).Expect(t, `"caf\xe9.json" 1: 1|(null)`)).Expect(t)
}

func TestOptionsReachTheDecoder(t *testing.T) {
	cfg := newConfig(t, "a.csv", "csv.field-delimiter", `\u0001`, "csv.header", "FALSE", "csv.skip-rows", "1",
		"csv.null-literal", `\N`, "csv.decimal-separator", ",", "encoding", "latin1")
	write(t, cfg, "a.csv", "title\n1,0\x01caf\xe9\n2\x01\\N\n")
	ReadAll(t, cfg, nil).Expect(t, "a.csv 2: 1|café", "a.csv 3: 2|(null)")
}

func TestExpandedValuesAreNeverShown(t *testing.T) {
	cfg := newConfig(t, "hidden/hidden.csv")
	cfg.Shown = map[string]string{"path": "${INPUT}", "encoding": "${ENCODING}"}
	missing := ReadAll(t, cfg, nil)
	ExpectError(t, missing.Err, "${INPUT}")

	write(t, cfg, "hidden/hidden.csv", "id,name\n1,a\n")
	found := ReadAll(t, cfg, nil)
	found.Expect(t, "${INPUT} 2: 1|a")

	Must(t, os.Symlink("loop", filepath.Join(cfg.Dir, "hidden", "loop")))
	cfg.Options["path"] = "hidden"
	loop := ReadAll(t, cfg, nil)
	ExpectError(t, loop.Err, "loop")

	cfg.Options["encoding"] = "hidden"
	invalid := source.Validate(cfg)
	ExpectError(t, invalid, "${ENCODING}")
	if all := fmt.Sprint(missing.Err, Spelled(found.Position), loop.Err, invalid); strings.Contains(all, "hidden") {
		t.Error(all)
	}
}

func TestConformance(t *testing.T) {
	Conform(t, func(t *testing.T) Subject {
		cfg, sent := follow(t, "."), 0
		return Subject{
			Config: func() source.Config { return cfg },
			Send: func(_ *Live, records ...string) { // each file is appended to once
				sent++
				appendTo(t, cfg, fmt.Sprint("part", (sent+1)/2, ".jsonl"), strings.Join(records, "\n")+"\n")
			},
		}
	})
}
