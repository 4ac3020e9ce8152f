package main

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func TestSameAnswer(t *testing.T) {
	const want = "start,total\n1735689600000,0.3\n"
	for got, same := range map[string]bool{
		want: true,
		"start,total\n1735689600000,0.30000000000000004\n": true,
		"start,total\n1735689600001,0.3\n":                 false,
		"start,total\n1735689600000,0.31\n":                false,
		"start,total\n":                                    false,
		want + "1,2\n":                                     false,
	} {
		if err := sameAnswer(strings.NewReader(got), strings.NewReader(want)); (err == nil) != same {
			t.Errorf("%q: %v", got, err)
		}
	}
	if sameAnswer(strings.NewReader("a\n"), strings.NewReader("a\n")) == nil {
		t.Error("two empty answers prove nothing")
	}
}

func TestClicksAreRepeatableAndNeverLate(t *testing.T) {
	const rows = 50_000
	var first, second bytes.Buffer
	for _, out := range []*bytes.Buffer{&first, &second} {
		if err := jsonClicks.write(out, rows); err != nil {
			t.Fatal(err)
		}
	}
	if size := first.Len() / rows; !bytes.Equal(first.Bytes(), second.Bytes()) || size < 93 || size > 97 {
		t.Errorf("two runs differ, or a line has %d bytes", size)
	}
	var newest time.Time
	for c := range clicks(rows) {
		if newest.Sub(c.time) > clickDisorder {
			t.Fatalf("%v comes after %v", c.time, newest)
		}
		if c.time.After(newest) {
			newest = c.time
		}
	}
}
