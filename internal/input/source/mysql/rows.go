package mysql

import (
	"bytes"
	"context"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	binlog "github.com/go-mysql-org/go-mysql/replication"

	"serac/internal/input/decode"
	"serac/internal/input/replication"
)

// Each statement logs a description of its tables, with the types of their columns but no names, and then its rows.

func tableNumber(body []byte) uint64 { return little(body[:6]) }

func describedName(body []byte) (schema, name, rest []byte) {
	rest = body[8:]
	schema, rest = rest[1:1+int(rest[0])], rest[2+int(rest[0]):]
	return schema, rest[1 : 1+int(rest[0])], rest[2+int(rest[0]):]
}

func (r *reader) takeDescription(body []byte) error {
	schema, name, description := describedName(body)
	delete(r.tx.tables, tableNumber(body))
	if r.server.fold(string(schema)) != r.server.database {
		return nil
	}
	t := r.followed[r.server.fold(string(name))]
	if t == nil || !t.takes(r.tx.id) {
		return nil
	}
	if !bytes.Equal(t.mapped, description) {
		columns, fits := t.fit(description, r.server.maria)
		switch {
		case !fits && t.misfit != nil && t.misfit.same(t.definition):
			return replication.Faultf("the log has rows of %s with other columns than the catalog has, also after a new copy; "+
				"ALTER TABLE %s FORCE, or leave it out with 'table-name'", t, t.quoted())
		case !fits:
			t.misfit = new(t.definition)
			r.copyAgain(t, "the log has rows of it with other columns")
			return nil
		}
		t.columns, t.mapped, t.misfit = columns, slices.Clone(description), nil
	}
	r.tx.tables[tableNumber(body)] = t
	return nil
}

// fit gives the columns of a description, if they are the definition's. MariaDB may have the hashes of long keys after those.
func (d *definition) fit(description []byte, maria bool) (columns []column, fits bool) {
	count, rest := packed(description)
	codes := rest[:count]
	length, rest := packed(rest[count:])
	metas, optional := rest[:length], rest[length+(count+7)/8:]
	if count < len(d.Facts) || count > len(d.Facts) && !maria {
		return nil, false
	}
	for i, code := range codes {
		c := column{kind: kinds["bigint"]}
		if i < len(d.Facts) {
			c = d.Facts[i].column()
		}
		metas, fits = c.adopt(code, metas)
		if !fits {
			return nil, false
		}
		columns = append(columns, c)
	}
	return columns, adoptLabels(columns, optional)
}

// adopt takes what a description adds to a column's code, and tells whether both are the column's.
func (c *column) adopt(code byte, metas []byte) (rest []byte, fits bool) {
	switch code {
	case gomysql.MYSQL_TYPE_STRING: // the first byte is the real code, with two bits of the length inverted in it
		c.meta = int(metas[0]&0x30^0x30)<<4 | int(metas[1])
		return metas[2:], c.code == metas[0]|0x30
	case gomysql.MYSQL_TYPE_VARCHAR:
		c.meta, metas = int(little(metas[:2])), metas[2:]
	case gomysql.MYSQL_TYPE_NEWDECIMAL:
		return metas[2:], c.code == code && c.size == int(metas[0]) && c.scale == int(metas[1])
	case gomysql.MYSQL_TYPE_BIT:
		return metas[2:], c.code == code && c.size == int(metas[0])+8*int(metas[1])
	case gomysql.MYSQL_TYPE_FLOAT, gomysql.MYSQL_TYPE_DOUBLE, gomysql.MYSQL_TYPE_BLOB, gomysql.MYSQL_TYPE_GEOMETRY, gomysql.MYSQL_TYPE_JSON,
		gomysql.MYSQL_TYPE_TIME2, gomysql.MYSQL_TYPE_DATETIME2, gomysql.MYSQL_TYPE_TIMESTAMP2:
		c.meta, metas = int(metas[0]), metas[1:]
	}
	return metas, c.code == code
}

