package decode

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"time"
)

// These read the values of a format of changes that has no schema for them. They take over where the fast paths of JSON end.

const schemaMend = "or set the converter's schemas.enable to true"

func (c *column) numeric() bool { return c.kind >= kindInt && c.kind <= kindDecimal }

func (c *column) timestamp() bool { return c.kind == kindInstant || c.kind == kindWallClock }

// changeString adds a JSON string to a column that is not a STRING.
func (d *Decoder) changeString(c *column, s []byte) bool {
	switch e := d.envelope; {
	case c.nested():
		return d.embeddedJSON(c, s)
	case c.kind == kindBinary && e.Format == CanalJSON:
		return d.setLatin1(c, s)
	case c.kind == kindBinary:
		return d.setBase64(c, s)
	case !e.debezium && (c.kind == kindDate || c.timestamp()) && isZeroDate(s):
		return d.null(c)
	case !e.debezium || !c.numeric() || e.StringDecimals || isFloatWord(s):
		return d.setByOption(c, s)
	case !e.Base64Decimals:
		// "1234" is also the base64 of 14118392.
		return d.misfit(c, s, "is a string, which may be base64 or digits; set 'debezium-json.decimal.format' to 'base64' "+
			"(Debezium's decimal.handling.mode precise) or 'string', %s", schemaMend)
	case c.kind == kindDouble || c.kind == kindFloat:
		return d.misfit(c, s, "is a decimal in base64, which does not tell its scale; declare the database's DECIMAL, %s", schemaMend)
	}
	return d.setUnscaled(c, s, c.scale)
}

// isZeroDate is true of MySQL's 0000-00-00, with or without a time of zeros.
func isZeroDate(s []byte) bool {
	rest, found := bytes.CutPrefix(s, []byte("0000-00-00"))
	return found && len(bytes.Trim(rest, "0 :.")) == 0
}

// setLatin1 reads Canal's binary values, which have a character for each byte.
func (d *Decoder) setLatin1(c *column, s []byte) bool {
	for _, char := range string(s) {
		if char > 0xff {
			return d.misfit(c, s, "is not a binary value as Canal spells them; declare the column as STRING")
		}
		c.bytes = append(c.bytes, byte(char))
	}
	c.addBytes(nil)
	return true
}

// embeddedJSON reads a database's JSON, which comes as a string, into a nested column by the rules of plain JSON.
func (d *Decoder) embeddedJSON(c *column, s []byte) bool {
	e := d.envelope
	b := append(e.embedded[:0], s...)
	for i, char := range b {
		if char == '\n' {
			b[i] = '\r' // as in JSONMessage
		}
	}
	b = terminate(b)
	e.embedded = b
	i := skipSpace(b, 0)
	if end := scanValue(b, i, 1); end < 0 || skipSpace(b, end) != len(b)-1 {
		return d.setText(c, s)
	}
	format := d.format
	d.envelope, d.format = nil, e.timestamps
	end := d.value(c, b, i, 1)
	d.envelope, d.format = e, format
	return end >= 0
}

// changeLiteral adds any other JSON value but null, which is at b[i:end].
func (d *Decoder) changeLiteral(c *column, b []byte, i, end int) bool {
	e, text := d.envelope, b[i:end]
	switch {
	case !e.debezium:
	case b[i] == '{' && c.numeric():
		return d.setVariableScale(c, b, i, end)
	case b[i] > '9':
	case c.kind == kindDate && e.EpochDays:
		return d.setCount(c, text, connectClock{kindDate, 24 * time.Hour})
	case c.kind == kindDate:
		return d.misfit(c, text, "is a number; set 'debezium-json.date.format' to 'epoch_days', %s", schemaMend)
	case c.kind == kindTime && e.TimeUnit != 0:
		return d.setCount(c, text, connectClock{kindTime, e.TimeUnit})
	case c.kind == kindTime:
		return d.misfit(c, text, "is a number; set 'debezium-json.time.format' to 'ms', 'us' or 'ns', %s", schemaMend)
	case c.timestamp() && !e.timestamps.epoch:
		return d.misfit(c, text, "is a number; set 'timestamp.format' to 'epoch_ms' or 'epoch_us', %s", schemaMend)
	case c.timestamp():
		if !d.setByOption(c, text) {
			return false
		}
		wall := int64(c.words[c.n-1])
		c.truncate(c.n - 1)
		return d.addMoment(c, text, moment{wall: wall})
	}
	return d.setText(c, text)
}

// setByOption is setText with all of 'timestamp.format' in force.
func (d *Decoder) setByOption(c *column, text []byte) bool {
	format := d.format
	d.format = d.envelope.timestamps
	ok := d.setText(c, text)
	d.format = format
	return ok
}

// setVariableScale reads Debezium's decimal that brings its scale.
func (d *Decoder) setVariableScale(c *column, b []byte, i, end int) bool {
	from, to := memberOf(b, i, "scale")
	scale, err := strconv.Atoi(string(b[from:to]))
	value, _ := memberOf(b, i, "value")
	if err != nil || value == 0 {
		return d.misfit(c, b[i:end], "is not a number; mend the value or declare the column as STRING")
	}
	return d.setUnscaled(c, d.stringAt(b, value), scale)
}

// fromBase64 returns bytes that are valid until the next call.
func (d *Decoder) fromBase64(s []byte) (data []byte, ok bool) {
	data, err := base64.StdEncoding.AppendDecode(d.envelope.binary[:0], s)
	d.envelope.binary = data
	return data, err == nil
}

// setUnscaled reads the base64 of a decimal's digits, as a big-endian integer in two's complement.
func (d *Decoder) setUnscaled(c *column, s []byte, scale int) bool {
	data, ok := d.fromBase64(s)
	if !ok || len(data) == 0 {
		return d.misfit(c, s, "is not a decimal in base64; check 'debezium-json.decimal.format' against Debezium's decimal.handling.mode")
	}
	if scale < -maxAvroScale || scale > maxAvroScale {
		return d.fail(c, "a decimal with the scale %d does not fit %s", scale, c.typeName)
	}
	if c.kind == kindDecimal && scale == c.scale && len(data) <= 8 {
		v := int64(int8(data[0]))
		for _, next := range data[1:] {
			v = v<<8 | int64(next)
		}
		if c.precision > maxPlainDigits || -powersOfTen[c.precision] < v && v < powersOfTen[c.precision] {
			c.addPair(uint64(v), uint64(v>>63))
			return true
		}
	}
	return d.avroBinary(&Avro{logical: "decimal", scale: scale}, c, data)
}
