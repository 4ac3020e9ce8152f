package files_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

// newConfig makes a source in a new folder. Options come in pairs.
func newConfig(t testing.TB, path string, options ...string) source.Config {
	cfg := source.Config{Name: "s", Columns: Columns, Dir: t.TempDir(), Options: map[string]string{"connector": "filesystem", "path": path}}
	for pair := range slices.Chunk(options, 2) {
		cfg.Options[pair[0]] = pair[1]
	}
	return cfg
}

func write(t testing.TB, cfg source.Config, name, content string) {
	t.Helper()
	path := filepath.Join(cfg.Dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	Must(t, os.WriteFile(path, []byte(content), 0o666))
}

func encode(t testing.TB, e encoding.Encoding, s string) string {
	encoded, err := e.NewEncoder().String(s)
	Must(t, err)
	return encoded
}

// parquetOf has row groups of two rows, and a column that no test declares.
func parquetOf(t testing.TB, rows string) string {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "extra", Type: arrow.ListOf(arrow.PrimitiveTypes.Int64), Nullable: true},
		{Name: "Name", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	Must(t, err)
	var out bytes.Buffer
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{record})
	Must(t, pqarrow.WriteTable(table, &out, 2, parquet.NewWriterProperties(), pqarrow.DefaultWriterProps()))
	return out.String()
}

// TestEveryWayToReadAFile holds each format to one answer, whatever the
// compression, the batch size and the batch after which a run was stopped.
func TestEveryWayToReadAFile(t *testing.T) {
	const jsonText = "{\"id\":1,\"name\":\"東京\"}\n\n{\"id\":300}\r\n{\"name\":\"a\\nb\",\"id\":2}\n{\"id\n{\"id\":3}"
	jsonWant := []string{"1: 1|東京", `3! {"id":300}`, "4: 2|a\nb", `5! {"id`, "6: 3|(null)"}
	const csvText = "Report\r\nname;id\r\n東京;1\r\n;\r\nx;300\r\n\"a\nb\";2\r\n\"stray;4\r\ny;5\r\n\"z\";6\r\n;3"
	csvWant := []string{"3: 1|東京", "5! x;300", "6: 2|a\nb", `8! "stray;4`, "9: 5|y", "10: 6|z", "11: 3|(null)"}
	const arrayText = "[\n  {\n    \"id\": 1,\n    \"name\": \"東京\"\n  }, {\"id\": 300},\n  7,\n  {\n    \"id\": 9,\n" +
		"  {\"name\": \"]}\\\"\", \"id\": 2},\n  {\"name\": \"a\n  },\n  {\"name\": {\n    \"b\": [1, 2]\n  }}\n]\n"
	arrayWant := []string{"2: 1|東京", `5! {"id": 300}`, "6! 7", "7! {\n    \"id\": 9,", `9: 2|]}"`,
		"10! {\"name\": \"a\n  }", `12: (null)|{"b":[1,2]}`}
	for name, test := range map[string]struct {
		content string
		options []string
		want    []string
	}{
		"a.jsonl":       {content: jsonText, want: jsonWant},
		"array.json":    {content: arrayText, want: arrayWant},
		"array16.json":  {content: encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), arrayText), want: arrayWant},
		"line.json":     {content: `[{"id":1},{"id":2},[{"id":3}]]`, want: []string{"1: 1|(null)", "1: 2|(null)", `1! [{"id":3}]`}},
		"pretty.json":   {content: "{\r\n\t\"id\": 1\r\n}\r\n{\r\n\t\"id\": 2\r\n}", want: []string{"1: 1|(null)", "4: 2|(null)"}},
		"empty.json":    {content: "[]\n"},
		"brace.jsonl":   {content: "{\n{\"id\":1}\n}\n", want: []string{"1! {", "2: 1|(null)", "3! }"}},
		"comma.jsonl":   {content: "{\"id\":1,\n\"name\":\"a\"}\n{\"id\":2}\n", want: []string{`1! {"id":1,`, `2! "name":"a"}`, "3: 2|(null)"}},
		"list.jsonl":    {content: "[{\"id\":1}]\n{\"id\":2}\n", want: []string{`1! [{"id":1}]`, "2: 2|(null)"}},
		"marked.json":   {content: "\ufeff" + jsonText, options: []string{"encoding", "shift_jis"}, want: jsonWant},
		"utf16.log":     {content: encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), jsonText), want: jsonWant},
		"a.csv":         {content: csvText, want: csvWant},
		"marked.CSV":    {content: "\ufeff" + csvText, want: csvWant},
		"mac.csv":       {content: strings.ReplaceAll(csvText, "\r\n", "\r"), want: csvWant},
		"utf16.txt":     {encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), csvText), []string{"format", "csv"}, csvWant},
		"shift_jis.csv": {encode(t, japanese.ShiftJIS, csvText), []string{"encoding", "shift_jis"}, csvWant},
		"bad_bytes.csv": {"id,name\n1,\x81\n2,b\n", []string{"encoding", "shift_jis"}, []string{"2! 1,\ufffd", "3: 2|b"}},
		"last_quote.csv": {content: "id,name\n1,\"a\n2,b\n3,c\n",
			want: []string{`2! 1,"a`, "3: 2|b", "4: 3|c"}},
		"a.parquet": {content: parquetOf(t, `[{"id":1,"Name":"東京"},{"id":300},{"id":2,"extra":[1]},{"Name":"x"},{"id":3}]`),
			want: []string{"1: 1|東京", `2! {"id":300,"Name":null}`, "3: 2|(null)", "4: (null)|x", "5: 3|(null)"}},
	} {
		for suffix, compress := range Compressions {
			t.Run(name+suffix, func(t *testing.T) {
				cfg := newConfig(t, name+suffix, test.options...)
				write(t, cfg, name+suffix, compress(t, test.content))
				Must(t, source.Probe(t.Context(), cfg))
				var want []string
				for _, record := range test.want {
					want = append(want, name+suffix+" "+record)
				}
				whole := ReadAll(t, cfg, nil)
				whole.Expect(t, want...)
				for _, cfg.BatchBytes = range []int{1, 7, 30, 200} {
					checkResumes(t, cfg, whole)
				}
				cfg.PartBytes = 1
				checkResumes(t, cfg, whole)
			})
		}
	}
}

