package decode

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const encodingMend = "if the file is not UTF-8, set 'encoding', for example to 'windows-1252' or 'shift_jis'"

// fail records why the current record is rejected. It returns false so that
// callers can return its result.
func (d *Decoder) fail(c *column, format string, args ...any) bool {
	d.reason = c.path + ": " + fmt.Sprintf(format, args...)
	return false
}

// misfit is fail for a reason that starts with the offending value.
func (d *Decoder) misfit(c *column, value []byte, format string, args ...any) bool {
	return d.fail(c, "%s %s", quote(value), fmt.Sprintf(format, args...))
}

// quote shows a value in a message: short, on one line, and valid UTF-8.
func quote(value []byte) string {
	const limit = 60
	if len(value) <= limit {
		return strconv.Quote(string(value))
	}
	n := limit
	for n > limit-utf8.UTFMax && !utf8.RuneStart(value[n]) {
		n--
	}
	return strconv.Quote(string(value[:n]) + "…")
}

// listNames shows the first few of a list of names.
func listNames(names []string) string {
	const limit = 12
	var shown []string
	for _, name := range names[:min(len(names), limit)] {
		shown = append(shown, quote([]byte(name)))
	}
	if len(names) > limit {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-limit))
	}
	return strings.Join(shown, ", ")
}
