package stdin_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

func stdinConfig(in io.Reader, format string) source.Config {
	return source.Config{Name: "s", Columns: Columns, Stdin: in, Options: map[string]string{"connector": "stdin", "format": format}}
}

func TestStdinCountsOnFromItsPosition(t *testing.T) {
	for suffix, compress := range Compressions {
		for _, size := range []int{0, 1, 9} {
			cfg := stdinConfig(iotest.OneByteReader(strings.NewReader(compress(t, "id,name\n1,a\n2"))), "csv")
			cfg.BatchBytes = size
			// No later run can finish the last line, so its reject is final.
			position := ReadAll(t, cfg, nil).Expect(t, "stdin 2: 1|a", "stdin 3! 2")
			cfg.Stdin = strings.NewReader("")
			if idle := ReadAll(t, cfg, position).Expect(t); !idle.Equal(position) {
				t.Errorf("%s: empty input moved %s to %s", suffix, Spelled(position), Spelled(idle))
			}
			cfg.Stdin = strings.NewReader("name;id\nb;3")
			ReadAll(t, cfg, position).Expect(t, "stdin 5: 3|b")
		}
	}
}

// The bubble's clock is simulated, and the test fails at once if all of it blocks.
func TestSlowStdinIsDeliveredAndCloseDoesNotWait(t *testing.T) {
	for format, writes := range map[string][]string{
		"json": {"{\"id\":1}\n{\"id\"", ":2}\n"},
		"csv":  {"id,name\n1,\n2", ",\n"},
	} {
		synctest.Test(t, func(t *testing.T) {
			in, out := io.Pipe()
			r, err := source.Open(t.Context(), stdinConfig(in, format), nil)
			Must(t, err)
			for i, text := range writes {
				_, err := io.WriteString(out, text)
				Must(t, err)
				b := <-r.Batches()
				if got := b.Rows.Column(0).String(); got != []string{"[1]", "[2]"}[i] {
					t.Errorf("%s: batch %d is %s", format, i, got)
				}
				b.Done()
			}
			Must(t, r.Close())
			if _, open := <-r.Batches(); open || !errors.Is(r.Err(), context.Canceled) {
				t.Errorf("after Close: %v, %v", open, r.Err())
			}
			Must(t, out.Close())
		})
	}
}

func TestStdinFailureIsNotAnEnd(t *testing.T) {
	in := io.MultiReader(strings.NewReader("{\"id\":1}\n{\"id\":2}"), iotest.ErrReader(errors.New("broken")))
	r := ReadAll(t, stdinConfig(in, "json"), nil)
	ExpectError(t, r.Err, "source s: stdin: broken")
	r.Err = nil
	r.Expect(t, "stdin 1: 1|(null)")
}

func TestStoppedStdinKeepsWhatWasRead(t *testing.T) {
	for rest, want := range map[string][]string{"": {"stdin 3! b,1"}, "2\nc,3\n": {"stdin 3: 12|b"}} {
		synctest.Test(t, func(t *testing.T) {
			in, out := io.Pipe()
			l := OpenLive(t, stdinConfig(in, "csv"), nil)
			_, err := io.WriteString(out, "name,id\na,1\nb,1")
			Must(t, err)
			l.Expect("stdin 2: 1|a")
			l.Stop()
			// The read that is under way takes the first piece; after it, only the line is finished.
			go func() { _, _ = io.Copy(out, iotest.OneByteReader(strings.NewReader(rest))) }()
			if got, err := l.Rest(); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q, %v", got, err)
			}
			Must(t, in.Close())
		})
	}
}

func TestRedecode(t *testing.T) {
	raw := [][]byte{[]byte(`{"id":1}`), []byte(`{"id":`)}
	for format, want := range map[string][]string{"json": {"stdin 4: 1|(null)", `stdin 9! {"id":`}, "csv": {`stdin 4! {"id":1}`, `stdin 9! {"id":`}} {
		b, err := source.Redecode(stdinConfig(nil, format), raw, []int64{4, 9})
		Must(t, err)
		if got, reasons := Describe(b); !slices.Equal(got, want) || (reasons[0] == "") != (format == "csv") {
			t.Errorf("%s: got %q, %q", format, got, reasons)
		}
	}
}

func TestAnArrayOnAQuietPipeIsNotHeldBack(t *testing.T) {
	for _, size := range []int{0, 4} {
		in, out := io.Pipe()
		t.Cleanup(func() { Must(t, out.Close()) })
		cfg := stdinConfig(in, "json")
		cfg.BatchBytes = size
		l := OpenLive(t, cfg, nil)
		_, err := io.WriteString(out, `[{"id":1},{"id":2},{"id":3}]`+"\n")
		Must(t, err)
		l.Expect("stdin 1: 1|(null)", "stdin 2: 2|(null)", "stdin 3: 3|(null)")
	}
}

func TestDocumentsOfStdinCountTheirRecords(t *testing.T) {
	position := ReadAll(t, stdinConfig(strings.NewReader(`[{"id":1},{"id":300},`+"\n"+`{"id":2}]`), "json"), nil).
		Expect(t, "stdin 1: 1|(null)", `stdin 2! {"id":300}`, "stdin 3: 2|(null)")
	ReadAll(t, stdinConfig(strings.NewReader("{\n\"id\":3}{\"id\""), "json"), position).Expect(t, "stdin 4: 3|(null)", `stdin 5! {"id"`)
}

func TestConformance(t *testing.T) {
	Conform(t, func(t *testing.T) Subject {
		var out *io.PipeWriter
		return Subject{
			Config: func() source.Config {
				in, w := io.Pipe()
				t.Cleanup(func() { Must(t, w.Close()) })
				out = w
				return stdinConfig(in, "json")
			},
			Send: func(_ *Live, records ...string) {
				_, err := io.WriteString(out, strings.Join(records, "\n")+"\n")
				Must(t, err)
			},
		}
	})
}
