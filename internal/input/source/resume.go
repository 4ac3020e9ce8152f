package source

import "encoding/json"

// AfterLine moves the position of stdin or HTTP so that the next record is numbered after a line.
func AfterLine(at *Position, connector string, line int64) (*Position, error) {
	p, err := parsePosition(at, connector)
	if err != nil || p.Lines >= line {
		return at, err
	}
	p.Lines = line
	head, err := json.Marshal(p)
	return at.WithHead(head), err
}