// adoptLabels takes those that a description has under binlog_row_metadata = FULL, and tells whether all are now known.
func adoptLabels(columns []column, optional []byte) bool {
	families := map[byte]family{binlog.TABLE_MAP_OPT_META_SET_STR_VALUE: set, binlog.TABLE_MAP_OPT_META_ENUM_STR_VALUE: enum}
	for len(optional) > 0 {
		length, rest := packed(optional[1:])
		of, field := families[optional[0]], rest[:length]
		optional = rest[length:]
		for i := range columns {
			if c := &columns[i]; c.family == of {
				var count int
				count, field = packed(field)
				c.labels, c.unsure = make([]string, count), false
				for j := range c.labels {
					length, rest := packed(field)
					c.labels[j], field = string(c.toUTF8(rest[:length])), rest[length:]
				}
			}
		}
	}
	return !slices.ContainsFunc(columns, func(c column) bool { return c.unsure })
}

// rowForm is how an event has its rows.
type rowForm struct {
	op                            decode.Op // Before for an update
	extended, compressed, partial bool
}

var rowForms = map[binlog.EventType]rowForm{
	binlog.WRITE_ROWS_EVENTv1:                      {op: decode.Insert},
	binlog.UPDATE_ROWS_EVENTv1:                     {op: decode.Before},
	binlog.DELETE_ROWS_EVENTv1:                     {op: decode.Delete},
	binlog.WRITE_ROWS_EVENTv2:                      {op: decode.Insert, extended: true},
	binlog.UPDATE_ROWS_EVENTv2:                     {op: decode.Before, extended: true},
	binlog.DELETE_ROWS_EVENTv2:                     {op: decode.Delete, extended: true},
	binlog.PARTIAL_UPDATE_ROWS_EVENT:               {op: decode.Before, extended: true, partial: true},
	binlog.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {op: decode.Insert, compressed: true},
	binlog.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {op: decode.Before, compressed: true},
	binlog.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {op: decode.Delete, compressed: true},
}

func (r *reader) takeRows(ctx context.Context, e event) error {
	tx, form := &r.tx, rowForms[e.kind]
	t, data := tx.tables[tableNumber(e.body)], e.body[8:]
	tx.events++
	if t == nil || t.Due || tx.events <= tx.taken {
		return nil
	}
	if form.extended {
		data = data[little(data[:2]):]
	}
	count, data := packed(data)
	width := (count + 7) / 8
	present, presentAfter := data[:width], data[:width]
	data = data[width:]
	if form.op == decode.Before {
		presentAfter, data = data[:width], data[width:]
	}
	if count != len(t.columns) {
		panic(garbled("it has other columns than its description"))
	}
	if form.partial || !hasFirst(present, len(t.Columns)) || !hasFirst(presentAfter, len(t.Columns)) {
		r.copyAgain(t, "a session has logged only parts of its rows (see binlog_row_image and binlog_row_value_options)")
		return nil
	}
	if form.compressed {
		data = inflated(data)
	}
	for layout := r.layoutOf(t); len(data) > 0; {
		r.Change(layout, func(text []byte) []byte {
			text, data = t.appendRow(text, form.op, present, data)
			if form.op == decode.Before {
				text, data = t.appendRow(text, decode.After, presentAfter, data)
			}
			return text
		})
	}
	tx.taken = tx.events
	if !slices.Contains(tx.written, t) {
		tx.written = append(tx.written, t)
	}
	if r.Full() {
		return r.Spill(ctx)
	}
	return nil
}

func isSet(bitmap []byte, i int) bool { return bitmap[i/8]&(1<<(i%8)) != 0 }

func hasFirst(bitmap []byte, count int) bool {
	for i := range count {
		if !isSet(bitmap, i) {
			return false
		}
	}
	return true
}

// appendRow reads a bit for each value that is present, which is set for NULL, and then the other values.
func (t *table) appendRow(line []byte, op decode.Op, present, data []byte) (_, rest []byte) {
	known, count := len(t.Columns), len(t.Columns)
	for i := known; i < len(t.columns); i++ {
		if isSet(present, i) {
			count++
		}
	}
	nulls, data := data[:(count+7)/8], data[(count+7)/8:]
	line = decode.AppendOp(line, op)
	for i := range count {
		switch null := isSet(nulls, i); {
		case i < known && null:
			line = decode.AppendNull(line)
		case i < known:
			line, data = t.columns[i].logged(line, data)
		case !null:
			data = data[8:]
		}
	}
	return append(line, '\n'), data
}
