package topic

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/base/render"
	"serac/internal/stream/sink"
	"serac/internal/stream/sink/encode"
)

// writing is one parcel of messages in the making.
type writing struct {
	*topic
	*sink.Packer
	keyBytes, valueBytes []byte
	fields               [][]byte
}

func (t *topic) Write(ctx context.Context, rows sink.Rows) error {
	if t.Withholds(rows) {
		return nil
	}
	for _, p := range t.parts() {
		if err := p.resolve(ctx, true); err != nil {
			return err
		}
	}
	if rows.Clear && t.key != nil {
		return nil
	}
	return t.Pack(rows, func(p *sink.Packer) error {
		w := &writing{topic: t, Packer: p, keyBytes: []byte{}, valueBytes: []byte{}}
		if rows.Clear {
			p.Add(nil, []byte(`{"before":null,"after":null,"op":"t"}`), nil)
			p.Deletes++
		}
		added := t.Select(rows.Writer, rows.SQL)
		if rows.Gone != "" {
			err := sink.Each(ctx, t.Host.Conn, t.gone(t.Select(rows.Writer, sink.Repeated(rows.Gone)), added), func(batch []arrow.Array, row int) error {
				p.Deletes++
				return w.message(batch, row, true)
			})
			if err != nil {
				return err
			}
		}
		return sink.Each(ctx, t.Host.Conn, added, func(batch []arrow.Array, row int) error { return w.message(batch, row, false) })
	})
}

// gone selects the rows that need a deletion. A key that gets a new row needs no tombstone.
func (t *topic) gone(old, added string) string {
	if !t.upserts {
		return old
	}
	var key []string
	for _, place := range t.keyPlaces {
		key = append(key, sink.Value(place))
	}
	return fmt.Sprintf("SELECT old.* FROM (%s) old ANTI JOIN (%s) USING (%s)", old, added, strings.Join(key, ", "))
}

func (w *writing) message(batch []arrow.Array, row int, deleted bool) error {
	fields, err := w.spell(batch, row, deleted)
	if err != nil {
		return w.Stopf("%v", err)
	}
	size := 128 // for what the protocol adds
	for _, field := range fields {
		size += len(field) + 5
	}
	if size > w.messageBytes {
		return w.Stopf("a row makes a message of %s, and the limit is %s; shorten it in the query, or raise both '%s' and the topic's max.message.bytes",
			render.Bytes(int64(size)), render.Bytes(int64(w.messageBytes)), sizeOption)
	}
	w.Add(fields...)
	return nil
}

func (w *writing) spell(batch []arrow.Array, row int, deleted bool) (_ [][]byte, err error) {
	var key, value, millis []byte
	if w.key != nil {
		if key, err = w.key.row(append(w.keyBytes[:0], w.key.header...), batch, row); err != nil {
			return nil, err
		} else if key != nil {
			w.keyBytes = key
		}
	}
	if !deleted || !w.upserts {
		before, after := "", ""
		if w.changes() && deleted {
			before, after = `{"before":`, `,"after":null,"op":"d"}`
		} else if w.changes() {
			before, after = `{"before":null,"after":`, `,"op":"c"}`
		}
		if value, err = w.value.row(append(append(w.valueBytes[:0], w.value.header...), before...), batch, row); err != nil {
			return nil, err
		} else if value != nil {
			value = append(value, after...)
			w.valueBytes = value
		}
	}
	if w.timestamp >= 0 && !batch[w.timestamp].IsNull(row) {
		if millis, err = w.millis(batch[w.timestamp].(*array.Timestamp), row); err != nil {
			return nil, err
		}
	}
	w.fields = append(w.fields[:0], key, value, millis)
	if w.headers >= 0 && !batch[w.headers].IsNull(row) {
		headers := batch[w.headers].(*array.Map)
		start, end := headers.ValueOffsets(row)
		for i := int(start); i < int(end); i++ {
			if w.fields = append(w.fields, encode.AppendBytes(nil, headers.Keys(), i), nil); !headers.Items().IsNull(i) {
				w.fields[len(w.fields)-1] = encode.AppendBytes(nil, headers.Items(), i)
			}
		}
	}
	return w.fields, nil
}

// millis takes a wall-clock time as one of the job's zone.
func (w *writing) millis(times *array.Timestamp, row int) ([]byte, error) {
	of := times.DataType().(*arrow.TimestampType)
	t := times.Value(row).ToTime(of.Unit).UTC()
	if of.TimeZone == "" {
		t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), w.Host.Session.Zone())
	}
	if t.Unix() < 0 || t.Year() > 2200 {
		return nil, fmt.Errorf("%s is in the year %d in a row, which a message's timestamp cannot be; make it NULL for the time of sending",
			w.Columns[w.timestamp].Name, t.Year())
	}
	return strconv.AppendInt(nil, t.UnixMilli(), 10), nil
}
