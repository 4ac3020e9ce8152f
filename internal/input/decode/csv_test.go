package decode

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func decodeCSV(t *testing.T, opts CSVOptions, text string, fields ...arrow.Field) []string {
	t.Helper()
	d := newTestDecoder(t, Options{}, fields...)
	layout, err := DetectCSV(d.schema, opts, []byte(text), true)
	if err != nil {
		return []string{"0! " + err.Error()}
	}
	// Any shorter head must give no answer or this one.
	for n := range len(text) {
		early, err := DetectCSV(d.schema, opts, []byte(text[:n]), false)
		if err != nil || early != nil && (early.Start != layout.Start || early.delimiter != layout.delimiter) {
			t.Fatalf("%q gives %+v, %v", text[:n], early, err)
		}
	}
	d.CSV(layout, []byte(text[layout.Start:]), int64(1+bytes.Count([]byte(text[:layout.Start]), []byte("\n"))))
	return outcomes(t, d)
}

func TestCSVLayouts(t *testing.T) {
	na, fields := "NA", []arrow.Field{col("name", tString), col("amount", tDouble)}
	for name, test := range map[string]struct {
		opts CSVOptions
		text string
		want []string
	}{
		"plain":            {text: "name,amount\na,1.5\n,2\nb,", want: []string{"2: a|1.5", "3: (null)|2", "4: b|(null)"}},
		"order and case":   {text: "AMOUNT\tx\t Name \r\n\"1\"\t\t\"a\"\r\n", want: []string{"2: a|1"}},
		"declared case":    {text: "Name,name,amount\na,b,1\n", want: []string{"2: b|1"}},
		"title":            {text: "Sales, 2026;\n\n;\nname;amount\n;\n \na,b;1\n", want: []string{"7: a,b|1"}},
		"excel hint":       {text: "sep=:\nname:amount\na:1\n", want: []string{"3: a|1"}},
		"comma and space":  {text: "name, x, amount\na, \"b, c\", 1\n", want: []string{"2: a|1"}},
		"unnamed columns":  {text: "name,amount,,\na,1,,\nb,2\n", want: []string{"2: a|1", "3: b|2"}},
		"quotes":           {text: "name,amount\n\"a\r\n\"\"b\"\"\",1\n5\" nail,2\n", want: []string{"2: a\r\n\"b\"|1", "4: 5\" nail|2"}},
		"stray quote":      {text: "name,amount\n\"a,1\nb,2\n\"c\",3\n\"d,4\ne,5\n", want: []string{"2! not closed", "3: b|2", "4: c|3", "5! not closed", "6: e|5"}},
		"two stray quotes": {text: "name,amount\n\"a,1\nb,2\nc,3\"\n", want: []string{"2! not closed", "3: b|2", "4! not a number"}},
		"after a quote":    {text: "name,amount\n\"a\"b,1\n", want: []string{"2! field 1 has text after its closing quote"}},
		"short and long":   {text: "name,amount\na\nb,1,5\n", want: []string{"2! has 1 field, but the header has 2", "3! has 3 fields"}},
		"header again":     {text: "name,amount\nname,amount\n", want: []string{"2! repeats the header"}},
		"not UTF-8":        {text: "name,amount\ncaf\xe9,1\n", want: []string{"2! set 'encoding'"}},
		"NA":               {text: "name,amount\nNA,1\na,NA\n", want: []string{"2: NA|1", "3! set 'csv.null-literal' = 'NA'"}},
		"NA named":         {CSVOptions{NullLiteral: &na}, "name,amount\nNA,NA\n,1\n", []string{"2: (null)|(null)", "3: |1"}},
		"no header":        {CSVOptions{NoHeader: true, SkipRows: 1}, "title\na,b,c;1\nd;2\n", []string{"2: a,b,c|1", "3: d|2"}},
		"two delimiters":   {CSVOptions{NoHeader: true}, "a;1,5\n", []string{"0! set 'csv.field-delimiter'"}},
		"missing column":   {text: "Sales\nname;total\na;1\n", want: []string{`0! lacks the declared column "amount": line 2 has "name", "total"`}},
		"header absent":    {text: "a,1\nb,2\n", want: []string{"0! 'csv.header' = 'false'"}},
		"odd delimiter":    {text: "name^amount\n", want: []string{"0! 'csv.field-delimiter'"}},
		"column twice":     {text: "name,amount,name\n", want: []string{`0! has the column "name" 2 times`}},
		"decimal commas": {text: "name;amount\na;1,5\nb;0,125\nc;1,234\nd;1.234,5\n",
			want: []string{"2: a|1.5", "3: b|0.125", "4! could be 1234 or 1.234; set 'csv.decimal-separator'", "5! thousands separator"}},
		"comma named": {CSVOptions{Decimal: ','}, "name;amount\na;1,234\nb;-1.234\nc;1 234 567,5\nd;1.5\n",
			[]string{"2: a|1.234", "3: b|-1234", "4: c|1.2345675e+06", "5! check 'csv.decimal-separator'"}},
		"point named": {CSVOptions{Decimal: '.'}, "name,amount\na,\"1,234.5\"\nb,\"1,5\"\n", []string{"2: a|1234.5", "3! check 'csv.decimal-separator'"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, decodeCSV(t, test.opts, test.text, fields...), test.want...) })
	}
}

func TestCSVThousandOrOne(t *testing.T) {
	expect(t, decodeCSV(t, CSVOptions{}, "a;b\n1.000;x\n1.0;x\n", col("a", tInt)), "2! could be 1.000 or 1000", "3: 1")
	expect(t, decodeCSV(t, CSVOptions{}, "a,b\n1.000,x\n", col("a", tInt)), "2: 1")
}

func TestCSVNumberAsNullLiteral(t *testing.T) {
	missing := "-999"
	expect(t, decodeCSV(t, CSVOptions{NullLiteral: &missing}, "a\n-999\n-9990\n", col("a", tInt)), "2: (null)", "3: -9990")
}

func TestCSVNestedValuesAreJSON(t *testing.T) {
	expect(t, decodeCSV(t, CSVOptions{}, "a\n\"[1,\n2]\"\n[x]\n[1.5]\n\"\"\n", col("a", arrow.ListOf(tInt))),
		"2: [1,2]", "4! is not JSON", "5! a[]: \"1.5\"", "6: (null)")
}

func TestCSVHeaderSearchEnds(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{col("a", tInt)}, nil)
	if _, err := DetectCSV(schema, CSVOptions{}, []byte(strings.Repeat("1,2\n", maxTitleLines+1)), false); err == nil {
		t.Error("the search goes on past the lines that a title may have")
	}
}
