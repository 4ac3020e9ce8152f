package decode

import "fmt"

// A short record may become a wide row: {} is a NULL in every column. So a Decoder counts
// what its rows take beyond their text, and those who feed it stop when it is Full.

const (
	// ValueBytes is about what one value takes, NULL or not, here and in the job's queries.
	ValueBytes = 16
	// rejectBytes is about what a reject takes, with its place and reason, by the time it is stored.
	rejectBytes = 512
	// maxEntryBytes bounds the entries of one record's arrays and maps. The longest array of digits stays below it.
	maxEntryBytes = 16 * MaxRecord
)

// width is the bytes of one value of a column, without the entries of an array or map.
func (c *column) width() int {
	if c.kind == kindStruct {
		return ValueBytes + c.childBytes
	}
	return ValueBytes
}

// RowBytes is about the least memory that a row takes.
func (d *Decoder) RowBytes() int { return d.root.width() }

// Full reports whether the rows and rejects since the last Reset have used up the Budget.
func (d *Decoder) Full() bool { return d.used >= d.Budget && !d.awaitsCreate() }

// addEntry counts the next entry of a list or map.
func (d *Decoder) addEntry(c *column) bool {
	d.entryBytes += c.childBytes
	return d.entryBytes <= maxEntryBytes || d.fail(c, "%s", tooManyEntries)
}

var tooManyEntries = fmt.Sprintf("the record has so many entries that it would take over %d MiB of memory; "+
	"split it, or declare fewer fields in them", maxEntryBytes>>20)
