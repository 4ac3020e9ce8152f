package decode

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"time"
)

// connectValue adds the checked JSON value at b[i], whose type is t if that is known.
func (d *Decoder) connectValue(c *column, t *ConnectSchema, b []byte, i int) bool {
	switch {
	case t == nil || b[i] == 'n':
	case b[i] == '"':
		if s := d.stringAt(b, i); s != nil {
			return d.connectString(c, t, s)
		}
	case b[i] == '{' && t.Name == VariableScaleDecimal && !c.nested() && c.kind != kindBinary:
		return d.setVariableScale(c, b, i, scanValue(b, i, 0))
	case b[i] == '{' && c.kind == kindStruct:
		return d.connectStruct(c, t, b, i)
	case b[i] == '{' && c.kind == kindMap, b[i] == '[' && c.kind == kindList:
		return d.connectEntries(c, t, b, i)
	case b[i] <= '9' && t.clock.unit != 0 && !c.numeric():
		return d.setCount(c, b[i:scanNumber(b, i)], t.clock)
	case b[i] <= '9' && c.timestamp():
		return d.setByOption(c, b[i:scanNumber(b, i)])
	}
	return d.value(c, b, i, 1) >= 0
}

func (d *Decoder) connectString(c *column, t *ConnectSchema, s []byte) bool {
	switch {
	case t.Name == ConnectDecimal:
		return d.setUnscaled(c, s, t.scale)
	case t.Type == "bytes":
		data, ok := d.fromBase64(s)
		if !ok {
			return d.misfit(c, s, "is not base64, though its schema says bytes; mend the producer")
		}
		if t.Name == ConnectBits && c.kind != kindBinary {
			return d.setBits(c, t, data)
		}
		return d.setText(c, data)
	case c.kind == kindBinary:
		return d.misfit(c, s, "is text by its schema; declare the column as STRING, or set Debezium's binary.handling.mode to bytes")
	case c.nested():
		return d.embeddedJSON(c, s)
	case c.kind != kindString && (t.clock.kind == kindDate || t.clock.kind == kindTime || t.clock.kind == kindWallClock):
		s = bytes.TrimSuffix(s, []byte("Z")) // Debezium writes one even where the database has no zone
	}
	if t.clock.kind == kindString {
		return d.setByOption(c, s)
	}
	format := d.format
	d.format = TimeFormat{} // it is ISO 8601, whatever pattern other columns need
	ok := d.setText(c, s)
	d.format = format
	return ok
}

// setBits reads a little-endian string of bits as its number, or as its digits for a STRING.
func (d *Decoder) setBits(c *column, t *ConnectSchema, data []byte) bool {
	if len(data) > maxDecimalBytes && c.kind != kindString {
		return d.fail(c, "%d bytes of bits do not fit %s; declare the column as BINARY", len(data), c.typeName)
	}
	slices.Reverse(data)
	v := new(big.Int).SetBytes(data)
	if c.kind != kindString {
		return d.setCell(c, v.Append(d.cell[:0], 10))
	}
	const varying = 1 << 16 // a longer one is the limit of a type whose values have any length
	length, _ := strconv.Atoi(t.Parameters["length"])
	if length < 0 || length >= varying {
		length = 0
	}
	return d.setCell(c, fmt.Appendf(d.cell[:0], "%0*s", length, v.Text(2)))
}

// setCount reads a number of a clock's units.
func (d *Decoder) setCount(c *column, text []byte, clock connectClock) bool {
	v, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return d.misfit(c, text, "is not a whole number, as a count of time is; mend the producer")
	}
	micros := floorDiv(v, 1000)
	if factor := clock.unit.Microseconds(); factor > 0 {
		if v < minMicros/factor || v > maxMicros/factor {
			return d.misfit(c, text, "is outside the years 1 to 9999; to keep such values, declare the column as BIGINT")
		}
		micros = v * factor
	}
	layout := time.DateOnly + "T" + timeOfDay
	switch clock.kind {
	case kindTime:
		if v < 0 || micros >= day {
			return d.misfit(c, text, "is not within a day; to keep such values, declare the column as BIGINT")
		}
		layout = timeOfDay
	case kindDate:
		layout = time.DateOnly
	case kindInstant:
		layout = time.RFC3339Nano
	}
	switch {
	case c.kind == kindDate && clock.kind != kindTime && micros%day == 0:
		c.addWord(uint64(micros / day))
	case c.kind == kindTime && clock.kind == kindTime, c.timestamp() && clock.kind == kindInstant:
		c.addWord(uint64(micros))
	case c.timestamp() && clock.kind != kindTime:
		return d.addMoment(c, text, moment{wall: micros})
	case c.kind == kindString:
		return d.setCell(c, time.UnixMicro(micros).UTC().AppendFormat(d.cell[:0], layout))
	default:
		spelled := time.UnixMicro(micros).UTC().Format(layout)
		return d.fail(c, "%s is not of type %s; declare the column as the database has it", spelled, c.typeName)
	}
	return true
}

func (d *Decoder) connectStruct(c *column, t *ConnectSchema, b []byte, i int) bool {
	for m := membersAt(b, i); m.next(); {
		child, folded := c.child(m.name)
		switch {
		case child == nil, folded && t.members[child.name] != nil:
		case child.n > c.n:
			return d.fail(child, "the row has this key twice, so its value is in doubt")
		case !d.connectValue(child, t.member(m.name), b, m.at):
			return false
		}
	}
	return d.endObject(c, i) >= 0
}

func (d *Decoder) connectEntries(c *column, t *ConnectSchema, b []byte, i int) bool {
	values, inner := c.children[len(c.children)-1], t.Items
	if c.kind == kindMap {
		inner = t.Values
	}
	for m := walkAt(b, i, b[i]); m.next(); {
		own := inner
		if own == nil {
			own = t.member(m.name) // a struct that is read as a map
		}
		if !d.addEntry(c) || c.kind == kindMap && !d.setText(c.children[0], m.name) || !d.connectValue(values, own, b, m.at) {
			return false
		}
	}
	return d.endEntries(c)
}
