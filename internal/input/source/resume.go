package source

import "encoding/json"

// AfterLine moves the position of stdin or HTTP so that the next record is numbered after a line.
func AfterLine(stored json.RawMessage, connector string, line int64) (json.RawMessage, error) {
	p, err := parsePosition(stored, connector)
	if err != nil || p.Lines >= line {
		return stored, err
	}
	p.Lines = line
	return json.Marshal(p)
}
