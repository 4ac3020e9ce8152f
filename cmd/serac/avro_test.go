package main

import (
	"bytes"
	"math/big"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

func TestAnAvroFileIsInferredAndConverted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name, more string) {
		var file bytes.Buffer
		w, err := ocf.NewWriter(&file, avro.MustParse(`{"type":"record","name":"R","fields":[`+more+`
			{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"note","type":["null","string"]},
			{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}},
			{"name":"tags","type":{"type":"map","values":{"type":"array","items":"int"}}}]}`))
		require.NoError(t, err)
		require.NoError(t, w.Encode(map[string]any{
			"next": nil, "ts": time.UnixMilli(1767225600500), "note": nil, "price": big.NewRat(-5, 4), "tags": map[string][]int32{"a": {1, 2}},
		}))
		require.NoError(t, w.Close())
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), file.Bytes(), 0o600))
	}
	write("a.avro", "")
	write("b.bin", `{"name":"next","type":["null","R"]},`)
	out := output(t, shell(dir, `serac convert a.avro a.jsonl; cat a.jsonl; ! serac convert b.bin b.csv --from avro 2>&1
		serac infer b.bin --from avro > b.sql; cat b.sql; serac run b.sql 2>&1; : > c.avro; ! serac infer c.avro 2>&1`))
	for _, want := range []string{
		`{"ts":"2026-01-01T00:00:00.5Z","note":null,"price":-1.25,"tags":{"a":[1,2]}}`, "no column can hold all values of next",
		"next is left out", "DECIMAL(5", "WATERMARK FOR ts", "+1 row", "c.avro: this file is empty",
	} {
		require.Contains(t, out, want)
	}
}
