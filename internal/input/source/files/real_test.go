package files_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

// TestRealStreams counts the rows that come after a later one, a published
// figure that needs every time to be read rightly and in order.
func TestRealStreams(t *testing.T) {
	folder := os.Getenv("SERAC_TESTDATA")
	if folder == "" {
		t.Skip("SERAC_TESTDATA is not set")
	}
	instant, double := arrow.FixedWidthTypes.Timestamp_us, arrow.PrimitiveTypes.Float64
	field := func(name string, t arrow.DataType) arrow.Field {
		return arrow.Field{Name: name, Type: t, Nullable: true}
	}
	for path, test := range map[string]struct {
		columns      []arrow.Field
		options      []string
		rows, behind int
	}{
		"phones/d-1.csv": {
			[]arrow.Field{field("S.Client.Detection.Time", instant), field("A.Time.to.previous.Client.sequence.send.time", double)},
			[]string{"timestamp.format", "epoch_ms", "csv.null-literal", "NA"}, 9600, 1544},
		"earthquakes/by-updated.jsonl": {
			[]arrow.Field{
				field("properties", arrow.StructOf(field("time", instant), field("mag", double))),
				field("geometry", arrow.StructOf(field("coordinates", arrow.ListOf(double)))),
			},
			[]string{"timestamp.format", "epoch_ms"}, 1707, 1295},
		"temperature/*.csv": {[]arrow.Field{field("timestamp", instant), field("value", double)}, nil, 22695, 11},
	} {
		t.Run(path, func(t *testing.T) {
			cfg := newConfig(t, path, test.options...)
			cfg.Dir, cfg.Columns, cfg.BatchBytes = filepath.Join(folder, "events"), arrow.NewSchema(test.columns, nil), 50_000
			r, err := source.Open(t.Context(), cfg, nil)
			Must(t, err)
			var rows, behind, rejected int
			var newest arrow.Timestamp
			for b := range r.Batches() {
				times := b.Rows.Column(0)
				if nested, ok := times.(*array.Struct); ok {
					times = nested.Field(0)
				}
				for _, at := range times.(*array.Timestamp).TimestampValues() {
					if at < newest {
						behind++
					}
					newest = max(newest, at)
				}
				rows, rejected = rows+times.Len(), rejected+len(b.Rejects)
				b.Done()
			}
			if rows != test.rows || behind != test.behind || rejected > 0 || r.Err() != nil {
				t.Errorf("%d rows, %d behind, %d rejected, %v", rows, behind, rejected, r.Err())
			}
		})
	}
}
