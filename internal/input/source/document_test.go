package source

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"serac/internal/input/decode"
)

func TestAnArrayThatIsStillBeingWritten(t *testing.T) {
	cfg := newConfig(t, "a.json")
	text, position := "", (*Position)(nil)
	for _, step := range []struct {
		more string
		want []string
	}{
		{"[\n", []string{"a.json 2? "}},
		{`{"id":1},{"id":`, []string{"a.json 2: 1|(null)", `a.json 2? {"id":`}},
		{"2}", []string{"a.json 2: 2|(null)", "a.json 2? "}},
		{",\n{\"id\":3}\n]", []string{"a.json 3: 3|(null)"}},
		{"\n[{\"id\":4}]\n", []string{"a.json 5: 4|(null)"}},
	} {
		text += step.more
		write(t, cfg, "a.json", text)
		position = readAll(t, cfg, position).expect(t, step.want...)
	}
}

func TestAFollowedArrayIsReadOnceAndItsSuccessorAnew(t *testing.T) {
	cfg := newConfig(t, "a.json", "source.monitor-interval", "5 ms")
	write(t, cfg, "a.json", "[\n{\"id\":1},\n{\"id\"")
	l := openLive(t, cfg, nil)
	l.expect("a.json 2: 1|(null)")
	appendTo(t, cfg, "a.json", ":2}]")
	l.expect("a.json 3: 2|(null)")
	must(t, l.Close())
	write(t, cfg, "a.json", "[\n{\"id\":3}]")
	openLive(t, cfg, l.Position()).expect("a.json 4! ", "a.json 2: 3|(null)")
}

func TestAFileThatWasBegunAsLinesStaysSo(t *testing.T) {
	cfg := newConfig(t, "a.json")
	write(t, cfg, "a.json", "[{\"id\":1}]\n")
	asLines := strings.Replace(spelled(readAll(t, cfg, nil).position), `"json_document":{"is":true},`, "", 1)
	appendTo(t, cfg, "a.json", "[{\"id\":2}]\n")
	readAll(t, cfg, parsed(t, asLines)).expect(t, `a.json 2! [{"id":2}]`)
}

func TestDocumentFaultsAreNamed(t *testing.T) {
	cfg := newConfig(t, "a.json")
	write(t, cfg, "a.json", "{\n  \"data\": [\n    {\"id\": 1}\n  ]\n}\n{\n  \"id\": 1\n  \"name\": 2\n}\n")
	r := readAll(t, cfg, nil)
	want := `none of the record's keys ("data") is a declared column ("id", "name"); name the columns after the keys|` +
		`not valid JSON: unexpected '"' at byte 15, after "{\n  \"id\": 1\n  "`
	if got := strings.Join(r.reasons, "|"); got != want {
		t.Errorf("the reasons are %s", got)
	}
	cfg.LinesOnly = true
	expectError(t, Probe(t.Context(), cfg), "one object on each line")
	cfg.LinesOnly = false
	write(t, cfg, "a.json", "[\n{\"id\":1},\n{\"data\": ["+strings.Repeat("1,", decode.MaxRecord))
	expectError(t, readAll(t, cfg, nil).err, "at line 3 is over 16 MiB", "jq .NAME")
}

func TestDocumentsOfStdinAndHTTPCountTheirRecords(t *testing.T) {
	const text = `[{"id":1},{"id":300},` + "\n" + `{"id":2}]`
	position := readAll(t, stdinConfig(strings.NewReader(text), "json"), nil).
		expect(t, "stdin 1: 1|(null)", `stdin 2! {"id":300}`, "stdin 3: 2|(null)")
	readAll(t, stdinConfig(strings.NewReader("{\n\"id\":3}{\"id\""), "json"), position).expect(t, "stdin 4: 3|(null)", `stdin 5! {"id"`)

	l := listen(t, nil)
	if answer := <-l.post(text[:len(text)-1]); !strings.HasPrefix(answer, "400") {
		t.Errorf("an array that is cut off gets %s", answer)
	}
	answer := l.post(text)
	l.expect("http 1: 1|(null)", `http 2! {"id":300}`, "http 3: 2|(null)")
	l.commit()
	if got := <-answer; !strings.HasPrefix(got, `200 {"accepted":2,"rejected":1,"first_reason":"record 2: id:`) {
		t.Errorf("the answer is %s", got)
	}
}

func TestAnArrayOnAQuietPipeIsNotHeldBack(t *testing.T) {
	for _, size := range []int{0, 4} {
		in, out := io.Pipe()
		t.Cleanup(func() { must(t, out.Close()) })
		cfg := stdinConfig(in, "json")
		cfg.BatchBytes = size
		l := openLive(t, cfg, nil)
		_, err := io.WriteString(out, `[{"id":1},{"id":2},{"id":3}]`+"\n")
		must(t, err)
		l.expect("stdin 1: 1|(null)", "stdin 2: 2|(null)", "stdin 3: 3|(null)")
	}
}

// An array gives the rows of its elements as lines. With a byte changed, it gives the same however it is cut and resumed.
func TestRandomArrays(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	pick := func(from ...any) any { return from[random.IntN(len(from))] }
	cells := func(r run) (all []string) {
		must(t, r.err)
		for _, record := range r.records {
			_, row, _ := strings.Cut(record, ": ")
			all = append(all, row)
		}
		return all
	}
	for range 150 {
		var records []any
		var lines []byte
		for id := range 1 + random.IntN(4) {
			inner := map[string]any{"id": 99}
			records = append(records, map[string]any{"id": id, "name": pick(`\`, `"}`, "],\n{", nil, inner, []any{inner, inner, []any{}})})
			line, _ := json.Marshal(records[id])
			lines = fmt.Appendf(lines, "%s\n", line)
		}
		text, err := json.MarshalIndent(records, "", pick("", " ", "\t").(string))
		must(t, err)
		cfg := newConfig(t, "a.json")
		write(t, cfg, "a.json", string(lines))
		want := cells(readAll(t, cfg, nil))
		write(t, cfg, "a.json", string(text))
		if got := cells(readAll(t, cfg, nil)); !slices.Equal(got, want) {
			t.Fatalf("%s gives %q, not %q", text, got, want)
		}

		text[5+random.IntN(len(text)-5)] = "{}[]\",\\\n "[random.IntN(9)]
		write(t, cfg, "a.json", string(text))
		whole := readAll(t, cfg, nil)
		cfg.BatchBytes = 1 + random.IntN(30)
		first := read(t, cfg, nil, random.IntN(4))
		got := slices.Concat(first.records, readAll(t, cfg, first.position).records)
		if got = slices.Compact(got); !slices.Equal(got, slices.Compact(whole.records)) { // each run reports an unfinished end
			t.Fatalf("%s gives %q whole, and %q in parts", text, whole.records, got)
		}
	}
}
