package decode

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// maxDecimalBytes is far more than any declared type can hold, and keeps
// conversion to digits, which is quadratic, cheap.
const maxDecimalBytes = 512

// avroScalar reads one flat value. Pairs of types with no direct way go through
// text, so that Avro follows the same rules as the other formats.
func (d *Decoder) avroScalar(t *Avro, c *column) bool {
	r := &d.avro
	switch t.kind {
	case avroInt, avroLong:
		return d.avroInteger(t, c, r.long())
	case avroString:
		return d.setText(c, r.take(r.long()))
	case avroBytes:
		return d.avroBinary(t, c, r.take(r.long()))
	case avroFixed:
		return d.avroBinary(t, c, r.take(int64(t.size)))
	case avroEnum:
		symbol := r.index(len(t.symbols))
		return !r.broken && d.setCell(c, append(d.cell[:0], t.symbols[symbol]...))
	case avroFloat:
		data := r.take(4)
		return !r.broken && d.avroNumber(c, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32)
	case avroDouble:
		data := r.take(8)
		return !r.broken && d.avroNumber(c, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64)
	}
	data := r.take(1)
	r.broken = r.broken || data[0] > 1
	return !r.broken && d.setCell(c, strconv.AppendBool(d.cell[:0], data[0] == 1))
}

// setCell is setText for text that was built in d.cell, whose memory it keeps.
func (d *Decoder) setCell(c *column, text []byte) bool {
	d.cell = text
	return d.setText(c, text)
}

func (d *Decoder) avroNumber(c *column, v float64, size int) bool {
	if c.kind == kindDouble {
		c.addWord(math.Float64bits(v))
		return true
	}
	return d.setCell(c, appendFloat(d.cell[:0], v, size))
}

func (d *Decoder) avroBinary(t *Avro, c *column, data []byte) bool {
	switch {
	case c.kind == kindBinary:
	case t.logical == "decimal" && len(data) > maxDecimalBytes:
		return d.fail(c, "a decimal of %d bytes does not fit %s", len(data), c.typeName)
	case t.logical == "decimal":
		v := new(big.Int).SetBytes(data)
		if len(data) > 0 && data[0] >= 0x80 {
			v.Sub(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
		}
		return d.setCell(c, appendDecimal(d.cell[:0], v.String(), t.scale))
	case len(data) == 16 && (c.kind == kindUUID || t.logical == "uuid"):
		return d.setCell(c, append(d.cell[:0], uuid.UUID(data).String()...))
	}
	return d.setText(c, data)
}

func (d *Decoder) avroInteger(t *Avro, c *column, v int64) bool {
	if c.kind == kindInt && c.min <= v && v <= c.max {
		c.addWord(uint64(v))
		return true
	}
	unit, layout := avroClock(t.logical)
	if unit == 0 || c.kind >= kindInt && c.kind <= kindDecimal {
		return d.setCell(c, strconv.AppendInt(d.cell[:0], v, 10))
	}
	micros := floorDiv(v, 1000)
	if factor := unit.Microseconds(); factor > 0 {
		micros = v * factor
		if v < minMicros/factor || v > maxMicros/factor {
			return d.fail(c, "the %s %d is outside the years 1 to 9999", t.logical, v)
		}
	}
	switch {
	case layout == timeOfDay && (micros < 0 || micros >= day):
		return d.fail(c, "the %s %d is not within a day", t.logical, v)
	case layout == time.RFC3339Nano && c.kind == kindInstant, strings.Contains(t.logical, "timestamp") && c.kind == kindWallClock:
		c.addWord(uint64(micros))
		return true
	}
	return d.setCell(c, time.UnixMicro(micros).UTC().AppendFormat(d.cell[:0], layout))
}

const timeOfDay = "15:04:05.999999"

// avroClock returns what a logical type counts and how it is spelled, or 0 if it is no time.
func avroClock(logical string) (unit time.Duration, layout string) {
	if logical == "date" {
		return 24 * time.Hour, time.DateOnly
	}
	dash := strings.LastIndexByte(logical, '-') + 1
	switch logical[:dash] {
	case "timestamp-":
		layout = time.RFC3339Nano
	case "local-timestamp-":
		layout = time.DateOnly + "T" + timeOfDay
	case "time-":
		layout = timeOfDay
	default:
		return 0, ""
	}
	switch logical[dash:] {
	case "millis":
		unit = time.Millisecond
	case "micros":
		unit = time.Microsecond
	case "nanos":
		unit = time.Nanosecond
	}
	return unit, layout
}
