package decode

import (
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// parquetRows is the record batch that a Decoder's rows came from.
type parquetRows struct {
	record arrow.RecordBatch
	first  int64
	shared []arrow.Array // for each column, the file's own array if it needed no work
}

func (p *parquetRows) release() {
	if p.record != nil {
		p.record.Release()
	}
	*p = parquetRows{}
}

// ParquetColumns returns, for each declared column, its index among a file's
// fields. It fails if one is missing or has a shape that cannot be converted.
func (d *Decoder) ParquetColumns(fields []arrow.Field) ([]int, error) {
	return matchFields(d.root, fields)
}

func matchFields(c *column, fields []arrow.Field) ([]int, error) {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	indexes := make([]int, len(c.children))
	for i, child := range c.children {
		index, count := matchName(names, child.name)
		if count == 0 {
			return nil, fmt.Errorf("the file lacks the declared column %q: it has %s; declare the columns by the file's names",
				child.path, listNames(names))
		}
		if count > 1 {
			return nil, fmt.Errorf("the file has the column %q %d times; declare it in the file's letter case", child.path, count)
		}
		if err := checkShape(child, fields[index].Type); err != nil {
			return nil, err
		}
		indexes[i] = index
	}
	return indexes, nil
}

func checkShape(c *column, t arrow.DataType) error {
	if !c.nested() || t.ID() == arrow.NULL {
		return nil
	}
	switch t := t.(type) {
	case *arrow.StructType:
		if c.kind == kindStruct {
			_, err := matchFields(c, t.Fields())
			return err
		}
	case *arrow.MapType:
		if c.kind == kindMap {
			if err := checkShape(c.children[0], t.KeyType()); err != nil {
				return err
			}
			return checkShape(c.children[1], t.ItemType())
		}
	case arrow.ListLikeType:
		if c.kind == kindList {
			return checkShape(c.children[0], t.Elem())
		}
	}
	return fmt.Errorf("the column %q is declared as %s, but the file has %s; declare it as the file has it", c.path, c.typeName, t)
}

// Parquet converts rows read from a Parquet file to the declared types. The
// first row has the offset first. It must be the only input between two Resets.
func (d *Decoder) Parquet(record arrow.RecordBatch, first int64) error {
	indexes, err := d.ParquetColumns(record.Schema().Fields())
	if err != nil {
		return err
	}
	record.Retain()
	d.parquet = parquetRows{record, first, make([]arrow.Array, len(indexes))}
	rows := int(record.NumRows())
	copiers := make([]copier, len(indexes))
	clean := true
	for i, c := range d.root.children {
		values := record.Column(indexes[i])
		copiers[i] = d.copier(c, values)
		if c.canShare(values) {
			d.parquet.shared[i] = values
			continue
		}
		for row := 0; row < rows && clean; row++ {
			clean = copiers[i](row)
		}
	}
	if clean {
		for row := range rows {
			d.offsets = append(d.offsets, first+int64(row))
		}
		return nil
	}
	// Some row does not fit, so no array can be shared: start again by rows.
	d.parquet.shared = nil
	d.rollBack()
	d.copyRows(copiers)
	return nil
}

// copyRows adds or rejects each row of the record batch.
func (d *Decoder) copyRows(copiers []copier) {
	first := d.parquet.first
	for row := range int(d.parquet.record.NumRows()) {
		if copyAll(copiers, row) {
			d.root.n++
			d.offsets = append(d.offsets, first+int64(row))
		} else {
			d.reject(first+int64(row), d.renderRow(row), d.reason)
		}
	}
}

// canShare reports whether values are already what the column would build.
func (c *column) canShare(values arrow.Array) bool {
	if c.nested() || !arrow.TypeEqual(values.DataType(), c.dataType) || c.required && values.NullN() > 0 {
		return false
	}
	switch values := values.(type) {
	case *array.String:
		// Valid as a whole, and cut only between characters, means valid in each piece.
		text := values.ValueBytes()
		if isASCII(text) {
			return true
		}
		offsets := values.ValueOffsets()
		for _, offset := range offsets {
			if i := int(offset - offsets[0]); i < len(text) && !utf8.RuneStart(text[i]) {
				return false
			}
		}
		return utf8.Valid(text)
	case *array.Timestamp:
		for _, micros := range values.TimestampValues() {
			if !inCalendar(int64(micros)) {
				return false
			}
		}
	}
	return true
}

func isASCII(text []byte) bool {
	var seen uint64
	for ; len(text) >= 8; text = text[8:] {
		seen |= load(text, 0)
	}
	for _, char := range text {
		seen |= uint64(char)
	}
	return seen&highBits == 0
}

// A copier adds one row of an array to a column, or sets the reason why not.
type copier func(row int) bool

func copyAll(copiers []copier, row int) bool {
	for _, add := range copiers {
		if !add(row) {
			return false
		}
	}
	return true
}

func (d *Decoder) copier(c *column, values arrow.Array) copier {
	if values.DataType().ID() == arrow.NULL {
		return func(int) bool { return d.null(c) }
	}
	add := d.directCopier(c, values)
	if add == nil {
		add = d.textCopier(c, values)
	}
	if values.NullN() == 0 {
		return add
	}
	return func(row int) bool {
		if values.IsNull(row) {
			return d.null(c)
		}
		return add(row)
	}
}

// textCopier converts through a value's text, so that Parquet follows the same
// rules as the other formats.
func (d *Decoder) textCopier(c *column, values arrow.Array) copier {
	return func(row int) bool {
		d.cell = appendText(d.cell[:0], values, row)
		return d.setText(c, d.cell)
	}
}

// directCopier returns nil unless the pair of types has a way around text.
func (d *Decoder) directCopier(c *column, values arrow.Array) copier {
	switch values := values.(type) {
	case *array.Dictionary:
		add := d.copier(c, values.Dictionary())
		return func(row int) bool { return add(values.GetValueIndex(row)) }
	case array.ExtensionArray:
		if c.kind != kindString {
			return d.copier(c, values.Storage())
		}
	case *array.Int32:
		return integerCopier(d, c, values, values.Int32Values())
	case *array.Int64:
		return integerCopier(d, c, values, values.Int64Values())
	case *array.Float32:
		if c.kind == kindDouble {
			return func(row int) bool { c.addWord(math.Float64bits(float64(values.Value(row)))); return true }
		}
	case *array.Float64:
		if c.kind == kindDouble {
			return func(row int) bool { c.addWord(math.Float64bits(values.Value(row))); return true }
		}
	case *array.FixedSizeBinary:
		if c.kind == kindUUID && values.DataType().(*arrow.FixedSizeBinaryType).ByteWidth == 16 {
			return func(row int) bool { c.addUUID(values.Value(row)); return true }
		}
	case *array.Timestamp:
		return d.timestampCopier(c, values)
	case *array.Struct:
		return d.structCopier(c, values)
	case *array.Map:
		if c.kind == kindMap {
			return d.entriesCopier(c, values, d.copier(c.children[0], values.Keys()), d.copier(c.children[1], values.Items()))
		}
	case array.ListLike:
		if c.kind == kindList {
			return d.entriesCopier(c, values, d.copier(c.children[0], values.ListValues()))
		}
	}
	return nil
}

func integerCopier[T int32 | int64](d *Decoder, c *column, values arrow.Array, integers []T) copier {
	if c.kind != kindInt {
		return nil
	}
	viaText := d.textCopier(c, values)
	return func(row int) bool {
		v := int64(integers[row])
		if v < c.min || v > c.max {
			return viaText(row)
		}
		c.addWord(uint64(v))
		return true
	}
}

func (d *Decoder) timestampCopier(c *column, values *array.Timestamp) copier {
	t := values.DataType().(*arrow.TimestampType)
	zoned := t.TimeZone != ""
	if c.kind != kindInstant && (c.kind != kindWallClock || zoned) {
		return nil
	}
	viaText := d.textCopier(c, values)
	factor := max(int64(t.Unit.Multiplier())/1000, 1)
	return func(row int) bool {
		v := int64(values.Value(row))
		if t.Unit == arrow.Nanosecond {
			v = floorDiv(v, 1000)
		}
		if !inCalendar(v) || factor > 1 && (v < minMicros/factor || v > maxMicros/factor) {
			return d.misfit(c, appendText(nil, values, row), "is outside the years 1 to 9999")
		}
		v *= factor
		if c.kind == kindInstant && !zoned {
			var ok bool
			v, ok = d.zone.instant(v)
			if !ok {
				return viaText(row)
			}
		}
		c.addWord(uint64(v))
		return true
	}
}

func (d *Decoder) structCopier(c *column, values *array.Struct) copier {
	if c.kind != kindStruct {
		return nil
	}
	// ParquetColumns has checked this match.
	indexes, _ := matchFields(c, values.DataType().(*arrow.StructType).Fields())
	copiers := make([]copier, len(indexes))
	for i, index := range indexes {
		copiers[i] = d.copier(c.children[i], values.Field(index))
	}
	return func(row int) bool {
		if !copyAll(copiers, row) {
			return false
		}
		c.n++
		return true
	}
}

func (d *Decoder) entriesCopier(c *column, values array.ListLike, copiers ...copier) copier {
	return func(row int) bool {
		for entry, end := values.ValueOffsets(row); entry < end; entry++ {
			if !copyAll(copiers, int(entry)) {
				return false
			}
		}
		return d.endEntries(c)
	}
}
