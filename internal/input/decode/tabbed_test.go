package decode

import (
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestADatabasesValues(t *testing.T) {
	for _, c := range []struct {
		dataType   arrow.DataType
		text, want string
	}{
		{tString, "a\tb\n\\N\r é", "a\tb\n\\N\r é"}, {tString, "", ""}, {tLong, "12abc", "!not a number"}, {tBinary, `\x00ff`, "AP8="},
		{tMoney, "-Infinity", "(null)"}, {tDouble, "-Infinity", "-Inf"}, {tDate, "2026-00-10", "(null)"}, {tDate, "0044-03-15 BC", "!no date"},
		{tDate, "-infinity", "0001-01-01"}, {tInstant, "infinity", "9999-12-31T23:59:59.999999Z"}, {tInstant, "12345-01-01 00:00:00+00", "!no date"},
		{tInstant, "2026-01-01 00:00:00+00 BC", "!no date"}, {tWallClock, "2026-01-01 00:00:00+00", "!has a time zone"},
		{arrow.ListOf(tInt), "[0:1]={1,NULL}", "[1,null]"}, {arrow.ListOf(tInt), "{{1}}", "!dimensions"}, {arrow.ListOf(tInt), "{1", "!not an array"},
		{arrow.ListOf(tString), `{"]={","a\"\\",NULL,"NULL"}`, `["]={","a\"\\",null,"NULL"]`}, {arrow.ListOf(tInt), "[1, 2]", "[1,2]"},
	} {
		d := newTestDecoder(t, Options{}, col("v", c.dataType))
		d.TabbedLines(&Tabbed{Columns: []int{0}, Logged: true}, append(AppendValue(AppendOp(nil, Insert), []byte(c.text)), '\n'), 1)
		if c.want != "" && c.want[0] == '!' {
			expect(t, outcomes(t, d), "1! "+c.want[1:])
		} else {
			expect(t, outcomes(t, d), "1: "+c.want)
		}
	}
}

func TestAChangeWithAKeyIsTakenWholeAndOneWithoutByHalves(t *testing.T) {
	const log = "B\t1\tx\tbad\nA\t2\tx\t\\U\n" + "B\t2\tx\t5\nA\t2\tx\tbad\n" + "T\n" + "D\t3\tx\t\\N\n" + "I\t4\n"
	layout := &Tabbed{Columns: []int{0, -1, 1}, Logged: true}
	d := newTestDecoder(t, Options{Key: []string{"ID"}}, col("id", tInt), col("n", tInt))
	d.TabbedLines(layout, []byte(log), 1)
	expect(t, outcomes(t, d), "1: 1|(null)", "1: 2|(null)", "2! n:", "3: (null)|(null)", "4: 3|(null)", "5! fewer values")
	if !slices.Equal(d.Ops(), []Op{Before, After, Truncate, Delete}) || !slices.Equal(d.Omitted(), []Cell{{1, 1}}) {
		t.Error(d.Ops(), d.Omitted())
	}
	d = newTestDecoder(t, Options{}, col("id", tInt), col("n", tInt))
	d.TabbedLines(layout, []byte(log), 1)
	expect(t, outcomes(t, d), "1! leaves this value out", "2: 2|5", "2! n:", "3: (null)|(null)", "4: 3|(null)", "5! fewer values")
}

func FuzzTabbed(f *testing.F) {
	f.Add([]byte("12"), []byte("2026-01-01 00:00:00+00"), []byte(`{{"a"},{NULL}}`))
	f.Fuzz(func(t *testing.T, text, moment, list []byte) {
		d := newTestDecoder(t, Options{}, col("b", tBinary), col("n", tMoney), col("t", tInstant), col("l", arrow.ListOf(arrow.ListOf(tString))))
		line := AppendOp(nil, Insert)
		for _, value := range [][]byte{text, text, moment, list} {
			line = AppendValue(line, value)
		}
		d.TabbedLines(&Tabbed{Columns: []int{0, 1, 2, 3}, Logged: true}, append(line, '\n'), 1)
		if got := outcomes(t, d); len(got) != 1 {
			t.Errorf("one line gives %q", got)
		}
	})
}