func checkResumes(t *testing.T, cfg source.Config, whole Run) {
	t.Helper()
	for batches := 0; ; batches++ {
		first := Read(t, cfg, nil, batches)
		second := ReadAll(t, cfg, first.Position)
		if got := slices.Concat(first.Records, second.Records); first.Err != nil || second.Err != nil ||
			!slices.Equal(got, whole.Records) || !slices.Equal(slices.Concat(first.Reasons, second.Reasons), whole.Reasons) {
			t.Fatalf("batches of %d, stopped after %d: %q, %v, %v", cfg.BatchBytes, batches, got, first.Err, second.Err)
		}
		if idle := ReadAll(t, cfg, second.Position).Expect(t); !idle.Equal(second.Position) {
			t.Fatalf("an idle run moved %s to %s", Spelled(second.Position), Spelled(idle))
		}
		if len(second.Records) == 0 {
			return
		}
	}
}

func TestRawAndWhere(t *testing.T) {
	cfg := newConfig(t, "in")
	write(t, cfg, "in/a.csv", "id,name\r\n1,\"x\"\r\n")
	write(t, cfg, "in/b.parquet", parquetOf(t, `[{"id":2,"Name":"y"}]`))
	r, err := source.Open(t.Context(), cfg, nil)
	Must(t, err)
	var got []string
	for b := range r.Batches() {
		got = append(got, fmt.Sprintf("%s, %s: %s", b.Partition, b.Where(b.Offsets[0]), b.Raw(0)))
		b.Done()
	}
	Run{Records: got, Err: r.Err()}.Expect(t, `files, a.csv line 2: 1,"x"`, `files, b.parquet row 1: {"id":2,"Name":"y"}`)
	if done, total := r.Progress(); done != total || total == 0 {
		t.Errorf("progress ends at %d of %d", done, total)
	}
}

// FuzzBatchSizes needs the same records from any bytes, however they are cut.
func FuzzBatchSizes(f *testing.F) {
	f.Add("id,name\n1,\"a\nb\"\n\"2,c\n3,d\n4,\"e", uint8(3), true)
	f.Add("{\"id\":1}\r\n\n[\n{\"name\":\"a\"}", uint8(5), false)
	f.Add("[\n {\"id\":1},\n {\n  \"id\":\"2\n {\"id\":[3]}]{", uint8(2), false)
	f.Fuzz(func(t *testing.T, content string, size uint8, csv bool) {
		cfg := newConfig(t, "a", "format", map[bool]string{true: "csv", false: "json"}[csv])
		write(t, cfg, "a", content)
		whole := ReadAll(t, cfg, nil)
		cfg.BatchBytes, cfg.PartBytes = 1+int(size), 1+int(size)%7*40
		cut := ReadAll(t, cfg, nil)
		if !slices.Equal(whole.Records, cut.Records) || !slices.Equal(whole.Reasons, cut.Reasons) || fmt.Sprint(whole.Err) != fmt.Sprint(cut.Err) {
			t.Fatalf("whole %q, %v\ncut %q, %v", whole.Records, whole.Err, cut.Records, cut.Err)
		}
	})
}
