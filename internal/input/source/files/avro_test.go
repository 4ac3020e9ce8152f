package files_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"serac/internal/input/source"
	. "serac/internal/input/source/sourcetest"
)

var avroRows = avro.MustParse(`{"type":"record","name":"R","fields":[
	{"name":"id","type":["null","long","string"]},{"name":"c0","type":["null","int"]},{"name":"extra","type":{"type":"array","items":"int"}}]}`)

func avroRow(id any) map[string]any { return map[string]any{"id": id, "c0": nil, "extra": []int32{13}} }

// An avroWriter makes a container file a block at a time.
type avroWriter struct {
	*ocf.Writer
	out bytes.Buffer
}

func newAvroWriter(t *testing.T, opts ...ocf.WriterOpt) *avroWriter {
	w := &avroWriter{}
	var err error
	w.Writer, err = ocf.NewWriter(&w.out, avroRows, opts...)
	Must(t, err)
	return w
}

// block returns what the file has gained.
func (w *avroWriter) block(t *testing.T, ids ...any) string {
	for _, id := range ids {
		Must(t, w.Encode(avroRow(id)))
	}
	Must(t, w.Flush())
	defer w.out.Reset()
	return w.out.String()
}

func TestAvroConforms(t *testing.T) {
	Conform(t, func(t *testing.T) Subject {
		cfg, w, sent := follow(t, "."), newAvroWriter(t), map[string]string{}
		return Subject{
			Config: func() source.Config { return cfg },
			Send: func(_ *Live, records ...string) {
				var ids []any
				for _, record := range records {
					var id int64
					if _, err := fmt.Sscanf(record, `{"id":%d}`, &id); err == nil {
						ids = append(ids, id)
					} else {
						ids = append(ids, record)
					}
					raw, err := avroRows.Encode(avroRow(ids[len(ids)-1]))
					Must(t, err)
					sent[string(raw)] = record
				}
				appendTo(t, cfg, "a.avro", w.block(t, ids...))
			},
			Spell: func(raw []byte) string { return sent[string(raw)] },
		}
	})
}

func TestAvroFilesGrowAndBreak(t *testing.T) {
	zstd, err := ocf.ZstdCodec(nil, nil)
	Must(t, err)
	for _, opts := range [][]ocf.WriterOpt{nil, {ocf.WithCodec(ocf.DeflateCodec(6))}, {ocf.WithCodec(ocf.SnappyCodec())}, {ocf.WithCodec(zstd)}} {
		cfg, w := NewSource("connector", "filesystem", "path", "."), newAvroWriter(t, opts...)
		cfg.Dir = t.TempDir()
		put := func(name, content string) {
			Must(t, os.WriteFile(filepath.Join(cfg.Dir, name), []byte(content), 0o600))
		}
		first, second, third := w.block(t, int64(1), "2"), w.block(t, int64(3)), w.block(t, nil)
		put("a.avro", first+second[:len(second)-1])
		r := ReadAll(t, cfg, nil)
		ExpectError(t, r.Err, "a.avro: after row 2, this Avro file is cut off")
		require.Equal(t, []string{"a.avro 1: 1|(null)", "a.avro 2: 2|(null)"}, r.Records)

		put("a.avro", first+second)
		at := ReadAll(t, cfg, r.Position).Expect(t, "a.avro 3: 3|(null)")
		put("a.avro", first+second+"\x04"+third[1:])
		ExpectError(t, ReadAll(t, cfg, at).Err, "after row 3", "do not follow its schema")
		put("a.avro", first+third+third+third)
		ExpectError(t, ReadAll(t, cfg, at).Err, "has changed within the part that the job has read, which ends at row 3")

		Must(t, os.Remove(filepath.Join(cfg.Dir, "a.avro")))
		put("b.avro.gz", Compressions[".gz"](t, first+second+third))
		at = ReadAll(t, cfg, at).Expect(t, "b.avro.gz 4: (null)|(null)")
		ReadAll(t, cfg, at).Expect(t)

		cfg.Columns = arrow.NewSchema([]arrow.Field{{Name: "extra", Type: arrow.PrimitiveTypes.Int32}}, nil)
		ExpectError(t, source.Probe(t.Context(), cfg), "extra: is declared as INT, but the writer's schema has an ARRAY")
		var numbers bytes.Buffer
		bare, err := ocf.NewWriter(&numbers, avro.MustParse(`"long"`))
		Must(t, err)
		Must(t, bare.Close())
		put("a.avro", numbers.String())
		ExpectError(t, source.Probe(t.Context(), cfg), "a.avro: its schema is not a record")
		put("a.avro", "{}\n")
		ExpectError(t, source.Probe(t.Context(), cfg), "not an Avro container file")
	}
}
