package files_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"serac/internal/input/decode"
	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

func TestAnArrayThatIsStillBeingWritten(t *testing.T) {
	cfg := newConfig(t, "a.json")
	text, position := "", (*source.Position)(nil)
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
		position = ReadAll(t, cfg, position).Expect(t, step.want...)
	}
}

func TestAFollowedArrayIsReadOnceAndItsSuccessorAnew(t *testing.T) {
	cfg := newConfig(t, "a.json", "source.monitor-interval", "5 ms")
	write(t, cfg, "a.json", "[\n{\"id\":1},\n{\"id\"")
	l := OpenLive(t, cfg, nil)
	l.Expect("a.json 2: 1|(null)")
	appendTo(t, cfg, "a.json", ":2}]")
	l.Expect("a.json 3: 2|(null)")
	Must(t, l.Close())
	write(t, cfg, "a.json", "[\n{\"id\":3}]")
	OpenLive(t, cfg, l.Position()).Expect("a.json 4! ", "a.json 2: 3|(null)")
}

func TestAFileThatWasBegunAsLinesStaysSo(t *testing.T) {
	cfg := newConfig(t, "a.json")
	write(t, cfg, "a.json", "[{\"id\":1}]\n")
	asLines := strings.Replace(Spelled(ReadAll(t, cfg, nil).Position), `"json_document":{"is":true},`, "", 1)
	appendTo(t, cfg, "a.json", "[{\"id\":2}]\n")
	ReadAll(t, cfg, Parsed(t, asLines)).Expect(t, `a.json 2! [{"id":2}]`)
}

func TestDocumentFaultsAreNamed(t *testing.T) {
	cfg := newConfig(t, "a.json")
	write(t, cfg, "a.json", "{\n  \"data\": [\n    {\"id\": 1}\n  ]\n}\n{\n  \"id\": 1\n  \"name\": 2\n}\n")
	r := ReadAll(t, cfg, nil)
	want := `none of the record's keys ("data") is a declared column ("id", "name"); name the columns after the keys|` +
		`not valid JSON: unexpected '"' at byte 15, after "{\n  \"id\": 1\n  "`
	if got := strings.Join(r.Reasons, "|"); got != want {
		t.Errorf("the reasons are %s", got)
	}
	cfg.LinesOnly = true
	ExpectError(t, source.Probe(t.Context(), cfg), "one object on each line")
	cfg.LinesOnly = false
	write(t, cfg, "a.json", "[\n{\"id\":1},\n{\"data\": ["+strings.Repeat("1,", decode.MaxRecord))
	ExpectError(t, ReadAll(t, cfg, nil).Err, "at line 3 is over 16 MiB", "jq .NAME")
}

// An array gives the rows of its elements as lines. With a byte changed, it gives the same however it is cut and resumed.
func TestRandomArrays(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	pick := func(from ...any) any { return from[random.IntN(len(from))] }
	cells := func(r Run) (all []string) {
		Must(t, r.Err)
		for _, record := range r.Records {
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
		Must(t, err)
		cfg := newConfig(t, "a.json")
		write(t, cfg, "a.json", string(lines))
		want := cells(ReadAll(t, cfg, nil))
		write(t, cfg, "a.json", string(text))
		if got := cells(ReadAll(t, cfg, nil)); !slices.Equal(got, want) {
			t.Fatalf("%s gives %q, not %q", text, got, want)
		}

		text[5+random.IntN(len(text)-5)] = "{}[]\",\\\n "[random.IntN(9)]
		write(t, cfg, "a.json", string(text))
		whole := ReadAll(t, cfg, nil)
		cfg.BatchBytes = 1 + random.IntN(30)
		first := Read(t, cfg, nil, random.IntN(4))
		got := slices.Concat(first.Records, ReadAll(t, cfg, first.Position).Records)
		got = slices.Compact(got)
		if !slices.Equal(got, slices.Compact(whole.Records)) { // each run reports an unfinished end
			t.Fatalf("%s gives %q whole, and %q in parts", text, whole.Records, got)
		}
	}
}
