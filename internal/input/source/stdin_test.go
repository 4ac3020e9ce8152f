package source

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

func stdinConfig(in io.Reader, format string) Config {
	return Config{Name: "s", Columns: testColumns, Stdin: in, Options: map[string]string{"connector": "stdin", "format": format}}
}

func TestStdinCountsOnFromItsPosition(t *testing.T) {
	for suffix, compress := range compressions {
		for _, size := range []int{0, 1, 9} {
			cfg := stdinConfig(iotest.OneByteReader(strings.NewReader(compress(t, "id,name\n1,a\n2"))), "csv")
			cfg.BatchBytes = size
			// No later run can finish the last line, so its reject is final.
			position := readAll(t, cfg, nil).expect(t, "stdin 2: 1|a", "stdin 3! 2")
			cfg.Stdin = strings.NewReader("")
			if idle := readAll(t, cfg, position).expect(t); !idle.Equal(position) {
				t.Errorf("%s: empty input moved %s to %s", suffix, spelled(position), spelled(idle))
			}
			cfg.Stdin = strings.NewReader("name;id\nb;3")
			readAll(t, cfg, position).expect(t, "stdin 5: 3|b")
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
			r, err := Open(t.Context(), stdinConfig(in, format), nil)
			must(t, err)
			for i, text := range writes {
				_, err := io.WriteString(out, text)
				must(t, err)
				b := <-r.Batches()
				if got := b.Rows.Column(0).String(); got != []string{"[1]", "[2]"}[i] {
					t.Errorf("%s: batch %d is %s", format, i, got)
				}
				b.Done()
			}
			must(t, r.Close())
			if _, open := <-r.Batches(); open || !errors.Is(r.Err(), context.Canceled) {
				t.Errorf("after Close: %v, %v", open, r.Err())
			}
			must(t, out.Close())
		})
	}
}

func TestStdinFailureIsNotAnEnd(t *testing.T) {
	in := io.MultiReader(strings.NewReader("{\"id\":1}\n{\"id\":2}"), iotest.ErrReader(errors.New("broken")))
	r := readAll(t, stdinConfig(in, "json"), nil)
	expectError(t, r.err, "source s: stdin: broken")
	r.err = nil
	r.expect(t, "stdin 1: 1|(null)")
}

func TestProbeLeavesStdinAlone(t *testing.T) {
	in := strings.NewReader("wrong,header\n")
	if err := Probe(t.Context(), stdinConfig(in, "csv")); err != nil || in.Len() != int(in.Size()) {
		t.Errorf("%v, with %d bytes left", err, in.Len())
	}
}

func TestStoppedStdinKeepsWhatWasRead(t *testing.T) {
	for rest, want := range map[string][]string{"": {"stdin 3! b,1"}, "2\nc,3\n": {"stdin 3: 12|b"}} {
		synctest.Test(t, func(t *testing.T) {
			in, out := io.Pipe()
			l := openLive(t, stdinConfig(in, "csv"), nil)
			_, err := io.WriteString(out, "name,id\na,1\nb,1")
			must(t, err)
			l.expect("stdin 2: 1|a")
			l.Stop()
			// The read that is under way takes the first piece; after it, only the line is finished.
			go func() { _, _ = io.Copy(out, iotest.OneByteReader(strings.NewReader(rest))) }()
			if got, err := l.rest(); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q, %v", got, err)
			}
			must(t, in.Close())
		})
	}
}

func TestRedecode(t *testing.T) {
	raw := [][]byte{[]byte(`{"id":1}`), []byte(`{"id":`)}
	for format, want := range map[string][]string{"json": {"stdin 4: 1|(null)", `stdin 9! {"id":`}, "csv": {`stdin 4! {"id":1}`, `stdin 9! {"id":`}} {
		b, err := Redecode(stdinConfig(nil, format), raw, []int64{4, 9})
		must(t, err)
		if got, reasons := describe(b); !slices.Equal(got, want) || (reasons[0] == "") != (format == "csv") {
			t.Errorf("%s: got %q, %q", format, got, reasons)
		}
	}
}
