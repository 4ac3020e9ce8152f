package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestWrittenValues(t *testing.T) {
	for _, test := range []struct {
		as        arrow.DataType
		want      string // empty if they are rejected
		spellings string
	}{
		{tDate, "2026-01-05", "5 Jan 2026|05-JAN-2026|05JAN2026|5 January 2026|5th of January, 2026|5. Jan. 2026|Jan 5, 2026|Jan. 5 2026|" +
			"Monday, January 5th, 2026|2026-Jan-05|2026 January 5|2026.01.05|2026. 1. 5.|2026年1月5日|2026年01月05日(月)|2026년 1월 5일|" +
			"２０２６年１月５日（月）|２０２６／０１／０５|２０２６－０１－０５"},
		{tDate, "2026-09-05", "5 Sept 2026|5 Sep 2026|September 5, 2026"},
		{tDate, "", "5 Jan 26|05/01/2026|Jan 2026|Jan 52026|5 Jan 20261|30 Feb 2026|Tue, 5 Jan 2026|2026年1月|2026年13月5日|8年1月5日|2026-01/05|" +
			"5 Jan 2026 x|5 Janu 2026|2026 1 5|20260105|5 Jan 2026 15:04"},
		{tInstant, "2026-01-05T15:04:00Z", "5 Jan 2026 15:04|Jan 5, 2026, 3:04 PM|January 5, 2026 at 3:04:00 pm|Mon, 05 Jan 2026 15:04:00 GMT|" +
			"05/Jan/2026:16:04:00 +0100|Mon Jan  5 15:04:00 2026|Mon Jan 05 15:04:00 UTC 2026|2026.01.05 15:04|2026年1月5日 15:04|" +
			"2026年1月5日15時4分|2026年1月5日 午後3時04分00秒|2026/1/5 下午3:04:00|2026. 1. 5. 오후 3:04|２０２６－０１－０５　１５：０４"},
		{tInstant, "2026-01-05T00:30:00Z", "2026年1月5日 午前0時30分|2026. 1. 5. 오전 12:30"},
		{tInstant, "", "2026年1月5日 午後12時30分|2026年1月5日 午後15時|5 Jan 2026 15:04 CST|5 Jan 202615:04|5 Jan 2026 15|Jan 5 15:04:00"},
		{tTime, "15:04:00.000000", "１５：０４|15時4分|午後3:04"},
		{tLong, "-120", "－１２０|−120|　-１２０　"},
		{tDouble, "1.5", "１．５"},
		{tLong, "", "１２円|①|1²"},
	} {
		for _, spelling := range strings.Split(test.spellings, "|") {
			d := newTestDecoder(t, Options{}, col("v", test.as))
			d.JSONLines([]byte(`{"v":"`+spelling+`"}`), 1)
			d.CSVMessage(MessageCSV(1, CSVOptions{Delimiter: '|'}), []byte(spelling), 2)
			for i, got := range outcomes(t, d) {
				if test.want == "" && got[1] != '!' || test.want != "" && got != fmt.Sprint(i+1, ": ", test.want) {
					t.Errorf("%s gives %s", spelling, got)
				}
			}
		}
	}
}
